# shellcheck shell=bash disable=SC2034  # the scripts that source this use its variables
# The formatters and linters, and the files that they check. They all run in the build root.

PYTHON_PACKAGES=(ruff==0.14.0 mypy==1.18.2 perfetto==0.59.1)
# The Python that is not a test, and so has type annotations.
TYPED_PYTHON=(tests/bench/report.py)
# The workspace's packages that only test, and have tests of their own.
TEST_PACKAGES=(--package={host-tests,interleavings,meter,x86-pmu})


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
	mapfile -t scripts < <(grep -rlE --exclude='*.py' '^(#!.*sh$|# shellcheck shell=)' .ci deploy packaging scripts tests)
	shellcheck --external-sources "${scripts[@]}"
}

# cargo_in_region COMMAND ARGS...
#
# The region crate is outside the workspace, so that users can copy it. cargo runs in a folder of links
# in the cache, which keeps a second lock file out of the checkout.
cargo_in_region() {
	local copy=$CACHE/region
	mkdir -p "$copy"
	ln -sf -t "$copy" "$CHECKOUT"/region/{Cargo.toml,examples,src}
	(cd "$copy" && CARGO_HOME=$CACHE/cargo cargo "$1" --quiet "${@:2}")
}

build_criterion_example() { cargo_in_region build --release --features criterion --example criterion; }

# conda-forge's build takes seconds to fetch. Compiling the last release that the build root's rustc
# can build takes minutes.
fetch_cargo_deny() {
	rm -rf "$CACHE/cargo-deny"
	if command -v micromamba >/dev/null; then
		micromamba create --yes --prefix "$CACHE/cargo-deny" --channel conda-forge cargo-deny
	else
		in_root env CARGO_HOME=/cache/cargo cargo install --debug --locked --root /cache/cargo-deny cargo-deny@0.18.3
	fi
}

# This looks for the host's micromamba, so it runs outside the root.
need_cargo_deny() { step cargo-deny "$(declare -f fetch_cargo_deny | digest)" "fetching cargo-deny" fetch_cargo_deny; }

# Checks the licence of everything that is linked into the command, on any architecture.
check_licences() {
	CARGO_HOME=$CACHE/cargo "$CACHE/cargo-deny/bin/cargo-deny" --locked --exclude-dev \
		--manifest-path tools/cli/Cargo.toml --target={x86_64,aarch64}-unknown-linux-gnu \
		check --config "$CHECKOUT/tools/deny.toml" --deny warnings licenses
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
