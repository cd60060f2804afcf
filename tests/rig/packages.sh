# shellcheck shell=bash
# Builds, installs and purges the packages as a user would, in a copy of the checkout.
# tests/build/test_packages.py checks the results.

PACKAGES=$CACHE/packages
PACKAGE_SOURCES=("${MODULE_SOURCES[@]}" tools/{Cargo.toml,Cargo.lock,build.rs,known,src} LICENSE packaging
	include/pmccount region/LICENSE scripts/{deb,dkms,install,kernel-tree,lib} tests/rig/packages.sh)

# Runs a command as the superuser of a writable copy of the build root.
in_scratch_root() {
	bwrap --unshare-user --uid 0 --gid 0 --cap-add ALL --bind "$PACKAGES/root" / --dev /dev \
		--bind /proc /proc --tmpfs /tmp --bind "$CACHE" "$CACHE" "$@"
}

# A recipe for make that takes the place of a build. It copies the module that the package has built.
# shellcheck disable=SC2016  # make expands it
REUSE_MODULE="cp $PACKAGES/installed/usr/lib/modules/"'$(word 3,$(subst /, ,$(KDIR)))/updates/dkms/pmccount.ko .'

# upgrade_with NAME COMMAND: upgrades pmccount-dkms to a copy whose module is built by COMMAND.
upgrade_with() {
	local copy=$PACKAGES/$1
	dpkg-deb --raw-extract "$PACKAGES"/source/dist/pmccount-dkms_*.deb "$copy"
	printf 'modules:\n\t%s\n' "$2" >"$copy/usr/share/pmccount-dkms/Makefile"
	dpkg-deb --root-owner-group --build "$copy" "$copy.deb"
	in_scratch_root dpkg --force-depends --install "$copy.deb"
}

# Records in the file NAME which copies DKMS has, and their modules.
record_dkms() { in_scratch_root sh -c 'dkms status; ls -d /usr/src/pmccount*' >"$PACKAGES/$1"; }

# Goes through upgrades of pmccount and of KERNEL. Each step here must succeed, even if the build fails.
try_upgrades() {
	local kernel=$1 hook
	record_dkms first
	upgrade_with broken 'mkdir cache; false'
	record_dkms after-broken
	for hook in postinst header_postinst; do
		in_scratch_root env DPKG_MAINTSCRIPT_PACKAGE=linux run-parts --exit-on-error "--arg=$kernel" "/etc/kernel/$hook.d"
	done
	for hook in /usr/lib/kernel/install.d/40-dkms.install /etc/kernel/install.d/41-pmccount.install; do
		in_scratch_root env KERNEL_INSTALL_LAYOUT=bls "$hook" add "$kernel"
	done
	# This is how `make install` in a kernel's source runs them.
	in_scratch_root run-parts --exit-on-error "--arg=$kernel" /etc/kernel/postinst.d
	record_files files-after-broken
	upgrade_with mended "$REUSE_MODULE"
	record_dkms after-mended
	for hook in preinst postinst; do
		in_scratch_root env DPKG_MAINTSCRIPT_PACKAGE=linux run-parts --exit-on-error "--arg=$kernel" "/etc/kernel/$hook.d"
		record_dkms "after-$hook"
	done
}

# Records in the file NAME every path of pmccount's in the scratch root.
record_files() { (cd "$PACKAGES/root" && find usr etc var/lib/dkms -path '*pmccount*') >"$PACKAGES/$1"; }

try_install_from_source() {
	local copy=$PACKAGES/from-source
	cp -r "$PACKAGES/source" "$copy"
	printf 'modules:\n\t%s\n' "$REUSE_MODULE" >>"$copy/Makefile"
	in_scratch_root make -C "$copy" install DKMS=1
	record_dkms after-install
	record_files files-after-install
	in_scratch_root make -C "$copy" uninstall
	record_files left-by-uninstall
}

install_packages() {
	local root=$PACKAGES/root kernel major minor
	cp -al "$CACHE/root" "$root"
	rm -rf "$root"/usr/lib/modules/*-arm64
	# A kernel whose source is not installed, which must not keep the package from installing.
	kernel=$(KERNEL='' debian_kernel)
	IFS=. read -r major minor _ <<<"$kernel"
	mkdir -p "$root/usr/lib/modules/$major.$minor.999/build/include/generated/uapi/linux"
	(
		cd "$root/usr/lib/modules/$major.$minor.999/build" || exit
		cp "/usr/src/linux-headers-$kernel-$ARCH/.config" .
		echo "#define UTS_RELEASE \"$major.$minor.999\"" >include/generated/utsrelease.h
		printf '#define LINUX_VERSION_%s\n' "MAJOR $major" "PATCHLEVEL $minor" 'SUBLEVEL 999' \
			>include/generated/uapi/linux/version.h
		touch Makefile
	)
	mkdir -p "$root"/var/lib/{dkms,dpkg}
	echo root:x:0: >"$root/etc/group"
	# The root's packages were unpacked without dpkg, so it cannot see that the dependencies are met.
	in_scratch_root dpkg --force-depends --install "$PACKAGES"/source/dist/*.deb ||
		{ tail -n 40 "$root"/var/lib/dkms/pmccount/*/build/make.log && false; }
	mkdir "$PACKAGES/installed"
	cp "$root/etc/group" "$PACKAGES/installed"
	(cd "$root" && find usr -path '*pmccount*' -type f -exec cp --parents -t "$PACKAGES/installed" {} +)
	cp "$root/var/lib/dkms/pmccount/kernel-$kernel-$ARCH-x86_64/module/Module.symvers" "$PACKAGES/installed"
	try_upgrades "$kernel-$ARCH"
	in_scratch_root dpkg --force-depends --purge pmccount pmccount-dkms
	record_files left
	try_install_from_source
	rm -rf "$root"
}

build_packages() {
	rm -rf "$PACKAGES"
	mkdir -p "$PACKAGES/source"
	(cd "$CHECKOUT" && cp -r --parents -t "$PACKAGES/source" "${PACKAGE_SOURCES[@]}" README.md docs)
	cd "$PACKAGES/source" || exit
	git init --quiet
	git add .
	git -c user.name=test -c user.email=test@localhost commit --quiet --message test
	# Reuse the crates that were compiled for the guests.
	export CARGO_HOME=$CACHE/cargo CARGO_TARGET_DIR=$CACHE/tools CARGO_BUILD_TARGET=$RUST_TARGET
	clean_command
	cargo install --locked --git "file://$PWD" --root "$PACKAGES/cargo" pmccount
	make deb
	install_packages
}

# DKMS builds the module for the amd64 kernel of each series, so an x86 CPU must be selected.
need_packages() {
	need_command
	step packages "$(stamp root)-$(digest_of "${PACKAGE_SOURCES[@]}")" \
		"building and installing the packages, with DKMS for each kernel (about 5 minutes)" build_packages
}
