# shellcheck shell=bash
# Intel and AMD guests. scripts/lib/machine.sh says what this file defines.

ARCH=amd64
TRIPLE=x86_64-linux-gnu
MODELS=(no-pmu)
FREE_PMU=nmi_watchdog=0

need_kernel() { use_stock_kernel; }

describe_machine() {
	QEMU=(qemu-system-x86_64 -machine q35 -accel "tcg,thread=multi" -cpu qemu64 -smp "$SMP" -m 2048)
	SERIAL_BUS=virtio-serial-pci
	CONSOLE=ttyS0
}
