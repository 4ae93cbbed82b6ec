//! What to do about a failing rollout. Each step must work in the state that the workload is in. No I/O.

use super::{revisions::TemplateChange, workload::LiveWorkload};
use crate::model::objects::workload::WorkloadKind;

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
            TemplateChange::Unchanged => vec![self.fix_the_config(), self.why_only_the_config().to_owned()],
            TemplateChange::Since(revision) => self.go_back_to(revision),
            TemplateChange::Unknown => vec![
                self.fix_the_config(),
                "The workload's revisions could not be read, so check the pod template too".to_owned(),
            ],
        };
        if self.workload.policy().policy.settings.suspend {
            steps.push("Remove reroll/suspend, or it will hold a fix of the config".to_owned());
        }
        if self.workload.object.spec.paused {
            // Neither an undo nor a rollout for a fixed config can begin before that.
            let (workload, kubectl) = (self.workload, self.workload.kubectl());
            steps.insert(0, format!("The Deployment is paused. First: {kubectl} rollout resume {workload}"));
        }
        if let Some(pod) = self.stuck_pod {
            let kubectl = self.workload.kubectl();
            let has_worked = self.workload.last_change().and_then(|change| change.base);
            let is_only_the_config =
                has_worked.is_some_and(|base| base.template == self.workload.object.spec.template.unstamped);
            let step = if is_only_the_config && self.workload.replaces(pod) {
                "reroll then replaces the pod. If an Event says that it cannot, delete the pod"
            } else {
                "Then delete the stuck pod, which Kubernetes will not replace"
            };
            steps.push(format!("{step}: {kubectl} delete pod {pod}"));
        }
        steps
    }

    fn fix_the_config(&self) -> String {
        match self.workload.last_change() {
            _ if !self.undone_keys.is_empty() => format!(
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
        let (workload, kubectl) = (self.workload, self.workload.kubectl());
        let undo = format!("{kubectl} rollout undo {workload} --to-revision={revision}");
        let mut steps = vec![format!("The pod template changed. If that caused this, fix it or go back: {undo}")];
        // A Deployment takes its annotations from the ReplicaSet that it goes back to.
        if workload.kind == Some(WorkloadKind::Deployment) {
            let history = format!("reroll history -n {} {workload}", workload.namespace());
            steps.push(format!("An undo also brings back or erases reroll/ settings. See which: {history}"));
        }
        steps.push("An undo does not restore the config. If that is the cause, fix or revert it".to_owned());
        steps
    }
}
