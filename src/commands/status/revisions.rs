//! What a workload's latest rollout changed, as its stored revisions show. No I/O.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    model::{
        digest::Digest,
        last_change::LastChange,
        objects::{Meta, workload::Revision},
    },
    policy::annotations::{CHECKSUM, LAST_CHANGE},
};

/// A change to these only restarts the pods. It cannot be what breaks them.
const RESTART_MARKS: [&str; 3] = [CHECKSUM, LAST_CHANGE, "kubectl.kubernetes.io/restartedAt"];

/// One revision of a workload's pod template.
pub struct PastTemplate {
    /// Of the ReplicaSet or ControllerRevision.
    name: String,
    number: u64,
    /// Leaves out the [`RESTART_MARKS`].
    digest: Digest,
    last_change: Option<LastChange>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TemplateChange {
    /// The template differs from that of this revision, which is the one to go back to.
    Since(u64),
    /// The pods were only restarted.
    Unchanged,
    /// There is no earlier revision.
    First,
    /// The revisions could not be read.
    Unknown,
}

impl PastTemplate {
    /// `None` if the ReplicaSet or ControllerRevision does not belong to the workload with this UID.
    pub fn read(json: &Value, workload_uid: &str) -> Option<Self> {
        let metadata = Meta::deserialize(&json["metadata"]).ok()?;
        metadata.controller().filter(|owner| owner.uid == workload_uid)?;
        let of_replica_set = || metadata.annotations.get("deployment.kubernetes.io/revision")?.parse().ok();
        let number = json["revision"].as_u64().or_else(of_replica_set)?;

        let template = json.pointer("/spec/template").or(json.pointer("/data/spec/template"))?;
        let mut annotations = template["metadata"]["annotations"].as_object().cloned().unwrap_or_default();
        let last_change = annotations.get(LAST_CHANGE).and_then(|text| serde_json::from_str(text.as_str()?).ok());
        annotations.retain(|name, _| !RESTART_MARKS.contains(&name.as_str()));
        let metadata_that_counts = json!({"labels": template["metadata"]["labels"], "annotations": annotations});
        let digest =
            Revision::try_from(json!({"metadata": metadata_that_counts, "spec": template["spec"]})).ok()?.digest;
        Some(Self { name: metadata.name, number, digest, last_change })
    }

    /// A StatefulSet's pods have the whole name as their revision label. Other pods have only its end.
    fn has_label(&self, label: &str) -> bool {
        self.name == label || self.name.ends_with(&format!("-{label}"))
    }
}

/// Compares the newest revision with the last one that still has a working pod, or else with the one before it.
///
/// `working` are the revision labels of the Ready pods.
pub fn template_change(templates: &[PastTemplate], working: &[&str]) -> TemplateChange {
    let Some(newest) = templates.iter().max_by_key(|template| template.number) else { return TemplateChange::Unknown };
    let earlier = templates.iter().filter(|template| template.number < newest.number);
    match earlier.max_by_key(|template| (working.iter().any(|label| template.has_label(label)), template.number)) {
        None => TemplateChange::First,
        Some(good) if good.digest == newest.digest => TemplateChange::Unchanged,
        Some(good) => TemplateChange::Since(good.number),
    }
}

/// The keys of the rollouts that came after `current`, which is the one on the template. An undo takes a rollout off the
/// template and leaves its config live, so these are the keys in which new pods differ from that template's earlier ones.
pub fn undone_keys(templates: &[PastTemplate], current: Option<&LastChange>) -> Vec<String> {
    let rollouts = templates.iter().filter_map(|template| template.last_change.as_ref());
    let later = rollouts.filter(|rollout| Some(rollout.time) > current.map(|current| current.time));
    later.flat_map(|rollout| rollout.keys.clone()).collect::<BTreeSet<_>>().into_iter().collect()
}
