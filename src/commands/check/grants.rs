//! What the Roles and bindings in the input allow a service account to do.

use serde_json::Value;

use super::namespaced::Namespaced;
use crate::{
    commands::json::items,
    manifest::{ManifestObject, may_be_one_namespace},
    policy::rights::{Right, Verb},
};

/// `inject` names a Role after its workload, with this at the end.
const ROLE_SUFFIX: &str = "-reroll";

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
pub struct Granted<'a> {
    rules: Vec<&'a Value>,
    /// A role that is bound to it too, and whose rules the input does not show.
    pub unseen_role: Option<String>,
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
        if let Some((start, end)) = name.rsplit_once(ROLE_SUFFIX).filter(|_| object.kind == "Role") {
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
    pub fn own_role(&self, workload: &ManifestObject<'a>) -> Option<&'a str> {
        let namespace = workload.namespace();
        let names = [&workload.title(), workload.name()?].map(|name| self.injected.near(name, namespace));
        let is_bound = |name: &&str| !self.bound.near(&format!("Role/{name}"), namespace).is_empty();
        names.into_iter().flatten().copied().find(is_bound)
    }

    /// What the service account may do in its own namespace.
    pub fn to(&self, account: &str, namespace: Option<&'a str>) -> Granted<'a> {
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
    pub fn allows(&self, right: &Right, name: Option<&str>, verb: Verb) -> bool {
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
