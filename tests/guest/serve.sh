# shellcheck shell=dash
# Runs in the guest. Each line of input is a script in base64; each line of output is its status,
# its output and its errors.

(cd /proc && echo [0-9]*) >/tmp/permanent
dmesg -c >/tmp/boot.log
echo ready
while read -r script; do
	echo "$script" | base64 -d >/tmp/script
	# New files each time, since something in the background may still have the last ones open.
	rm -f /tmp/out /tmp/err
	sh -e /tmp/script </dev/null >/tmp/out 2>/tmp/err
	echo "$?,$(base64 -w 0 /tmp/out),$(base64 -w 0 /tmp/err)"
done
