//! Notices about how reroll is set up: what it watches, what is wrong with the settings, the sources or its
//! permissions, and which settings came or went with an undo.

use super::{Names, written_by};
use crate::{
    decide::{
        in_force::{Fallback, InForce, UndoneSettings},
        input::{Access, Trouble, WatchSubject},
        preflight::{GateFinding, GateResult, Missing},
    },
    model::{
        finding::Finding,
        notice::{MAX_MESSAGE_BYTES, Notice, Reason},
        source::Source,
        wording,
    },
    policy::{
        Policy,
        annotations::{AUTO, Problem, SUSPEND, WATCH},
        rights::GETTING_PATCH,
    },
};

/// How many bytes one list of keys may take. With many sources the lists get shorter, and then only count the keys.
const ROOM_FOR_KEYS: [usize; 3] = [120, 40, 0];
const ROOM_FOR_SOURCES: usize = 560;
const ROOM_FOR_ACTIONS: usize = 300;

/// The notice that sums up a policy.
pub fn watching(policy: &Policy) -> Notice {
    if policy.watches_nothing() {
        return Notice::once(
            Reason::Watching,
            &format!("Watching nothing. Name sources in {WATCH}, or set {AUTO} to \"true\"."),
        );
    }
    let in_full =
        watching_message(&source_summaries(policy, usize::MAX).join("; "), &action_summaries(policy).join("; "));
    let actions = wording::list(action_summaries(policy), "; ", ROOM_FOR_ACTIONS);
    let mut summaries =
        ROOM_FOR_KEYS.into_iter().map(|room| watching_message(&source_summaries(policy, room).join("; "), &actions));
    let fitting = summaries.find(|summary| summary.len() + SEE_STATUS.len() <= MAX_MESSAGE_BYTES);
    let mut summary = fitting.unwrap_or_else(|| {
        watching_message(&wording::list(source_summaries(policy, 0), "; ", ROOM_FOR_SOURCES), &actions)
    });
    if summary != in_full {
        summary.push_str(SEE_STATUS);
    }
    // A change of what the summary leaves out gives a new notice too.
    Notice::new(Reason::Watching, in_full, &summary)
}

const SEE_STATUS: &str = " To see all of it, run reroll status.";

fn watching_message(sources: &str, actions: &str) -> String {
    format!("Watching {sources}. Action: {actions}.")
}

fn source_summaries(policy: &Policy, room_for_keys: usize) -> Vec<String> {
    let mut sources = Vec::new();
    for (source, watched) in &policy.sources {
        if !policy.patterns.iter().any(|pattern| pattern.matches(source)) {
            sources.push(format!("{source} ({})", watched.describe(room_for_keys)));
        }
    }
    sources.extend(policy.patterns.iter().map(|pattern| Source::new(pattern.kind, pattern.regex.as_str()).to_string()));
    sources.extend(policy.stores.iter().map(Source::to_string));
    sources
}

fn action_summaries(policy: &Policy) -> Vec<String> {
    let own_actions = policy.settings.containers.iter().map(|(container, action)| format!("{action} for {container}"));
    std::iter::once(policy.settings.action.to_string()).chain(own_actions).collect()
}

/// One cause gives at most this many notices.
pub const MAX_NOTICES: usize = 10;

pub fn setting_error(problem: &Problem, in_force: &InForce) -> Notice {
    let meanwhile = match in_force.fallback {
        Fallback::LastGood => " The last good settings stay in force.",
        Fallback::Hold => " Changes are held until it is fixed.",
        Fallback::Defaults => " Its default applies until it is fixed.",
    };
    setting(problem, meanwhile, in_force)
}

pub fn setting_warning(problem: &Problem, in_force: &InForce) -> Notice {
    setting(problem, "", in_force)
}

fn setting(problem: &Problem, meanwhile: &str, in_force: &InForce) -> Notice {
    let full_stop = if problem.cause.ends_with('?') { "" } else { "." };
    let occurrence = format!("{problem} {}", in_force.written);
    Notice::new(Reason::AnnotationInvalid, occurrence, &format!("{problem}{full_stop}{meanwhile}"))
}

