//! Notices about what is wrong with the settings, the sources or the sidecar's permissions.

use super::{changes::written_by, names::Names};
use crate::{
    decide::{
        gate::{GateFinding, GateResult},
        in_force::{Fallback, InForce},
        input::{Access, Trouble, WatchSubject},
        missing::Missing,
    },
    model::{
        finding::Finding,
        notice::{Notice, Reason},
        source::Source,
    },
    policy::{annotations::Problem, rights::GETTING_PATCH},
};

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

pub fn missing(Missing { source, key, holds, is_referred_to, occurrence }: &Missing) -> Notice {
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
