# shellcheck shell=bash
# Builds the packages in copies of the checkout, for two files of tests in tests/build:
#
#   need_packages      only builds and unpacks them, for test_packages.py
#   need_dkms_results  also installs, upgrades and purges them as a user would, for test_dkms.py
#
# The packages are for amd64, so an x86 CPU must be selected.

PACKAGES=$CACHE/packages
DKMS_RUN=$CACHE/dkms
PACKAGE_SOURCES=("${MODULE_SOURCES[@]}" tools/{Cargo.lock,abi,cli,client,probe-sites} LICENSE deploy packaging
	include/pmccount region/LICENSE scripts/{deb,dkms,install,kernel-tree,lib} tests/rig/packages.sh)
PACKAGE_DOCS=(README.md CHANGELOG.md CONTRIBUTING.md docs)
# cargo refuses a workspace that lacks any of its members.
TEST_CRATES=(tests/{fuzz,host,interleavings,meter,x86-pmu})

fetch_apt() {
	update_lists amd64
	unpack_with_dependencies amd64 "$CACHE/debian-apt" apt
}

# Fetches an apt that runs in the build root. This needs the host's apt, so it runs outside the root.
need_apt() { step debian-apt "$({ stamp root && declare -f fetch_apt; } | digest)" "fetching apt" fetch_apt; }

# Empties FOLDER, and copies what the packages are made of to FOLDER/source.
copy_package_source() {
	rm -rf "$1"
	mkdir -p "$1/source"
	(cd "$CHECKOUT" && cp -r --parents -t "$1/source" "${PACKAGE_SOURCES[@]}" "${PACKAGE_DOCS[@]}" "${TEST_CRATES[@]}")
}

# Builds the packages twice in one folder, around the command that was compiled for the guests.
build_packages() {
	local package
	copy_package_source "$PACKAGES"
	cd "$PACKAGES/source" || exit
	install -D "$COMMAND_FILE" tools/target/release/pmccount
	# By local time, the second build is a day older than the first.
	TZ=EAST-12 make deb CARGO=true
	cp -r dist "$PACKAGES/earlier"
	# A version tells the time to the second.
	sleep 1
	TZ=WEST+12 make deb CARGO=true
	for package in dist/*.deb; do dpkg-deb --extract "$package" "$PACKAGES/unpacked"; done
}

need_packages() {
	need_command
	step packages "$(stamp command-amd64)-$(digest_of "${PACKAGE_SOURCES[@]}" "${PACKAGE_DOCS[@]}")" \
		"building the packages" build_packages
}

# Runs a command as the superuser of a writable copy of the build root.
in_scratch_root() {
	bwrap --unshare-user --uid 0 --gid 0 --cap-add ALL --bind "$DKMS_RUN/root" / --dev /dev \
		--bind /proc /proc --tmpfs /tmp --bind "$CACHE" "$CACHE" "$@"
}

# A recipe for make that takes the place of a build. It copies the module that the package has built.
# shellcheck disable=SC2016  # make expands it
REUSE_MODULE="cp $DKMS_RUN/installed/usr/lib/modules/"'$(word 3,$(subst /, ,$(KDIR)))/updates/dkms/pmccount.ko .'

# upgrade_with NAME COMMAND: upgrades pmccount-dkms to a copy whose module is built by COMMAND. dpkg
# installs it whatever its version, so this says nothing of whether apt would.
upgrade_with() {
	local copy=$DKMS_RUN/$1
	dpkg-deb --raw-extract "$DKMS_RUN"/source/dist/pmccount-dkms_*.deb "$copy"
	printf 'modules:\n\t%s\n' "$2" >"$copy/usr/share/pmccount-dkms/Makefile"
	dpkg-deb --root-owner-group --build "$copy" "$copy.deb"
	in_scratch_root dpkg --force-depends --install "$copy.deb"
}

# Records in the file NAME which copies DKMS has, and their modules.
record_dkms() { in_scratch_root sh -c 'dkms status; ls -d /usr/src/pmccount*' >"$DKMS_RUN/$1"; }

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
record_files() { (cd "$DKMS_RUN/root" && find usr etc var/lib/dkms -path '*pmccount*') >"$DKMS_RUN/$1"; }

try_install_from_source() {
	local copy=$DKMS_RUN/from-source
	cp -r "$DKMS_RUN/source" "$copy"
	printf 'modules:\n\t%s\n' "$REUSE_MODULE" >>"$copy/Makefile"
	in_scratch_root make -C "$copy" install DKMS=1
	record_dkms after-install
	record_files files-after-install
	in_scratch_root make -C "$copy" uninstall
	record_files left-by-uninstall
}

install_packages() {
	local root=$DKMS_RUN/root kernel major minor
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
	in_scratch_root dpkg --force-depends --install "$DKMS_RUN"/source/dist/*.deb ||
		{ tail -n 40 "$root"/var/lib/dkms/pmccount/*/build/make.log && false; }
	mkdir "$DKMS_RUN/installed"
	cp "$root/etc/group" "$DKMS_RUN/installed"
	(cd "$root" && find usr -path '*pmccount*' -type f -exec cp --parents -t "$DKMS_RUN/installed" {} +)
	cp "$root/var/lib/dkms/pmccount/kernel-$kernel-$ARCH-x86_64/module/Module.symvers" "$DKMS_RUN/installed"
	try_upgrades "$kernel-$ARCH"
	in_scratch_root dpkg --force-depends --purge pmccount pmccount-dkms
	record_files left
	try_install_from_source
	rm -rf "$root"
}

build_and_install_packages() {
	copy_package_source "$DKMS_RUN"
	cd "$DKMS_RUN/source" || exit
	git init --quiet
	git add .
	git -c user.name=test -c user.email=test@localhost commit --quiet --message test
	# The crates that are compiled here are kept for the next run.
	export CARGO_HOME=$CACHE/cargo CARGO_TARGET_DIR=$CACHE/tools CARGO_BUILD_TARGET=$RUST_TARGET
	clean_command release
	cargo install --locked --git "file://$PWD" --root "$DKMS_RUN/cargo" pmccount
	make deb
	install_packages
}

# DKMS builds the module for the amd64 kernel of each series.
need_dkms_results() {
	need_command
	step dkms "$(stamp root)-$(digest_of "${PACKAGE_SOURCES[@]}")" \
		"installing the packages, with DKMS for each kernel (about 5 minutes)" build_and_install_packages
}
