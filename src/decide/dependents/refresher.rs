//! Decides when the refresh may run, and keeps what is known of how it is going.

use std::time::Duration;

use super::{
    goal::{self, KeyDigests, RefreshGoal, RestartState},
    ledger::{KeySet, Ledger},
    news::{RefreshNews, Task, WantedRefresh},
    picked_up::picked_up,
};
use crate::{
    decide::{
        alarm::Alarm,
        assess::Known,
        assessment::{Assessment, OwedRefresh},
        outcome::Failure,
        pending::Pending,
        rollouts,
        rule::{Hold, PodStanding},
    },
    model::{clock::Time, digest::Digest, key_names::KeyNames},
    policy::{dependents::Dependents, keys::Keys},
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
        known.fault_in(&goal.source, assessment).or(settings.suspend.then_some(Hold::Suspended))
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
    let values = goal::values(known.sources.get(source)?.sighting.keys.as_ref()?, keys, &restarts_for);
    let ignored = restarts_for.ignored.clone();
    restarts_for.ignored.extend(picked_up(policy, known.sources, source).into_iter().flat_map(Keys::patterns));
    let stale_keys = assessment.work.changes.get(source).into_iter().flat_map(KeyNames::iter);
    Some(RefreshGoal {
        source: source.clone(),
        values,
        keys: keys.clone(),
        ignored,
        restarts_for,
        restart: restart_state(known, assessment),
        outdated: stale_keys.filter(|key| keys.matches(key)).map(str::to_owned).collect(),
    })
}

fn restart_state(known: Known<'_>, assessment: &Assessment) -> RestartState {
    if assessment.work.rollout.is_some() || !assessment.work.unconfirmed.is_empty() {
        return RestartState::Outstanding;
    }
    let Some((_, workload)) = known.owner_chain.workload() else { return RestartState::Done };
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
