//! Whether a workload's Role still covers what its annotations ask of the sidecar.

use std::collections::BTreeMap;

use super::{
    diagnostic::Diagnostic,
    grants::{Granted, Grants},
    watched_keys,
};
use crate::{
    commands::{
        inject::sidecar_can_read,
        workload::{WorkloadManifest, service_account, settings_at},
    },
    model::{finding::Severity, source::Source, wording},
    policy::{
        Policy,
        action::Action,
        rights::{self, Right, Verb},
    },
};

/// How many bytes a finding gives to the permissions that are missing.
const ROOM_FOR_PERMISSIONS: usize = 400;

const FIX: &str = "run reroll inject again, as the last step after Helm or kustomize; \
    if another Role grants this, pass that Role and its binding too";

/// At most one finding of each severity. A Role is checked only if the input has the one that `inject` wrote.
pub fn check<'a>(workload: &WorkloadManifest<'a>, policy: &Policy, grants: &Grants<'a>) -> Vec<Diagnostic> {
    if let Some(diagnostic) = without_the_api(workload, policy) {
        return vec![diagnostic];
    }
    let object = &workload.object;
    let Some(role) = grants.own_role(object) else { return Vec::new() };
    let account = service_account(workload.pod_spec());
    let granted = grants.to(account, object.namespace());

    let mut found = Vec::new();
    for (severity, permissions) in lacking(workload, policy, &granted) {
        let permissions = wording::list(permissions, "; ", ROOM_FOR_PERMISSIONS);
        let cause = format!("the Role {role} does not let the service account {account} {permissions}");
        let effect = match severity {
            Severity::Error => "the sidecar is denied access, and changes do not reach the pods",
            Severity::Warning => "a change that the reload cannot deliver does not reach the pods",
            Severity::Note => "the sidecar goes on without what this is for",
        };
        let (severity, effect) = match &granted.unseen_role {
            Some(other) => (Severity::Note, format!("{effect}, unless {other} grants it")),
            None => (severity, effect.to_owned()),
        };
        found.push(at_its_name(workload, severity).saying(cause, effect, FIX));
    }
    found
}

/// A sidecar that was injected for paths alone has no Role, and takes its settings from its flags.
fn without_the_api(workload: &WorkloadManifest<'_>, policy: &Policy) -> Option<Diagnostic> {
    let has_flags = workload.spec.sidecar()?.args.iter().any(|word| word.starts_with("--watch"));
    let source = policy.sources.keys().find(|source| !source.is_path()).filter(|_| has_flags)?;
    Some(at_its_name(workload, Severity::Error).saying(
        format!("the annotations watch {source}, but the sidecar was injected for paths alone, and has no Role"),
        "the sidecar goes by its flags, and does not read the annotations",
        "run reroll inject again",
    ))
}

fn at_its_name(workload: &WorkloadManifest<'_>, severity: Severity) -> Diagnostic {
    Diagnostic { key: None, ..Diagnostic::at(&workload.object, &["metadata", "name"], severity) }
}

/// What the sidecar needs and does not have, such as `get, list secrets/tls`, by how much that matters.
fn lacking(workload: &WorkloadManifest<'_>, policy: &Policy, granted: &Granted<'_>) -> BTreeMap<Severity, Vec<String>> {
    let can_read = |volume: &str| sidecar_can_read(workload.pod_spec(), volume);
    let needed = rights::needed(policy, workload.kind.zip(workload.object.name()), can_read);
    let optional = workload.optional_rights(policy);
    let mut found: BTreeMap<Severity, Vec<String>> = BTreeMap::new();
    for right in needed.iter().chain(&optional) {
        let names = right.names.iter().map(|name| Some(name.as_str()));
        for name in names.chain(right.names.is_empty().then_some(None)) {
            let mut verbs = right.verbs.clone();
            verbs.retain(|verb| !granted.allows(right, name, *verb));
            let Some(worst) = verbs.iter().map(|verb| severity(right, name, *verb, workload, policy)).min() else {
                continue;
            };
            let verbs = verbs.iter().map(|verb| verb.name()).collect::<Vec<_>>().join(", ");
            let name = name.map(|name| format!("/{name}")).unwrap_or_default();
            let severity = if needed.contains(right) { worst } else { Severity::Note };
            found.entry(severity).or_default().push(format!("{verbs} {}{name}", right.resource));
        }
    }
    found
}

/// It is an error only if changes are sure to be lost without the permission.
fn severity(
    right: &Right,
    name: Option<&str>,
    verb: Verb,
    workload: &WorkloadManifest<'_>,
    policy: &Policy,
) -> Severity {
    match (right.resource.as_str(), verb, name) {
        // These give Events, a faster update of mounted files, and a Lease that is deleted with its holder.
        ("events", ..) | ("pods", Verb::Patch, _) | ("leases", Verb::Delete, _) => Severity::Note,
        ("configmaps", _, Some(name)) if is_an_extra(&Source::config_map(name), workload, policy) => Severity::Note,
        ("secrets", _, Some(name)) if is_an_extra(&Source::secret(name), workload, policy) => Severity::Note,
        // A sidecar that only reloads can go by its pod's annotations, as it does under a Role of an earlier release.
        ("rollouts", ..) if !policy.may_roll() && settings_at(&workload.object, &[]).next().is_none() => Severity::Note,
        (resource, Verb::Patch, _) if (right.group == "apps" || resource == "rollouts") && !is_sure_to_roll(policy) => {
            Severity::Warning
        }
        _ => Severity::Error,
    }
}

/// A source that only a profile asks for. Profiles grow, and the Role of an earlier release keeps working.
fn is_an_extra(source: &Source, workload: &WorkloadManifest<'_>, policy: &Policy) -> bool {
    policy.main_source.as_ref().is_some_and(|main| main != source)
        && policy.uses_of(source).next().is_none()
        && !watched_keys::named(workload).contains_key(source)
}

/// False if a rollout is only the fallback for a reload that may not arrive.
fn is_sure_to_roll(policy: &Policy) -> bool {
    let settings = &policy.settings;
    let is_set_to_roll = settings.action.rolls() || settings.containers.values().any(Action::rolls);
    is_set_to_roll || policy.watched_uses().any(|found| found.frozen().is_some())
}