pub fn missing(Missing { source, key, holds, is_referred_to, occurrence, .. }: &Missing) -> Notice {
    let what = match key {
        None if *is_referred_to => format!("{source}, which a setting refers to, is gone or has lost its label"),
        None => format!("{source} does not exist"),
        Some(key) => format!("{source} lacks the key {key}, which the pod needs to start"),
    };
    let advice = if *holds {
        "Changes are held until it is there. Create it, or stop watching it"
    } else if *is_referred_to {
        "That restarts nothing, but a pod that starts now cannot resolve the reference. Bring it back"
    } else if source.is_path() {
        "Check the name, and that the sidecar mounts it: run reroll inject again. Its creation will count as a change"
    } else {
        "Check the name. Its creation will count as a change"
    };
    Notice::new(Reason::SourceMissing, format!("{what} {occurrence}"), &format!("{what}. {advice}."))
}

pub fn without_jobs() -> Notice {
    let message = "A change of this CronJob's config starts no Job, since the controller may not create Jobs. Set \
        permissions.jobs in its chart. The next scheduled run gets the change either way.";
    Notice::once(Reason::AccessDenied, message)
}

pub fn denied(access: &Access, names: &Names) -> Notice {
    denied_in(None, access, names)
}

/// `namespace` is set if it is not the pod's.
fn denied_in(namespace: Option<&str>, access: &Access, names: &Names) -> Notice {
    let Access { group, resource, name, verbs } = access;
    let (object, resource_names) = match name {
        Some(name) => (format!("{}/{name}", resource.trim_end_matches('s')), format!(", resourceNames: [{name:?}]")),
        None => ((*resource).to_owned(), String::new()),
    };
    let verb = verbs.rsplit(' ').next().unwrap_or(verbs);
    let rule = format!("{{apiGroups: [{group:?}], resources: [{resource}]{resource_names}, verbs: [{verbs}]}}");
    // A rule that is added by hand would come without the admission policy.
    if names.role.is_some() && *verbs == "patch" {
        return Notice::once(Reason::AccessDenied, &format!("cannot patch {object}: forbidden. {GETTING_PATCH}."));
    }
    let place = match (&names.role, namespace) {
        (None, _) => "the controller's role".to_owned(),
        (Some(_), Some(namespace)) => format!("a Role in the namespace {namespace}, or run reroll inject again"),
        (Some(name), None) => format!("Role {name}, or run reroll inject again"),
    };
    Notice::once(Reason::AccessDenied, &format!("cannot {verb} {object}: forbidden. Add the rule {rule} to {place}."))
}

/// `None` for trouble that passes by itself, or that reroll works around.
pub fn trouble(subject: &WatchSubject, trouble: &Trouble, names: &Names) -> Option<Notice> {
    match (subject, trouble) {
        (WatchSubject::Source(source), Trouble::Denied(access)) => {
            Some(denied_in(source.namespace.as_deref(), access, names))
        }
        (_, Trouble::Denied(access)) => Some(denied(access, names)),
        (WatchSubject::Source(source), Trouble::Unreadable(cause)) => {
            Some(Notice::once(Reason::AccessDenied, &format!("cannot read {source}: {cause}.")))
        }
        (WatchSubject::Volume(volume), Trouble::VolumeTooLarge(limit)) => {
            let message = format!(
                "cannot read the volume {volume}: {limit}. Its changes are still seen through the API, but they cannot \
                 be reloaded in place and need a rollout. Mount fewer keys, or make sure that Role {} allows patch.",
                names.role.as_deref()?
            );
            Some(Notice::once(Reason::AccessDenied, &message))
        }
        // An unreadable volume is followed through the API instead.
        _ => None,
    }
}

pub fn unchecked(source: &Source, cause: &str) -> Notice {
    let message = format!("Restarts are held, since {source} could not be checked: {cause}. reroll keeps trying.");
    Notice::once(Reason::SidecarFault, &message)
}

pub fn unrecorded() -> Notice {
    let message = "The controller cannot store its record of this workload's config, and keeps trying. The change is still \
        delivered, but a restart of the controller can now cost an extra rollout. Its log has the cause.";
    Notice::once(Reason::SidecarFault, message)
}

