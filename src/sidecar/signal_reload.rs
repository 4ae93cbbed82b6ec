//! Action `signal`: finds a program's main processes in `/proc`, and signals them once that is safe.
//!
//! A process's mounts tell which container it runs in. The kubelet gives each container a termination log, mounted from
//! `.../POD_UID/containers/CONTAINER_NAME/RANDOM`. Any user may read a process's mounts, so this needs no permission.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{BufRead, BufReader},
    path::Path,
    time::Duration,
};

use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process, test_kill_process},
};

use crate::{decide::output::Failure, policy::action::NamedSignal};

/// How long a program gets to install its signal handler. Until it has one, the signal would kill it.
const TIME_TO_START: Duration = Duration::from_secs(20);

/// A main process of the program, and its container if that can be told.
struct Recipient {
    process: Process,
    container: Option<String>,
}

/// The containers in which the program's main processes run.
/// `None` if there is no such process, or if the container of one cannot be told.
pub fn locate(process: &str) -> Option<BTreeSet<String>> {
    containers_of(&find(process)).filter(|containers| !containers.is_empty())
}

/// Signals the program's main processes, except those known to run outside the container `only_in`, or in one of `spares`.
/// Returns the containers that it reached, or `None` if they cannot be told.
///
/// A failure that comes with a time to wait is no fault: the program is starting, and can be signalled after that time.
pub fn send(
    signal: NamedSignal,
    process: &str,
    only_in: Option<&str>,
    spares: &[String],
) -> Result<Option<BTreeSet<String>>, Failure> {
    let mut recipients = find(process);
    let is_meant = |container: &String| only_in.is_none_or(|only| only == container) && !spares.contains(container);
    recipients.retain(|recipient| recipient.container.as_ref().is_none_or(is_meant));
    if recipients.is_empty() {
        let place = only_in.map(|container| format!(" in container {container}")).unwrap_or_default();
        let advice = "check the name, and that the pod has shareProcessNamespace: true";
        return Err(Failure::Unanswered(format!("no process{place} is named {process}; {advice}"), None));
    }
    for recipient in &recipients {
        check_that_it_is_ready(&recipient.process, process, signal)?;
    }
    signal_all_or_none(&recipients, signal.signal).map_err(|error| match error {
        Errno::PERM | Errno::ACCESS => {
            Failure::Refused(format!("{process} runs as another user; give the sidecar the same runAsUser"))
        }
        _ => Failure::Unanswered(error.to_string(), None),
    })?;
    Ok(containers_of(&recipients))
}

fn find(name: &str) -> Vec<Recipient> {
    let with_container = |process: Process| Recipient { container: container_of_process(process.pid), process };
    main_processes(name).into_iter().map(with_container).collect()
}

fn containers_of(recipients: &[Recipient]) -> Option<BTreeSet<String>> {
    recipients.iter().map(|recipient| recipient.container.clone()).collect()
}

fn check_that_it_is_ready(process: &Process, name: &str, named: NamedSignal) -> Result<(), Failure> {
    let signal = named.signal;
    if process.ignores(signal) {
        return Err(Failure::Unanswered(format!("{name} ignores that signal"), None));
    }
    let time_left_to_start = TIME_TO_START.saturating_sub(process.age());
    if named.ends_the_program() || time_left_to_start.is_zero() {
        return Ok(());
    }
    // Nothing shows whether a Go program has called `signal.Notify` yet, so it gets the whole time.
    if process.catches_every_signal() {
        let cause = format!("{name} has just started, and may not handle that signal yet");
        return Err(Failure::Unanswered(cause, Some(time_left_to_start)));
    }
    if !process.handles(signal) {
        return Err(Failure::Unanswered(format!("{name} does not handle that signal yet"), None));
    }
    Ok(())
}

/// If only some could be signalled, each retry would signal those again.
fn signal_all_or_none(recipients: &[Recipient], signal: Signal) -> Result<(), Errno> {
    let pids: Vec<Pid> = recipients.iter().filter_map(|recipient| Pid::from_raw(recipient.process.pid)).collect();
    pids.iter().try_for_each(|pid| test_kill_process(*pid))?;
    pids.iter().try_for_each(|pid| kill_process(*pid, signal))
}

/// The kernel cuts a process's name to this many bytes.
const NAME_BYTES: usize = 15;
/// `/proc` counts in hundredths of a second on every architecture that reroll is built for.
const MILLISECONDS_PER_TICK: u64 = 10;
/// Signals 35 to 64, in a mask. Go's runtime catches them all, while other programs catch one or two at most.
const REAL_TIME_SIGNALS: u64 = u64::MAX << 34;

