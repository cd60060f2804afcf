// SPDX-License-Identifier: GPL-2.0

//! Checks of whether the module can be loaded and used on this machine.

use super::{finding::Finding, system::System};
use pmccount_client::{process::mount_point, real_perf, text, Module};
use procfs_core::{process::Status, FromRead};
use std::{env, path::Path};

const VIRTUAL_PMU: &str = "give the guest a PMU; for QEMU with KVM, that is -cpu host,pmu=on";

/// Returns the names of perf's core PMUs.
fn drivers(system: &System) -> Vec<String> {
    let mut names = system.list("sys/bus/event_source/devices");
    names.retain(|name| {
        name == "cpu" || system.has(&format!("sys/bus/event_source/devices/{name}/cpus"))
    });
    names
}

fn is_driver_turned_off(system: &System) -> bool {
    system
        .read("proc/cmdline")
        .split(' ')
        .any(|word| word.starts_with("initcall_blacklist=") && word.contains("pmu_driver_init"))
}

/// What hypervisors put in the firmware's description of a guest. Only x86 has a CPU flag for this.
const GUEST_NAMES: [&str; 11] = [
    "QEMU",
    "KVM",
    "VMware",
    "Parallels",
    "dummy-virt",
    "OpenStack",
    "Apple Virtualization",
    "Amazon EC2",
    "Google Compute Engine",
    "Alibaba Cloud ECS",
    // Hyper-V and Azure. Their vendor's name is on physical machines too.
    "Virtual Machine",
];

/// Whether this is a virtual machine.
pub fn is_guest(system: &System) -> bool {
    let description = [
        "sys/class/dmi/id/sys_vendor",
        "sys/class/dmi/id/product_name",
        "sys/firmware/devicetree/base/compatible",
    ]
    .map(|file| system.read(file));
    let has_word = |word| description.iter().any(|text| text.contains(word));
    let cpuinfo = system.read("proc/cpuinfo");
    cpuinfo.split_whitespace().any(|flag| flag == "hypervisor")
        || system.has("sys/hypervisor/type")
        // EC2's physical machines have product names such as `c7g.metal`.
        || GUEST_NAMES.into_iter().any(has_word) && !has_word(".metal")
}

/// Whether this is an Arm machine. Its PMU's registers work even if the firmware doesn't describe it.
fn is_arm(system: &System) -> bool {
    system.read("proc/cpuinfo").contains("CPU implementer")
}

pub fn pmu(system: &System) -> Finding {
    match &drivers(system)[..] {
        [] if is_driver_turned_off(system) => Finding::note(
            "perf's driver is turned off, so there is raw mode but no shared mode and no perf",
            "for those, boot without initcall_blacklist",
        ),
        [] if is_guest(system) => Finding::failed("the kernel found no PMU", VIRTUAL_PMU),
        [] if is_arm(system) => Finding::note(
            "perf has no driver for the PMU, so there is raw mode but no shared mode and no perf",
            "for those, boot with a device tree that has a pmu node, and a kernel with CONFIG_ARM_PMU",
        ),
        [] => Finding::failed(
            "the kernel found no PMU",
            "sudo dmesg | grep -i -e pmu -e perf, to see why",
        ),
        names => Finding::ok(format!("perf drives {}", names.join(", "))),
    }
}

pub fn virtualisation(system: &System) -> Finding {
    match is_guest(system) {
        false => Finding::ok("no sign of a hypervisor"),
        true if drivers(system).is_empty() && !is_driver_turned_off(system) => {
            Finding::failed("a virtual machine with no virtual PMU", VIRTUAL_PMU)
        }
        true => Finding::ok("a virtual machine with a virtual PMU"),
    }
}

/// This never loads the module.
pub fn reads(system: &System) -> Finding {
    let time = system
        .is_module_loaded()
        .then(|| Module::open()?.read_time());
    match time {
        Some(Ok(time)) if time.is_slow() => Finding::note(
            time.cost(2),
            "count few events, and with :u; on a KVM host, enable_mediated_pmu=1 makes its guests' reads fast",
        ),
        Some(Ok(time)) => Finding::ok(format!("a read of a counter takes {} ns", time.0)),
        _ => Finding::ok("not measured; load the module, and run doctor as root, to time a read of a counter"),
    }
}

pub fn watchdog(system: &System) -> Finding {
    match &*system.read("proc/sys/kernel/nmi_watchdog") {
        "1" => Finding::ok("it is on and may hold a counter; shared mode works beside it"),
        _ => Finding::ok("it is off"),
    }
}

fn lockdown_level(system: &System) -> Option<String> {
    let levels = system.read("sys/kernel/security/lockdown");
    let level = levels.split_once('[')?.1.split_once(']')?.0;
    (level != "none").then(|| level.into())
}

