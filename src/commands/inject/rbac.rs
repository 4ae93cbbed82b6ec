//! The Roles and bindings of one workload.

use serde_json::{Value, json};

use super::{admission::LIMITED_VERB, metadata, options::AdmissionPolicy, target::InjectTarget};
use crate::{
    model::{digest::Digest, objects::workload::WorkloadKind},
    policy::rights::{Right, Verb},
};

const GROUP: &str = "rbac.authorization.k8s.io";

/// Gives permissions to the account of one workload.
pub struct Grantee<'a> {
    pub target: &'a InjectTarget<'a>,
    /// Of its Role.
    pub name: &'a str,
    pub account: &'a str,
    /// Its namespace, if that is known.
    pub home: Option<&'a str>,
}

impl Grantee<'_> {
    /// With a policy that `inject` prints, this leaves out what [`Self::limited_patch`] grants.
    pub fn role(&self, rights: &[Right], policy: AdmissionPolicy) -> [Value; 2] {
        let rules = rights.iter().map(|right| {
            let mut verbs = verbs_of(right);
            match policy {
                AdmissionPolicy::Included if needs_the_policy(right) => {
                    verbs.retain(|verb| *verb != Verb::Patch.name());
                }
                AdmissionPolicy::External if needs_the_policy(right) => verbs.push(LIMITED_VERB),
                _ => {}
            }
            rule(right, &verbs)
        });
        let metadata = metadata::beside(&self.target.workload.object, self.name);
        [role("Role", &metadata, rules.collect()), self.binding("Role", &metadata, None)]
    }

    /// Grants `patch` through a ClusterRole, which the binding confines to the namespace. `None` if nothing needs it.
    ///
    /// kubectl goes on after an object that it may not create. A Role would then grant `patch` with no policy to limit
    /// it. But whoever may not create the policy may not create a ClusterRole either, and what removes one removes both.
    pub fn limited_patch(&self, rights: &[Right]) -> Option<[Value; 2]> {
        let patching = rights.iter().filter(|right| needs_the_policy(right));
        let rules: Vec<Value> = patching.map(|right| rule(right, &[Verb::Patch.name(), LIMITED_VERB])).collect();
        rules.first()?;
        let name = cluster_wide_name(self.home, &json!(rules).to_string(), self.name);
        let in_the_namespace = metadata::for_generated(&name, self.target.workload.object.namespace());
        let cluster_role = role("ClusterRole", &metadata::for_generated(&name, None), rules);
        Some([cluster_role, self.binding("ClusterRole", &in_the_namespace, None)])
    }

    /// For the sources in another `namespace`. `None` if the workload's own is not known.
    pub fn role_in(&self, namespace: &str, rights: &[Right]) -> Option<[Value; 2]> {
        let name = cluster_wide_name(Some(self.home?), "", self.name);
        let metadata = metadata::needed_by(&self.target.workload.object, &name, Some(namespace));
        let rules = rights.iter().map(|it| rule(it, &verbs_of(it)));
        Some([role("Role", &metadata, rules.collect()), self.binding("Role", &metadata, self.home)])
    }

    /// A subject with no namespace is in the binding's, wherever that is installed.
    fn binding(&self, role_kind: &str, metadata: &Value, namespace_of_the_account: Option<&str>) -> Value {
        let mut subject = json!({"kind": "ServiceAccount", "name": self.account});
        if let Some(namespace) = namespace_of_the_account {
            subject["namespace"] = namespace.into();
        }
        json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": role_kind, "name": metadata["name"]},
            "subjects": [subject],
        })
    }
}

/// Workloads of several namespaces can have one name, so the namespace comes first. If it is not known, a digest of
/// `content` does, and two installs share only objects that are equal.
pub fn cluster_wide_name(home: Option<&str>, content: &str, name: &str) -> String {
    home.map_or_else(|| format!("{:.8}.{name}", Digest::of(content)), |home| format!("{home}.{name}"))
}

fn needs_the_policy(right: &Right) -> bool {
    let is_a_workload = WorkloadKind::ALL.iter().any(|kind| kind.resource() == right.resource);
    (is_a_workload || right.resource == "pods") && right.allows(Verb::Patch)
}

fn verbs_of(right: &Right) -> Vec<&'static str> {
    right.verbs.iter().map(|verb| verb.name()).collect()
}

fn role(kind: &str, metadata: &Value, rules: Vec<Value>) -> Value {
    json!({"apiVersion": format!("{GROUP}/v1"), "kind": kind, "metadata": metadata, "rules": Value::from(rules)})
}

fn rule(right: &Right, verbs: &[&str]) -> Value {
    let mut rule = json!({"apiGroups": [right.group], "resources": [right.resource]});
    if !right.names.is_empty() {
        rule["resourceNames"] = json!(right.names);
    }
    rule["verbs"] = json!(verbs);
    rule
}
