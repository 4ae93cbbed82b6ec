//! The words of notices: what happened, to what, and what to do. They name sources and keys, never values.
//!
//! [`about`] gives the notices that hold now, and the same facts always give the same notices. This file also has the
//! words that all notices share: the names of the pod and its workload, and the description of a change.
//!
//! | Part | Notices about |
//! |---|---|
//! | `config` | What is watched, and what is wrong with the settings, the sources or the permissions |
//! | `holds` | Why a change waits, or a rollout does not go on |
//! | `actions` | A rollout, reload, eviction or refresh that succeeded or failed |
//! | `pins` | A copy that is missing, altered or cannot be written |

mod actions;
mod config;
mod holds;
pub mod pins;

use std::collections::BTreeSet;

use self::{
    config::{MAX_NOTICES, watching},
    holds::HeldChange,
};
use super::{
    assessment::Assessment,
    in_force::InForce,
    output::Alarm,
    owner_chain::{OwnerChain, Ownership},
    rule::PodStanding,
    work::{Authors, Changes, RolloutCause, Work},
};
use crate::{
    model::{
        notice::Notice,
        source::{Source, SourceKind},
        stamp::LastChange,
        wording,
    },
    policy::{annotations::CONTAINERS, form::Form, settings::Settings, uses::Frozen},
    workload::{RolloutVerb, Workload, WorkloadKind},
};

pub use self::{
    actions::{
        EVICTING, about_the_dependents, command_failed, eviction_failed, evictions_begun, evictions_halted,
        failed_pod_evicted, job_failed, not_done, refresh_news, reloaded, reverted, rolled,
    },
    config::{settings_undone, trouble, unchecked, unrecorded, without_jobs},
    holds::without_turns,
};

/// All that notices are made from.
pub struct NoticeFacts<'a> {
    pub names: &'a Names,
    pub in_force: &'a InForce,
    pub assessment: &'a Assessment,
    pub workload: Option<&'a Workload>,
    /// Sources that were immutable at some time.
    pub immutable: &'a BTreeSet<Source>,
    pub is_terminating: bool,
}

pub fn about(facts: &NoticeFacts<'_>, alarm: &mut Alarm) -> Vec<Notice> {
    let NoticeFacts { names, in_force, assessment, immutable, .. } = *facts;
    let policy = &in_force.policy;
    let mut notices = Vec::new();
    // An old pod's sources may have been removed on purpose, along with its template.
    let speaks_for_the_workload = !matches!(assessment.standing, PodStanding::Old | PodStanding::Detached);
    if speaks_for_the_workload && !facts.is_terminating {
        notices.push(watching(policy));
        notices.extend(assessment.missing.iter().filter(|it| alarm.is_due(it.tell_at)).map(config::missing));
        notices.extend(assessment.gate.iter().flat_map(config::gate));
    }
    // A dry run tells of each change once, when the rollout would begin.
    if let Some(pending) = assessment.pending.as_ref().filter(|_| assessment.rehearsed.is_none()) {
        let (Settings { debounce, pause_period, .. }, dependency) =
            (policy.settings.clone(), policy.dependency.as_ref());
        let suspension = policy.settings.suspension.as_ref();
        let is_a_cron_job = facts.workload.is_some_and(|workload| workload.kind == WorkloadKind::CronJob);
        let change = HeldChange {
            assessment,
            pending,
            debounce,
            pause_period,
            immutable,
            dependency,
            names,
            is_a_cron_job,
            suspension,
        };
        notices.extend(assessment.decision.holds.iter().filter_map(|held| change.explain(*held, alarm)));
        if assessment.due.roll {
            notices.extend(assessment.cached.first().map(|source| change.kubelet_cache(source)));
        }
    }
    if let (Some(stall), Some(workload)) = (assessment.stall, facts.workload) {
        let is_pinned = policy.pins_a_source_of(workload.last_change().as_ref(), workload.into());
        notices.push(holds::stalled(stall, workload, &assessment.checksum, is_pinned, names));
    }
    notices.extend(holds::about_the_turns(assessment, names));
    notices
}

/// These need no source to have been read.
pub fn about_the_settings(in_force: &InForce, owner_chain: &OwnerChain) -> Vec<Notice> {
    let standing = owner_chain.standing();
    // `reroll/containers` may rightly name a container that only the current template has.
    let has_every_container = matches!(standing, PodStanding::Current | PodStanding::Unrollable);
    let errors = in_force.errors.iter().filter(|error| error.annotation != CONTAINERS || has_every_container);
    let errors = errors.map(|error| config::setting_error(error, in_force));
    let unfit = in_force.policy.settings.unfit_for(owner_chain.followed().map(|workload| workload.kind));
    let warnings = in_force.warnings.iter().chain(&unfit).map(|warning| config::setting_warning(warning, in_force));
    errors.chain(warnings).take(MAX_NOTICES).collect()
}

/// How notices name the pod and its workload, in messages and in commands that can be pasted.
#[derive(Default)]
pub struct Names {
    /// Such as `deployment/app`.
    pub workload: String,
    /// The sidecar's Role. `None` for the controller.
    pub role: Option<String>,
    pub pod: String,
    /// `kubectl` with the namespace.
    pub kubectl: String,
    /// The commands that do so to a workload of its kind.
    pub restart: String,
    pub resume: String,
}

