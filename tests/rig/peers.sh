# shellcheck shell=bash
# The programs that `pmccount serve` has to work with: Debian's Prometheus and systemd.

fetch_peers() {
	update_lists amd64
	unpack_alone amd64 "$CACHE/prometheus" prometheus promtool
	unpack_with_dependencies amd64 "$CACHE/systemd" systemd
}

# This needs the host's apt, so it runs outside the root.
need_peers() {
	step peers "$({ stamp root && declare -f fetch_peers; } | digest)" "fetching Prometheus and systemd" fetch_peers
}