#[derive(Clone, Debug, Default)]
struct Process {
    pid: i32,
    parent: i32,
    has_the_name: bool,
    /// Masks with one bit for each signal.
    caught: u64,
    blocked: u64,
    ignored: u64,
}

impl Process {
    /// A program that blocks a signal usually reads it with `sigwait` or `signalfd`, so that counts too.
    fn handles(&self, signal: Signal) -> bool {
        (self.caught | self.blocked) & mask_of(signal) != 0
    }

    fn ignores(&self, signal: Signal) -> bool {
        self.ignored & mask_of(signal) != 0
    }

    /// True of every Go program from its first instant, whether or not its own code has asked for any signal.
    fn catches_every_signal(&self) -> bool {
        self.caught & REAL_TIME_SIGNALS == REAL_TIME_SIGNALS
    }

    /// How long the program has run. Zero if the process has ended.
    ///
    /// A process keeps its start time across `exec`, so after a slow entrypoint script it looks older than the program
    /// is. Go's runtime starts a lasting thread at once, and that thread's age is the program's.
    fn age(&self) -> Duration {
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
fn main_processes(name: &str) -> Vec<Process> {
    let own_pid = rustix::process::getpid().as_raw_nonzero().get();
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse::<i32>().ok());
    let processes =
        pids.filter(|pid| *pid != own_pid).filter_map(|pid| Some((pid, read_process(pid, name)?))).collect();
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
fn read_process(pid: i32, name: &str) -> Option<Process> {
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

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct TerminationLog {
    pod_uid: String,
    container: String,
}

/// `None` outside Kubernetes, under a runtime that hides where mounts come from, and for a process of another pod.
fn container_of_process(pid: i32) -> Option<String> {
    let ours = termination_log_of("self")?;
    let theirs = termination_log_of(&pid.to_string())?;
    // With `hostPID`, other pods' processes are visible, and their containers may have the same names as ours.
    (theirs.pod_uid == ours.pod_uid).then_some(theirs.container)
}

fn termination_log_of(pid: &str) -> Option<TerminationLog> {
    let mountinfo = File::open(format!("/proc/{pid}/mountinfo")).ok()?;
    only_termination_log(BufReader::new(mountinfo))
}

/// `None` also if the mounts point to several containers.
fn only_termination_log(mountinfo: impl BufRead) -> Option<TerminationLog> {
    let lines = mountinfo.split(b'\n').map_while(Result::ok);
    let mut logs: BTreeSet<_> = lines.filter_map(|line| parse_mount(&String::from_utf8_lossy(&line))).collect();
    if logs.len() == 1 { logs.pop_first() } else { None }
}

fn parse_mount(line: &str) -> Option<TerminationLog> {
    // The fourth field is the mount's origin within its file system. How it begins depends on the node's disks.
    let origin: Vec<&str> = line.split(' ').nth(3)?.split('/').collect();
    let [.., pod_uid, "containers", container, _random] = origin[..] else { return None };
    // Docker and CRI-O have folders named `containers` too, but not below a UID.
    let is_uid = pod_uid.len() >= 32 && pod_uid.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    is_uid.then(|| TerminationLog { pod_uid: pod_uid.to_owned(), container: container.to_owned() })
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

    const UID: &str = "0c1f7a52-7d0e-4b7b-9a55-3f6f0e1d2c3b";

    fn container_of(origins: &[&str]) -> Option<String> {
        let mount =
            |origin: &&str| format!("91 70 8:1 {} /somewhere rw - ext4 /dev/sda1 rw\n", origin.replace("UID", UID));
        let mountinfo: String = origins.iter().map(mount).collect();
        only_termination_log(mountinfo.as_bytes()).map(|log| log.container)
    }

    #[test]
    fn the_termination_log_names_the_container_wherever_the_kubelet_keeps_its_pods() {
        for log in ["/var/lib/kubelet/pods/UID/containers/web/5e1f09ab", "/UID/containers/web/5e1f09ab"] {
            let others = ["/", "/pods/UID/etc-hosts", "/var/lib/docker/containers/4be1/hostname"];
            assert_eq!(container_of(&[&others[..], &[log]].concat()).as_deref(), Some("web"));
            assert_eq!(container_of(&others), None);
        }
    }

    #[test]
    fn mounts_that_point_to_two_containers_tell_nothing() {
        assert_eq!(container_of(&["/pods/UID/containers/web/5e1f09ab", "/pods/UID/containers/db/77aa01fe"]), None);
    }
}
