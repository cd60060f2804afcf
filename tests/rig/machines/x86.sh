# shellcheck shell=bash disable=SC2034,SC2153  # scripts/vm shares these variables
# Intel and AMD guests. tests/rig/machine.sh says what this file defines, and docs/x86-pmu.md
# describes the models.

ARCH=amd64
TRIPLE=x86_64-linux-gnu
RUST_TARGET=x86_64-unknown-linux-gnu
case $CPU in
intel) MODELS=(v4 v1 v2 narrow v6 hybrid siblings skylake sapphire-rapids alder-lake kvm no-pmu zeros faults) ;;
amd) MODELS=(v2 core legacy late-nmi no-pmu) ;;
esac
FREE_PMU=nmi_watchdog=0

need_kernel() { use_chosen_kernel arch/x86/boot/bzImage; }

describe_machine() {
	local core
	case $CPU-$MODEL in
	intel-skylake | intel-kvm) core=vendor=GenuineIntel,family=6,model=94,stepping=3 ;;
	intel-sapphire-rapids) core=vendor=GenuineIntel,family=6,model=143,stepping=8 ;;
	# Leaf 0x1A of CPUID gives each core's type.
	intel-alder-lake) core=vendor=GenuineIntel,family=6,model=151,stepping=2,level=0x1a ;;
	# No real CPU has this model number, so Linux relies on CPUID alone to describe the PMU.
	intel-*) core=vendor=GenuineIntel,family=6,model=254 ;;
	# PerfMonV2 came with family 25, but there Linux warns that the microcode is missing.
	amd-v2) core=vendor=AuthenticAMD,family=23,model=49,xlevel=0x80000022 ;;
	amd-legacy) core=vendor=AuthenticAMD,family=16,model=4 ;;
	amd-*) core=vendor=AuthenticAMD,family=23,model=49 ;;
	esac
	QEMU=(qemu-system-x86_64 -machine q35 -accel "tcg,thread=multi" -smp "$SMP" -m "${MEMORY:-2048}")
	if [[ $CPU-$MODEL == intel-v6 ]]; then
		# Linux uses x2APIC only where interrupts can be remapped.
		core+=,x2apic=on
		QEMU+=(-device "intel-iommu,intremap=on,eim=on")
	fi
	QEMU+=(-cpu "qemu64,$core")
	# QEMU has no x86 PMU, so a plugin supplies one.
	[[ $MODEL == no-pmu ]] || add_plugin x86-pmu "the emulated x86 PMU" ",model=$CPU-$MODEL"
	# Page-table isolation is for older CPUs, and is very slow to emulate. The kernel's check of
	# the timer interrupt fails on a busy host.
	APPEND=" nopti no_timer_check$APPEND"
	# The virtio ports survive a suspend only behind a PCIe root port, and with no soft reset.
	QEMU+=(-device "pcie-root-port,id=root0,hotplug=off")
	SERIAL_BUS=virtio-serial-pci,bus=root0,x-pcie-pm-no-soft-reset=on
	CONSOLE=ttyS0
}
