# shellcheck shell=bash
# Unpacks Debian packages into folders of the cache. Nothing is installed and no maintainer script
# runs, so this needs no privilege and works for any architecture.

SUITE=trixie
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

# Ubuntu's apt has no Debian source, but its package python-apt-common describes Debian's.
DEBIAN_TEMPLATE=/usr/share/python-apt/templates/Debian.info

# Prints the Debian mirror: DEBIAN_MIRROR, or else the one that the host's apt uses or knows of.
debian_mirror() {
	local mirror=${DEBIAN_MIRROR:-}
	if [[ -z $mirror ]]; then
		# shellcheck disable=SC2016  # apt expands the format
		mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
			awk '$2 ~ /^(bullseye|bookworm|trixie|forky|sid|(old|un)?stable|testing)$/ && !n++ { print $1 }')
	fi
	[[ -n $mirror ]] || mirror=$(awk '/^BaseURI: .*\/debian\/?$/ { print $2; exit }' "$DEBIAN_TEMPLATE" 2>/dev/null) || true
	[[ -n $mirror ]] || die "the host's apt has no Debian source; set DEBIAN_MIRROR to a mirror's URL"
	echo "$mirror"
}

# private_apt ARCH TOOL ARGS...: runs apt-get or apt-cache on the cache's own lists for ARCH.
private_apt() {
	local arch=$1 tool=$2
	shift 2
	APT_CONFIG=$CACHE/apt/$arch/apt.conf "$tool" "$@"
}

# Fetches the package lists for ARCH.
update_lists() {
	local arch=$1 dir=$CACHE/apt/$1 mirror
	mirror=$(debian_mirror)
	mkdir -p "$dir"/{state/lists/partial,cache,etc/{apt.conf,preferences,sources.list}.d}
	: >"$dir/state/status"
	cat >"$dir/etc/sources.list" <<-LIST
		deb [signed-by=$KEYRING] $mirror $SUITE main
		deb [signed-by=$KEYRING] $mirror $SUITE-backports main
		deb-src [signed-by=$KEYRING] $mirror $SUITE-backports main
	LIST
	{
		# The host's proxy and TLS settings apply; its hooks and pins do not.
		apt-config dump | grep -E '^Acquire::(https?|ftp)::' || true
		cat <<-CONF
			Dir::Etc "$dir/etc";
			Dir::State "$dir/state";
			Dir::State::status "$dir/state/status";
			Dir::Cache "$dir/cache";
			APT::Architecture "$arch";
			APT::Architectures { "$arch"; };
			APT::Install-Recommends "false";
			APT::Sandbox::User "$(id -un)";
			Acquire::Languages "none";
			Acquire::Retries "3";
			// A caching mirror may serve a correctly signed index past its date.
			Acquire::Check-Valid-Until "false";
		CONF
	} >"$dir/apt.conf"
	private_apt "$arch" apt-get update --error-on=any
}

# Unpacks every package file of folder FROM into the folder TO, and removes FROM.
unpack_all() {
	local from=$1 to=$2 link
	rm -rf "$to"
	for link in bin sbin lib lib64; do
		mkdir -p "$to/usr/$link"
		ln -s "usr/$link" "$to/$link"
	done
	# shellcheck disable=SC2016  # the inner shell expands the arguments
	find "$from" -name '*.deb' -print0 | xargs -0 -n 1 -P "$(nproc)" bash -o pipefail -c '
		echo "unpacking ${1##*/}"
		dpkg-deb --fsys-tarfile "$1" | tar -x -C "$0" --keep-directory-symlink --no-same-owner \
			--exclude=./usr/share/{doc,man,locale,info}' "$to"
	rm -rf "$from"
}

# unpack_with_dependencies ARCH FOLDER PACKAGE...
unpack_with_dependencies() {
	local arch=$1 to=$2 downloads=$2.downloads
	shift 2
	mkdir -p "$downloads/partial"
	# An interrupted run's downloads are reused, unless the mirror now has other versions.
	private_apt "$arch" apt-get -o "Dir::Cache::Archives=$downloads" autoclean
	private_apt "$arch" apt-get -o "Dir::Cache::Archives=$downloads" --yes --download-only install "$@"
	unpack_all "$downloads" "$to"
}

# unpack_alone ARCH FOLDER PACKAGE...: the same, without the packages' dependencies.
unpack_alone() {
	local arch=$1 to=$2 downloads=$2.downloads
	shift 2
	rm -rf "$downloads"
	mkdir -p "$downloads"
	(cd "$downloads" && private_apt "$arch" apt-get download "$@")
	unpack_all "$downloads" "$to"
}
