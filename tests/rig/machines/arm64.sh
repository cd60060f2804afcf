# shellcheck shell=bash disable=SC2034,SC2153  # scripts/vm shares these variables
# 64-bit Arm guests. tests/rig/machine.sh says what this file defines.

ARCH=arm64
TRIPLE=aarch64-linux-gnu
RUST_TARGET=aarch64-unknown-linux-gnu
MODELS=(a72 el2 two-pmus one-spi no-irq no-pmu)
FREE_PMU=initcall_blacklist=armv8_pmu_driver_init

need_kernel() { use_chosen_kernel arch/arm64/boot/Image; }

# pmu_node CORE FIRST_CPU GIC: prints the source of a PMU node for every second CPU. The node has a
# partition of PPI 7, to which QEMU wires each CPU's PMU. GIC is the interrupt controller's path.
pmu_node() {
	local cpu affinity=''
	for ((cpu = $2; cpu < SMP; cpu += 2)); do affinity+=" &{/cpus/cpu@$cpu}"; done
	[[ -n $affinity ]] || return 0
	echo "&{$3} { ppi-partitions { $1: interrupt-partition-$2 { affinity = <$affinity>; }; }; };"
	echo "/ { pmu-$1 { compatible = \"arm,cortex-$1-pmu\"; interrupts = <1 7 4 &$1>; }; };"
}

# Replaces the PMU in the device tree FILE with one for the even CPUs and another for the odd.
split_pmu() {
	local source gic
	gic=/$(fdtget --list "$1" / | grep '^intc@')
	fdtput --remove "$1" /pmu
	fdtput "$1" "$gic" '#interrupt-cells' 4
	# A fourth cell names an interrupt's partition, so every other interrupt needs a zero there. An
	# entry of the PCI host's map has ten cells, and ends with an interrupt.
	source=$(dtc --quiet -I dtb -O dts "$1" | sed -E \
		-e '/\sinterrupts = /s/(0x\w+ ){2}0x\w+/& 0/g' \
		-e '/\sinterrupt-map = /s/(0x\w+ ){9}0x\w+/& 0/g')
	{
		echo "$source"
		pmu_node a72 0 "$gic"
		pmu_node a53 1 "$gic"
	} | dtc --quiet -I dts -O dtb -o "$1"
}

describe_machine() {
	local board=virt,gic-version=3 core=cortex-a72
	case $MODEL in
	el2) board+=,virtualization=on core=max,pauth=off,sve=off,sme=off ;;
	no-pmu) core+=,pmu=off ;;
	esac
	QEMU=(qemu-system-aarch64 -machine "$board" -cpu "$core" -smp "$SMP" -m "${MEMORY:-2048}" "${ICOUNT[@]}")
	case $MODEL in
	two-pmus)
		use_editable_device_tree "$RUN/board.dtb"
		split_pmu "$RUN/board.dtb"
		;;
	one-spi)
		# Nothing on the board raises SPI 100.
		use_editable_device_tree "$RUN/board.dtb"
		fdtput "$RUN/board.dtb" /pmu interrupts 0 100 4
		;;
	no-irq)
		use_editable_device_tree "$RUN/board.dtb"
		fdtput --delete "$RUN/board.dtb" /pmu interrupts
		;;
	esac
	SERIAL_BUS=virtio-serial-pci
	CONSOLE=ttyAMA0
}
