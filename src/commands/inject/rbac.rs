//! The Role and RoleBinding of one workload.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Target, admission::LIMITED_VERB, generated};
use crate::model::{objects::workload::WorkloadKind, source::SourceKind};

const GROUP: &str = "rbac.authorization.k8s.io";
const READ: [&str; 3] = ["get", "list", "watch"];

#[derive(Clone, Copy)]
pub struct Patches {
    /// Whether the sidecar may have to roll its workload.
    pub workload: bool,
    /// Whether the admission policy limits what it may patch.
    pub limited: bool,
}

pub fn role_and_binding(target: &Target<'_>, name: &str, patches: Patches) -> [Value; 2] {
    let metadata = generated::metadata(name, target.workload.object.namespace());
    let api_version = format!("{GROUP}/v1");
    [
        json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": rules(target, patches)}),
        json!({
            "apiVersion": api_version,
            "kind": "RoleBinding",
            "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": "Role", "name": name},
            // With no namespace it is the binding's own, wherever that is installed.
            "subjects": [{"kind": "ServiceAccount", "name": account(target)}],
        }),
    ]
}

pub fn account<'a>(target: &Target<'a>) -> &'a str {
    let named = |field: &str| target.pod_spec()[field].as_str().filter(|name| !name.is_empty());
    named("serviceAccountName").or(named("serviceAccount")).unwrap_or("default")
}

/// The resources of which the sidecar must see every object, to match their names against a pattern.
pub fn listed_whole(target: &Target<'_>) -> BTreeSet<&'static str> {
    target.policy.patterns.iter().filter_map(|pattern| pattern.kind.resource()).collect()
}

fn rules(target: &Target<'_>, patches: Patches) -> Vec<Value> {
    let read_and_patch = |patch: bool| {
        let more = [patch.then_some("patch"), (patch && patches.limited).then_some(LIMITED_VERB)];
        READ.into_iter().chain(more.into_iter().flatten()).collect::<Vec<_>>()
    };
    let mut rules: Vec<Value> =
        [SourceKind::ConfigMap, SourceKind::Secret].into_iter().flat_map(|kind| source_rules(target, kind)).collect();
    let workload = &target.workload;
    if let (Some(kind), Some(name)) = (workload.kind, workload.object.name()) {
        rules.extend(named_rule("apps", kind.resource(), &[name], &read_and_patch(patches.workload)));
    }
    let revisions = workload.kind.and_then(WorkloadKind::revision_resource);
    rules.extend(revisions.map(|resource| rule("apps", resource, &["get"])));
    rules.push(rule("", "pods", &read_and_patch(target.policy.settings.fast_sync)));
    rules.push(rule("", "events", &["create"]));
    rules
}

fn source_rules(target: &Target<'_>, kind: SourceKind) -> Vec<Value> {
    let Some(resource) = kind.resource() else { return Vec::new() };
    let sources = target.policy.sources.keys().filter(|source| source.kind == kind);
    let names: Vec<&str> = sources.map(|source| source.name.as_str()).collect();
    let whole = listed_whole(target).contains(resource).then(|| rule("", resource, &["list", "watch"]));
    named_rule("", resource, &names, &READ).into_iter().chain(whole).collect()
}

fn rule(group: &str, resource: &str, verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})
}

/// `None` for no names: to Kubernetes an empty list means every object.
fn named_rule(group: &str, resource: &str, names: &[&str], verbs: &[&str]) -> Option<Value> {
    (!names.is_empty())
        .then(|| json!({"apiGroups": [group], "resources": [resource], "resourceNames": names, "verbs": verbs}))
}
