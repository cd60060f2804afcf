# shellcheck shell=bash
# Builds the pmccount command with this machine's own cargo, and installs or removes its files.

BUILT_COMMAND=${CARGO_TARGET_DIR:-$CHECKOUT/tools/target}/${CARGO_BUILD_TARGET:+$CARGO_BUILD_TARGET/}release/pmccount

# The shell completions, as NAME:PATH. `pmccount manual` writes NAME, and PATH is under the prefix.
COMPLETIONS=(
	pmccount.bash:share/bash-completion/completions/pmccount
	_pmccount:share/zsh/site-functions/_pmccount
	pmccount.fish:share/fish/vendor_completions.d/pmccount.fish
)

UNIT=lib/systemd/system/pmccount-serve.service

build_command() {
	command -v "${CARGO:=cargo}" >/dev/null ||
		die "cargo is missing; install it (apt install cargo), or run make command before sudo"
	"$CARGO" build --release --locked --manifest-path "$CHECKOUT/tools/Cargo.toml"
}

# install_command DESTDIR PREFIX: installs the command, its manual pages, its completions and its unit.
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
	rm -rf "$made"
}

uninstall_command() {
	local prefix=$1 pair
	rm -f "$prefix/bin/pmccount" "$prefix/$UNIT" "$prefix"/share/man/man1/pmccount{,-*}.1
	rm -rf "$prefix/libexec/pmccount"
	for pair in "${COMPLETIONS[@]}"; do rm -f "$prefix/${pair#*:}"; done
}
