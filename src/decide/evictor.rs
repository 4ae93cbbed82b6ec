//! `reroll/action: evict`: which stale pods go now.
//!
//! It counts the pods that are available, and not the evictions that it has made. So a new leader goes on where the last
//! one stopped, and a pod that is down for any other reason takes a turn too.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use super::{
    hold::{Held, Hold},
    notices::{self, Names},
    output::{Alarm, Command, EvictionPermit, Failure, Outcome},
    restart_loop::{self, PreviousRollout, Streak},
};
use crate::{
    model::{backoff, clock::Time, notice::Notice},
    policy::settings::Settings,
};

/// The evictions for one change.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct EvictionRound {
    checksum: String,
    /// What changed, in words.
    changes: String,
    began: Time,
    /// How many pods there were, for an owner that does not say how many it wants.
    size: usize,
    /// Its place in a run of quick rounds, from 1.
    streak: u32,
    /// See [`Streak::earlier`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    earlier: Vec<String>,
    is_over: bool,
}

/// One of the workload's pods, as far as evictions go.
#[derive(Clone, Copy)]
pub struct Replica<'a> {
    pub name: &'a str,
    pub uid: &'a str,
    /// `None` if it is not Ready.
    pub ready_since: Option<Time>,
    pub has_crashed: bool,
    pub is_terminating: bool,
}

impl Replica<'_> {
    fn is_ready(&self) -> bool {
        self.ready_since.is_some()
    }
}

pub struct Candidate<'a> {
    pub pod: Replica<'a>,
    pub is_stale: bool,
    /// No hold keeps it from being evicted.
    pub is_due: bool,
}

pub struct EvictionFacts<'a> {
    pub pods: Vec<Candidate<'a>>,
    /// Of any pod that is due.
    pub permit: Option<&'a EvictionPermit>,
    /// How many pods the owner wants, if it says.
    pub replicas: Option<u32>,
    pub settings: &'a Settings,
    pub deadline: Duration,
    pub names: Names,
}

#[derive(Default)]
pub struct EvictionPlan {
    pub commands: Vec<Command>,
    /// Why the other pods that are due wait.
    pub hold: Option<Held>,
    pub notices: Vec<Notice>,
}

#[derive(Default)]
pub struct Evictor {
    pub round: Option<EvictionRound>,
    /// Pods are being evicted, or their replacements are awaited.
    pub is_busy: bool,
    /// The UID of each pod that is being evicted, by name, until the watch shows it going.
    leaving: BTreeMap<String, String>,
    /// How many pods were available, and since when.
    progress: Option<(usize, Time)>,
    has_evicted: bool,
    setback: Option<FailedEviction>,
}

struct FailedEviction {
    pod: String,
    failure: Failure,
    count: u32,
    next_try: Time,
}

impl Evictor {
    /// A round that the previous leader began has its deadline from `now`.
    pub fn new(round: Option<EvictionRound>, now: Time) -> Self {
        let is_busy = round.as_ref().is_some_and(|round| !round.is_over);
        Self { is_busy, round, progress: Some((usize::MAX, now)), ..Self::default() }
    }

    /// Until when the round counts as a rollout in progress.
    pub fn moving_until(&self, deadline: Duration) -> Option<Time> {
        self.progress.filter(|_| self.is_busy).map(|(_, since)| since + deadline)
    }

    pub fn finish(&mut self, pod: &str, outcome: Outcome, now: Time) {
        let Err(failure) = outcome else {
            (self.has_evicted, self.setback) = (true, None);
            return;
        };
        self.leaving.remove(pod);
        let count = self.setback.as_ref().map_or(0, |setback| setback.count).saturating_add(1);
        let wait = Some(failure.asked_wait()).filter(|wait| !wait.is_zero()).unwrap_or(backoff::after(count, 0.0));
        self.setback = Some(FailedEviction { pod: pod.to_owned(), failure, count, next_try: now + wait });
    }

