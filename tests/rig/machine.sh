# shellcheck shell=bash disable=SC2034,SC2153  # the scripts that source this share its variables
# Chooses the kind of guest. Each file in tests/rig/machines defines, for one architecture:
#
#   ARCH, TRIPLE     Debian's name for it, and the prefix of its compiler
#   RUST_TARGET      rustc's name for it
#   MODELS           the values of --model, the default first
#   FREE_PMU         kernel arguments that keep perf and the NMI watchdog off the PMU
#   need_kernel      sets KDIR and IMAGE, building what is missing
#   describe_machine sets QEMU (the command), SERIAL_BUS (a virtio-serial device) and CONSOLE

# shellcheck source=tests/rig/kernels.sh
. "$CHECKOUT/tests/rig/kernels.sh"

CPUS=(arm64 intel amd armv7)

# Loads the definitions for CPU.
select_cpu() {
	CPU=$1
	# shellcheck source=tests/rig/machines/arm64.sh
	case $CPU in
	arm64 | armv7) . "$CHECKOUT/tests/rig/machines/$CPU.sh" ;;
	intel | amd | host) . "$CHECKOUT/tests/rig/machines/x86.sh" ;;
	*) die "unknown CPU '$CPU'; choose from: ${CPUS[*]}" ;;
	esac
}

# Saves the device tree that the QEMU command would generate as FILE, and boots with that file.
use_editable_device_tree() {
	"${QEMU[@]}" -nodefaults -display none -machine "dumpdtb=$1" 2>/dev/null
	QEMU+=(-dtb "$1")
}

# cargo_in_tools COMMAND ARGS...: runs cargo on the workspace.
cargo_in_tools() {
	CARGO_HOME=$CACHE/cargo CARGO_TARGET_DIR=$CACHE/tools \
		cargo "$1" --locked --manifest-path "$CHECKOUT/tools/Cargo.toml" "${@:2}"
}

# add_plugin NAME TITLE [ARGUMENTS]: builds the QEMU plugin tests/NAME if stale, and loads it.
add_plugin() {
	step "$1" "$(stamp root)-$(digest_of tools/Cargo.toml "tests/$1"/{Cargo.toml,src})" "building $2" \
		cargo_in_tools build --profile plugin --package "$1" --target-dir "$CACHE/$1"
	QEMU+=(-plugin "$CACHE/$1/plugin/lib${1/-/_}.so${3:-}")
}


# Virtual time advances by 2 ns an instruction, and QEMU's Arm cycle counter runs at 1 GHz. So an
# instruction is two cycles, and a test can tell the two events apart.
ICOUNT=(-icount shift=1)
