# shellcheck shell=bash
# The build root: Debian's compilers, kernel packages and QEMU, unpacked into the cache and entered
# without privilege. Inside it the checkout is /src and the cache is /cache.

# shellcheck source=tests/rig/debian.sh
. "$CHECKOUT/tests/rig/debian.sh"

ROOT_PACKAGES=(
	base-files bash dash coreutils diffutils findutils grep sed gawk gzip tar xz-utils cpio
	util-linux make bc bison flex perl kmod libelf-dev libdw-dev libssl-dev pkgconf pahole
	gcc libc6-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	gcc-arm-linux-gnueabihf libc6-dev-armhf-cross
	rustc rust-src rustfmt rust-clippy cargo bindgen libclang-dev
	clang g++ bubblewrap dpkg dkms git groff-base libc-bin locales ncurses-base tmux
	python3 python3-pip python3-pytest python3-pytest-xdist shellcheck device-tree-compiler
	{qemu-system-{arm,x86,common,data},seabios}/"$SUITE-backports"
)

# Installs the few packages that the host itself needs. This is the only use of sudo.
install_host_packages() {
	local missing=() as_root=()
	[[ $(dpkg --print-architecture 2>/dev/null) == amd64 ]] ||
		die "the guests are made from Debian packages, so this needs an amd64 host with apt"
	command -v bwrap >/dev/null || missing+=(bubblewrap)
	[[ -e $KEYRING ]] || missing+=(debian-archive-keyring)
	((${#missing[@]})) || return 0
	say "installing on this machine: ${missing[*]}"
	((EUID == 0)) || as_root=(sudo)
	"${as_root[@]}" apt-get update >&2 || true
	"${as_root[@]}" apt-get install --yes --no-install-recommends "${missing[@]}" >&2 ||
		die "could not install them; as root, run: apt-get install ${missing[*]}"
}

# Lists the mirror's kernels for ARCH, in the form 7.3.8+deb13.
kernels_for() {
	private_apt "$1" apt-cache pkgnames linux-binary-unsigned- |
		sed -n "s/^linux-binary-unsigned-\(.*+deb[0-9]*\)-$1\$/\1/p"
}

# Backports replace their kernels often. This prints the newest that both architectures have, and the
# newest of the series before it, if the mirror still has one.
stock_kernels() {
	{ kernels_for amd64 && kernels_for arm64; } | sort -rV | uniq -d | awk -F . '!seen[$1, $2]++ && n++ < 2'
}

# add_to_root ARCH PACKAGE...: unpacks packages of any architecture, without their dependencies.
add_to_root() {
	unpack_alone "$1" "$CACHE/root.more" "${@:2}"
	cp -alf "$CACHE/root.more/usr" "$CACHE/root"
	rm -rf "$CACHE/root.more"
}

make_root() {
	local arch kernel version kernels packages=("${ROOT_PACKAGES[@]}") root=$CACHE/root
	for arch in amd64 arm64 armhf; do update_lists "$arch"; done
	mapfile -t kernels < <(stock_kernels)
	((${#kernels[@]})) || die "$SUITE-backports lists no kernel"
	for kernel in "${kernels[@]}"; do
		version=$(private_apt amd64 apt-cache show "linux-headers-$kernel-amd64" |
			awk '/^Version:/ && !n++ { print $2 }')
		packages+=("linux-kbuild-$kernel" "linux-headers-$kernel-common" "linux-source-${kernel%.*}=$version")
	done

	unpack_with_dependencies amd64 "$root" "${packages[@]}"
	for kernel in "${kernels[@]}"; do
		for arch in amd64 arm64; do
			add_to_root "$arch" linux-{base,binary-unsigned,headers}-"$kernel-$arch"
		done
	done
	printf '%s\n' "${kernels[@]}" >"$root/etc/guest-kernels"
	for arch in arm64 armhf; do add_to_root "$arch" libstd-rust-dev; done

	# The packages' maintainer scripts would have created these.
	ln -s gawk "$root/usr/bin/awk"
	ln -s gcc "$root/usr/bin/cc"
	ln -s g++ "$root/usr/bin/c++"
	ln -s which.debianutils "$root/usr/bin/which"
	mkdir -p "$root/etc/ssl/certs"
	touch "$root/etc"/{hosts,resolv.conf,pip.conf}
}

# Creates the build root if it is missing, or if its package list or make_root has changed.
need_root() {
	open_cache
	[[ -z ${PMCCOUNT_IN_ROOT:-} ]] || return 0
	install_host_packages
	step root "$({ declare -p SUITE ROOT_PACKAGES && declare -f make_root; } | digest)" \
		"fetching the toolchain, kernel and QEMU (about 2 minutes)" make_root
	in_root true || die "bwrap cannot make a namespace here; allow unprivileged user namespaces, on Ubuntu with:" \
		"sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
}

# Runs a command in the build root. Only the variables listed here are passed in from the host.
in_root() {
	if [[ -n ${PMCCOUNT_IN_ROOT:-} ]]; then
		"$@"
		return
	fi
	local name kept=()
	for name in TERM NO_COLOR {http,https,no}_proxy {HTTP,HTTPS,NO}_PROXY PIP_INDEX_URL PMCCOUNT_PROFILE; do
		[[ -z ${!name:-} ]] || kept+=(--setenv "$name" "${!name}")
	done
	[[ -z ${PMCCOUNT_KVM:-} ]] || kept+=(--dev-bind /dev/kvm /dev/kvm)
	bwrap --die-with-parent --unshare-pid \
		--ro-bind "$CACHE/root/usr" /usr --ro-bind "$CACHE/root/etc" /etc \
		--symlink usr/bin /bin --symlink usr/sbin /sbin \
		--symlink usr/lib /lib --symlink usr/lib64 /lib64 \
		--ro-bind-try /etc/hosts /etc/hosts --ro-bind-try /etc/resolv.conf /etc/resolv.conf \
		--ro-bind-try /etc/ssl/certs /etc/ssl/certs --ro-bind-try /etc/pip.conf /etc/pip.conf \
		--dev /dev --proc /proc --tmpfs /tmp \
		--bind "$CHECKOUT" /src --bind "$CACHE" /cache --chdir /src \
		--clearenv "${kept[@]}" \
		--setenv PATH /usr/bin:/usr/sbin --setenv HOME /tmp --setenv LANG C.UTF-8 \
		--setenv PYTHONDONTWRITEBYTECODE 1 --setenv PYTHONPATH /cache/python \
		--setenv PMCCOUNT_CACHE /cache --setenv PMCCOUNT_IN_ROOT 1 \
		"$@"
}