impl Names {
    pub fn of(owner_chain: &OwnerChain) -> Self {
        let (workload, owner_name) = match owner_chain.ownership() {
            Ownership::By(owner) => (owner.title(), owner.name.as_str()),
            Ownership::Bare | Ownership::Unknown => ("a pod with no owner".to_owned(), "NAME"),
        };
        let named_after = owner_chain.wanted_workload().map_or(owner_name, |followed| &followed.name);
        let pod = owner_chain.pod.as_ref().map(|pod| &pod.metadata);
        let kubectl = format!("kubectl -n {}", pod.and_then(|pod| pod.namespace.as_deref()).unwrap_or("default"));
        let pod = pod.map(|pod| pod.name.clone()).unwrap_or_default();
        let command = |verb| owner_chain.workload().map(|workload| workload.command(&kubectl, verb));
        Self {
            restart: command(RolloutVerb::Restart).unwrap_or_else(|| format!("{kubectl} delete pod {pod}")),
            resume: command(RolloutVerb::Resume).unwrap_or_default(),
            workload,
            role: (owner_chain.form == Form::Sidecar).then(|| format!("{named_after}-reroll")),
            pod,
            kubectl,
        }
    }
}

const MAX_ITEMS: usize = 10;
/// In bytes.
const ROOM_FOR_CHANGES: usize = 560;
const ROOM_FOR_MANAGERS: usize = 80;

/// The first few of `items`, and a count of the rest.
fn first_few(mut items: impl Iterator<Item = String>) -> Vec<String> {
    let mut shown: Vec<String> = items.by_ref().take(MAX_ITEMS).collect();
    let more = if shown.len() == MAX_ITEMS { items.count() } else { 0 };
    if more > 0 {
        shown.push(format!("{more} more"));
    }
    shown
}

/// The `keys` of `reroll/last-change`.
pub fn changed_keys(changes: &Changes) -> Vec<String> {
    first_few(changes.iter().flat_map(|(source, keys)| {
        let unsure = keys.is_empty().then(|| source.to_string());
        keys.iter().map(move |key| format!("{source}:{key}")).chain(unsure)
    }))
}

/// Such as " (written by helm)", or nothing if no manager is known.
pub fn written_by(managers: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let names = wording::list(managers, ", ", ROOM_FOR_MANAGERS);
    if names.is_empty() { names } else { format!(" (written by {names})") }
}

/// Describes every change that `work` delivers.
pub fn describe_work(work: &Work) -> String {
    describe_changes(&work.changes, &work.authors)
}

/// It leaves room in a notice for what is done about the change.
pub fn describe_changes(changes: &Changes, authors: &Authors) -> String {
    let room_for_keys = ROOM_FOR_CHANGES / changes.len().max(1) / 2;
    let each = changes.iter().map(|(source, keys)| {
        if source.kind == SourceKind::SecretProviderClass {
            format!("{source} was rotated")
        } else if keys.is_empty() {
            format!("{source} may have changed since the pod started")
        } else {
            let by = written_by(authors.get(source).map(|writers| writers.of(keys.iter())).unwrap_or_default());
            format!("{source} changed: {}{by}", wording::list(keys.iter(), ", ", room_for_keys))
        }
    });
    wording::list(each, "; ", ROOM_FOR_CHANGES)
}

/// The message of `RolloutTriggered`.
pub fn rollout_message(work: &Work, starts_a_job: bool) -> String {
    if starts_a_job {
        return format!("{}. The change gets one Job.", describe_work(work));
    }
    let why = match &work.rollout {
        None | Some(RolloutCause::Chosen) => String::new(),
        Some(RolloutCause::Frozen(Frozen::Unseen)) => {
            ", since the sidecar cannot read the mounted file, and so cannot tell when to reload it".to_owned()
        }
        Some(RolloutCause::Frozen(Frozen::Unconfirmed)) => format!(
            ", since nothing shows which container the reload reaches. To avoid that, declare the URL's port in that \
             container's ports, or give each container its action in {CONTAINERS}"
        ),
        Some(RolloutCause::Frozen(frozen)) => format!(", since {frozen} cannot be reloaded in place"),
        Some(RolloutCause::OutOfReach(container)) => format!(
            ", since the reload does not reach the container {container}. To avoid that, give it an action in {CONTAINERS}"
        ),
    };
    format!("{}. Rolling the pods{why}.", describe_work(work))
}

/// Such as "change to configmap/app:port".
pub fn change_of_a_rollout(rollout: Option<&LastChange>) -> String {
    match rollout.filter(|rollout| !rollout.keys.is_empty()) {
        Some(rollout) => format!("change to {}", wording::list(&rollout.keys, ", ", ROOM_FOR_CHANGES)),
        None => "change".to_owned(),
    }
}

/// Why a rollout is taken back: for a `failure`, or else since its edit was reverted.
pub fn revert_message(rollout: Option<&LastChange>, failure: Option<&str>) -> String {
    let change = change_of_a_rollout(rollout);
    failure.map_or_else(|| format!("The {change} was reverted"), |failure| format!("After the {change}, {failure}"))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::model::source::Source;

    #[test]
    fn many_long_keys_are_counted_and_leave_room_for_the_advice() {
        let keys: Vec<String> =
            (0..50).map(|n| format!("resource.customizations.health.example.com_Kind{n:02}")).collect();
        let keys: BTreeSet<&str> = keys.iter().map(String::as_str).collect();
        for sources in 1..40 {
            let changes = (0..sources).map(|n| (Source::config_map(format!("c{n}")), keys.clone().into())).collect();
            let text = describe_changes(&changes, &Authors::new());
            assert!(text.len() < 600 && text.contains("_Kind00, ") && text.ends_with(" more"), "{text}");
        }
    }
}
