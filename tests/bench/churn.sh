#!/bin/sh
# Prints the KiB of memory that `pmccount serve` and the module hold, as 100,000 cgroups come and go.
# A line has the number of cgroups so far, serve's resident set, and the module's kmalloc and vmalloc.

set -eu
cgroup=/sys/fs/cgroup/churn
vmalloc_kib() { awk '$1 == "VmallocUsed:" { print $2 }' /proc/meminfo; }
scrape() { wget -q -O - http://127.0.0.1:9467/metrics | grep -qx 'pmccount_valid 1'; }

mkdir $cgroup
insmod kmallocs.ko
insmod pmccount.ko
vmalloc_before=$(vmalloc_kib)
pmccount serve 2>/tmp/said &
exporter=$!
until [ -s /tmp/said ]; do sleep 0.1; done
for round in $(seq 100); do
	# A scrape sees a hundred of each thousand. A process runs in every one of them.
	tenant crowd 100 100 $cgroup >/tmp/ready &
	until [ -s /tmp/ready ]; do sleep 0.01; done
	scrape
	kill $!
	until grep -q 'populated 0' $cgroup/cgroup.events; do sleep 0.01; done
	rm /tmp/ready
	rmdir $cgroup/*/
	tenant churn 1 900 $cgroup
	[ $((round % 10)) = 0 ] || continue
	until scrape && grep -q 'nr_dying_descendants 0' $cgroup/cgroup.stat; do sleep 0.5; done
	sleep 1
	echo "${round}000 $(awk '$1 == "VmRSS:" { print $2 }' /proc/$exporter/status)" \
		"$(($(cat /sys/module/kmallocs/parameters/bytes) / 1024)) $(($(vmalloc_kib) - vmalloc_before))"
done
