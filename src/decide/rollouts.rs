//! A rollout that has begun: whether it is getting anywhere, and the two ways out of one that has failed.
//!
//! - A revert takes back a rollout whose edit has been reverted, so that the pods that never left the good config can
//!   stay. A new checksum would be a third template, and would replace every pod. The annotations that this pod was
//!   made with give its own template again, and Kubernetes then removes only the pods of the failed one.
//! - An eviction removes a pod that has never worked. A StatefulSet replaces no pod while one is not Ready. So once a
//!   bad config has broken its new pod, not even a fixed config arrives until something removes that pod.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    assessment::{Assessment, Known, Revert, Stall},
    hold::Hold,
    memory::Memory,
    output::{Alarm, Reversal},
    rule::{self, PodStanding},
};
use crate::{
    model::{
        clock::Time,
        digest::Digest,
        pod::{ContainerStatus, Pod},
        stamp::{Base, LastChange},
    },
    policy::annotations::CHECKSUM,
    workload::{Progress, Workload, WorkloadKind},
};

/// How long a StatefulSet may leave an unready pod of an old template alone before that counts as stuck.
const STUCK: Duration = Duration::from_secs(15);

/// For mounting volumes, pulling images and running init containers.
const FIRST_START: Duration = Duration::from_mins(2);

/// Remembers since when the workload's rollout has stood still.
pub struct RolloutProgress {
    /// How long a StatefulSet or DaemonSet may stand still. The other kinds have a deadline of their own.
    pub deadline: Duration,
    last: Option<(ReplicaCounts, Time)>,
}

#[derive(Clone, Copy, PartialEq)]
struct ReplicaCounts {
    template: Digest,
    updated: u32,
    ready: u32,
    is_at_a_gate: bool,
}

impl RolloutProgress {
    pub fn new(deadline: Duration) -> Self {
        Self { deadline, last: None }
    }

    /// Why the rollout does not go on, as far as this pod shows it.
    pub fn check(&mut self, known: Known<'_>, assessment: &Assessment, alarm: &mut Alarm) -> Option<Stall> {
        let pod = known.pod;
        let workload = known.owner_chain.workload().filter(|_| pod.metadata.deletion_timestamp.is_none())?;
        let still_since = self.note_counts(workload, alarm.now);
        if is_crashing_after_our_rollout(pod, workload, assessment, alarm) {
            return Some(Stall::Crashing);
        }

        let is_old = assessment.standing == PodStanding::Old;
        let is_waiting = is_old && assessment.due.is_held_by(Hold::OldTemplate);
        // A rollout by reroll has yet to replace this pod, or has created it and it has not been Ready yet.
        let is_in_our_rollout = if is_old {
            workload.change_after(&pod.metadata).is_some()
        } else {
            !known.was_ready && creator(pod).is_some()
        };
        if workload.spec.paused || !(is_waiting || is_in_our_rollout) {
            return None;
        }
        if is_old && workload.leaves_behind(&pod.metadata.name) {
            let stall =
                if workload.updates_on_delete() { Stall::OnDelete } else { Stall::Partition(workload.partition()) };
            return is_waiting.then_some(stall);
        }
        if is_old && workload.waits_for_ready_pods() && !pod.is_ready() {
            return alarm.is_due(still_since + STUCK).then_some(Stall::UnreadyPod);
        }
        let overdue = workload.overdue_at(still_since, self.deadline);
        workload.has_stalled(known.now, || alarm.is_due(overdue)).then_some(Stall::NoProgress)
    }

    /// Since when the workload's counts have been what they were at the last check.
    pub fn still_since(&self) -> Option<Time> {
        self.last.map(|(_, since)| since)
    }

    /// Returns since when the counts have been what they are now.
    fn note_counts(&mut self, workload: &Workload, now: Time) -> Time {
        let counts = ReplicaCounts {
            template: workload.spec.template.digest,
            updated: workload.status.updated_replicas,
            ready: workload.status.ready_replicas,
            is_at_a_gate: workload.progress(now) == Progress::AtAGate,
        };
        self.last.take_if(|(last, _)| *last != counts);
        self.last.get_or_insert((counts, now)).1
    }
}

