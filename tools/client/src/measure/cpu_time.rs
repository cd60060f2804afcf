// SPDX-License-Identifier: GPL-2.0

//! The time in user mode and in the kernel, from the same sources as perf's `user_time` and
//! `system_time`.

use super::request::Subject;
use crate::{
    measurement::CpuTime,
    process::{read_lossily, read_proc},
};
use nix::sys::{
    resource::{getrusage, UsageWho},
    time::TimeValLike,
};
use procfs_core::process::Stat;
use std::time::Duration;

/// The time from `earlier` to `later`, if both are known.
pub(super) fn between(earlier: Option<CpuTime>, later: Option<CpuTime>) -> Option<CpuTime> {
    let (earlier, later) = (earlier?, later?);
    Some([0, 1].map(|level| later[level].saturating_sub(earlier[level])))
}

fn of_ticks(ticks: [u64; 2]) -> CpuTime {
    ticks.map(|ticks| Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
}

/// The time of a running process, with the children that it has waited for.
pub(super) fn of_process(pid: u32) -> Option<CpuTime> {
    let stat: Stat = read_proc(format!("/proc/{pid}/stat")).ok()?;
    Some(of_ticks([
        stat.utime + stat.cutime as u64,
        stat.stime + stat.cstime as u64,
    ]))
}

fn of_thread(tid: u32) -> Option<CpuTime> {
    let stat: Stat = read_proc(format!("/proc/{tid}/task/{tid}/stat")).ok()?;
    Some(of_ticks([stat.utime, stat.stime]))
}

/// The time of each CPU in `cpus`. `procfs_core` loses the CPUs' numbers, which have gaps if one is offline.
fn of_cpus(cpus: &[u32]) -> Vec<Option<CpuTime>> {
    let text = read_lossily("/proc/stat").unwrap_or_default();
    let of_cpu = |cpu| {
        let name = format!("cpu{cpu} ");
        let line = text.lines().find_map(|line| line.strip_prefix(&name))?;
        let mut ticks = line.split(' ').map_while(|field| field.parse::<u64>().ok());
        let (user, nice, system) = (ticks.next()?, ticks.next()?, ticks.next()?);
        Some(of_ticks([user + nice, system]))
    };
    cpus.iter().map(of_cpu).collect()
}

/// The time of all the children that this process has waited for, to the microsecond.
pub(super) fn of_children() -> Option<CpuTime> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?;
    Some(
        [usage.user_time(), usage.system_time()]
            .map(|time| Duration::from_micros(time.num_microseconds() as u64)),
    )
}

/// The time of running tasks or of listed CPUs, from an arbitrary start. `None` means that a task has gone,
/// or that the subject is of another kind.
pub(super) fn of_subject(subject: &Subject) -> Option<CpuTime> {
    let times = match subject {
        Subject::Tasks { processes, threads } => {
            let processes = processes.iter().copied().map(of_process);
            processes
                .chain(threads.iter().copied().map(of_thread))
                .collect()
        }
        Subject::Cpus(cpus) => of_cpus(cpus),
        _ => return None,
    };
    times.into_iter().try_fold(CpuTime::default(), |sum, time| {
        Some([sum[0] + time?[0], sum[1] + time?[1]])
    })
}
