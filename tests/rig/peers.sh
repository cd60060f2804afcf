# shellcheck shell=bash
# The programs that pmccount has to work with. Fetching them needs the host's apt or micromamba,
# so each need_* function runs outside the root.

fetch_prometheus() {
	update_lists amd64
	unpack_alone amd64 "$CACHE/prometheus" prometheus promtool
}

need_prometheus() {
	step prometheus "$({ stamp root && declare -f fetch_prometheus; } | digest)" "fetching Prometheus" fetch_prometheus
}

fetch_kubernetes() {
	command -v micromamba >/dev/null || die "kube-apiserver and etcd come from conda-forge; install micromamba"
	rm -rf "$CACHE/kubernetes"
	micromamba create --yes --prefix "$CACHE/kubernetes" --channel conda-forge kubernetes-{server,client} etcd openssl
}

need_kubernetes() {
	step kubernetes "$(declare -f fetch_kubernetes | digest)" "fetching kube-apiserver and etcd" fetch_kubernetes
}

fetch_go() {
	command -v micromamba >/dev/null || die "Go comes from conda-forge; install micromamba"
	rm -rf "$CACHE/go"
	micromamba create --yes --prefix "$CACHE/go" --channel conda-forge go-nocgo
}

need_go() { step go "$(declare -f fetch_go | digest)" "fetching Go" fetch_go; }

fetch_system() {
	update_lists "$ARCH"
	unpack_with_dependencies "$ARCH" "$CACHE/system-$ARCH" base-files bash dash coreutils diffutils grep sed dpkg tar \
		libc-bin mount util-linux systemd udev dbus kmod podman catatonit crun redis-server
	rm -rf "$CACHE/system-$ARCH"/usr/lib/*/gconv
}

# Fetches what `scripts/vm --systemd` adds to a guest.
need_system() {
	[[ -z ${PMCCOUNT_IN_ROOT:-} ]] || return 0
	step "system-$ARCH" "$({ stamp root && declare -f fetch_system; } | digest)" \
		"fetching systemd, podman and redis for $ARCH" fetch_system
}

# Adds to the unpacked packages what their maintainer scripts would have, and packs them.
build_system_image() {
	local folder unit
	folder=$(mktemp -d)
	cp -a "$CACHE/system-$ARCH/." "$CHECKOUT/tests/rig/system/." "$folder"
	chmod 755 "$folder"
	touch "$folder/var/lib/dpkg/status"
	# With this file, it is not a first boot, at which systemd would enable every unit.
	touch "$folder/etc/machine-id"
	# These are slow to emulate, or would take the console.
	for unit in getty.target ldconfig.service \
		systemd-{hwdb-update,journal-catalog-update,logind,random-seed,udev-trigger}.service; do
		ln -s /dev/null "$folder/etc/systemd/system/$unit"
	done
	pack "$folder" "$CACHE/system-$ARCH.cpio"
}

need_system_image() {
	step "system-image-$ARCH" "$(stamp "system-$ARCH")-$(digest_of tests/rig/{system,peers.sh})" \
		"packing systemd, podman and redis for $ARCH" build_system_image
}
