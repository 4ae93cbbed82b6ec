//! Which containers the signal in `reroll/action` reaches, as the sidecar has seen for itself.

use crate::{
    model::{digest::Digest, objects::pod::Pod},
    policy::{
        Policy,
        action::Reload,
        containers::{Actions, Reach},
    },
};

/// What the latest look at the pod's processes showed.
#[derive(Default)]
pub struct SeenReach {
    /// The process, and the containers in which it runs.
    found: Option<(String, Reach)>,
    /// The fingerprint of the change for which the sidecar last looked, and how many signals had failed by then.
    looked_for: Option<(Digest, u32)>,
    /// A signal was delivered, and its container could not be told.
    is_hidden: bool,
}

impl SeenReach {
    /// Each container's action. What was seen counts for more than what the pod spec suggests.
    pub fn actions<'a>(&'a self, policy: &'a Policy) -> Actions<'a> {
        match &self.found {
            Some((process, reach)) if Some(process.as_str()) == signalled_process(policy) => {
                Actions { reach, ..policy.actions() }
            }
            _ if self.is_hidden => Actions { unconfirmed: Some(&policy.in_doubt), ..policy.actions() },
            _ => policy.actions(),
        }
    }

    /// The process to look for before anything is done about this change.
    ///
    /// Each change gets one look. So does each `retry` of the signal that is due, since the process may be back by then.
    pub fn take_a_look(&mut self, policy: &Policy, pod: &Pod, change: Digest, retry: Option<u32>) -> Option<String> {
        let process = signalled_process(policy).filter(|_| pod.spec.long_running_containers().count() > 1)?;
        let has_looked = self.looked_for.is_some_and(|(last_change, last_retry)| {
            last_change == change && retry.is_none_or(|retry| retry <= last_retry)
        });
        if has_looked {
            return None;
        }
        self.looked_for = Some((change, retry.unwrap_or(0)));
        Some(process.to_owned())
    }

    pub fn note_look(&mut self, process: &str, reach: Reach) {
        // A process that is not running just now has not moved to another container.
        if reach != Reach::Unknown {
            self.found = Some((process.to_owned(), reach));
        }
    }

    pub fn note_signal(&mut self, process: &str, reach: Reach) {
        self.is_hidden = reach == Reach::Unknown;
        self.note_look(process, reach);
    }
}

fn signalled_process(policy: &Policy) -> Option<&str> {
    match policy.settings.action.reload()? {
        Reload::Signal { process, .. } => Some(process),
        Reload::Http(_) => None,
    }
}
