//! A pod that has never worked: whether a rollout's config is to blame, and when reroll must replace it.
//!
//! A StatefulSet replaces no pod while one is not Ready. So once a bad config has broken its new pod, not even a fixed
//! config arrives until something removes that pod.

use std::time::Duration;

use super::{
    assess::Known,
    assessment::Assessment,
    rollouts,
    rule::{Hold, PodStanding},
};
use crate::model::{
    clock::Time,
    last_change::{Base, LastChange},
    objects::{
        pod::Pod,
        workload::{Workload, WorkloadKind},
    },
};

/// A pod that is not crashing gets at least this long to become Ready.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// What a rollout that this pod starts records as the last revision that worked.
pub fn base(pod: &Pod, workload: &Workload, assessment: &Assessment) -> Option<Base> {
    let template = workload.spec.template.unstamped;
    if assessment.has_never_worked {
        return LastChange::of(&pod.metadata.annotations)?.base.filter(|base| base.template == template);
    }
    Some(Base { revision: pod.revision()?.clone(), template })
}

/// When to evict this pod. `None` unless it failed on the config of the rollout that created it, that config has been
/// changed since, and the pod keeps its StatefulSet from going on.
pub fn self_eviction(known: Known<'_>, assessment: &Assessment) -> Option<Time> {
    let (pod, (kind, workload)) = (known.pod, known.owner_chain.workload()?);
    let is_in_the_way = kind == WorkloadKind::StatefulSet
        && !pod.is_ready()
        && assessment.standing == PodStanding::Old
        && !workload.leaves_behind(&pod.metadata.name);
    // With this hold, the debounce is over and no fault stands against the live config.
    let may_act = assessment.decision.is_held_by(Hold::OldTemplate) && !known.in_force.policy.settings.suspend;
    if !(is_in_the_way && may_act && assessment.has_never_worked) {
        return None;
    }
    // With another template than the one that worked, the image may be at fault as well.
    rollouts::creator(pod)?.base.filter(|base| base.template == workload.spec.template.unstamped)?;
    if pod.is_crashing() {
        return Some(known.now);
    }
    // A container that has yet to start waits for something other than its config, such as an image or a volume.
    let has_started = |name: &str| pod.starts().any(|(started, _)| started == name);
    let is_running = pod.spec.long_running_containers().all(|container| has_started(&container.name));
    is_running.then(|| pod.last_start() + pod.spec.time_to_get_ready().max(LEAST_PATIENCE))
}
