//! The objects that depend on a controller's config: refreshing them, and sparing their running syncs.
//!
//! [`Refresher`] decides when the refresh may run, and keeps what is known of how it is going. [`ledger`] records which
//! refreshes are owed. The keys that are [`picked_up`] by the running program need only a refresh. For the others,
//! [`SyncWait`] lets the rollout wait for a moment in which no dependent is syncing. Every such wait has an end.

pub mod ledger;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, time::Duration};

use self::ledger::{KeyDigests, KeySet, Ledger, Pass, RefreshGoal, RestartState};
use super::{
    assessment::{Assessment, Known, OwedRefresh},
    baseline::{Baseline, PickUp, starts::ReadTime},
    hold::{Held, Hold},
    memory::Pending,
    output::{Alarm, Failure},
    rollouts,
    rule::{Decision, PodStanding},
    sources::KnownSources,
};
use crate::{
    model::{clock::Time, digest::Digest, meta::Owner, snapshot::KeyNames, source::Source},
    policy::{Policy, action::Action, keys::Keys, profile::Dependents},
};

/// How long the API server may fail to answer before that is reported.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Refresher {
    /// What the last step saw, and the edits that led to it.
    values: Option<KeyDigests>,
    edits: Option<Pending>,
    owed_since: Option<Time>,
    /// The latest failure, and since when there has been no progress.
    failure: Option<(Failure, Time)>,
    pub wanted: Option<WantedRefresh>,
}

impl Refresher {
    /// `remembered` is the pod's own copy of the ledger.
    pub fn hear(&mut self, news: RefreshNews, remembered: &mut Option<Ledger>, now: Time) {
        match news {
            RefreshNews::Progress(ledger) => {
                // Reading the ledger again is no sign that the fault is over.
                if remembered.as_ref() != Some(&ledger) {
                    self.failure = None;
                }
                *remembered = Some(ledger);
            }
            RefreshNews::Failed(failure) => {
                self.failure = Some((failure, self.failure.as_ref().map_or(now, |(_, since)| *since)));
            }
            RefreshNews::Finished(_) | RefreshNews::Unrecorded(_) => {}
        }
    }

    /// Sets [`Self::wanted`], and returns the refresh that is still owed, if any.
    pub fn step(
        &mut self,
        known: Known<'_>,
        assessment: &Assessment,
        remembered: &mut Option<Ledger>,
        alarm: &mut Alarm,
    ) -> Option<OwedRefresh> {
        let goal = live_goal(known, assessment)?;
        let ledger = remembered.get_or_insert_with(|| Ledger::new(goal.values.clone(), restarted_for(known, &goal)));
        self.note_edits(&goal.values, known);

        let hold = self.hold(known, assessment, &goal, alarm);
        let owed = if ledger.owes(&goal) {
            let failure = self.failure.as_ref().filter(|(failure, since)| is_worth_telling(failure, *since, alarm));
            Some(OwedRefresh {
                since: *self.owed_since.get_or_insert(known.now),
                source: goal.source.clone(),
                keys: ledger.due_keys(&goal),
                hold,
                is_failing: self.failure.is_some(),
                failure: failure.map(|(failure, _)| failure.clone()),
            })
        } else {
            (self.owed_since, self.failure) = (None, None);
            None
        };
        if let (Some(task), Some(owner)) = (task(hold, assessment, &goal, ledger), known.owner_chain.event_target()) {
            self.wanted = Some(WantedRefresh { task, goal, owner, remembered: ledger.clone() });
        }
        owed
    }

    /// What a sidecar finds at its start was edited earlier, and needs no debounce.
    fn note_edits(&mut self, values: &KeyDigests, known: Known<'_>) {
        if self.values.replace(values.clone()).is_none_or(|before| before == *values) {
            return;
        }
        let now = known.now;
        let edit = Pending::at(now, Digest::of(format!("{values:?}")));
        self.edits = Some(edit.following(self.edits.take(), known.in_force.policy.settings.debounce));
    }

    /// As for a reload in place, `reroll/window` and `reroll/min-interval` do not apply.
    fn hold(&self, known: Known<'_>, assessment: &Assessment, goal: &RefreshGoal, alarm: &mut Alarm) -> Option<Hold> {
        let settings = &known.in_force.policy.settings;
        if self.edits.as_ref().is_some_and(|edits| !alarm.is_due(edits.quiet_at(settings.debounce))) {
            return Some(Hold::Debounce);
        }
        if assessment.standing == PodStanding::Detached || known.pod.metadata.deletion_timestamp.is_some() {
            return Some(Hold::OldTemplate);
        }
        known.fault_in(&goal.source, assessment).or(settings.is_suspended().then_some(Hold::Suspended))
    }
}

