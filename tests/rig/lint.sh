# shellcheck shell=bash disable=SC2034  # the scripts that source this use its variables
# The formatters and linters, and the files that they check. They all run in the build root.

PYTHON_PACKAGES=(ruff==0.14.0 mypy==1.18.2 perfetto==0.59.1)
# The Python that is not a test, and so has type annotations.
TYPED_PYTHON=(tests/bench/report.py)
# The crates that are built with Debian's own crates.
CRATES=(region tests/host tests/interleavings tests/meter tests/x86-pmu)

# Fetches ruff and mypy, and Perfetto's schema for the tests.
need_python_packages() {
	step python "${PYTHON_PACKAGES[*]}" "fetching ${PYTHON_PACKAGES[*]}" \
		pip install --quiet --upgrade --no-cache-dir --target "$CACHE/python" "${PYTHON_PACKAGES[@]}"
}

ruff() {
	need_python_packages
	RUFF_NO_CACHE=true "$CACHE/python/bin/ruff" "$@"
}

mypy_all() {
	need_python_packages
	python3 -m mypy --strict --cache-dir "$CACHE/mypy" --no-error-summary "${TYPED_PYTHON[@]}"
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

# cargo_in CRATE COMMAND ARGS...
#
# Runs cargo with Debian's crates and no network. The lock file depends on Debian's versions, so
# cargo runs in a folder of links in the cache, which keeps that file out of the checkout.
cargo_in() {
	local crate=$1 copy=$CACHE/crates/${1##*/}
	mkdir -p "$copy"
	find "$CHECKOUT/$crate" -mindepth 1 -maxdepth 1 ! -name Cargo.lock -exec ln -sf -t "$copy" {} +
	rm -f "$copy/Cargo.lock"
	(cd "$copy" && cargo "$2" --offline --quiet \
		--config 'source.crates-io.replace-with="debian"' \
		--config 'source.debian.directory="/usr/share/cargo/registry"' "${@:3}")
}

# Optimising the crate takes most of a build's time, and tells clippy nothing.
run_clippy_on_module() {
	rm -rf "$1"
	copy_module_source "$1"
	make -C "$KERNEL_TREE" "M=$1" CLIPPY=1 'KRUSTFLAGS=-Dwarnings -Copt-level=0 -Cdebuginfo=0' src/pmccount.ll
}

# Lints the module as it is built for the selected CPU.
clippy_module() {
	need_kernel_tree
	step "clippy-$ARCH" "$(stamp root)-$(digest_of "${MODULE_SOURCES[@]}")" "clippy for $ARCH" \
		run_clippy_on_module "$CACHE/clippy-$ARCH"
}
