//! What to do about a failing rollout, given what its stored revisions show to have changed. No I/O.
//!
//! Each step must work in the state that the workload is in.

use std::collections::BTreeSet;

use serde::Deserialize;
use serde_json::{Value, json};

use super::objects::LiveWorkload;
use crate::{
    model::{
        digest::Digest,
        meta::Meta,
        stamp::{FORCED, LastChange, RESTARTED_AT},
    },
    policy::{
        action::Action,
        annotations::{CHECKSUM, LAST_CHANGE},
        defaults::{Level, Suspension},
    },
    workload::{Revision, RolloutVerb, Workload, WorkloadKind},
};

/// The state of a rollout whose new pods fail.
pub struct Recovery<'a> {
    pub workload: &'a LiveWorkload,
    pub template: TemplateChange,
    /// The keys of the rollouts that were undone.
    pub undone_keys: Vec<String>,
    /// Some pods of an earlier template are still Ready.
    pub has_old_pods: bool,
    /// A failing pod that Kubernetes will not replace, even once the cause is fixed.
    pub stuck_pod: Option<&'a str>,
}

impl Recovery<'_> {
    pub fn steps(&self) -> Vec<String> {
        let mut steps = match self.template {
            _ if self.workload.kind.is_none() => vec!["Fix the config or the pod spec".to_owned()],
            TemplateChange::First => vec!["Fix the config or the pod template".to_owned()],
            TemplateChange::Unchanged if self.is_pinned() => {
                let undo = self.workload.command(RolloutVerb::UndoTo(0));
                vec![self.fix_the_config(), format!("Or go back to the revision before, and its pinned config: {undo}")]
            }
            TemplateChange::Unchanged => vec![self.fix_the_config(), self.why_only_the_config().to_owned()],
            TemplateChange::Since(revision) => self.go_back_to(revision),
            TemplateChange::Unknown => vec![
                self.fix_the_config(),
                "The workload's revisions could not be read, so check the pod template too".to_owned(),
            ],
        };
        if let Some(Suspension { level, .. }) = self.workload.policy().policy.settings.suspension {
            steps.push(match level {
                Level::Workload => "Remove reroll/suspend, or it will hold a fix of the config".to_owned(),
                _ => format!("The {level} is suspended. After a fix of the config, run reroll restart"),
            });
        }
        if self.workload.object.spec.paused {
            // Neither an undo nor a rollout for a fixed config can begin before that.
            let (kind, resume) = (self.workload.object.kind.kind(), self.workload.command(RolloutVerb::Resume));
            steps.insert(0, format!("The {kind} is paused. First: {resume}"));
        }
        if let Some(pod) = self.stuck_pod {
            let kubectl = self.workload.kubectl();
            let has_worked = self.workload.object.last_change().and_then(|change| change.base);
            let is_only_the_config =
                has_worked.is_some_and(|base| base.template == self.workload.object.spec.template.unstamped);
            let evicts = self.workload.policy().policy.settings.action == Action::Evict;
            let step = if evicts || (is_only_the_config && self.workload.replaces(pod)) {
                "reroll then replaces the pod. If an Event says that it cannot, delete the pod"
            } else {
                "Then delete the stuck pod, which Kubernetes will not replace"
            };
            steps.push(format!("{step}: {kubectl} delete pod {pod}"));
        }
        steps
    }

    fn is_pinned(&self) -> bool {
        self.workload.pins().iter().any(|(_, pin)| pin.is_ok())
    }

    fn fix_the_config(&self) -> String {
        match self.workload.object.last_change() {
            _ if !self.undone_keys.is_empty() && !self.is_pinned() => format!(
                "The undo left the change to {} in place. If that caused this, fix or revert that config",
                self.undone_keys.join(", ")
            ),
            Some(change) => {
                format!("If the change to {} caused this, fix or revert that config", change.keys.join(", "))
            }
            None => "If a change to the config caused this, fix or revert it".to_owned(),
        }
    }

    fn why_only_the_config(&self) -> &'static str {
        if self.has_old_pods {
            "Until then, leave the old pods alone: they work, and would get the new config if they restarted"
        } else {
            "The pod template did not change, so going back to an earlier one does not help"
        }
    }

    fn go_back_to(&self, revision: u64) -> Vec<String> {
        let (workload, undo) = (self.workload, self.workload.command(RolloutVerb::UndoTo(revision)));
        let mut steps = vec![format!("The pod template changed. If that caused this, fix it or go back: {undo}")];
        // A Deployment takes its annotations from the ReplicaSet that it goes back to.
        if workload.kind == Some(WorkloadKind::Deployment) {
            let history = format!("reroll history -n {} {workload}", workload.namespace());
            steps.push(format!("An undo also brings back or erases reroll/ settings. See which: {history}"));
        }
        steps.push(if self.is_pinned() {
            "An undo restores the pinned config too. If another source is the cause, fix or revert it".to_owned()
        } else {
            "An undo does not restore the config. If that is the cause, fix or revert it".to_owned()
        });
        steps
    }
}

/// A change to these only restarts the pods. It cannot be what breaks them.
const RESTART_MARKS: [&str; 4] = [CHECKSUM, LAST_CHANGE, RESTARTED_AT, FORCED];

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
    /// `None` if the ReplicaSet or ControllerRevision does not belong to the workload.
    pub fn read(json: &Value, workload: &Workload) -> Option<Self> {
        let metadata = Meta::deserialize(&json["metadata"]).ok()?;
        metadata.controller().filter(|owner| owner.uid == workload.metadata.uid)?;
        let of_replica_set = || workload.kind.revision_annotation(&metadata, "revision")?.parse().ok();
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
