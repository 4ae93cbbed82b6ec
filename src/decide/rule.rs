//! The restart rule.
//!
//! > Do the relevant keys differ from those my containers got? If so, reload the containers that can be reloaded.
//! > For the others, if I belong to the workload's current template, I patch it.
//!
//! Every hold is applied here. [`due`] looks at one pod, and [`admit`] at the queues of its workload.

use std::time::Duration;

use super::{
    hold::{Held, Hold},
    memory::Pending,
    preflight::Awaited,
    restart_loop,
    rollouts::Tried,
    work::{ReloadReceiver, Work},
};
use crate::{
    model::{backoff::doubled, clock::Time},
    policy::settings::Settings,
};

/// All that the rule goes by, for a pod that is stale.
pub struct Facts<'a> {
    pub settings: &'a Settings,
    pub work: &'a Work,
    pub pending: &'a Pending,
    /// A fault under which no restart or reload could go well.
    pub fault: Option<Hold>,
    pub rollout: RolloutFacts<'a>,
}

/// The facts that matter only for a rollout.
#[expect(clippy::struct_excessive_bools, reason = "each is a fact of its own")]
pub struct RolloutFacts<'a> {
    pub standing: PodStanding,
    pub paused: bool,
    /// The workload is a primary of Flagger.
    pub is_flaggers: bool,
    /// The pod belongs to the stable template of an Argo Rollout whose canary was aborted.
    pub is_aborted: bool,
    /// Set if the live config of a pinned source has been taken back.
    pub taken_back: Option<Hold>,
    /// No pod is Ready, and pins keep the change from them. So a rollout costs nothing, and may be the only fix.
    pub is_down: bool,
    /// This pod was itself started for the live checksum.
    pub inherited_live_checksum: bool,
    /// Set if a server that the pod depends on may not have the new password yet.
    pub awaited: Option<&'a Awaited>,
    pub last: Option<Time>,
    /// The place that a rollout now would have in a run of quick ones, from 1.
    pub streak: u32,
    /// Earlier rollouts for this same change.
    pub tried: Option<&'a Tried>,
    /// A rollout by reroll is under way for a source that a reload would load, and will replace this pod.
    pub is_being_replaced: bool,
    /// The patch for this change has been refused, or has not got through.
    pub is_failing: bool,
}

/// How the pod relates to its workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum PodStanding {
    /// It was made from the workload's current template.
    Current,
    Old,
    /// The workload's controller has not caught up, or the workload is gone.
    Unknown,
    /// The workload has let go of it, as after a change of its labels.
    Detached,
    /// Its owner is of a kind that reroll cannot roll, or it has none.
    Unrollable,
}

/// What to do now, and why the rest waits.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    pub roll: bool,
    pub reloads: Vec<ReloadReceiver>,
    /// The most important comes first.
    pub holds: Vec<Held>,
}

/// The queues that a change must pass once nothing else holds it. Each has the hold of one that it waits in.
#[derive(Clone, Copy, Default)]
pub struct Queues {
    /// The other workloads of `reroll/group`.
    pub group: Option<Held>,
    /// The refresh of the dependents, and their running syncs.
    pub dependents: Option<Held>,
    /// The controller's cap on rollouts.
    pub capacity: Option<Held>,
    /// The pods that are evicted before this one.
    pub evictions: Option<Held>,
    /// The replicas that reload before this one.
    pub reloads: Option<Held>,
}

/// What is due for one pod, if it had to wait for no other pod or workload.
pub fn due(facts: &Facts<'_>, now: Time) -> Decision {
    let mut decision = Decision::default();
    if let Some(held) = hold_on_everything(facts, now) {
        decision.holds.push(held);
        return decision;
    }
    if facts.work.rollout.is_some() {
        match hold_on_the_rollout(facts, now) {
            Some(held) => decision.holds.push(held),
            None => decision.roll = true,
        }
    }
    // A rollout delivers everything. While it is held or fails, what can be reloaded need not wait for it.
    // But while one is under way, the old pods are all that serves if the config is bad.
    let is_under_way = facts.rollout.is_being_replaced && decision.is_held_by(Hold::OldTemplate);
    if (!decision.roll && !is_under_way) || facts.rollout.is_failing {
        decision.add_reloads(facts.settings, facts.work);
    }
    decision
}

/// What a dry run would do about one pod.
#[derive(Clone, Debug)]
pub struct Rehearsed {
    /// When the debounce ends.
    pub at: Time,
    pub decision: Decision,
}

impl Rehearsed {
    pub fn hold(&self) -> Held {
        self.decision.holds.first().copied().unwrap_or(Hold::DryRun.open_ended())
    }
}

/// Another reloader may have begun to replace the pod already, so this takes the pod's template to be the current one.
pub fn rehearse(mut facts: Facts<'_>, now: Time) -> Rehearsed {
    if matches!(facts.rollout.standing, PodStanding::Old | PodStanding::Unknown) {
        facts.rollout.standing = PodStanding::Current;
    }
    // Reloader pauses a Deployment for its `pause-period`.
    facts.rollout.paused &= facts.settings.pause_period.is_zero();
    let at = quiet_at(&facts);
    Rehearsed { at, decision: due(&facts, at.max(now)) }
}

fn quiet_at(Facts { pending, settings, .. }: &Facts<'_>) -> Time {
    pending.quiet_at(settings.debounce).max(pending.since + settings.pause_period)
}

