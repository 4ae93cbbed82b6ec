//! The pod settings without which the action `signal` cannot reach its process.

use serde_json::Value;

use super::diagnostic::Diagnostic;
use crate::{
    commands::{json, workload::WorkloadManifest},
    model::{finding::Severity, objects::pod::SIDECAR},
    policy::{
        Policy,
        action::Reload,
        annotations::{ACTION, CONTAINERS},
    },
};

const ROOT: u64 = 0;
/// The user of reroll's image.
const IMAGE_USER: u64 = 65532;

const EFFECT: &str = "the sidecar reports ReloadFailed, and the program keeps its old config";

/// One finding for each signal that cannot arrive.
pub fn check(workload: &WorkloadManifest<'_>, policy: &Policy) -> Vec<Diagnostic> {
    let spec = workload.pod_spec();
    let mut found = Vec::new();
    for (own, _) in policy.actions().reloads().filter(|(_, reload)| matches!(reload, Reload::Signal { .. })) {
        let at =
            |severity| Diagnostic::at_annotation(workload, if own.is_some() { CONTAINERS } else { ACTION }, severity);
        if spec["shareProcessNamespace"] != true && spec["hostPID"] != true {
            let cause = "a signal needs shareProcessNamespace: true, and the pod does not have it";
            return vec![at(Severity::Error).saying(cause, EFFECT, "run reroll inject again")];
        }
        let running = workload.spec.long_running_containers().map(|container| container.name.as_str());
        let candidates: Vec<&str> =
            running.filter(|name| own.map_or_else(|| policy.reach.includes(name), |own| own == *name)).collect();
        // The process is in one of the candidates, so the signal fails for sure only if it would fail in each.
        let verdicts: Option<Vec<Severity>> = candidates.iter().map(|name| user_mismatch(spec, name)).collect();
        if let Some(mildest) = verdicts.into_iter().flatten().max() {
            let cause = format!("the sidecar runs as another user than the container {}", candidates.join(" or "));
            found.push(at(mildest).saying(cause, EFFECT, "run reroll inject again, or give both the same runAsUser"));
        }
    }
    found
}

/// `None` if the sidecar may signal the container's processes, or if the manifest does not show that it may not.
fn user_mismatch(spec: &Value, container: &str) -> Option<Severity> {
    let theirs = user_of(spec, container)?;
    let pinned = user_of(spec, SIDECAR);
    match pinned.unwrap_or(IMAGE_USER) {
        ours if ours == theirs => None,
        ROOT if keeps_the_capability_to_kill(security_context(spec, SIDECAR)) => None,
        // A program that starts as root may switch to another user, such as one that was chosen for the sidecar.
        ours if theirs == ROOT => (ours == IMAGE_USER).then_some(Severity::Warning),
        // Some clusters assign the user.
        _ if pinned.is_none() => Some(Severity::Warning),
        _ => Some(Severity::Error),
    }
}

fn user_of(spec: &Value, container: &str) -> Option<u64> {
    security_context(spec, container)["runAsUser"].as_u64().or(spec["securityContext"]["runAsUser"].as_u64())
}

fn security_context<'a>(spec: &'a Value, name: &str) -> &'a Value {
    json::container(spec, name).map_or(&Value::Null, |found| &found["securityContext"])
}

fn keeps_the_capability_to_kill(context: &Value) -> bool {
    let lists_it = |field: &str| {
        let mut names = json::items(&context["capabilities"][field]).iter().filter_map(Value::as_str);
        names.any(|name| name.eq_ignore_ascii_case("ALL") || name.eq_ignore_ascii_case("KILL"))
    };
    context["privileged"] == true || lists_it("add") || !lists_it("drop")
}
