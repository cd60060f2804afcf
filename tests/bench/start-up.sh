#!/bin/sh
# Prints how many seconds each tool takes to count `true`, as the mean of 20 runs in a row.

set -eu
insmod pmccount.ko
for tool in 'perf stat' 'pmccount stat' 'pmccount perf stat'; do
	# shellcheck disable=SC2086  # the tool is several words
	perf stat --null --repeat 20 $tool -e cycles,instructions -o /dev/null true 2>&1 |
		awk -v tool="$tool" '/time elapsed/ { print $1, tool }'
done
