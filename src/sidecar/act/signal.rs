//! Action `signal`: finds the main process of a name in `/proc`, and signals it.

use std::{collections::BTreeMap, fs};

use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process, test_kill_process},
};

use crate::{decide::outcome::Failure, policy::action::NamedSignal};

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;
/// `/proc` counts in hundredths of a second on every architecture that reroll is built for.
const TICKS_A_SECOND: f64 = 100.0;
/// A younger process with no handler is taken to be still starting. The signal would kill it.
const STARTING_SECONDS: f64 = 20.0;

#[derive(Debug, Default)]
struct Process {
    parent: i32,
    is_named: bool,
    age_seconds: f64,
    /// Signal masks.
    handled: u64,
    ignored: u64,
}

pub fn send(signal: NamedSignal, name: &str) -> Result<(), Failure> {
    let processes = list(name);
    let mains = mains(&processes);
    if mains.is_empty() {
        let cause =
            format!("no process is named {name}; check the name, and that the pod has shareProcessNamespace: true");
        return Err(Failure::Unanswered(cause, None));
    }
    let bit = 1_u64 << (signal.signal.as_raw() - 1);
    if mains.iter().any(|(_, process)| process.ignored & bit != 0) {
        return Err(Failure::Unanswered(format!("{name} ignores that signal"), None));
    }
    let meant_to_end_it = [Signal::TERM, Signal::INT, Signal::QUIT].contains(&signal.signal);
    if !meant_to_end_it
        && mains.iter().any(|(_, process)| process.handled & bit == 0 && process.age_seconds < STARTING_SECONDS)
    {
        return Err(Failure::Unanswered(format!("{name} does not handle that signal yet"), None));
    }
    let pids = || mains.iter().filter_map(|(pid, _)| Pid::from_raw(*pid));
    // All or none, or each retry would signal again those that it can reach.
    let sent = pids()
        .try_for_each(test_kill_process)
        .and_then(|()| pids().try_for_each(|pid| kill_process(pid, signal.signal)));
    sent.map_err(|error| match error {
        Errno::PERM | Errno::ACCESS => {
            Failure::Refused(format!("{name} runs as another user; give the sidecar the same runAsUser"))
        }
        _ => Failure::Unanswered(error.to_string(), None),
    })
}

/// The processes of the name that descend from no other of that name. The rest are their workers.
fn mains(processes: &BTreeMap<i32, Process>) -> Vec<(i32, &Process)> {
    let is_worker = |process: &Process| {
        let ancestors = std::iter::successors(processes.get(&process.parent), |above| processes.get(&above.parent));
        ancestors.take(processes.len()).any(|above| above.is_named)
    };
    processes
        .iter()
        .filter(|(_, process)| process.is_named && !is_worker(process))
        .map(|(pid, process)| (*pid, process))
        .collect()
}

fn list(name: &str) -> BTreeMap<i32, Process> {
    let uptime = fs::read_to_string("/proc/uptime")
        .ok()
        .and_then(|text| text.split(' ').next()?.parse().ok())
        .unwrap_or(f64::MAX);
    let pids = fs::read_dir("/proc")
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<i32>().ok());
    let own = rustix::process::getpid().as_raw_nonzero().get();
    pids.filter(|pid| *pid != own).filter_map(|pid| Some((pid, read(pid, name, uptime)?))).collect()
}

fn read(pid: i32, name: &str, uptime: f64) -> Option<Process> {
    let file = |file: &str| Some(String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/{file}")).ok()?).into_owned());
    let (status, stat) = (file("status")?, file("stat")?);
    let field = |label: &str| status.lines().find_map(|line| line.strip_prefix(label)).map(str::trim);
    let mask = |label| u64::from_str_radix(field(label)?, 16).ok();
    if field("State:")?.starts_with('Z') {
        return None;
    }
    let command = file("cmdline")?;
    let program = command.split('\0').next()?.rsplit('/').next()?;
    let started: f64 = stat.rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    Some(Process {
        parent: field("PPid:")?.parse().ok()?,
        is_named: program == name || field("Name:")? == name.get(..NAME_BYTES).unwrap_or(name),
        age_seconds: uptime - started / TICKS_A_SECOND,
        handled: mask("SigCgt:")? | mask("SigBlk:")?,
        ignored: mask("SigIgn:")?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_are_passed_over_also_behind_a_shell() {
        let tree = [(1, 0, false), (7, 1, true), (8, 7, true), (9, 7, false), (10, 9, true), (20, 0, true)];
        let processes =
            tree.map(|(pid, parent, is_named)| (pid, Process { parent, is_named, ..Process::default() })).into();
        assert_eq!(mains(&processes).iter().map(|(pid, _)| *pid).collect::<Vec<_>>(), [7, 20]);
    }
}