/// Whether the pod has never been Ready, or has been in a crash loop since its start.
fn has_never_worked(known: Known<'_>) -> bool {
    !known.was_ready || crashing_from_the_start(known.pod).next().is_some()
}

/// The containers whose crashes fill the whole life of the pod. One that worked for a long time first is not among them.
fn crashing_from_the_start(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let admitted = pod.status.start_time.unwrap_or(pod.created());
    pod.crashed_containers().filter(move |status| {
        let last_exit = status.last_exit().and_then(|run| run.finished_at);
        last_exit <= Some(admitted + FIRST_START + status.longest_crash_loop())
    })
}

fn is_crashing_after_our_rollout(pod: &Pod, workload: &Workload, assessment: &Assessment, alarm: &mut Alarm) -> bool {
    let Some(rollout) = creator(pod).filter(|_| assessment.standing == PodStanding::Current) else {
        return false;
    };
    // A later change of the template, such as a new image, carries the rollout's annotations along.
    let is_someone_elses = rollout.base.is_some_and(|base| base.template != workload.spec.template.unstamped);
    !is_someone_elses
        && crashing_from_the_start(pod).any(|status| status.is_crashing(|recovery| alarm.is_due(recovery)))
}

/// Covers the requests that an old pod makes before its patch.
const HEAD_START: Duration = Duration::from_secs(2);

/// A pod takes back only a rollout that it once needed itself. Otherwise a new pod would fight `kubectl rollout undo`.
pub fn note_what_outdates_the_pod(known: Known<'_>, assessment: &Assessment, memory: &mut Memory) {
    let is_rolling_for_it = template_checksum(known) == Some(&assessment.checksum);
    if assessment.standing == PodStanding::Old && assessment.work.rollout.is_some() && is_rolling_for_it {
        memory.outdated_by = Some(assessment.checksum.clone());
    } else if assessment.standing == PodStanding::Current {
        memory.outdated_by = None;
    }
    // If the edit was reverted while nobody looked, no step has seen the pod go from stale to up to date.
    if memory.outdated_by.is_some() && assessment.work.is_empty() {
        memory.baseline.caught_up.get_or_insert(known.now);
    }
}

/// Set if this pod is old only because of an edit that no longer stands.
pub fn consider_a_revert(known: Known<'_>, assessment: &Assessment, memory: &Memory) -> Option<Revert> {
    let workload = known.owner_chain.followed().and(known.owner_chain.workload())?;
    let (settings, rolled_for) = (&known.in_force.policy.settings, template_checksum(known)?);
    let is_healthy = known.pod.is_ready() && known.pod.metadata.deletion_timestamp.is_none();
    let is_worth_keeping = assessment.standing == PodStanding::Old && assessment.work.is_empty() && is_healthy;
    let is_reverted = memory.outdated_by.as_ref() == Some(rolled_for) && *rolled_for != assessment.checksum;
    let is_ours_to_patch = !workload.spec.paused && workload.flagger_canary().is_none();
    let is_allowed = !settings.is_suspended() && is_ours_to_patch && known.fault(assessment).is_none();
    if !(is_worth_keeping && is_reverted && is_allowed && known.owner_chain.differs_only_by_the_stamp()) {
        return None;
    }

    let reversal = Reversal::to(&known.pod.metadata.annotations, workload)?;
    let quiet = (memory.baseline.caught_up? + settings.debounce).max(known.now);
    let due = settings.window.as_ref().map_or(quiet, |window| window.next_open(quiet));
    Some(Revert { reversal, due })
}

/// How much longer a stale pod waits with its patch, so that an old pod can take the last rollout back first.
pub fn time_for_a_revert(workload: &Workload, rivals: u32) -> Duration {
    let can_be_taken_back = workload.kind != WorkloadKind::Rollout && workload.old_pods() > 0;
    if can_be_taken_back { rule::stagger(rivals, 1.0) + HEAD_START } else { Duration::ZERO }
}

