// SPDX-License-Identifier: GPL-2.0

//! The time in user mode and in the kernel, from the same sources as perf's `user_time` and
//! `system_time`.

use super::subject::Subject;
use crate::process::read_lossily;
use nix::sys::{
    resource::{getrusage, UsageWho},
    time::TimeValLike,
};
use std::time::Duration;

/// The time in user mode, and the time in the kernel.
pub type CpuTime = [Duration; 2];

/// The time from `earlier` to `later`, if both are known.
pub fn between(earlier: Option<CpuTime>, later: Option<CpuTime>) -> Option<CpuTime> {
    let (earlier, later) = (earlier?, later?);
    Some([0, 1].map(|level| later[level].saturating_sub(earlier[level])))
}

/// Adds up some of the clock ticks in `line`: the fields `user`, and the fields `system`.
fn ticks_in(line: &str, user: &[usize], system: &[usize]) -> Option<CpuTime> {
    let fields: Vec<_> = line.split_whitespace().collect();
    let sum = |places: &[usize]| {
        let ticks: Option<u64> = places
            .iter()
            .map(|&place| fields.get(place)?.parse::<u64>().ok())
            .sum();
        Some(Duration::from_secs(ticks?) / rustix::param::clock_ticks_per_second() as u32)
    };
    Some([sum(user)?, sum(system)?])
}

/// Reads the `stat` file at `path`, whose fields follow the task's name.
fn of_task(path: String, user: &[usize], system: &[usize]) -> Option<CpuTime> {
    ticks_in(read_lossily(path).ok()?.rsplit_once(')')?.1, user, system)
}

/// The time of a running process, with the children that it has waited for.
pub fn of_process(pid: u32) -> Option<CpuTime> {
    of_task(format!("/proc/{pid}/stat"), &[11, 13], &[12, 14])
}

/// The time of all the children that this process has waited for, to the microsecond.
pub fn of_children() -> Option<CpuTime> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?;
    Some(
        [usage.user_time(), usage.system_time()]
            .map(|time| Duration::from_micros(time.num_microseconds() as u64)),
    )
}

/// The time of running tasks or of CPUs, from an arbitrary start. `None` means that a task has gone,
/// or that cgroups are counted.
pub fn of_subject(subject: &Subject) -> Option<CpuTime> {
    if matches!(subject, Subject::Cgroups(_)) {
        return None;
    }
    let (processes, threads) = subject.tasks();
    let of_thread = |tid| of_task(format!("/proc/{tid}/task/{tid}/stat"), &[11], &[12]);
    let mut times: Vec<_> = processes
        .iter()
        .copied()
        .map(of_process)
        .chain(threads.iter().map(of_thread))
        .collect();
    if let Subject::Cpus(cpus) = subject {
        let text = read_lossily("/proc/stat").ok()?;
        let line_of = |cpu| {
            text.lines()
                .find(|line| line.starts_with(&format!("cpu{cpu} ")))
        };
        times.extend(
            cpus.keys()
                .map(|cpu| ticks_in(line_of(cpu)?, &[1, 2], &[3])),
        );
    }
    times.into_iter().try_fold(CpuTime::default(), |sum, time| {
        Some([sum[0] + time?[0], sum[1] + time?[1]])
    })
}
