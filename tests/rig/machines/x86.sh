# shellcheck shell=bash disable=SC2034,SC2153  # scripts/vm shares these variables
# Intel and AMD guests. tests/rig/machine.sh says what this file defines, and docs/internals/x86-pmu.md
# describes the models.

ARCH=amd64
TRIPLE=x86_64-linux-gnu
RUST_TARGET=x86_64-unknown-linux-gnu
case $CPU in
intel) MODELS=(v4 v1 v2 narrow v6 hybrid siblings skylake sapphire-rapids alder-lake alder-lake-p noisy kvm no-pmu zeros faults) ;;
amd) MODELS=(v2 core legacy late-nmi no-pmu) ;;
host) MODELS=(kvm) ;;
esac
FREE_PMU=nmi_watchdog=0

need_kernel() { use_chosen_kernel arch/x86/boot/bzImage; }

# check_host [ROOT]: fails unless KVM can give a guest this machine's PMU.
check_host() {
	local root=${1:-} pmus=${1:-}/sys/bus/event_source/devices
	[[ $(uname -m) == x86_64 ]] || die "--cpu host needs an x86-64 machine"
	[[ -e $root/dev/kvm ]] || die "there is no /dev/kvm; turn on virtualisation in the firmware, and load kvm_intel or kvm_amd"
	[[ -e $pmus/cpu || -e $pmus/cpu_core ]] || die "this machine has no PMU; if it is virtual, its hypervisor gives it none"
	[[ -r $root/dev/kvm && -w $root/dev/kvm ]] || die "you may not use /dev/kvm; join the group kvm"
	! grep -qs N "$root/sys/module/kvm/parameters/enable_pmu" ||
		die "KVM gives its guests no PMU here, because of kvm.enable_pmu=0 or a hybrid CPU"
}

describe_emulated_cpu() {
	local core
	case $CPU-$MODEL in
	intel-skylake | intel-noisy | intel-kvm) core=vendor=GenuineIntel,family=6,model=94,stepping=3 ;;
	intel-sapphire-rapids) core=vendor=GenuineIntel,family=6,model=143,stepping=8 ;;
	# Leaf 0x1A of CPUID gives each core's type.
	intel-alder-lake) core=vendor=GenuineIntel,family=6,model=151,stepping=2,level=0x1a ;;
	intel-alder-lake-p) core=vendor=GenuineIntel,family=6,model=151,stepping=5 ;;
	# No real CPU has this model number, so Linux relies on CPUID alone to describe the PMU.
	intel-*) core=vendor=GenuineIntel,family=6,model=254 ;;
	# PerfMonV2 came with family 25, but there Linux warns that the microcode is missing.
	amd-v2) core=vendor=AuthenticAMD,family=23,model=49,xlevel=0x80000022 ;;
	amd-legacy) core=vendor=AuthenticAMD,family=16,model=4 ;;
	amd-*) core=vendor=AuthenticAMD,family=23,model=49 ;;
	esac
	QEMU+=(-accel "tcg,thread=multi")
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
}

describe_machine() {
	QEMU=(qemu-system-x86_64 -machine q35 -smp "$SMP" -m "${MEMORY:-2048}")
	if [[ $CPU == host ]]; then
		QEMU+=(-accel kvm -cpu "host,pmu=on")
	else
		describe_emulated_cpu
	fi
	# The virtio ports survive a suspend only behind a PCIe root port, and with no soft reset.
	QEMU+=(-device "pcie-root-port,id=root0,hotplug=off")
	SERIAL_BUS=virtio-serial-pci,bus=root0,x-pcie-pm-no-soft-reset=on
	CONSOLE=ttyS0
}
