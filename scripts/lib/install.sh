# shellcheck shell=bash
# Builds the pmccount command with this machine's own cargo, and installs or removes its files.

# shellcheck source=scripts/lib/support.sh
. "$CHECKOUT/scripts/lib/support.sh"

BUILT_COMMAND=${CARGO_TARGET_DIR:-$CHECKOUT/tools/target}/${CARGO_BUILD_TARGET:+$CARGO_BUILD_TARGET/}release/pmccount

# The shell completions, as NAME:PATH. `pmccount manual` writes NAME, and PATH is under the prefix.
COMPLETIONS=(
	pmccount.bash:share/bash-completion/completions/pmccount
	_pmccount:share/zsh/site-functions/_pmccount
	pmccount.fish:share/fish/vendor_completions.d/pmccount.fish
)

UNIT=lib/systemd/system/pmccount-serve.service
# These make the group pmccount, and give it the device.
GROUP_FILE=lib/sysusers.d/pmccount.conf
DEVICE_RULE=lib/udev/rules.d/70-pmccount.rules

build_command() {
	command -v "${CARGO:=cargo}" >/dev/null ||
		die "cargo is missing; run make command before sudo, or to get it: $(remedy cargo)"
	"$CARGO" build --release --locked --manifest-path "$CHECKOUT/tools/Cargo.toml"
}

# install_command DESTDIR PREFIX: installs the command and the files that go with it.
install_command() {
	local prefix=$1$2 made pair unit
	made=$(mktemp -d)
	"$BUILT_COMMAND" manual "$made"
	install -D -t "$prefix/bin" "$BUILT_COMMAND"
	# With this folder first on PATH, `perf stat` is pmccount's.
	mkdir -p "$prefix/libexec/pmccount"
	ln -sfn ../../bin/pmccount "$prefix/libexec/pmccount/perf"
	install -D -m 644 -t "$prefix/share/man/man1" "$made"/*.1
	for pair in "${COMPLETIONS[@]}"; do install -D -m 644 "$made/${pair%:*}" "$prefix/${pair#*:}"; done
	unit=$(<"$CHECKOUT/packaging/${UNIT##*/}")
	install -D -m 644 /dev/stdin "$prefix/$UNIT" <<<"${unit//@PREFIX@/"$2"}"
	install -D -m 644 "$CHECKOUT/packaging/pmccount.sysusers" "$prefix/$GROUP_FILE"
	install -D -m 644 "$CHECKOUT/packaging/pmccount.rules" "$prefix/$DEVICE_RULE"
	install -D -m 644 -t "$prefix/include/pmccount" "$CHECKOUT/include/pmccount/region.h"
	install -D -m 644 -t "$prefix/share/pmccount/deploy" "$CHECKOUT"/deploy/*
	chmod 755 "$prefix/share/pmccount/deploy/build-image"
	rm -rf "$made"
}

uninstall_command() {
	local prefix=$1 pair
	rm -f "$prefix/bin/pmccount" "$prefix"/{"$UNIT","$GROUP_FILE","$DEVICE_RULE"} "$prefix"/share/man/man1/pmccount{,-*}.1
	rm -rf "$prefix"/{libexec,share}/pmccount
	for pair in "${COMPLETIONS[@]}"; do rm -f "$prefix/${pair#*:}"; done
}
