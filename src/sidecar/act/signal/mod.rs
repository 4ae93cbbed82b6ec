//! Action `signal`: finds a program's main processes, and signals them once that is safe.

mod container;
mod process;

use std::{collections::BTreeSet, time::Duration};

use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process, test_kill_process},
};

use self::process::Process;
use crate::{decide::outcome::Failure, policy::action::NamedSignal};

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
    let with_container = |process: Process| Recipient { container: container::of_process(process.pid), process };
    process::main_processes(name).into_iter().map(with_container).collect()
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