pub fn lockdown(system: &System) -> Finding {
    match lockdown_level(system) {
        None => Finding::ok("the kernel is not locked down"),
        Some(level) => Finding::ok(format!(
            "{level}: pmccount works once a signed module is loaded"
        )),
    }
}

pub fn signing(system: &System) -> Finding {
    let is_ubuntu = system.read("etc/os-release").contains("ubuntu");
    let key = if is_ubuntu {
        "/var/lib/shim-signed/mok/MOK.der"
    } else {
        "/var/lib/dkms/mok.pub"
    };
    if lockdown_level(system).is_none()
        && system.read("sys/module/module/parameters/sig_enforce") != "Y"
    {
        Finding::ok("unsigned modules can be loaded")
    } else if system.is_module_loaded() {
        Finding::ok("modules must be signed, and this one is loaded")
    } else {
        Finding::note(
            "only a module signed with an enrolled key can be loaded",
            format!("sudo mokutil --import {key}, and reboot; DKMS signs the module with that key"),
        )
    }
}

/// Neither the module nor the command needs debugfs, so its absence is never a failure.
pub fn debugfs(system: &System) -> Finding {
    if let Some(path) = mount_point(&system.read("proc/mounts"), "debugfs") {
        return Finding::ok(format!("mounted at {}", text::quoted(path)));
    }
    let cmdline = system.read("proc/cmdline");
    let has_option = |option| cmdline.split(' ').any(|word| word == option);
    let (cause, remedy) = if system.config("DEBUG_FS") == Some("") {
        ("the kernel lacks it", "boot a kernel with CONFIG_DEBUG_FS")
    } else if system.config("DEBUG_FS_ALLOW_NONE") == Some("y") && !has_option("debugfs=on") {
        ("it is turned off", "boot with debugfs=on")
    } else if has_option("debugfs=off") {
        ("it is turned off", "boot without debugfs=off")
    } else {
        (
            "it is not mounted",
            "sudo mount -t debugfs none /sys/kernel/debug",
        )
    };
    Finding::note(
        format!("{cause}; only the files in /sys/kernel/debug/pmccount are missing"),
        format!("for those, {remedy}"),
    )
}

pub fn permissions(system: &System) -> Finding {
    const CAP_DAC_OVERRIDE: u64 = 1 << 1;
    const CAP_SYS_ADMIN: u64 = 1 << 21;
    const CAP_PERFMON: u64 = 1 << 38;
    let (status, map) = (
        system.read("proc/self/status"),
        system.read("proc/self/uid_map"),
    );
    let status = Status::from_read(status.as_bytes()).ok();
    let held = status.as_ref().map_or(0, |status| status.capeff);
    // Only root can open the device and the result files. File permissions apply to the filesystem UID.
    let may_open = status.is_some_and(|status| status.fuid == 0) || held & CAP_DAC_OVERRIDE != 0;
    if system.has("proc/self/uid_map") && !map.split_whitespace().eq(["0", "0", "4294967295"]) {
        Finding::failed(
            "this is a user namespace, whose root may not count",
            "run pmccount outside the container",
        )
    } else if !may_open && system.may_use("dev/pmccount") {
        Finding::note(
            "this user has the device's group, and so may count their own commands",
            "use sudo for anything else",
        )
    } else if !may_open || held & (CAP_SYS_ADMIN | CAP_PERFMON) == 0 {
        Finding::failed(
            "counting needs root, with CAP_PERFMON or CAP_SYS_ADMIN",
            "sudo pmccount doctor",
        )
    } else {
        Finding::ok("this user may count")
    }
}

pub fn module(system: &System) -> Finding {
    match (system.is_module_loaded(), system.is_module_installed()) {
        (true, _) => Finding::ok("it is loaded"),
        (false, true) => Finding::ok("it is installed, and will be loaded when it is needed"),
        _ if env::var_os("PMCCOUNT_MODULE").is_some_and(|file| Path::new(&file).is_file()) => {
            Finding::ok("it will be loaded from the file that PMCCOUNT_MODULE names")
        }
        (false, false) => Finding::failed(
            "it is not installed for this kernel",
            "in the source: make && sudo make install, with DKMS=1 to follow new kernels; or make deb, and install dist/pmccount-dkms_*.deb",
        ),
    }
}

pub fn perf(system: &System) -> Finding {
    match real_perf::find() {
        Some(path) => Finding::ok(text::quoted(path)),
        None => Finding::note(
            "it is missing, and compare, selftest and the vendors' names for events need it",
            super::support::remedy(system, "perf"),
        ),
    }
}
