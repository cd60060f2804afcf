# shellcheck shell=bash disable=SC2034,SC2153  # scripts/vm shares these variables
# 64-bit Arm guests. tests/rig/machine.sh says what this file defines.

ARCH=arm64
TRIPLE=aarch64-linux-gnu
RUST_TARGET=aarch64-unknown-linux-gnu
MODELS=(a72 el2 no-irq no-pmu)
FREE_PMU=initcall_blacklist=armv8_pmu_driver_init

need_kernel() { use_stock_kernel arch/arm64/boot/Image; }

describe_machine() {
	local board=virt,gic-version=3 core=cortex-a72
	case $MODEL in
	el2) board+=,virtualization=on core=max,pauth=off,sve=off,sme=off ;;
	no-pmu) core+=,pmu=off ;;
	esac
	QEMU=(qemu-system-aarch64 -machine "$board" -cpu "$core" -smp "$SMP" -m 2048 "${ICOUNT[@]}")
	if [[ $MODEL == no-irq ]]; then
		use_editable_device_tree "$RUN/board.dtb"
		fdtput --delete "$RUN/board.dtb" /pmu interrupts
	fi
	SERIAL_BUS=virtio-serial-pci
	CONSOLE=ttyAMA0
}
