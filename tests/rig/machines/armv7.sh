# shellcheck shell=bash disable=SC2034,SC2153  # scripts/vm shares these variables
# 32-bit Arm guests. tests/rig/machine.sh says what this file defines.

ARCH=armhf
TRIPLE=arm-linux-gnueabihf
RUST_TARGET=armv7-unknown-linux-gnueabihf
MODELS=(a15 a9 no-irq)
FREE_PMU=initcall_blacklist=armv7_pmu_driver_init

# Debian has no 32-bit Arm kernel with Rust, so build a small one from the same source.
need_kernel() {
	[[ -z $KERNEL ]] || die "armv7 has no kernel '$KERNEL'"
	use_own_kernel armv7 "a 32-bit Arm kernel with Rust" "ARCH=arm CROSS_COMPILE=$TRIPLE-" armv7 \
		arch/arm/boot/zImage arm/vexpress-v2p-ca9.dtb
}

describe_machine() {
	local core interrupts
	if [[ $MODEL == a9 ]]; then
		QEMU=(qemu-system-arm -machine "vexpress-a9,secure=off,audiodev=silent" -smp "$SMP" -m "${MEMORY:-768}"
			-audiodev "none,id=silent" -dtb "$RUN/board.dtb")
		# The device tree lists four cores. Synchronising tracepoints hangs if one never boots.
		cp "$KDIR/arch/arm/boot/dts/arm/vexpress-v2p-ca9.dtb" "$RUN/board.dtb"
		for ((core = SMP; core < 4; core++)); do fdtput --remove "$RUN/board.dtb" "/cpus/cpu@$core"; done
		fdtput --delete "$RUN/board.dtb" /pmu interrupt-affinity
		read -ra interrupts < <(fdtget "$RUN/board.dtb" /pmu interrupts)
		fdtput "$RUN/board.dtb" /pmu interrupts "${interrupts[@]:0:3*SMP}"
		# Timing the delay loop is slow to emulate on this board.
		APPEND=" lpj=2500000$APPEND"
	else
		QEMU=(qemu-system-arm -machine "virt,highmem=off" -cpu cortex-a15 -smp "$SMP" -m "${MEMORY:-768}")
		# QEMU wires the PMU to PPI 7, but describes it only to 64-bit guests.
		use_editable_device_tree "$RUN/board.dtb"
		fdtput --auto-path --type s "$RUN/board.dtb" /pmu compatible arm,cortex-a15-pmu
		[[ $MODEL == no-irq ]] || fdtput --type x "$RUN/board.dtb" /pmu interrupts 1 7 ff04
	fi
	QEMU+=("${ICOUNT[@]}")
	SERIAL_BUS=virtio-serial-device
	CONSOLE=ttyAMA0
}