fn template_checksum(known: Known<'_>) -> Option<&String> {
    known.owner_chain.workload()?.template().metadata.annotations.get(CHECKSUM)
}

/// A pod that is not crashing gets at least this long to become Ready.
const LEAST_PATIENCE: Duration = Duration::from_secs(10);

/// What a rollout that this pod starts records as the last revision that worked.
pub fn last_good_base(known: Known<'_>, workload: &Workload) -> Option<Base> {
    let (pod, template) = (known.pod, workload.spec.template.unstamped);
    if has_never_worked(known) {
        return LastChange::of(&pod.metadata.annotations)?.base.filter(|base| base.template == template);
    }
    Some(Base { revision: pod.revision()?.to_owned(), template })
}

/// When to evict this pod. `None` unless it failed on the config of the rollout that created it, that config has been
/// changed or taken back since, and the pod keeps its StatefulSet from going on. A pod that crashes on a pinned copy
/// needs no such rollout, since nothing but a new pod can bring it the fix.
pub fn self_eviction(known: Known<'_>, assessment: &Assessment) -> Option<Time> {
    let (pod, workload) = (known.pod, known.owner_chain.workload()?);
    let is_in_the_way = workload.waits_for_ready_pods() && !workload.leaves_behind(&pod.metadata.name);
    let is_taken_back =
        known.sources.pins.taken_back.is_some() && inherited(pod) > workload.last_change().map(|change| change.time);
    // With this hold, the debounce is over and no fault stands against the live config.
    let may_act = (assessment.due.is_held_by(Hold::OldTemplate) || is_taken_back)
        && !known.in_force.policy.settings.is_suspended();
    if !may_act || pod.is_ready() || assessment.standing != PodStanding::Old {
        return None;
    }
    let is_kept_from_the_fix = is_taken_back || known.sources.pins.keep_back(&assessment.work);
    if is_kept_from_the_fix && pod.is_crashing() && (is_in_the_way || workload.updates_on_delete()) {
        return Some(known.now);
    }
    if !(is_in_the_way && has_never_worked(known)) {
        return None;
    }
    // With another template than the one that worked, the image may be at fault as well.
    creator(pod)?.base.filter(|base| base.template == workload.spec.template.unstamped)?;
    if pod.is_crashing() {
        return Some(known.now);
    }
    // A container that has yet to start waits for something other than its config, such as an image or a volume.
    let is_running = pod.spec.long_running_containers().all(|container| pod.has_started(&container.name));
    is_running.then(|| pod.last_start() + pod.spec.time_to_get_ready().max(LEAST_PATIENCE))
}

/// A pod created this soon after a rollout is taken to come from it.
const ROLLOUT_LENGTH: Duration = Duration::from_mins(10);

/// Rollouts for one checksum, by any replica, that left this pod in place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tried {
    pub checksum: String,
    pub count: u32,
    pub at: Time,
}

impl Tried {
    /// Counts one more rollout. The count starts again if the checksum is a new one.
    pub fn after(earlier: Option<&Self>, checksum: String, at: Time) -> Self {
        let count = earlier.filter(|earlier| earlier.checksum == checksum).map_or(0, |earlier| earlier.count);
        Self { checksum, count: count.saturating_add(1), at }
    }
}

/// A patch that was sent. If its reply is lost, the template shows whether it landed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub last_change: String,
    /// For the Event, once it has landed.
    pub message: String,
}

/// The time of the last rollout that the pod's template had seen.
pub fn inherited(pod: &Pod) -> Option<Time> {
    LastChange::of(&pod.metadata.annotations).map(|change| change.time)
}

/// The rollout that created the pod, if one did.
pub fn creator(pod: &Pod) -> Option<LastChange> {
    LastChange::of(&pod.metadata.annotations).filter(|change| pod.created() <= change.time + ROLLOUT_LENGTH)
}
