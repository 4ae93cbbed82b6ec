//! Finds a program's main processes in `/proc`, and reads how they treat signals.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use rustix::process::Signal;

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;
/// `/proc` counts in hundredths of a second on every architecture that reroll is built for.
const MILLISECONDS_PER_TICK: u64 = 10;
/// Signals 35 to 64, in a mask. Go's runtime catches them all, while other programs catch one or two at most.
const REAL_TIME_SIGNALS: u64 = u64::MAX << 34;

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: i32,
    parent: i32,
    has_the_name: bool,
    /// Masks with one bit for each signal.
    caught: u64,
    blocked: u64,
    ignored: u64,
}

impl Process {
    /// A program that blocks a signal usually reads it with `sigwait` or `signalfd`, so that counts too.
    pub fn handles(&self, signal: Signal) -> bool {
        (self.caught | self.blocked) & mask_of(signal) != 0
    }

    pub fn ignores(&self, signal: Signal) -> bool {
        self.ignored & mask_of(signal) != 0
    }

    /// True of every Go program from its first instant, whether or not its own code has asked for any signal.
    pub fn catches_every_signal(&self) -> bool {
        self.caught & REAL_TIME_SIGNALS == REAL_TIME_SIGNALS
    }

    /// How long the program has run. Zero if the process has ended.
    ///
    /// A process keeps its start time across `exec`, so after a slow entrypoint script it looks older than the program
    /// is. Go's runtime starts a lasting thread at once, and that thread's age is the program's.
    pub fn age(&self) -> Duration {
        let started = if self.catches_every_signal() { self.start_of_second_thread() } else { None };
        let started = started.or_else(|| start_since_boot(Path::new(&format!("/proc/{}", self.pid))));
        started.map_or(Duration::ZERO, |started| uptime().saturating_sub(started))
    }

    fn start_of_second_thread(&self) -> Option<Duration> {
        let first_thread = self.pid.to_string();
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid)).ok()?.flatten();
        let later_threads = threads.filter(|thread| thread.file_name() != first_thread.as_str());
        later_threads.filter_map(|thread| start_since_boot(&thread.path())).min()
    }
}

fn mask_of(signal: Signal) -> u64 {
    1 << (signal.as_raw() - 1)
}

/// The processes of this name that descend from no other of that name. The rest are their workers.
pub fn main_processes(name: &str) -> Vec<Process> {
    let own_pid = rustix::process::getpid().as_raw_nonzero().get();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    let processes = pids.filter(|pid| *pid != own_pid).filter_map(|pid| Some((pid, read(pid, name)?))).collect();
    without_workers(&processes)
}

fn without_workers(processes: &BTreeMap<i32, Process>) -> Vec<Process> {
    let is_worker = |process: &Process| {
        let ancestors = std::iter::successors(processes.get(&process.parent), |above| processes.get(&above.parent));
        // PIDs can be reused while the list is read, so the chain of parents may have a cycle.
        ancestors.take(processes.len()).any(|above| above.has_the_name)
    };
    processes.values().filter(|process| process.has_the_name && !is_worker(process)).cloned().collect()
}

/// `None` if the process has ended.
fn read(pid: i32, name: &str) -> Option<Process> {
    let status = read_text(format!("/proc/{pid}/status"))?;
    let field = |label: &str| status.lines().find_map(|line| line.strip_prefix(label)).map(str::trim);
    let mask = |label| u64::from_str_radix(field(label)?, 16).ok();
    let is_zombie = field("State:")?.starts_with('Z');
    if is_zombie {
        return None;
    }
    let command_line = read_text(format!("/proc/{pid}/cmdline"))?;
    let program = command_line.split('\0').next()?.rsplit('/').next()?;
    Some(Process {
        pid,
        parent: field("PPid:")?.parse().ok()?,
        has_the_name: program == name || field("Name:")? == name.get(..NAME_BYTES).unwrap_or(name),
        caught: mask("SigCgt:")?,
        blocked: mask("SigBlk:")?,
        ignored: mask("SigIgn:")?,
    })
}

/// When the process or thread with this folder in `/proc` started.
fn start_since_boot(folder: &Path) -> Option<Duration> {
    let stat = read_text(folder.join("stat"))?;
    // The name comes first, in parentheses, and may hold spaces. The start time is the 20th field after it.
    let (_, after_name) = stat.rsplit_once(") ")?;
    let ticks: u64 = after_name.split(' ').nth(19)?.parse().ok()?;
    Some(Duration::from_millis(ticks.saturating_mul(MILLISECONDS_PER_TICK)))
}

/// Without the uptime, every process counts as old, so that a reload is not put off for ever.
fn uptime() -> Duration {
    let seconds = read_text("/proc/uptime").and_then(|text| text.split(' ').next()?.parse().ok());
    seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).unwrap_or(Duration::MAX)
}

fn read_text(path: impl AsRef<Path>) -> Option<String> {
    Some(String::from_utf8_lossy(&fs::read(path).ok()?).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn workers_are_passed_over_also_behind_a_shell() {
        let tree = [(1, 0, false), (7, 1, true), (8, 7, true), (9, 7, false), (10, 9, true), (20, 0, true)];
        let process = |(pid, parent, has_the_name)| (pid, Process { pid, parent, has_the_name, ..Process::default() });
        let mains = without_workers(&tree.map(process).into());
        assert_eq!(mains.iter().map(|process| process.pid).collect::<Vec<_>>(), [7, 20]);
    }
}
