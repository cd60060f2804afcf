// SPDX-License-Identifier: GPL-2.0

//! The supported kernels and each distribution's packages, from the table that `make` reads too.

use super::system::{Series, System};

const TABLE: &str = include_str!("../../../../scripts/lib/support.conf");

fn lookup(key: &str) -> Option<&'static str> {
    TABLE
        .lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(" = "))
}

/// The oldest series of Linux that the module runs on, the oldest with `PREEMPT_RT`, and the newest.
pub fn series() -> [Series; 3] {
    ["oldest", "oldest_real_time", "newest"].map(|key| Series::of(lookup(key).unwrap_or_default()))
}

/// How to get `need`, such as `headers`, on the distribution that `system` runs.
pub fn remedy(system: &System, need: &str) -> String {
    let os_release = system.read("etc/os-release");
    let ids = ["ID=", "ID_LIKE="]
        .into_iter()
        .filter_map(|key| os_release.lines().find_map(|line| line.strip_prefix(key)))
        .flat_map(|ids| ids.trim_matches(['"', '\'']).split(' '));
    let text = ids
        .chain(["other"])
        .find_map(|id| lookup(&format!("{id}.{need}")));
    let version = system.kernels_rustc().unwrap_or_default();
    let rustc = version.split(' ').nth(1).unwrap_or_default();
    let package = system.read(&system.kernel_file("pkgbase"));
    text.unwrap_or_default()
        .replace("{release}", &system.release)
        .replace("{series}", &system.series().to_string())
        .replace("{rustc}", rustc)
        .replace("{rustc_series}", &Series::of(rustc).to_string())
        .replace(
            "{package}",
            if package.is_empty() {
                "linux"
            } else {
                &package
            },
        )
}