pub fn gate(result: &GateResult) -> impl Iterator<Item = Notice> {
    result.findings.iter().take(MAX_NOTICES).map(|GateFinding { source, finding, holds, manager, occurrence }| {
        let by = written_by(manager);
        let Finding { key, line, cause, effect, fix, .. } = finding;
        let place = line.map(|line| format!(", line {line}")).unwrap_or_default();
        let (reason, opening) =
            if *holds { (Reason::ConfigInvalid, "Restarts are held. ") } else { (Reason::ConfigSuspect, "") };
        let message = format!("{opening}{source}: {key}{place}{by}: {cause}. Effect: {effect}. Fix: {fix}.");
        Notice::new(reason, occurrence, &message)
    })
}

/// In bytes.
const ROOM_FOR_NAMES: usize = 160;

/// Names the settings that came or went with an undo.
pub fn settings_undone(undone: &UndoneSettings, Names { workload, kubectl, .. }: &Names) -> Notice {
    let kinds = [("brought back", &undone.returned), ("erased", &undone.erased), ("changed", &undone.changed)];
    let mut effects = Vec::new();
    for (verb, names) in kinds.into_iter().filter(|(_, names)| !names.is_empty()) {
        effects.push(format!("{verb} {}", wording::list(names, ", ", ROOM_FOR_NAMES)));
    }
    let mut message = vec![format!(
        "{workload} went back to an earlier pod template, as with kubectl rollout undo. That also {}.",
        effects.join("; ")
    )];
    if undone.returned.iter().chain(&undone.changed).any(|name| name == SUSPEND) {
        message.push(format!("While {SUSPEND} is true, every change is held."));
    }
    if !undone.erased.is_empty() || !undone.changed.is_empty() {
        message.push("If that was not meant, apply your manifest again.".to_owned());
    }
    if !undone.returned.is_empty() {
        let removals: Vec<String> = undone.returned.iter().map(|name| format!("{name}-")).collect();
        message.push(format!("To remove what came back: {kubectl} annotate {workload} {}", removals.join(" ")));
    }
    Notice::new(Reason::SettingsRestored, undone.generation.to_string(), &message.join(" "))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::{Value, json};

    use super::*;
    use crate::{
        argocd::profile::PROFILES,
        policy::{PolicyInput, read},
    };

    fn notice(settings: &Value, env: &[Value]) -> Notice {
        let input = PolicyInput {
            namespace: None,
            labels: &BTreeMap::new(),
            workload: &serde_json::from_value(settings.clone()).unwrap(),
            template: &BTreeMap::new(),
            spec: &serde_json::from_value(json!({"containers": [{"name": "app", "env": env}]})).unwrap(),
        };
        watching(&read(&input, &PROFILES).policy)
    }

    fn variable(source: &str, key: &str) -> Value {
        json!({"name": key, "valueFrom": {"configMapKeyRef": {"name": source, "key": key}}})
    }

    #[test]
    fn a_key_is_either_listed_or_left_out_and_an_exception_must_narrow_something() {
        let settings = json!({"reroll/watch": "a: x, y, app.*", "reroll/ignore": "a: y, app.log, other.*"});
        assert_eq!(notice(&settings, &[]).message, "Watching configmap/a (app.*, x except app.log). Action: rollout.");
    }

    #[test]
    fn the_many_keys_of_a_component_are_summed_up() {
        let params = (0..60).map(|n| variable("argocd-cmd-params-cm", &format!("controller.some.setting.{n:02}")));
        let env: Vec<Value> = params.chain([variable("argocd-cmd-params-cm", "controller.profile.enabled")]).collect();
        let message = notice(&json!({"reroll/profile": "argocd-application-controller"}), &env).message;
        assert!(message.contains("controller.some.setting.03, 56 more)"), "{message}");
        assert!(message.contains("more except resource.customizations.actions.*)"), "{message}");
        assert!(!message.contains("profile.enabled") && !message.contains('…'), "{message}");
    }

    #[test]
    fn any_number_of_sources_fits_and_a_key_that_is_left_out_still_counts() {
        let with = |count: usize, last_key: &str| {
            let entry = |n| format!("some-long-source-name-{n}: {}, {}, {last_key}", "a".repeat(60), "b".repeat(60));
            notice(&json!({"reroll/watch": (0..count).map(entry).collect::<Vec<_>>().join(";")}), &[])
        };
        for count in 1..=128 {
            let (one, other) = (with(count, "y"), with(count, "z"));
            assert!(one.message.ends_with(SEE_STATUS) && !one.message.contains('…'), "{}", one.message);
            assert_ne!(one.id, other.id);
        }
    }
}
