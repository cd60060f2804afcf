# shellcheck shell=bash
# Shared by every script: the paths of the checkout and the cache, messages, and cached build steps.

set -euo pipefail
shopt -s inherit_errexit

CHECKOUT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=${PMCCOUNT_CACHE:-${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/pmccount}
export CHECKOUT

say() { printf 'pmccount: %s\n' "$*" >&2; }

die() {
	say "error: $*"
	exit 1
}

# Creates the cache folder and makes $CACHE absolute.
open_cache() {
	mkdir -p "$CACHE/logs" "$CACHE/locks" "$CACHE/stamps" 2>/dev/null ||
		die "cannot create the cache folder $CACHE; set PMCCOUNT_CACHE to a writable folder"
	CACHE=$(cd "$CACHE" && pwd -P)
}

# Prints a short digest of standard input.
digest() { sha256sum | cut -c1-16; }

# Prints a digest of the names and contents of the given files and folders of the checkout.
digest_of() {
	(cd "$CHECKOUT" && find "$@" -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum) | digest
}

# Prints pmccount's version, which the module, the command and the packages share.
project_version() { sed -n 's/^version = "\(.*\)"/\1/p' "$CHECKOUT/tools/Cargo.toml"; }

MODULE_SOURCES=(Kbuild Makefile include/pmccount.h include/pmccount.rs src tools/Cargo.toml)

# Copies the module's sources to FOLDER, leaving out the files that a build generates.
copy_module_source() {
	mkdir -p "$1"
	(cd "$CHECKOUT" && find "${MODULE_SOURCES[@]}" -type f ! -name '*.o' ! -name '.*' \
		! -name '*_generated.rs' -exec cp --parents -t "$1" {} +)
}

DKMS_SOURCES=(packaging/dkms.conf scripts/{dkms,kernel-tree,lib/{common.sh,support.sh,support.conf}})

# The same, with the scripts that build the module and register it with DKMS.
copy_dkms_source() {
	copy_module_source "$1"
	(cd "$CHECKOUT" && cp --parents -t "$1" "${DKMS_SOURCES[@]}")
}

# Prints the key with which step NAME last finished, or nothing if it has not finished.
stamp() { cat "$CACHE/stamps/$1" 2>/dev/null || true; }

# Prints a line every ten seconds, with the last line of LOG, for as long as process PID lives.
report_progress() {
	local pid=$1 log=$2 start=$SECONDS
	while ! timeout 10 tail --pid="$pid" --sleep-interval=0.05 -f /dev/null; do
		printf '  %4d s  %.90s\n' $((SECONDS - start)) "$(tail -n 1 "$log" | tr -s ' ')" >&2
	done
}

# step NAME KEY TITLE COMMAND...
#
# Runs COMMAND unless step NAME already finished with the same KEY. The stamp is removed before
# the work and written after it, so an interrupted step runs again. A second run of the same step
# waits on a lock for the first.
step() {
	local name=$1 key=$2 title=$3 log=$CACHE/logs/$1.log
	shift 3
	(
		flock --nonblock 9 || {
			say "waiting for another run: $title"
			flock 9
		}
		[[ $(stamp "$name") != "$key" ]] || exit 0
		rm -f "$CACHE/stamps/$name"
		say "$title"
		: >"$log"
		# The work stays in the foreground, where Ctrl-C reaches it. It is not run under `||`,
		# which would turn `set -e` off inside it.
		set +e
		(
			set -e
			self=$BASHPID
			report_progress "$self" "$log" 9>&- >/dev/null &
			"$@" </dev/null >"$log" 2>&1
		)
		status=$?
		if ((status != 0)); then
			tail -n 60 "$log" >&2
			die "failed: $title (the whole log is $log)"
		fi
		echo "$key" >"$CACHE/stamps/$name"
	) 9>"$CACHE/locks/$name"
}
