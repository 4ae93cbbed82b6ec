//! What makes pods for an Argo Rollout: the real controller, or a stand-in with one canary step.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::manifest::{items, text};
use super::{App, Namespace, Spec, api};

const HASH: &str = "rollouts-pod-template-hash";

/// It works on the Rollout `app` of one namespace, until it is dropped.
pub enum ArgoRollouts {
    StandIn { stop: Arc<AtomicBool>, thread: Option<JoinHandle<()>> },
    Real(Box<App>),
}

impl ArgoRollouts {
    pub fn stand_in(namespace: &Namespace) -> Self {
        api::define("argoproj.io", "Rollout", true);
        let (stop, namespace) = (Arc::new(AtomicBool::new(false)), namespace.name.clone());
        let has_stopped = Arc::clone(&stop);
        let thread = thread::spawn(move || {
            while !has_stopped.load(Ordering::SeqCst) {
                // What fails now is tried again in the next round.
                let _ = reconcile(&namespace);
                thread::sleep(Duration::from_millis(500));
            }
        });
        Self::StandIn { stop, thread: Some(thread) }
    }

    /// From the image that `scripts/test` makes of `ARGO_ROLLOUTS_BINARY`.
    pub fn real(namespace: &Namespace) -> Self {
        for kind in ["Rollout", "Experiment", "AnalysisRun", "AnalysisTemplate"] {
            api::define("argoproj.io", kind, true);
        }
        let arguments = ["--namespaced", "--leader-elect=false", &format!("--namespace={}", namespace.name)];
        let container = json!({"image": "argo-rollouts:test", "command": null, "args": arguments});
        let own = Spec::shaped("deployment").unannotated().without_sidecar().container(container).prepare();
        for place in [namespace, &own.namespace] {
            place.apply(&json!({
                "apiVersion": "rbac.authorization.k8s.io/v1",
                "kind": "RoleBinding",
                "metadata": {"name": "argo-rollouts"},
                "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"},
                "subjects": [{"kind": "ServiceAccount", "name": "app", "namespace": own.name}],
            }));
        }
        own.install();
        Self::Real(Box::new(own))
    }
}

impl Drop for ArgoRollouts {
    fn drop(&mut self) {
        if let Self::StandIn { stop, thread } = self {
            stop.store(true, Ordering::SeqCst);
            thread.take().map(JoinHandle::join);
        }
    }
}

fn reconcile(namespace: &str) -> Result<(), String> {
    let get = |object: &str| api::try_get(&api::path(namespace, object));
    let rollout = get("rollout/app")?;
    let (spec, before) = (&rollout["spec"], &rollout["status"]);
    let lender = spec["workloadRef"]["name"].as_str().map(|name| get(&format!("deployment/{name}"))).transpose()?;
    let template = &lender.as_ref().unwrap_or(&rollout)["spec"]["template"];
    let hash = hex::encode(&Sha256::digest(template.to_string())[..5]);
    let is_same = before["currentPodHash"] == hash;
    let [is_aborted, is_promoted] = ["abort", "promoteFull"].map(|field| is_same && before[field] == true);

    let sets = items(&get("replicaset")?["items"]).to_vec();
    let sets: Vec<&Value> = sets.iter().filter(|set| set["metadata"]["labels"][HASH].is_string()).collect();
    let is_current = |set: &&Value| set["metadata"]["labels"][HASH] == hash;
    let count = |sets: &[&Value], field: &str| sets.iter().filter_map(|set| set["status"][field].as_u64()).sum::<u64>();
    let current: Vec<&Value> = sets.iter().copied().filter(is_current).collect();
    let wanted = spec["replicas"].as_u64().unwrap_or(1);
    let is_paused = !items(&spec["strategy"]["canary"]["steps"]).is_empty() && !is_promoted;
    let is_done = before["stableRS"].is_null() || (!is_paused && count(&current, "readyReplicas") == wanted);
    let stable = if is_done { &hash } else { text(&before["stableRS"]) };

    let size = |its_hash: &str| match its_hash {
        _ if its_hash == stable => wanted,
        _ if its_hash != hash || is_aborted => 0,
        _ if is_paused => 1,
        _ => wanted,
    };
    if current.is_empty() {
        api::send(
            "POST",
            &api::path(namespace, "replicaset"),
            "application/json",
            Some(&replica_set(&rollout, template, &hash)),
        )?;
    }
    for set in &sets {
        let (name, size) = (text(&set["metadata"]["name"]), size(text(&set["metadata"]["labels"][HASH])));
        if set["spec"]["replicas"] != size {
            api::try_patch(&api::path(namespace, &format!("replicaset/{name}")), &json!({"spec": {"replicas": size}}))?;
        }
    }

    let status = json!({
        "observedGeneration": rollout["metadata"]["generation"].to_string(),
        "workloadObservedGeneration": lender.as_ref().map(|lender| lender["metadata"]["generation"].to_string()),
        "currentPodHash": hash,
        "stableRS": stable,
        "abort": is_aborted,
        "promoteFull": is_promoted,
        "replicas": count(&sets, "replicas"),
        "readyReplicas": count(&sets, "readyReplicas"),
        "availableReplicas": count(&sets, "availableReplicas"),
        "updatedReplicas": count(&current, "replicas"),
        "restartedAt": restart(namespace, &rollout)?,
    });
    let patch = json!({"metadata": {"resourceVersion": rollout["metadata"]["resourceVersion"]}, "status": status});
    api::try_patch(&api::path(namespace, "rollout/app/status"), &patch).map(drop)
}

fn replica_set(rollout: &Value, template: &Value, hash: &str) -> Value {
    let mut template = template.clone();
    template["metadata"]["labels"][HASH] = hash.into();
    let labels = &template["metadata"]["labels"];
    let owner = json!({
        "apiVersion": rollout["apiVersion"], "kind": "Rollout", "name": "app", "uid": rollout["metadata"]["uid"],
        "controller": true,
    });
    json!({
        "metadata": {"name": format!("app-{hash}"), "labels": labels, "ownerReferences": [owner]},
        "spec": {"replicas": 0, "selector": {"matchLabels": labels}, "template": template},
    })
}

/// Deletes a pod that is older than `restartAt`. Returns the latest such time that has been carried out.
fn restart(namespace: &str, rollout: &Value) -> Result<Value, String> {
    let Some(ordered) = rollout["spec"]["restartAt"].as_str() else { return Ok(Value::Null) };
    let pods = api::try_get(&api::path(namespace, "pod"))?;
    let Some(old) = items(&pods["items"]).iter().find(|pod| text(&pod["metadata"]["creationTimestamp"]) < ordered)
    else {
        return Ok(ordered.into());
    };
    api::try_delete(&api::path(namespace, &format!("pod/{}", text(&old["metadata"]["name"]))))?;
    Ok(rollout["status"]["restartedAt"].clone())
}
