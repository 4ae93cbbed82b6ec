//! The words of notices: what happened, to what, and what to do. They name sources and keys, never values.

use std::time::Duration;

use super::{
    Ownership, World,
    annotated::InForce,
    input::{Access, Subject, Trouble},
    memory::Pending,
    outcome::Command,
    rule::{Facts, Hold},
    step::Step,
};
use crate::{
    decide::baseline::compare::{Changes, Difference, Frozen},
    model::{
        clock::Time,
        notice::{Notice, Reason},
        objects::pod::Pod,
        source::Source,
    },
    policy::{Policy, action::Action, annotations, uses::Lack},
};

const MAX_KEYS: usize = 10;
const MAX_PROBLEMS: usize = 10;
/// Well past the time in which the kubelet refreshes a volume.
const FILES_OVERDUE: Duration = Duration::from_mins(3);

/// For commands that can be pasted.
pub struct Names {
    pub workload: String,
    pub pod: String,
    pub kubectl: String,
}

/// The first few of `items`, and a count of the rest.
fn some(items: impl Iterator<Item = String>) -> Vec<String> {
    let mut items = items.fuse();
    let mut shown: Vec<String> = items.by_ref().take(MAX_KEYS).collect();
    shown.extend(Some(items.count()).filter(|more| *more > 0).map(|more| format!("{more} more")));
    shown
}

pub fn changed_keys(difference: &Difference) -> Vec<String> {
    some(difference.changes.iter().flat_map(|(source, keys)| {
        keys.iter().map(move |key| format!("{source}:{key}")).chain(keys.is_empty().then(|| source.to_string()))
    }))
}

pub fn changes(changes: &Changes) -> String {
    let each = changes.iter().map(|(source, keys)| match some(keys.iter().cloned()).join(", ") {
        keys if keys.is_empty() => format!("{source} may have changed since the pod started"),
        keys => format!("{source} changed: {keys}"),
    });
    some(each).join("; ")
}

pub fn rollout(difference: &Difference, action: &Action) -> String {
    let why = match difference.frozen.filter(|_| matches!(action, Action::Reload(_))) {
        None => "",
        Some(Frozen::Env) => ", since a key that arrives by env cannot be reloaded in place",
        Some(Frozen::SubPath) => ", since a key that is mounted with subPath cannot be reloaded in place",
        Some(Frozen::InitContainer) => ", since a key that an init container reads cannot be reloaded in place",
        Some(Frozen::Unseen) => {
            ", since the sidecar cannot read the mounted file, and so cannot tell when to reload it"
        }
    };
    format!("{}. Rolling the pods{why}.", changes(&difference.changes))
}

pub fn watching(policy: &Policy) -> Notice {
    let named =
        policy.sources.iter().filter(|(source, _)| !policy.patterns.iter().any(|pattern| pattern.matches(source)));
    let patterns = policy.patterns.iter().map(|pattern| Source::new(pattern.kind, pattern.regex.as_str()).to_string());
    let sources: Vec<String> = named.map(|(source, watched)| format!("{source} ({watched})")).chain(patterns).collect();
    let message = if sources.is_empty() {
        format!("Watching nothing. Name sources in {}, or set {} to \"true\".", annotations::WATCH, annotations::AUTO)
    } else {
        format!("Watching {}. Action: {}.", sources.join("; "), policy.settings.action)
    };
    Notice::once(Reason::Watching, &message)
}

pub fn annotations(in_force: &InForce, has_last_good: bool) -> Vec<Notice> {
    let meanwhile = match (has_last_good, in_force.unsafe_defaults) {
        (true, _) => " The last good settings stay in force.",
        (false, true) => " Changes are held until it is mended.",
        (false, false) => " Its default applies until it is mended.",
    };
    let problems = in_force
        .errors
        .iter()
        .map(|error| (error, meanwhile))
        .chain(in_force.warnings.iter().map(|warning| (warning, "")));
    let notice = |(problem, meanwhile): (&annotations::Problem, &str)| {
        let stop = if problem.cause.ends_with('?') { "" } else { "." };
        Notice::new(
            Reason::AnnotationInvalid,
            format!("{problem} {}", in_force.written),
            &format!("{problem}{stop}{meanwhile}"),
        )
    };
    problems.take(MAX_PROBLEMS).map(notice).collect()
}

pub fn missing(source: &Source, lack: Lack<'_>, occurrence: &str, holds: bool) -> Notice {
    let what = match lack {
        Lack::Source => format!("{source} does not exist"),
        Lack::Key(key) => format!("{source} lacks the key {key}, which the pod needs to start"),
    };
    let cure = if holds {
        "Changes are held until it is there. Create it, or stop watching it"
    } else {
        "Check the name. Its creation will count as a change"
    };
    Notice::new(Reason::SourceMissing, format!("{what} {occurrence}"), &format!("{what}. {cure}."))
}

pub fn denied(access: &Access, workload: &str) -> Notice {
    let Access { group, resource, name, verbs } = access;
    let (object, names) = match name {
        Some(name) => (format!("{}/{name}", resource.trim_end_matches('s')), format!(", resourceNames: [{name:?}]")),
        None => ((*resource).to_owned(), String::new()),
    };
    let verb = verbs.rsplit(' ').next().unwrap_or(verbs);
    let rule = format!("{{apiGroups: [{group:?}], resources: [{resource}]{names}, verbs: [{verbs}]}}");
    Notice::once(
        Reason::AccessDenied,
        &format!(
            "cannot {verb} {object}: forbidden. Add the rule {rule} to Role {workload}-reroll, or run reroll inject again."
        ),
    )
}