fn task(hold: Option<Hold>, assessment: &Assessment, goal: &RefreshGoal, ledger: &Ledger) -> Option<Task> {
    match hold {
        None => Some(Task::Refresh),
        Some(Hold::OldTemplate | Hold::Unreachable) => None,
        Some(_) => {
            let errors = assessment.gate.iter().flat_map(|result| result.errors_in(&goal.source));
            let faulty: KeySet = errors.filter(|error| error.holds).map(|error| error.finding.key.clone()).collect();
            (!faulty.is_empty() || !ledger.due_keys(goal).is_empty()).then_some(Task::NoteForLater { faulty })
        }
    }
}

fn is_worth_telling(failure: &Failure, since: Time, alarm: &mut Alarm) -> bool {
    matches!(failure, Failure::Denied(_) | Failure::Refused(_)) || alarm.is_due(since + PATIENCE)
}

/// `None` if nothing is to be refreshed, or the source cannot be read or does not exist.
fn live_goal(known: Known<'_>, assessment: &Assessment) -> Option<RefreshGoal> {
    let policy = &known.in_force.policy;
    let Dependents { source, keys, .. } = policy.refreshed_dependents()?;
    let mut restarts_for = policy.sources.get(source)?.clone();
    let values = ledger::key_digests(known.sources.get(source)?.sighting.keys.as_ref()?, keys, &restarts_for);
    let ignored = restarts_for.ignored.clone();
    restarts_for.ignored.extend(picked_up(policy, known.sources, source).into_iter().flat_map(Keys::patterns));
    let stale_keys = assessment.work.changes.get(source).into_iter().flat_map(KeyNames::iter);
    Some(RefreshGoal {
        source: source.clone(),
        values,
        keys: keys.clone(),
        ignored,
        restarts_for: *restarts_for,
        restart: restart_state(known, assessment),
        outdated: stale_keys.filter(|key| keys.matches(key)).map(str::to_owned).collect(),
    })
}

fn restart_state(known: Known<'_>, assessment: &Assessment) -> RestartState {
    if assessment.work.rollout.is_some() || !assessment.work.unconfirmed.is_empty() {
        return RestartState::Outstanding;
    }
    let Some(workload) = known.owner_chain.workload() else { return RestartState::Done };
    if assessment.standing != PodStanding::Current || workload.status.updated_replicas < workload.replicas() {
        RestartState::Outstanding
    } else if workload.replicas() > 1 {
        RestartState::RolledOut(workload.spec.template.digest)
    } else {
        RestartState::Done
    }
}

/// The keys that the pod's own rollout names. Without a stored ledger, they are all that is left of its predecessor's.
fn restarted_for(known: Known<'_>, goal: &RefreshGoal) -> KeySet {
    let named = rollouts::creator(known.pod).map(|change| change.keys).unwrap_or_default();
    let prefix = format!("{}:", goal.source);
    let keys = named.iter().filter_map(|entry| entry.strip_prefix(&prefix));
    keys.filter(|key| goal.keys.matches(key) && !goal.restarts_for.ignores(key)).map(str::to_owned).collect()
}

/// What to do about a goal.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// Refresh the dependents until the ledger owes nothing.
    Refresh,
    /// The refresh is held. Only note in the ledger what it must cover later, with the keys that have errors.
    NoteForLater { faulty: KeySet },
}

/// Asks for work on the ledger.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedRefresh {
    pub task: Task,
    pub goal: RefreshGoal,
    /// The stored ledger goes when this object does.
    pub owner: Owner,
    /// The pod's own copy of the ledger. It serves while there is no stored one.
    pub remembered: Ledger,
}

impl WantedRefresh {
    /// The ledger moves on as the work does, and that makes it no other task.
    pub fn is_the_same_task(&self, other: &Self) -> bool {
        self.task == other.task && self.goal == other.goal && self.owner == other.owner
    }
}

#[derive(Clone, Debug)]
pub enum RefreshNews {
    /// The ledger as it is now.
    Progress(Ledger),
    Finished(FinishedPass),
    /// The refresh is tried again.
    Failed(Failure),
    /// The refresh goes on, but its ledger cannot be stored outside the pod.
    Unrecorded(Failure),
}

#[derive(Clone, Debug)]
pub struct FinishedPass {
    pub pass: Pass,
    /// A sentence that says how many dependents were refreshed, and which.
    pub summary: String,
    /// The same for those that could not be, with one of the reasons.
    pub refusals: Option<String>,
}

