//! Whether the Roles and bindings in the input still cover what a workload's annotations ask of the sidecar.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{keys::named_in_watch, report::Diagnostic, workload::Namespaced};
use crate::{
    commands::{
        inject::{NAME_SUFFIX, sidecar_can_read},
        json::items,
        workload::{WorkloadManifest, service_account, settings_at},
    },
    manifest::{ManifestObject, may_be_one_namespace},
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
        // These give Events, and a faster update of mounted files.
        ("events", ..) | ("pods", Verb::Patch, _) => Severity::Note,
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
        && !named_in_watch(workload).contains_key(source)
}

/// False if a rollout is only the fallback for a reload that may not arrive.
fn is_sure_to_roll(policy: &Policy) -> bool {
    let settings = &policy.settings;
    let is_set_to_roll = settings.action.rolls() || settings.containers.values().any(Action::rolls);
    is_set_to_roll || policy.watched_uses().any(|found| found.frozen().is_some())
}

/// Stands for the subjects that take in every service account of a namespace, or of the cluster.
const EVERY_ACCOUNT: &str = "*";

/// The RBAC objects of the input.
#[derive(Default)]
pub struct Grants<'a> {
    /// Roles and cluster roles, by `Kind/name`.
    roles: Namespaced<'a, &'a Value>,
    /// The names of the Roles that `inject` wrote, by the names that their workloads would have.
    injected: Namespaced<'a, &'a str>,
    /// The roles that some binding refers to, by `Kind/name`.
    bound: Namespaced<'a, ()>,
    /// By the name of the service account.
    bindings: Namespaced<'a, Binding<'a>>,
}

struct Binding<'a> {
    /// As `Kind/name`.
    role: String,
    /// That of the service account, if the subject gives one.
    namespace: Option<&'a str>,
}

/// The rules that are bound to one service account.
#[derive(Default)]
struct Granted<'a> {
    rules: Vec<&'a Value>,
    /// A role that is bound to it too, and whose rules the input does not show.
    unseen_role: Option<String>,
}

impl<'a> Grants<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        let Some(name) = object.name() else { return };
        // kustomize can give a namespace to a cluster-wide object, where it means nothing.
        let namespace = object.namespace().filter(|_| !object.kind.starts_with("Cluster"));
        match object.kind {
            "Role" | "ClusterRole" => self.roles.add(format!("{}/{name}", object.kind), namespace, object.value),
            "RoleBinding" | "ClusterRoleBinding" => self.add_binding(object.value, namespace),
            _ => {}
        }
        // A `nameSuffix` comes after reroll's own.
        if let Some((start, end)) = name.rsplit_once(NAME_SUFFIX).filter(|_| object.kind == "Role") {
            self.injected.add(format!("{start}{end}"), namespace, name);
            for kind in ["-deployment", "-statefulset", "-daemonset"] {
                if let Some(start) = start.strip_suffix(kind) {
                    self.injected.add(format!("{}/{start}{end}", &kind[1..]), namespace, name);
                }
            }
        }
    }

    fn add_binding(&mut self, binding: &'a Value, namespace: Option<&'a str>) {
        let role = format!("{}/{}", text(&binding["roleRef"]["kind"]), text(&binding["roleRef"]["name"]));
        for (account, its_namespace) in items(&binding["subjects"]).iter().filter_map(account_of) {
            self.bindings.add(account, namespace, Binding { role: role.clone(), namespace: its_namespace });
        }
        self.bound.add(role, namespace, ());
    }

    /// The name of the Role that `inject` wrote for the workload, if the input has both that Role and its binding.
    fn own_role(&self, workload: &ManifestObject<'a>) -> Option<&'a str> {
        let namespace = workload.namespace();
        let names = [&workload.title(), workload.name()?].map(|name| self.injected.near(name, namespace));
        let is_bound = |name: &&str| !self.bound.near(&format!("Role/{name}"), namespace).is_empty();
        names.into_iter().flatten().copied().find(is_bound)
    }

    /// What the service account may do in its own namespace.
    fn to(&self, account: &str, namespace: Option<&'a str>) -> Granted<'a> {
        let mut granted = Granted::default();
        let bindings = [account, EVERY_ACCOUNT].into_iter().flat_map(|name| self.bindings.near(name, namespace));
        for binding in bindings.filter(|binding| may_be_one_namespace(binding.namespace, namespace)) {
            let roles = self.roles.near(&binding.role, namespace);
            // The cluster fills an aggregated role with the rules of others.
            if roles.is_empty() || roles.iter().any(|role| !role["aggregationRule"].is_null()) {
                granted.unseen_role = Some(binding.role.clone());
            }
            granted.rules.extend(roles.into_iter().copied().flat_map(|role| items(&role["rules"])));
        }
        granted
    }
}

impl Granted<'_> {
    /// Whether a rule allows `verb` on the object of that name, or with no name on every object of the right's resource.
    fn allows(&self, right: &Right, name: Option<&str>, verb: Verb) -> bool {
        self.rules.iter().any(|rule| {
            let lists = |field: &str, wanted: &str| items(&rule[field]).iter().any(|it| it == wanted || it == "*");
            let names = items(&rule["resourceNames"]);
            // A sidecar asks only for its own pod, and a StatefulSet's pods have names that a rule can list.
            let covers_the_name = names.is_empty()
                || right.resource == "pods"
                || name.is_some_and(|name| names.iter().any(|it| it == name));
            lists("resources", &right.resource)
                && covers_the_name
                && lists("verbs", verb.name())
                && lists("apiGroups", &right.group)
        })
    }
}

/// The name and the namespace of the service accounts that a binding's subject stands for.
fn account_of(subject: &Value) -> Option<(&str, Option<&str>)> {
    let name = text(&subject["name"]);
    match text(&subject["kind"]) {
        "ServiceAccount" => Some((name, subject["namespace"].as_str().filter(|namespace| !namespace.is_empty()))),
        "User" => {
            let (namespace, name) = name.strip_prefix("system:serviceaccount:")?.split_once(':')?;
            Some((name, Some(namespace)))
        }
        "Group" if ["system:serviceaccounts", "system:authenticated"].contains(&name) => Some((EVERY_ACCOUNT, None)),
        "Group" => Some((EVERY_ACCOUNT, Some(name.strip_prefix("system:serviceaccounts:")?))),
        _ => None,
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