pub fn trouble(subject: &Subject, trouble: &Trouble, workload: &str) -> Option<Notice> {
    match (subject, trouble) {
        (_, Trouble::Denied(access)) => Some(denied(access, workload)),
        (Subject::Source(source), Trouble::Unreadable(cause)) => {
            Some(Notice::once(Reason::AccessDenied, &format!("cannot read {source}: {cause}.")))
        }
        // An unreadable volume is judged through the API instead.
        _ => None,
    }
}

pub fn failure(command: &Command, changes: &str, cause: &str, occurrence: &str) -> Notice {
    let cause = cause.trim_end_matches('.');
    let (reason, what) = match command {
        Command::Roll(_) => (Reason::RolloutFailed, "the patch".to_owned()),
        Command::Reload(reload) => (Reason::ReloadFailed, reload.to_string()),
        Command::Sync(_) => (Reason::ReloadFailed, format!("the pod patch for {}", annotations::FAST_SYNC)),
    };
    Notice::new(
        reason,
        format!("{what} {occurrence}"),
        &format!("{changes}, but {what} failed: {cause}. reroll keeps trying; mend the cause."),
    )
}

pub fn kubelet_cache(source: &Source, pending: &Pending, names: &Names) -> Notice {
    let Names { workload, kubectl, .. } = names;
    let message = format!(
        "New pods may not get what {source} holds now. After an immutable source is recreated, the kubelet's cache serves the old \
         content until no pod on that node uses it. Give the source a new name, or stop all its pods at once, as with: \
         {kubectl} scale {workload} --replicas=0"
    );
    Notice::new(Reason::RolloutBlocked, format!("cache {}", pending.checksum), &message)
}

impl World {
    pub(super) fn workload_name(&self) -> String {
        match &self.owner {
            Ownership::By(owner) => owner.name.clone(),
            Ownership::Bare | Ownership::Unknown => "NAME".to_owned(),
        }
    }

    pub(super) fn names(&self, pod: &Pod) -> Names {
        let workload = match &self.owner {
            Ownership::By(owner) => format!("{}/{}", owner.kind.to_lowercase(), owner.name),
            Ownership::Bare | Ownership::Unknown => "a pod with no owner".to_owned(),
        };
        let kubectl = format!("kubectl -n {}", pod.metadata.namespace.as_deref().unwrap_or("default"));
        Names { workload, pod: pod.metadata.name.clone(), kubectl }
    }

    pub(super) fn explain_hold(
        &self,
        hold: Hold,
        until: Option<Time>,
        facts: &Facts<'_>,
        pod: &Pod,
        step: &mut Step,
        now: Time,
    ) {
        let Some(pending) = facts.pending else { return };
        let names = self.names(pod);
        let Names { workload, kubectl, .. } = &names;
        let until = until.map(|until| until.to_string()).unwrap_or_default();
        let (reason, text) = match hold {
            Hold::MinInterval => (Reason::ChangeDeferred, format!("Held until {until}, by {}.", annotations::MIN_INTERVAL)),
            Hold::Window => (Reason::ChangeDeferred, format!("Held until {until}, when {} opens.", annotations::WINDOW)),
            Hold::Suspended => (Reason::ChangeDeferred, format!("Held until {} is removed.", annotations::SUSPEND)),
            Hold::Report => (Reason::ChangeDetected, format!("Nothing is restarted, since {} is report.", annotations::ACTION)),
            Hold::RestartLoop => (
                Reason::RestartLoop,
                format!(
                    "This would be rollout {} in quick succession, so it waits until {until}. If the application writes this itself, name it in {}.",
                    facts.streak,
                    annotations::IGNORE
                ),
            ),
            Hold::Undone => (
                Reason::RolloutBlocked,
                format!(
                    "The rollout for it was undone, so the pods still run the old config. reroll tries again at {until}. \
                     Revert the config, or roll now with: {kubectl} rollout restart {workload}"
                ),
            ),
            Hold::Paused => (Reason::RolloutBlocked, format!("{workload} is paused. To go on: {kubectl} rollout resume {workload}")),
            Hold::Unrollable => {
                let message = format!(
                    "{}. reroll cannot roll {workload}: it rolls only Deployments, StatefulSets and DaemonSets. Replace the pod, or set {} to signal or http.",
                    changes(&facts.difference.changes),
                    annotations::ACTION
                );
                return step.notices.push(Notice::new(Reason::RolloutBlocked, "unrollable", &message));
            }
            Hold::Immutable => {
                let Some(source) = &facts.difference.undelivered else { return };
                if self.memory.immutable.contains(source) || step.is_due(pending.edited + FILES_OVERDUE, now) {
                    step.notices.push(kubelet_cache(source, pending, &names));
                }
                return;
            }
            Hold::Files if step.is_due(pending.edited + facts.settings.debounce + FILES_OVERDUE, now) => (
                Reason::ReloadFailed,
                "The kubelet has not updated the mounted files. If the source is or was immutable, only a new name and new pods get its new content.".to_owned(),
            ),
            // These pass by themselves, or their cause has a notice of its own.
            Hold::Debounce | Hold::Files | Hold::OldTemplate | Hold::Unreachable
            | Hold::SourceMissing | Hold::ConfigInvalid | Hold::AnnotationInvalid => return,
        };
        let tries = facts.tried.map_or(0, |tried| tried.count);
        let occurrence = format!("{hold:?} {tries} {}", pending.occurrence);
        let notice = Notice::new(reason, occurrence, &format!("{}. {text}", changes(&facts.difference.changes)));
        step.notices.push(Notice { hold: Some(hold.name()), ..notice });
    }
}
