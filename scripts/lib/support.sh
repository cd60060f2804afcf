# shellcheck shell=bash
# Reads support.conf, which says which kernels are supported and what each distribution's packages are.

# Prints the value of KEY, and fails if it has none.
supported() { sed -n "s/^$1 = //p" "$CHECKOUT/scripts/lib/support.conf" | grep .; }

# remedy NEED [RELEASE] [RUSTC_NUMBER]: prints how to get NEED on this distribution.
remedy() {
	local release=${2:-$(uname -r)} rustc=${3:-} major minor id text package
	for id in $({ sed -n 's/^ID=//p' /etc/os-release && sed -n 's/^ID_LIKE=//p' /etc/os-release; } 2>/dev/null |
		tr -d "\"'") other; do
		! text=$(supported "$id\\.$1") || break
	done
	IFS=.-+ read -r major minor _ <<<"$release"
	package=$(cat "/lib/modules/$release/pkgbase" 2>/dev/null) || package=linux
	text=${text//\{release\}/$release} text=${text//\{series\}/$major.$minor} text=${text//\{package\}/$package}
	text=${text//\{rustc\}/$rustc} text=${text//\{rustc_series\}/${rustc%.*}}
	echo "$text"
}