    pub fn step(&mut self, facts: &EvictionFacts<'_>, alarm: &mut Alarm) -> EvictionPlan {
        let EvictionFacts { pods, permit, names, .. } = facts;
        self.leaving.retain(|_, uid| pods.iter().any(|it| it.pod.uid == uid && !it.pod.is_terminating));
        let available = pods.iter().filter(|it| self.is_available(it, facts.settings, alarm)).count();
        let still_since = self.note_progress(available, alarm.now);
        self.is_busy = false;
        // While the next round waits, the last one still awaits its replacements.
        let wait = permit.and_then(|permit| self.begin(permit, facts, still_since, alarm));
        let permit = permit.filter(|_| wait.is_none());
        let still_since = self.note_progress(available, alarm.now);
        let mut plan = EvictionPlan { hold: wait, ..EvictionPlan::default() };
        let Some(round) = self.round.as_mut().filter(|round| !round.is_over) else { return plan };

        let size = facts.replicas.map_or(round.size, |replicas| replicas as usize);
        let down = size.saturating_sub(available);
        let is_overdue = down > 0 && alarm.is_due(still_since + facts.deadline);
        round.is_over = !pods.iter().any(|it| it.is_stale) && (down == 0 || is_overdue);
        self.is_busy = !round.is_over && (permit.is_some() || down > 0);
        let occurrence = round.began.0.to_string();

        plan.hold = wait.or((!round.is_over).then(|| Hold::Turn.open_ended()));
        let at_once = facts.settings.turns.max_parallel.map_or(1, |it| it.of(u32::try_from(size).unwrap_or(u32::MAX)));
        let mut room = at_once.saturating_sub(down);
        if let Some(cause) = failure(pods, is_overdue) {
            plan.notices.push(notices::evictions_halted(&round.changes, &cause, &occurrence, names));
            (plan.hold, room) = (wait.or(Some(Hold::Halted.open_ended())), 0);
        }
        plan.notices.extend(self.has_evicted.then(|| notices::evictions_begun(&round.changes, &occurrence)));
        let Some(permit) = permit else { return plan };
        if let Some(FailedEviction { pod, failure, next_try, .. }) = &self.setback {
            let is_unready = pods.iter().any(|it| it.pod.name == pod && !it.pod.is_ready());
            let unready = is_unready.then_some(pod.as_str());
            plan.notices.extend(notices::eviction_failed(&permit.changes, failure, unready, &occurrence, names));
            plan.hold =
                plan.hold.filter(|_| failure.asked_wait().is_zero()).or(Some(Hold::DisruptionBudget.open_ended()));
            if !alarm.is_due(*next_try) {
                return plan;
            }
        }
        plan.commands = self.choose(pods, room);
        plan
    }

    /// A replacement must first have been Ready for `reroll/settle`.
    fn is_available(
        &self,
        Candidate { pod, is_stale, .. }: &Candidate<'_>,
        settings: &Settings,
        alarm: &mut Alarm,
    ) -> bool {
        let stays = !pod.is_terminating && !self.leaving.contains_key(pod.name);
        stays && pod.ready_since.is_some_and(|since| *is_stale || alarm.is_due(since + settings.turns.settle))
    }

    fn note_progress(&mut self, available: usize, now: Time) -> Time {
        self.progress.take_if(|(before, _)| *before != available);
        self.progress.get_or_insert((available, now)).1
    }

    /// Begins a round for a new change. Returns the hold if that must wait.
    fn begin(
        &mut self,
        permit: &EvictionPermit,
        facts: &EvictionFacts<'_>,
        still_since: Time,
        alarm: &mut Alarm,
    ) -> Option<Held> {
        let last = self.round.clone().unwrap_or(EvictionRound { is_over: true, ..EvictionRound::default() });
        if !last.is_over && last.checksum == permit.edit.checksum {
            return None;
        }
        let (interval, streak) = (facts.settings.min_interval, Streak { count: last.streak, earlier: last.earlier });
        let previous = PreviousRollout { time: last.began, checksum: &last.checksum, streak };
        let streak = self.round.is_some().then(|| Streak::after(previous, &permit.edit, interval));
        let Streak { count: streak, earlier } = streak.unwrap_or_default();
        let backoff = restart_loop::back_off(streak).unwrap_or_default();
        let until = last.began + interval.max(backoff);
        if self.round.is_some() && !alarm.is_due(until) {
            let hold = if backoff > interval { Hold::RestartLoop } else { Hold::MinInterval };
            return Some(hold.until(until));
        }
        // A pod that is on its way out may or may not have its replacement among the others.
        if last.is_over && facts.replicas.is_none() && facts.pods.iter().any(|it| it.pod.is_terminating) {
            return Some(Hold::Turn.open_ended());
        }
        let awaits_a_pod = !last.is_over && alarm.now < still_since + facts.deadline;
        let size = if awaits_a_pod { last.size } else { facts.pods.len() };
        let (checksum, changes) = (permit.edit.checksum.clone(), permit.changes.clone());
        self.round = Some(EvictionRound { checksum, changes, began: alarm.now, size, streak, earlier, is_over: false });
        (self.has_evicted, self.setback, self.progress) = (false, None, None);
        None
    }

    /// A pod that is not Ready has no traffic to lose, and the change may be its cure. So it needs no `room`.
    fn choose(&mut self, pods: &[Candidate<'_>], room: usize) -> Vec<Command> {
        let due = pods.iter().filter(|it| it.is_due && !self.leaving.contains_key(it.pod.name)).map(|it| it.pod);
        let (ready, mut chosen): (Vec<_>, Vec<_>) = due.partition(Replica::is_ready);
        // From the last name down, as a StatefulSet does it.
        chosen.extend(ready.into_iter().rev().take(room));
        self.leaving.extend(chosen.iter().map(|pod| (pod.name.to_owned(), pod.uid.to_owned())));
        chosen.iter().map(|pod| Command::Evict { pod: pod.name.to_owned(), uid: pod.uid.to_owned() }).collect()
    }
}

/// Why no further Ready pod may go.
fn failure(pods: &[Candidate<'_>], is_overdue: bool) -> Option<String> {
    let mut failing = pods.iter().filter(|it| !it.is_stale && !it.pod.is_terminating && !it.pod.is_ready());
    match failing.find(|it| is_overdue || it.pod.has_crashed) {
        Some(it) => Some(format!("pod/{} has the new config, and is not Ready", it.pod.name)),
        None => is_overdue.then(|| "a pod has not been replaced".to_owned()),
    }
}
