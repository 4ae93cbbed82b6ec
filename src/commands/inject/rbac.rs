//! The Role and RoleBinding of one workload.

use serde_json::{Value, json};

use super::{admission::LIMITED_VERB, lifecycle, metadata, target::Target};
use crate::{
    model::objects::workload::WorkloadKind,
    policy::rights::{Right, Verb},
};

const GROUP: &str = "rbac.authorization.k8s.io";

/// With `is_limited`, the admission policy applies to every `patch` on a workload or pod that the Role grants.
pub fn role_and_binding(target: &Target<'_>, name: &str, rights: &[Right], is_limited: bool) -> [Value; 2] {
    // A subject with no namespace is in the binding's namespace, wherever that is installed.
    let subject = json!({"kind": "ServiceAccount", "name": service_account(target)});
    pair(target, metadata::for_generated(name, target.workload.object.namespace()), rights, is_limited, &subject)
}

/// For the sources in another `namespace`. `home` is the workload's own.
pub fn elsewhere(target: &Target<'_>, name: &str, home: &str, namespace: &str, rights: &[Right]) -> [Value; 2] {
    let subject = json!({"kind": "ServiceAccount", "name": service_account(target), "namespace": home});
    pair(target, metadata::for_generated(&name_elsewhere(home, name), Some(namespace)), rights, false, &subject)
}

/// Workloads of several namespaces can have one name.
pub fn name_elsewhere(home: &str, name: &str) -> String {
    format!("{home}.{name}")
}

fn pair(target: &Target<'_>, mut metadata: Value, rights: &[Right], is_limited: bool, subject: &Value) -> [Value; 2] {
    let annotations = lifecycle::annotations(&target.workload.object);
    if !annotations.is_empty() {
        metadata["annotations"] = annotations.into();
    }
    let api_version = format!("{GROUP}/v1");
    let rules: Vec<Value> = rights.iter().map(|right| rule(right, is_limited)).collect();
    [
        json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": rules}),
        json!({
            "apiVersion": api_version,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": "Role", "name": metadata["name"]},
            "subjects": [subject],
        }),
    ]
}

pub fn service_account<'a>(target: &Target<'a>) -> &'a str {
    let named = |field: &str| target.pod_spec()[field].as_str().filter(|name| !name.is_empty());
    named("serviceAccountName").or(named("serviceAccount")).unwrap_or("default")
}

fn rule(right: &Right, is_limited: bool) -> Value {
    let mut verbs: Vec<&str> = right.verbs.iter().map(|verb| verb.name()).collect();
    let is_a_workload_or_pod =
        right.group.is_empty() || WorkloadKind::ALL.iter().any(|kind| kind.resource() == right.resource);
    if is_limited && is_a_workload_or_pod && right.allows(Verb::Patch) {
        verbs.push(LIMITED_VERB);
    }
    let mut rule = json!({"apiGroups": [right.group], "resources": [right.resource]});
    if !right.names.is_empty() {
        rule["resourceNames"] = json!(right.names);
    }
    rule["verbs"] = json!(verbs);
    rule
}
