// SPDX-License-Identifier: GPL-2.0

//! `pmccount doctor`, which checks that the module can be built, loaded and used here.

mod building;
mod finding;
mod running;
mod support;
mod system;

pub use {running::is_guest, system::System};

use crate::output::Verdict;
use anyhow::Result;
use finding::Finding;
use pmccount_client::process::Ending;
use std::io::{self, Write};

type Check = fn(&System) -> Finding;

const CHECKS: [(&str, Check); 14] = [
    ("kernel", building::kernel),
    ("rust", building::rust),
    ("metadata", building::metadata),
    ("compiler", building::compiler),
    ("pmu", running::pmu),
    ("virtualisation", running::virtualisation),
    ("reads", running::reads),
    ("watchdog", running::watchdog),
    ("lockdown", running::lockdown),
    ("signing", running::signing),
    ("debugfs", running::debugfs),
    ("permissions", running::permissions),
    ("module", running::module),
    ("perf", running::perf),
];

pub fn run() -> Result<Ending> {
    let (system, mut ending) = (System::at("/".into()), Ending::SUCCESS);
    for (topic, check) in CHECKS {
        let finding = check(&system);
        finding.verdict.print(topic, &finding.text)?;
        if let Some(remedy) = finding.remedy {
            writeln!(io::stdout(), "{:23}to mend: {remedy}", "")?;
        }
        if finding.verdict == Verdict::Failed {
            ending = Ending::FAILURE;
        }
    }
    Ok(ending)
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    const HEADERS: (&str, &str) = (
        "lib/modules/7.3.1-x/build/.config",
        "CONFIG_RUSTC_VERSION_TEXT=\"rustc 0.1\"\n",
    );

    const INDEX: (&str, &str) = (
        "lib/modules/7.3.1-x/modules.dep",
        "updates/pmccount.ko.xz:\n",
    );

    const NO_DEBUGFS: (&str, &str) = (
        "boot/config-7.3.1-x",
        "CONFIG_PERF_EVENTS=y\nCONFIG_TRACEPOINTS=y\nCONFIG_MODULES=y\n",
    );

    const ARM: (&str, &str) = ("proc/cpuinfo", "CPU implementer\t: 0x41\n");

    /// Runs the check `topic` on a fake root directory that has only `files`.
    fn finding(topic: &str, files: &[(&str, &str)]) -> (Verdict, String) {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in [
            ("proc/sys/kernel/osrelease", "7.3.1-x\n"),
            ("etc/os-release", "ID=debian\n"),
        ]
        .iter()
        .chain(files)
        {
            fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            fs::write(root.path().join(path), text).unwrap();
        }
        let found = CHECKS.iter().find(|check| check.0 == topic).unwrap().1(&System::at(
            root.path().into(),
        ));
        (
            found.verdict,
            format!("{}: {}", found.text, found.remedy.unwrap_or_default()),
        )
    }

    #[test]
    fn an_arm_guest_in_a_cloud_is_told_from_a_physical_machine() {
        for (vendor, product, is_guest) in [
            ("Amazon EC2", "c7g.large", true),
            ("Google", "Google Compute Engine", true),
            ("Microsoft Corporation", "Virtual Machine", true),
            ("Amazon EC2", "c7g.metal", false),
            ("Microsoft Corporation", "Surface Pro X", false),
        ] {
            let files = [
                ARM,
                ("sys/class/dmi/id/sys_vendor", vendor),
                ("sys/class/dmi/id/product_name", product),
            ];
            for topic in ["virtualisation", "pmu"] {
                let (verdict, text) = finding(topic, &files);
                assert_eq!(verdict == Verdict::Failed, is_guest, "{product}: {text}");
            }
        }
    }

    #[test]
    fn a_remedy_names_the_distributions_own_package() {
        let metadata = (
            "lib/modules/7.3.1-x/build/rust/libkernel.rmeta",
            "rust\0\0\0\n\0\0\0\0%rustc 0.93.1 (abc 2026-01-01)\u{c1}more",
        );
        let lts = ("lib/modules/7.3.1-x/pkgbase", "linux-lts\n");
        for (os_release, headers, rustc) in [
            (
                "ID=ubuntu\nID_LIKE=debian",
                "linux-lib-rust-7.3.1-x",
                "apt install rustc-0.93",
            ),
            (
                "ID_LIKE=\"ubuntu debian\"\nID=pop",
                "linux-lib-rust-7.3.1-x",
                "rustc-0.93",
            ),
            (
                "ID=fedora",
                "dnf install kernel-devel-7.3.1-x",
                "dnf install rust-0.93.1",
            ),
            ("ID=arch", "pacman -S linux-lts-headers", "rust 0.93.1 from"),
            (
                "ID=nixos",
                "the headers of Linux 7.3.1-x",
                "distribution's rustc 0.93.1",
            ),
        ] {
            let os_release = ("etc/os-release", os_release);
            let (_, text) = finding("metadata", &[os_release, lts]);
            assert!(text.contains(headers), "{text}");
            let (_, text) = finding("compiler", &[os_release, HEADERS, metadata]);
            assert!(
                text.contains("needs rustc 0.93.1 (abc 2026-01-01);") && text.contains(rustc),
                "{text}"
            );
        }
    }

    #[test]
    fn each_fault_comes_with_its_remedy() {
        use Verdict::{Failed, Note, Ok};
        // A key's last line is the one that counts.
        let own = fs::read_to_string("/proc/self/status").unwrap();
        let [as_root, as_user] =
            [0, 9].map(|id| format!("{own}Uid:\t{id}\t{id}\t{id}\t{id}\nCapEff:\t4000000000\n"));
        for (topic, files, verdict, words) in [
            (
                "kernel",
                &[("proc/sys/kernel/osrelease", "6.12.0")][..],
                Failed,
                "linux-image",
            ),
            (
                "kernel",
                &[("proc/sys/kernel/osrelease", "7.10.0")],
                Note,
                "selftest",
            ),
            (
                "kernel",
                &[
                    ("proc/sys/kernel/osrelease", "6.19.0"),
                    ("boot/config-6.19.0", "CONFIG_PERF_EVENTS=y\nCONFIG_TRACEPOINTS=y\nCONFIG_MODULES=y\nCONFIG_PREEMPT_RT=y"),
                ],
                Failed,
                "needs 7.0 or later",
            ),
            ("kernel", &[HEADERS], Failed, "lacks CONFIG_PERF_EVENTS"),
            ("rust", &[HEADERS], Failed, "without CONFIG_RUST"),
            ("rust", &[("boot/config-7.3.1-x", "CONFIG_RUST=y")], Ok, ""),
            ("metadata", &[], Failed, "install linux-headers-7.3.1-x"),
            ("metadata", &[HEADERS], Failed, "install linux-source-7.3"),
            (
                "metadata",
                &[HEADERS, ("usr/src/linux-source-7.3.tar.xz", "")],
                Ok,
                "regenerate",
            ),
            (
                "metadata",
                &[HEADERS, ("sys/module/pmccount/x", "")],
                Note,
                "rebuild",
            ),
            ("module", &[INDEX], Failed, "make install"),
            ("module", &[INDEX, ("lib/modules/7.3.1-x/updates/pmccount.ko.xz", "")], Ok, "installed"),
            ("compiler", &[HEADERS], Failed, "needs rustc 0.1"),
            (
                "pmu",
                &[("proc/cpuinfo", "flags : fpu hypervisor")],
                Failed,
                "pmu=on",
            ),
            (
                "watchdog",
                &[("proc/sys/kernel/nmi_watchdog", "1\n")],
                Ok,
                "shared mode works",
            ),
            ("pmu", &[ARM], Note, "there is raw mode"),
            ("pmu", &[("proc/cpuinfo", "flags : fpu")], Failed, "dmesg"),
            (
                "signing",
                &[("sys/kernel/security/lockdown", "none [integrity]")],
                Note,
                "mokutil",
            ),
            (
                "signing",
                &[("sys/module/module/parameters/sig_enforce", "Y\n")],
                Note,
                "mokutil",
            ),
            (
                "signing",
                &[("sys/kernel/security/lockdown", "[none] integrity")],
                Ok,
                "",
            ),
            (
                "debugfs",
                &[("proc/cmdline", "quiet debugfs=off")],
                Note,
                "boot without",
            ),
            ("signing", &[("sys/kernel/security/lockdown", "[integrity]"), ("etc/os-release", "ID=ubuntu")], Note, "MOK.der"),
            ("debugfs", &[("boot/config-7.3.1-x", "CONFIG_DEBUG_FS=y\nCONFIG_DEBUG_FS_ALLOW_NONE=y")], Note, "debugfs=on"),
            ("debugfs", &[], Note, "mount -t debugfs"),
            ("debugfs", &[NO_DEBUGFS], Note, "with CONFIG_DEBUG_FS"),
            ("kernel", &[NO_DEBUGFS], Ok, ""),
            (
                "permissions",
                &[("proc/self/uid_map", "0 1000 1")],
                Failed,
                "namespace",
            ),
            (
                "permissions",
                &[("proc/self/status", &*as_root)],
                Ok,
                "",
            ),
            (
                "permissions",
                &[("proc/self/status", &*as_user)],
                Failed,
                "sudo",
            ),
            ("module", &[], Failed, "make install"),
        ] {
            let (found, text) = finding(topic, files);
            assert!(
                found == verdict && text.contains(words),
                "{topic}: {found:?} {text}"
            );
        }
    }
}
