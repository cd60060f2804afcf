# shellcheck shell=bash disable=SC2034,SC2153  # the scripts that source this share its variables
# Chooses the kind of guest. Each file in tests/rig/machines defines, for one architecture:
#
#   ARCH, TRIPLE     Debian's name for it, and the prefix of its compiler
#   RUST_TARGET      rustc's name for it
#   MODELS           the values of --model, the default first
#   FREE_PMU         kernel arguments that keep perf and the NMI watchdog off the PMU
#   need_kernel      sets KDIR and IMAGE, building what is missing
#   describe_machine sets QEMU (the command), SERIAL_BUS (a virtio-serial device) and CONSOLE

CPUS=(arm64 intel amd armv7)

# Loads the definitions for CPU.
select_cpu() {
	CPU=$1
	# shellcheck source=tests/rig/machines/arm64.sh
	case $CPU in
	arm64 | armv7) . "$CHECKOUT/tests/rig/machines/$CPU.sh" ;;
	intel | amd) . "$CHECKOUT/tests/rig/machines/x86.sh" ;;
	*) die "unknown CPU '$CPU'; choose from: ${CPUS[*]}" ;;
	esac
}

# Prints the Debian kernel of the series that KERNEL names, or else of the newest: 7.3.8+deb13.
debian_kernel() {
	local series=''
	[[ $KERNEL != [0-9]* ]] || series=$KERNEL.
	grep -m 1 "^$series" /etc/guest-kernels || die "Debian's backports have no Linux $KERNEL"
}

# use_stock_kernel BOOT_FILE
#
# Implements need_kernel for an architecture whose Debian kernel is in the build root. BOOT_FILE is the
# path of the image in a build tree, and is used only for the debug kernel.
use_stock_kernel() {
	local release boot_file=$1
	if [[ $KERNEL == debug ]]; then
		# Rust and C must agree on KASAN's instrumentation, so the C compiler is clang.
		use_own_kernel "debug-$ARCH" "a debug kernel for $ARCH" \
			"ARCH=$(cut -d / -f 2 <<<"$boot_file") CROSS_COMPILE=$TRIPLE- CC=clang" "debug debug-$ARCH" "$boot_file"
		return
	fi
	release=$(debian_kernel)-$ARCH
	KDIR=/usr/src/linux-headers-$release
	IMAGE=/usr/lib/modules/$release/vmlinuz.unsigned
}

# build_kernel CONFIG VARIABLES TARGET...: builds a kernel in KDIR, from allnoconfig plus CONFIG.
build_kernel() {
	local config=$1 variables missing kernel
	read -ra variables <<<"$2"
	kernel=$(debian_kernel)
	rm -rf "$KDIR" "$KDIR.source"
	mkdir -p "$KDIR" "$KDIR.source"
	echo "unpacking the source"
	tar -C "$KDIR.source" --strip-components=1 -xf "/usr/src/linux-source-${kernel%.*}.tar.xz"
	# Debian's Makefile reads this, so the variables also hold for modules.
	printf 'override %s\n' "${variables[@]}" >"$KDIR/.kernelvariables"
	echo "$config" >"$KDIR/wanted.config"
	local kbuild=(make -C "$KDIR.source" -j"$(nproc)" "O=$KDIR")
	"${kbuild[@]}" "KCONFIG_ALLCONFIG=$KDIR/wanted.config" allnoconfig
	missing=$(grep ^CONFIG_ "$KDIR/wanted.config" | grep -vxFf "$KDIR/.config") || true
	[[ -z $missing ]] || die "the kernel's configuration dropped: $missing"
	"${kbuild[@]}" modules "${@:3}"
}

# use_own_kernel NAME TITLE VARIABLES CONFIGS BOOT_FILE [TARGET]...
#
# Implements need_kernel for a small kernel that is built from Debian's source. VARIABLES are for
# make, and CONFIGS name files in tests/rig/machines.
use_own_kernel() {
	local name config=''
	for name in small $4; do config+=$(grep CONFIG_ "$CHECKOUT/tests/rig/machines/$name.config")$'\n'; done
	KDIR=$CACHE/linux-$1
	IMAGE=$KDIR/$5
	step "linux-$1" "$(debian_kernel)-$(sort <<<"$config" | digest)" "building $2 (about 10 minutes)" \
		build_kernel "$config" "$3" "${5##*/}" "${@:6}"
}

# Saves the device tree that the QEMU command would generate as FILE, and boots with that file.
use_editable_device_tree() {
	"${QEMU[@]}" -nodefaults -display none -machine "dumpdtb=$1" 2>/dev/null
	QEMU+=(-dtb "$1")
}

# add_plugin NAME TITLE [ARGUMENTS]: builds the QEMU plugin tests/NAME if stale, and loads it.
add_plugin() {
	step "$1" "$(stamp root)-$(digest_of "tests/$1"/{Cargo.toml,src})" "building $2" \
		cargo build --release --frozen --manifest-path "$CHECKOUT/tests/$1/Cargo.toml" \
		--target-dir "$CACHE/$1"
	QEMU+=(-plugin "$CACHE/$1/release/lib${1/-/_}.so${3:-}")
}

# Virtual time advances by 2 ns an instruction, and QEMU's Arm cycle counter runs at 1 GHz. So an
# instruction is two cycles, and a test can tell the two events apart.
ICOUNT=(-icount shift=1)