/// The part of what is `due` that may go now.
pub fn admit(due: &Decision, queues: Queues, settings: &Settings, work: &Work) -> Decision {
    let mut decision = due.clone();
    let queue = queues.group.or(queues.dependents).or(queues.capacity).or(queues.evictions);
    if let Some(held) = queue.filter(|_| due.roll) {
        decision.roll = false;
        decision.holds.insert(0, held);
        // The wait for the dependents is short, so it is not worth a reload.
        if queue != queues.dependents && due.reloads.is_empty() {
            decision.holds.truncate(1);
            decision.add_reloads(settings, work);
        }
    }
    if let Some(held) = queues.reloads.filter(|_| !decision.reloads.is_empty()) {
        decision.reloads.clear();
        decision.holds.insert(0, held);
    }
    decision
}

fn hold_on_everything(facts: &Facts<'_>, now: Time) -> Option<Held> {
    let quiet = quiet_at(facts);
    if now < quiet {
        return Some(Hold::Debounce.until(quiet));
    }
    if facts.rollout.standing == PodStanding::Detached {
        return Some(Hold::OldTemplate.open_ended());
    }
    let nothing_is_confirmed = facts.work.changes.is_empty();
    if let Some(fault) = facts.fault.or(nothing_is_confirmed.then_some(Hold::Unreachable)) {
        return Some(fault.open_ended());
    }
    let until = facts.pending.release_began? + facts.settings.release_timeout;
    // Once the release has changed the template, it replaces the pod. Until then the old code must not get the change.
    let is_left_to_the_template = facts.rollout.standing == PodStanding::Old && facts.work.reloads.is_empty();
    (now < until && !is_left_to_the_template).then(|| Hold::Release.until(until))
}

fn hold_on_a_reload(settings: &Settings, work: &Work, receiver: &ReloadReceiver) -> Option<Hold> {
    if settings.is_suspended() {
        return Some(Hold::Suspended);
    }
    work.lagging.contains(receiver).then_some(Hold::Files)
}

fn hold_on_the_rollout(facts: &Facts<'_>, now: Time) -> Option<Held> {
    let rollout = &facts.rollout;
    let open_ended = [
        (rollout.standing == PodStanding::Unrollable, Hold::Unrollable),
        (rollout.is_flaggers && rollout.standing == PodStanding::Current, Hold::Flagger),
        (rollout.paused, Hold::Paused),
        (rollout.is_aborted && rollout.standing == PodStanding::Old, Hold::Aborted),
        // The pod's replacements decide for themselves.
        (rollout.standing != PodStanding::Current, Hold::OldTemplate),
        (facts.settings.is_suspended(), Hold::Suspended),
        // Another pod would get the same outdated files.
        (rollout.inherited_live_checksum && facts.work.undelivered.is_some(), Hold::Immutable),
        (rollout.awaited.is_some(), Hold::Dependency),
    ];
    if let Some(hold) =
        open_ended.into_iter().find_map(|(applies, hold)| applies.then_some(hold)).or(rollout.taken_back)
    {
        return Some(hold.open_ended());
    }

    let wait = longest_wait(facts).filter(|(until, _)| now < *until);
    let earliest = wait.map_or(now, |(until, _)| until);
    let start = facts
        .settings
        .window
        .as_ref()
        .filter(|_| !rollout.is_down)
        .map_or(earliest, |window| window.next_open(earliest));
    match wait {
        Some((_, Hold::MinInterval)) | None if start > earliest => Some(Hold::Window.until(start)),
        Some((_, hold)) => Some(hold.until(start)),
        None => None,
    }
}

/// Of the waits that earlier rollouts cause, the one that ends last.
fn longest_wait(facts: &Facts<'_>) -> Option<(Time, Hold)> {
    let mut waits = Vec::new();
    if let Some(last) = facts.rollout.last {
        waits.extend(restart_loop::back_off(facts.rollout.streak).map(|wait| (last + wait, Hold::RestartLoop)));
        waits.push((last + facts.settings.min_interval, Hold::MinInterval));
    }
    if let Some(tried) = facts.rollout.tried {
        waits.push((tried.at + undo_backoff(tried.count), Hold::Undone));
    }
    waits.into_iter().max_by_key(|(until, _)| *until)
}

fn undo_backoff(tries: u32) -> Duration {
    doubled(Duration::from_mins(5), tries.saturating_sub(1), Duration::from_hours(24))
}

/// How long a replica lets others go first. `rank` is in `0.0..1.0`.
///
/// The number that have had their turn doubles at each step, so the first goes soon and few go at once.
pub fn stagger(replicas: u32, rank: f64) -> Duration {
    Duration::from_millis(500).mul_f64((1.0 + rank * f64::from(replicas.saturating_sub(1))).log2())
}

impl Decision {
    fn add_reloads(&mut self, settings: &Settings, work: &Work) {
        for receiver in work.reloads.keys() {
            match hold_on_a_reload(settings, work, receiver) {
                Some(hold) => self.holds.push(hold.open_ended()),
                None => self.reloads.push(receiver.clone()),
            }
        }
        if work.report {
            self.holds.push(Hold::Report.open_ended());
        }
    }

    /// Whether the rollout goes now, or waits only for a good moment.
    pub fn will_roll(&self) -> bool {
        self.roll || self.is_held_by(Hold::Refreshing) || self.is_held_by(Hold::Syncing)
    }

    pub fn was_undone(&self) -> bool {
        self.holds.iter().any(|held| held.hold.follows_an_undo())
    }

    pub fn is_held_by(&self, hold: Hold) -> bool {
        self.holds.iter().any(|held| held.hold == hold)
    }
}
