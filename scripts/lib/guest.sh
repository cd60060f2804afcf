# shellcheck shell=bash disable=SC2034  # the scripts that source this use its variables
# What a guest holds: Debian's tools, the test programs and the module, each built when stale.

# shellcheck source=scripts/lib/machine.sh
. "$CHECKOUT/scripts/lib/machine.sh"

MODULE_SOURCES=(Kbuild Makefile include src)

# Packs FOLDER as the initramfs archive FILE.
pack() { (cd "$1" && find . | cpio --quiet --create --format=newc --owner=0:0) >"$2"; }

fetch_userland() {
	local perf=linux-perf/$SUITE-backports
	# Mirrors list the kernel's backports for armhf but do not always carry them.
	[[ $ARCH != armhf ]] || perf=linux-perf
	update_lists "$ARCH"
	unpack_with_dependencies "$ARCH" "$CACHE/userland-$ARCH" "$perf" busybox-static gzip util-linux
}

# Fetches the guest's Debian packages. This needs the host's apt, so it runs outside the root.
need_userland() {
	[[ -z ${PMCCOUNT_IN_ROOT:-} ]] || return 0
	step "userland-$ARCH" "$({ stamp root && declare -f fetch_userland; } | digest)" \
		"fetching perf and busybox for $ARCH" fetch_userland
}

# Copies FILE from the unpacked packages to the same place in FOLDER, with the libraries it needs.
copy_with_libraries() {
	local file=$1 folder=$2 library
	[[ ! -e $folder/$file ]] || return 0
	install -D "$CACHE/userland-$ARCH/$file" "$folder/$file"
	for library in $(readelf --dynamic "$folder/$file" | sed -n 's/.*(NEEDED).*\[\(.*\)\]/\1/p'); do
		copy_with_libraries "usr/lib/$TRIPLE/$library" "$folder"
	done
}

build_base_image() {
	local folder program loader
	folder=$(mktemp -d)
	mkdir -p "$folder"/{dev,etc,proc,root,sys,tmp,usr/{bin,sbin,lib,lib64,local/bin}}
	chmod 755 "$folder"
	chmod 1777 "$folder/tmp"
	ln -s usr/{bin,sbin,lib,lib64} "$folder"
	for program in busybox perf gzip setpriv chrt; do
		copy_with_libraries "usr/bin/$program" "$folder"
	done
	# The C library loads this by name when a thread exits.
	copy_with_libraries "usr/lib/$TRIPLE/libgcc_s.so.1" "$folder"
	loader=$(readelf -l "$folder/usr/bin/perf" | sed -n 's/.*interpreter: \(.*\)\]/\1/p')
	ln -s "/usr/lib/$TRIPLE/${loader##*/}" "$folder$loader"
	install "$CHECKOUT/scripts/guest/init" "$folder/init"
	make -C "$CHECKOUT/tests/workloads" "CC=$TRIPLE-gcc" "ARCH=$ARCH" "OUT=$folder/usr/local/bin"
	pack "$folder" "$CACHE/base-$ARCH.cpio"
}

# Builds a copy of the module's source in FOLDER with plain `make ARGS...`.
build_module() {
	local folder=$1
	shift
	rm -rf "$folder"
	mkdir -p "$folder"
	(cd "$CHECKOUT" && find "${MODULE_SOURCES[@]}" -type f ! -name '*.o' ! -name '.*' \
		! -name '*_generated.rs' -exec cp --parents -t "$folder" {} +)
	ln -s "$CHECKOUT/scripts" "$folder/scripts"
	make -C "$folder" "KDIR=$KDIR" "$@"
}

# Makes the kernel, and sets KDIR, IMAGE and KERNEL_TREE, the folder that Kbuild runs in.
need_kernel_tree() {
	need_kernel
	KERNEL_TREE=$("$CHECKOUT/scripts/kernel-tree" "$KDIR")
}

# Makes everything that a boot needs, and sets BASE_IMAGE and MODULE.
need_guest() {
	BASE_IMAGE=$CACHE/base-$ARCH.cpio
	MODULE=$CACHE/module-$ARCH/pmccount.ko
	need_kernel_tree
	step "base-$ARCH" \
		"$(stamp "userland-$ARCH")-$(digest_of scripts/guest scripts/lib/guest.sh tests/workloads)" \
		"building the $ARCH guest's programs" build_base_image
	step "module-$ARCH" \
		"$(digest <"$KERNEL_TREE/Module.symvers")-$(digest_of "${MODULE_SOURCES[@]}")" \
		"building pmccount.ko for $ARCH" build_module "${MODULE%/*}"
}

# Builds the examples and the tests' modules in FOLDER, with more arguments for make.
build_other_modules() {
	local folder=$1 part
	shift
	rm -rf "$folder"
	mkdir -p "$folder/tests"
	cp -r "$CHECKOUT"/{examples,include} "$folder"
	cp -r "$CHECKOUT/tests/modules" "$folder/tests"
	for part in examples tests/modules; do
		make -C "$KERNEL_TREE" "M=$folder/$part" "KBUILD_EXTRA_SYMBOLS=${MODULE%/*}/Module.symvers" \
			KCFLAGS=-Werror "$@" modules
	done
}

# Makes a guest, and the other modules that the tests load in it. Clippy sees the Rust among them.
need_test_modules() {
	need_guest
	step "test-modules-$ARCH" \
		"$(digest <"${MODULE%/*}/Module.symvers")-$(digest <"$KERNEL_TREE/Module.symvers")-$(
			digest_of examples include tests/modules
		)" "building the examples and the tests' modules for $ARCH" \
		build_other_modules "$CACHE/test-modules-$ARCH" CLIPPY=1 KRUSTFLAGS=-Dwarnings
}
