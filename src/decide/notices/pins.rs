//! Notices about the copies that pin a workload's config.

use crate::model::{
    clock::Time,
    digest::Digest,
    notice::{Notice, Reason},
    source::Source,
};

pub fn unwritable(source: &Source, copy: &Source, exists: bool, cause: &str) -> Notice {
    let cause = cause.trim_end_matches('.');
    let message = if exists {
        format!(
            "cannot update {copy}: {cause}. So the keys of {source} that restart nothing may not reach the pods. Fix \
             the cause, or restart the workload."
        )
    } else {
        format!("{source} is not pinned, since its copy cannot be created: {cause}. New pods get the live config.")
    };
    Notice::new(Reason::PinFailed, format!("unwritable {copy} {exists}"), &message)
}

pub fn name_taken(source: &Source, copy: &Source) -> Notice {
    let message = format!("{source} is not pinned, since reroll did not write {copy}. Delete that object.");
    Notice::once(Reason::PinFailed, &message)
}

pub fn restored(source: &Source, copy: &Source, time: Time) -> Notice {
    let message =
        format!("Someone deleted or altered {copy}, which pods use. reroll has restored it. Edit {source} instead.");
    Notice::new(Reason::PinFailed, format!("restored {copy} {time}"), &message)
}

pub fn lost(source: &Source, copy: &Source) -> Notice {
    let message = format!(
        "Someone deleted or altered {copy}, and reroll cannot restore what its pods got. They count as stale, and are \
         replaced unless a hold applies. Edit {source} instead."
    );
    Notice::once(Reason::PinFailed, &message)
}

pub fn missed_the_webhook(pod: &str, revision: &str, kubectl: &str) -> Notice {
    let message = format!(
        "pod/{pod} started on the live config, since reroll's webhook did not answer. Its edits are still delivered. If \
         this goes on, see that the API server can reach the controller. To pin the pod: {kubectl} delete pod {pod}"
    );
    Notice::new(Reason::PinFailed, format!("webhook {revision}"), &message)
}

/// `template` is the one that has it.
pub fn taken_back_config_goes_out(template: Digest) -> Notice {
    let message = "The new pods get the config that had been taken back, since a restart or the new pod template asks \
        for it.";
    Notice::new(Reason::ConfigSuspect, template, message)
}