/// What the dependents are doing.
#[derive(Clone, Debug, PartialEq)]
pub enum Activity {
    Idle,
    /// The program has yet to answer a refresh, which can start a sync.
    Refreshing,
    /// Names one that is syncing, with its kind.
    Syncing(String),
    Unknown(Failure),
}

/// The keys of `source` that need no restart under `reroll/action: refresh`.
pub fn picked_up<'a>(policy: &'a Policy, sources: &KnownSources, source: &Source) -> Option<&'a Keys> {
    let dependents = relied_on(policy).filter(|dependents| dependents.source == *source)?;
    is_picking_up(dependents, sources).then_some(&dependents.picked_up)
}

/// The same keys once the program has stopped taking them in, and when it last did.
pub fn last_picked_up<'a>(policy: &'a Policy, baseline: &Baseline, source: &Source) -> Option<(&'a Keys, ReadTime)> {
    let dependents = relied_on(policy).filter(|dependents| dependents.source == *source)?;
    Some((&dependents.picked_up, baseline.pick_up.last_read()?))
}

/// Records in the baseline whether the program takes them in now.
pub fn note_pick_up(policy: &Policy, sources: &KnownSources, baseline: &mut Baseline) {
    let Some(dependents) = relied_on(policy) else { return };
    let condition = &dependents.picked_up_if;
    if is_picking_up(dependents, sources) {
        baseline.pick_up = PickUp::Ongoing;
    } else if let Some(timeline) = baseline.sources.get(&condition.source) {
        baseline.pick_up.end(timeline.last_change_of(&BTreeSet::from([condition.key.as_str()]).into()));
    }
}

fn relied_on(policy: &Policy) -> Option<&Dependents> {
    policy.dependents.as_ref().filter(|_| policy.settings.action == Action::Refresh)
}

fn is_picking_up(dependents: &Dependents, sources: &KnownSources) -> bool {
    let condition = &dependents.picked_up_if;
    let keys = sources.get(&condition.source).and_then(|live| live.sighting.keys.as_ref());
    keys.is_some_and(|keys| keys.get(&condition.key).is_some())
}

/// How long the running program gets to answer the refresh. It is quicker than a new one, unless it hangs.
pub const REFRESH_GRACE: Duration = Duration::from_secs(5);

/// The wait of one pod's rollout.
#[derive(Default)]
pub struct SyncWait {
    /// Whether the dependents should be looked at now.
    pub is_wanted: bool,
    /// `None` until they have been.
    pub activity: Option<Activity>,
}

impl SyncWait {
    pub fn hear(&mut self, activity: Activity) {
        // A report may have been on its way when the wait ended.
        if self.is_wanted {
            self.activity = Some(activity);
        }
    }

    /// Why the rollout in `decision` should wait. `ready_since` is when nothing else held it any more.
    pub fn step(&mut self, decision: &Decision, wait: Wait, ready_since: &mut Option<Time>, now: Time) -> Option<Held> {
        let held = if decision.roll {
            self.hold(wait, *ready_since.get_or_insert(now), now)
        } else {
            // Edits come and go, and windows close. If these started the wait again, it might never end.
            let interruptions = [Hold::Debounce, Hold::Unreachable, Hold::Window, Hold::Group];
            ready_since.take_if(|_| !interruptions.into_iter().any(|hold| decision.is_held_by(hold)));
            self.is_wanted = false;
            None
        };
        self.activity.take_if(|_| !self.is_wanted);
        held
    }

    fn hold(&mut self, wait: Wait, ready_since: Time, now: Time) -> Option<Held> {
        let until = |hold, end: Time| (now < end).then_some(Held { hold, until: Some(end) });
        let for_the_refresh = until(Hold::Refreshing, ready_since + REFRESH_GRACE);
        let for_syncs = until(Hold::Syncing, ready_since + wait.sync_timeout);
        if wait.is_refreshing && for_the_refresh.is_some() {
            self.is_wanted = false;
            return for_the_refresh;
        }
        self.is_wanted = for_syncs.is_some();
        match self.activity.as_ref().filter(|_| self.is_wanted) {
            None | Some(Activity::Syncing(_)) => for_syncs,
            Some(Activity::Refreshing) => for_the_refresh,
            Some(Activity::Idle | Activity::Unknown(_)) => None,
        }
    }
}

/// What there is to wait for.
#[derive(Clone, Copy, Debug)]
pub struct Wait {
    /// The refresh has not reached every dependent yet, and is not failing.
    pub is_refreshing: bool,
    pub sync_timeout: Duration,
}
