//! Takes back a rollout whose pods fail on pinned config. The revision before it still has the config that worked.

use std::collections::BTreeSet;

use super::{
    assessment::{Assessment, Known, Revert, Stall},
    hold::Hold,
    output::Reversal,
    rule::PodStanding,
    work::Work,
};
use crate::model::{meta::Annotations, pod::Pod, source::Source};

/// The kubelet's first restart comes at once. A third crash shows that ten more seconds have not helped either.
const CRASHES: u32 = 3;

/// What the copies of a workload mean for its rollouts. Only a controller that pins knows any of this.
#[derive(Clone, Debug, Default)]
pub struct PinFacts {
    pub sources: BTreeSet<Source>,
    /// Set while the live config is one that has been taken back.
    pub taken_back: Option<Hold>,
    /// The annotations of the last template that worked, if only reroll's own differ, and it has other config pinned.
    pub way_back: Option<Annotations>,
}

impl PinFacts {
    pub fn hold_on(&self, work: &Work) -> Option<Hold> {
        self.taken_back.filter(|_| self.keep_back(work))
    }

    /// Whether a container that starts again still does not get some of these changes.
    pub fn keep_back(&self, work: &Work) -> bool {
        work.changes.keys().any(|source| self.sources.contains(source))
    }
}

/// The place of a pod that shows the rollout to have failed on its config, and the patch that takes it back.
pub fn consider(pods: &[(Known<'_>, &Assessment)]) -> Option<(usize, Revert)> {
    let (place, failure) =
        pods.iter().enumerate().find_map(|(place, (known, it))| Some((place, failure(known, it)?)))?;
    let (known, assessment) = pods[place];
    let with_standing = |standing| pods.iter().filter(move |(_, it)| it.standing == standing).map(|(it, _)| it.pod);
    // Either shows that something other than the config is at fault, such as one node or a database.
    let works_elsewhere = with_standing(PodStanding::Current).any(|pod| pod.is_ready() && pod.restarts() == 0);
    let old_pods_fail_too = with_standing(PodStanding::Old).map(Pod::is_ready).max() == Some(false);
    let is_being_fixed = assessment.due.roll || assessment.due.is_held_by(Hold::Debounce);

    let (settings, workload) = (&known.in_force.policy.settings, known.owner_chain.workload()?);
    let is_allowed = settings.rollback != Some(false) && !settings.is_suspended() && !workload.spec.paused;
    if works_elsewhere || old_pods_fail_too || is_being_fixed || !is_allowed {
        return None;
    }
    let reversal = Reversal::to(known.sources.pins.way_back.as_ref()?, workload)?;
    Some((place, Revert { reversal: Reversal { failure: Some(failure), ..reversal }, due: known.now }))
}

/// How the pod fails, if its config can be the cause. One that finds no room or no image never reads its config.
fn failure(Known { pod, was_ready, .. }: &Known<'_>, assessment: &Assessment) -> Option<String> {
    let name = &pod.metadata.name;
    match assessment.stall.filter(|_| assessment.standing == PodStanding::Current)? {
        Stall::Crashing => {
            let container = pod.crashed_containers().find(|container| container.crashes() >= CRASHES)?;
            let code = container.last_exit()?.exit_code;
            Some(format!("the container {} of pod/{name} keeps exiting, last with code {code}", container.name))
        }
        Stall::NoProgress if !was_ready => {
            let is_in_init =
                pod.container_statuses().any(|it| it.state.running.is_some() && pod.spec.runs_once(&it.name));
            let has_started = pod.spec.long_running_containers().all(|container| pod.has_started(&container.name));
            (is_in_init || has_started).then(|| format!("pod/{name} did not get Ready within the progress deadline"))
        }
        _ => None,
    }
}
