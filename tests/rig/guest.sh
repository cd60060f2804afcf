# shellcheck shell=bash disable=SC2034  # the scripts that source this use its variables
# Builds a guest's contents: Debian's tools, the test programs, the command and the module. Each
# need_* function builds its part only if the part is missing or its sources have changed.

# shellcheck source=tests/rig/machine.sh
. "$CHECKOUT/tests/rig/machine.sh"

COMMAND_SOURCES=(tools/{Cargo.toml,Cargo.lock,abi,cli,client,probe-sites} src/abi include/pmccount/region.h scripts/lib/support.conf)
# The tests' build of the command is quick to make. The benchmark asks for the one that is shipped.
COMMAND_PROFILE=${PMCCOUNT_PROFILE:-quick}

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

# Builds the part of the initramfs that is the same for every boot.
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
	# The C library loads this with dlopen() when a thread exits, so no NEEDED entry names it.
	copy_with_libraries "usr/lib/$TRIPLE/libgcc_s.so.1" "$folder"
	loader=$(readelf -l "$folder/usr/bin/perf" | sed -n 's/.*interpreter: \(.*\)\]/\1/p')
	ln -s "/usr/lib/$TRIPLE/${loader##*/}" "$folder$loader"
	# A locale whose decimal mark is a comma.
	mkdir -p "$folder/usr/lib/locale"
	localedef --no-archive -i de_DE -f ISO-8859-1 "$folder/usr/lib/locale/de_DE"
	install "$CHECKOUT/tests/rig/guest/init" "$folder/init"
	make -j"$(nproc)" -C "$CHECKOUT/tests/workloads" "CC=$TRIPLE-gcc" "ARCH=$ARCH" "RUST_TARGET=$RUST_TARGET" \
		"OUT=$folder/usr/local/bin"
	pack "$folder" "$CACHE/base-$ARCH.cpio"
}

# Forces a rebuild of the command. Cargo compares modification times, which cannot tell apart two
# checkouts that share a cache.
clean_command() {
	cargo_in_tools clean --profile "$1" --target "$RUST_TARGET" --package=pmccount{,-abi,-client,-probe-sites}
}

cross_build_command() {
	local built=$CACHE/tools/$RUST_TARGET/$COMMAND_PROFILE options=()
	[[ $ARCH == amd64 ]] || options=(--config "target.$RUST_TARGET.linker='$TRIPLE-gcc'")
	[[ $ARCH-$COMMAND_PROFILE != amd64-quick ]] || options=(--bins --examples)
	clean_command "$COMMAND_PROFILE"
	cargo_in_tools build --profile "$COMMAND_PROFILE" --target "$RUST_TARGET" "${options[@]}"
	install "$built/pmccount" "$COMMAND_FILE"
	[[ $ARCH-$COMMAND_PROFILE != amd64-quick ]] || install "$built"/examples/{pmccount-fake,count} "$CACHE"
}

# Builds the pmccount command for the guest, and sets COMMAND_FILE. For amd64 it also builds the examples,
# which the tests run.
need_command() {
	COMMAND_FILE=$CACHE/pmccount-$ARCH
	step "command-$ARCH" "$(stamp root)-$COMMAND_PROFILE-$(digest_of "${COMMAND_SOURCES[@]}")" \
		"building the pmccount command for $ARCH (about a minute)" cross_build_command
}

# Builds a copy of the module's source in FOLDER with plain `make ARGS...`.
build_module() {
	local folder=$1
	shift
	rm -rf "$folder"
	copy_module_source "$folder"
	ln -s "$CHECKOUT/scripts" "$folder/scripts"
	make -C "$folder" "KDIR=$KDIR" "$@"
}

# Prepares the selected kernel. Sets KDIR and IMAGE, KERNEL_TREE (the folder that Kbuild runs in), and
# BUILD (the suffix of the cache folders for modules that are built against this kernel).
need_kernel_tree() {
	BUILD=$ARCH
	[[ $(KERNEL='' debian_kernel) != "${KERNEL:=}".* ]] || KERNEL=''
	BUILD+=${KERNEL:+-$KERNEL} KERNEL_RUSTC=rustc
	need_kernel
	KERNEL_TREE=$(RUSTC=$KERNEL_RUSTC "$CHECKOUT/scripts/kernel-tree" "$KDIR")
}

# Builds everything that a boot needs, and sets BASE_IMAGE and MODULE.
need_guest() {
	BASE_IMAGE=$CACHE/base-$ARCH.cpio
	need_kernel_tree
	need_command
	MODULE=$CACHE/module-$BUILD/pmccount.ko
	step "base-$ARCH" \
		"$(stamp "userland-$ARCH")-$(digest_of tests/rig/guest tests/rig/guest.sh tests/workloads include/pmccount region/{src,examples})" \
		"building the $ARCH guest's programs" build_base_image
	step "module-$BUILD" \
		"$(digest <"$KERNEL_TREE/Module.symvers")-$(digest_of "${MODULE_SOURCES[@]}")" \
		"building pmccount.ko for $BUILD" build_module "${MODULE%/*}" "RUSTC=$KERNEL_RUSTC" KCFLAGS=-Werror
}

# install_pmccount FOLDER MODULE_PATH: adds the command to a guest's files, and lets modprobe find the
# module that is at MODULE_PATH there.
install_pmccount() {
	local modules
	modules=$1/usr/lib/modules/$(cat "$KERNEL_TREE/include/config/kernel.release")
	install -D "$COMMAND_FILE" "$1/usr/local/bin/pmccount"
	mkdir -p "$modules"
	ln -s "$2" "$modules/pmccount.ko"
	echo pmccount.ko: >"$modules/modules.dep"
}

# build_other_modules FOLDER [MAKE_ARGUMENT]...: builds the examples and the tests' modules.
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

# Builds a guest and the other modules that the tests load. Clippy checks those written in Rust.
need_test_modules() {
	local has_clippy=0
	need_guest
	[[ $KERNEL_RUSTC != rustc ]] || has_clippy=1
	step "test-modules-$BUILD" \
		"$(digest <"${MODULE%/*}/Module.symvers")-$(digest <"$KERNEL_TREE/Module.symvers")-$(
			digest_of examples include tests/modules
		)" "building the examples and the tests' modules for $BUILD" \
		build_other_modules "$CACHE/test-modules-$BUILD" "CLIPPY=$has_clippy" KRUSTFLAGS=-Dwarnings
}
