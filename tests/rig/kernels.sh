# shellcheck shell=bash disable=SC2034,SC2153  # the scripts that source this share its variables
# Finds, fetches or builds the kernel that KERNEL names:
#
#   (empty)   Debian's stock kernel of the newest series
#   7.0       that series: the stock kernel if the build root has it, and otherwise a small one
#   rt        Debian's stock PREEMPT_RT kernel of the newest series
#   debug     a small kernel of the newest series, with KASAN and lockdep

# The small kernels differ, so that between them they cover the configurations that users have.
# This one has no cgroups, no uprobes and, on arm64, no perf PMU driver.
BARE_SERIES=6.19
# This one has MODVERSIONS with GENDWARFKSYMS, as Ubuntu's kernels do.
MODVERSIONS_SERIES=7.0
# This one is built with the newer rustc in backports.
NEW_RUSTC_SERIES=7.1

check_kernel_name() {
	[[ $KERNEL =~ ^([0-9]+\.[0-9]+|rt|debug|)$ ]] || die "no kernel '$KERNEL'; give a series such as 7.0, rt or debug"
}

is_stock_series() { grep -q "^$KERNEL\." "$CACHE/root/etc/guest-kernels"; }

# Prints the Debian kernel of the series that KERNEL names, or else of the newest: 7.3.8+deb13.
debian_kernel() {
	local series=''
	[[ $KERNEL != [0-9]* ]] || series="$KERNEL\."
	grep -m 1 "^$series" "$CACHE/root/etc/guest-kernels"
}

fetch_source_package() {
	local folder=$CACHE/source-$KERNEL version
	update_lists amd64
	version=$(private_apt amd64 apt-cache showsrc --only-source linux |
		sed -n "s/^Version: \($KERNEL\..*\)/\1/p" | sort -V | tail -n 1)
	[[ -n $version ]] || die "$SUITE-backports has no source of Linux $KERNEL"
	rm -rf "$folder"
	mkdir "$folder"
	(cd "$folder" && private_apt amd64 apt-get source --download-only --only-source "linux=$version")
}

fetch_rt_kernel() {
	update_lists "$ARCH"
	unpack_alone "$ARCH" "$CACHE/rt-$ARCH" linux-{base,binary-unsigned,headers}-"$(debian_kernel)-rt-$ARCH"
}

fetch_new_rustc() {
	local folder=$CACHE/new-rustc
	update_lists amd64
	unpack_with_dependencies amd64 "$folder" --target-release "$SUITE-backports" rustc rust-src
	install /dev/stdin "$folder/rustc" <<-'SCRIPT'
		#!/bin/sh
		LD_LIBRARY_PATH=${0%/*}/usr/lib/x86_64-linux-gnu exec "${0%/*}/usr/bin/rustc" "$@"
	SCRIPT
}

# Fetches what the kernel needs beyond the build root. This uses the host's apt, so it runs outside.
need_kernel_packages() {
	[[ -z ${PMCCOUNT_IN_ROOT:-} ]] || return 0
	check_kernel_name
	if [[ $KERNEL == rt ]]; then
		step "rt-$ARCH" "$(debian_kernel)" "fetching the real-time kernel for $ARCH" fetch_rt_kernel
	elif [[ $KERNEL == [0-9]* ]] && ! is_stock_series; then
		step "source-$KERNEL" "$SUITE" "fetching the source of Linux $KERNEL" fetch_source_package
		[[ $KERNEL != "$NEW_RUSTC_SERIES" ]] ||
			step new-rustc "$(stamp root)" "fetching the rustc in backports" fetch_new_rustc
	fi
}

# use_chosen_kernel BOOT_FILE
#
# Implements need_kernel for an architecture that Debian has kernels with Rust for. BOOT_FILE is the
# path of the image in a build tree.
use_chosen_kernel() {
	local boot_file=$1 variables configs="$ARCH pci features" release root=''
	variables="ARCH=$(cut -d / -f 2 <<<"$boot_file") CROSS_COMPILE=$TRIPLE-"
	if [[ $KERNEL == debug ]]; then
		# Rust and C must agree on KASAN's instrumentation, so the C compiler is clang.
		use_own_kernel "debug-$ARCH" "a debug kernel for $ARCH" "$variables CC=clang" "$configs debug" "$boot_file"
	elif [[ $KERNEL == [0-9]* ]] && ! is_stock_series; then
		case $KERNEL in
		"$BARE_SERIES") configs="$ARCH pci bare" ;;
		"$MODVERSIONS_SERIES") configs+=" commands modversions" ;;
		"$NEW_RUSTC_SERIES")
			KERNEL_RUSTC=$CACHE/new-rustc/rustc
			configs+=" commands" variables+=" RUSTC=$KERNEL_RUSTC HOSTRUSTC=$KERNEL_RUSTC"
			;;
		*) configs+=" commands" ;;
		esac
		use_own_kernel "$KERNEL-$ARCH" "Linux $KERNEL for $ARCH" "$variables" "$configs" "$boot_file"
	else
		release=$(debian_kernel)-$ARCH
		[[ $KERNEL != rt ]] || release=$(debian_kernel)-rt-$ARCH root=$CACHE/rt-$ARCH
		KDIR=$root/usr/src/linux-headers-$release
		IMAGE=$root/usr/lib/modules/$release/vmlinuz.unsigned
	fi
}

# Prints the file that holds the kernel's source: a tar file, or a source package's description.
kernel_source() {
	local kernel
	if kernel=$(debian_kernel); then
		echo "/usr/src/linux-source-${kernel%.*}.tar.xz"
	else
		echo "$CACHE/source-$KERNEL"/*.dsc
	fi
}

# build_kernel CONFIG VARIABLES TARGET...: builds a kernel in KDIR, from allnoconfig plus CONFIG.
build_kernel() {
	local config=$1 variables missing source
	read -ra variables <<<"$2"
	source=$(kernel_source)
	rm -rf "$KDIR" "$KDIR.source"
	mkdir -p "$KDIR"
	echo "unpacking the source"
	if [[ $source == *.dsc ]]; then
		# apt has checked the files against the mirror's signed index.
		dpkg-source --no-check --no-copy --extract "$source" "$KDIR.source"
	else
		mkdir "$KDIR.source"
		tar -C "$KDIR.source" --strip-components=1 -xf "$source"
	fi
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
# make, and CONFIGS name files in tests/rig/configs. Of two lines on one option, the later holds.
use_own_kernel() {
	local name config
	config=$(
		for name in small $4; do grep CONFIG_ "$CHECKOUT/tests/rig/configs/$name.config"; done | tac |
			awk '{ match($0, /CONFIG_[A-Z0-9_]+/) } !seen[substr($0, RSTART, RLENGTH)]++' | tac
	)$'\n'
	KDIR=$CACHE/linux-$1
	IMAGE=$KDIR/$5
	step "linux-$1" "$(debian_kernel || kernel_source)-$(sort <<<"$config" | digest)" \
		"building $2 (about 10 minutes)" build_kernel "$config" "$3" "${5##*/}" "${@:6}"
}
