//! What a dry run would have done to one workload.
//!
//! Beside another reloader, the stale pods are gone long before the debounce is over. So the change is remembered here
//! until its rollout would have begun.

use std::time::Duration;

use super::pod_sets::PodSet;
use crate::{
    decide::{Step, hold::Hold, notices, output::Alarm},
    model::{clock::Time, digest::Digest, notice::Notice},
    policy::peers::HASH_VARIABLE,
    workload::Workload,
};

#[derive(Default)]
pub struct DryRun {
    waiting: Option<WouldDo>,
    /// The last that was told of. The pods may stay stale for good.
    told: Option<(Digest, Option<Hold>)>,
    last_rollout: Option<Time>,
}

struct WouldDo {
    occurrence: Digest,
    changes: String,
    at: Time,
    /// `None` for a rollout.
    hold: Option<Hold>,
    /// Of the stale pods.
    spec: Option<Digest>,
    min_interval: Duration,
}

/// Leaves out the variables with which Reloader starts a rollout.
fn spec_of(workload: &Workload) -> Digest {
    let mut spec = workload.template().spec.clone();
    for container in spec.containers.iter_mut().chain(&mut spec.init_containers) {
        container.env.retain(|variable| !variable.name.starts_with(HASH_VARIABLE));
    }
    Digest::of(serde_json::json!(spec).to_string())
}

impl DryRun {
    /// Returns what would happen now: its notice, and the hold unless it is a rollout.
    pub fn step(
        &mut self,
        pod_sets: &[PodSet],
        step: &Step,
        workload: Option<&Workload>,
        alarm: &mut Alarm,
    ) -> Option<(Notice, Option<Hold>)> {
        let spec = workload.map(spec_of);
        let each = pod_sets.iter().zip(&step.pods).filter_map(|(pod_set, outcome)| {
            let assessment = outcome.assessment.as_ref()?;
            let rehearsed =
                assessment.rehearsed.as_ref().filter(|it| it.decision.roll || !it.decision.holds.is_empty())?;
            Some(WouldDo {
                occurrence: assessment.pending.as_ref()?.occurrence,
                changes: notices::describe_work(&assessment.work),
                at: rehearsed.at,
                hold: rehearsed.decision.holds.first().map(|held| held.hold),
                spec: self.waiting.as_ref().map_or(spec, |earlier| earlier.spec),
                min_interval: pod_set.state.in_force()?.policy.settings.min_interval,
            })
        });
        let news = each.max_by_key(|it| it.at).filter(|it| self.told != Some((it.occurrence, it.hold)));
        let would = news.or(self.waiting.take())?;
        let after_the_last = self.last_rollout.filter(|_| would.hold.is_none()).map(|last| last + would.min_interval);
        if !alarm.is_due(would.at.max(after_the_last.unwrap_or_default())) {
            self.waiting = Some(would);
            return None;
        }
        self.told = Some((would.occurrence, would.hold));
        // A new template has delivered the change meanwhile.
        if would.spec != spec {
            return None;
        }
        self.last_rollout = would.hold.map_or(Some(alarm.now), |_| self.last_rollout);
        Some((notices::not_done(&would.changes, would.hold, would.occurrence), would.hold))
    }
}
