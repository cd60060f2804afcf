# shellcheck shell=bash disable=SC2034  # the scripts that source this use its variables
# The formatters and linters, and what they run on. All of it runs in the build root.

PYTHON_PACKAGES=(ruff==0.14.0 perfetto==0.59.1)
CRATES=(tests/host tests/interleavings tests/meter tests/x86-pmu)

# Fetches ruff, and Perfetto's schema for the tests.
need_python_packages() {
	step python "${PYTHON_PACKAGES[*]}" "fetching ${PYTHON_PACKAGES[*]}" \
		pip install --quiet --upgrade --no-cache-dir --target "$CACHE/python" "${PYTHON_PACKAGES[@]}"
}

ruff() {
	need_python_packages
	RUFF_NO_CACHE=true "$CACHE/python/bin/ruff" "$@"
}

rustfmt_all() {
	find . -name '*.rs' ! -name '*_generated.rs' ! -path '*/target/*' \
		-exec rustfmt --edition 2021 "$@" {} +
}

shellcheck_all() {
	local scripts
	mapfile -t scripts < <(grep -rlE --exclude='*.py' '^(#!.*sh$|# shellcheck shell=)' .ci packaging scripts tests)
	shellcheck --external-sources "${scripts[@]}"
}

# cargo_in CRATE COMMAND ARGS...: runs cargo on a copy, with Debian's crates and no network. The
# lock file follows Debian's versions, so it stays out of the checkout.
cargo_in() {
	local crate=$1 copy=$CACHE/crates/${1##*/}
	mkdir -p "$copy"
	find "$CHECKOUT/$crate" -mindepth 1 -maxdepth 1 ! -name Cargo.lock -exec ln -sf -t "$copy" {} +
	rm -f "$copy/Cargo.lock"
	(cd "$copy" && cargo "$2" --offline --quiet \
		--config 'source.crates-io.replace-with="debian"' \
		--config 'source.debian.directory="/usr/share/cargo/registry"' "${@:3}")
}

# Lints the module as it is built for the selected CPU.
clippy_module() {
	need_kernel_tree
	step "clippy-$ARCH" "$(stamp root)-$(digest_of "${MODULE_SOURCES[@]}")" "clippy for $ARCH" \
		build_module "$CACHE/clippy-$ARCH" CLIPPY=1 KRUSTFLAGS=-Dwarnings KCFLAGS=-Werror
}
