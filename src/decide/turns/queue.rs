//! One Lease as one sidecar knows it: who has a turn, who has gone silent, and when to write to it.
//!
//! A holder keeps its turn, ends it, or marks it as failed. Pods and workloads go by the same steps, in [`Probation`].

use std::{collections::BTreeMap, time::Duration};

use super::{
    TurnView,
    record::{LeaseWrite, ObservedLease, Turn, TurnRecord, TurnState},
};
use crate::{
    decide::{
        orders::Acting,
        output::{Alarm, Command, Failure, Order, Outcome, Precondition},
        rule,
    },
    model::{backoff, clock::Time, meta::Owner},
};

/// A holder writes at least this often. A turn with the default `reroll/settle` ends before it needs to.
const RENEWAL: Duration = Duration::from_secs(12);
/// A holder that has not written for this long may be gone.
const SILENCE: Duration = Duration::from_secs(30);

pub struct Queue {
    pub lease: String,
    /// `None` until it has been read.
    observed: Option<ObservedLease>,
    /// When each turn last changed, by the holder's UID and by this sidecar's clock.
    heard: BTreeMap<String, Time>,
    /// The watch has failed since the last reading.
    is_blind: bool,
    /// Counts the versions, to draw a new place in the queue for each.
    round: u32,
    writing: Writing,
}

/// The tries to replace the current version.
#[derive(Default)]
struct Writing {
    wanted_since: Option<Time>,
    /// The round in which the write that is under way was sent.
    in_flight: Option<u32>,
    tries: u32,
    next_try: Option<Time>,
    /// The latest failure, unless another write merely came first.
    failure: Option<Failure>,
}

/// A record that this sidecar wants on the Lease.
pub struct Proposal {
    pub record: TurnRecord,
    /// How many sidecars may want to write at the same moment.
    pub rivals: u32,
    pub precondition: Option<Precondition>,
}

impl Queue {
    pub fn new(lease: String) -> Self {
        Self { lease, observed: None, heard: BTreeMap::new(), is_blind: false, round: 0, writing: Writing::default() }
    }

    pub fn observe(&mut self, lease: ObservedLease, now: Time) {
        let before = self.observed.take();
        // If the API server was away, no holder could write. Each gets its time again.
        let was_blind = std::mem::take(&mut self.is_blind);
        let is_unchanged = |turn: &Turn| before.as_ref().is_some_and(|before| before.record.turns.contains(turn));
        let heard = |turn: &Turn| self.heard.get(&turn.uid).copied().filter(|_| !was_blind && is_unchanged(turn));
        self.heard = lease.record.turns.iter().map(|turn| (turn.uid.clone(), heard(turn).unwrap_or(now))).collect();
        if before.is_none_or(|before| before.version != lease.version) {
            self.round = self.round.wrapping_add(1);
            self.writing.wanted_since = None;
            if self.writing.failure.is_none() {
                (self.writing.tries, self.writing.next_try) = (0, None);
            }
        }
        self.observed = Some(lease);
    }

    pub fn lose_sight(&mut self) {
        self.is_blind = true;
    }

    /// `None` until the Lease has been read.
    pub fn record(&self) -> Option<&TurnRecord> {
        self.observed.as_ref().map(|lease| &lease.record)
    }

    /// Whether the turn has not changed for `time`.
    pub fn is_unchanged_for(&self, turn: &Turn, time: Duration, alarm: &mut Alarm) -> bool {
        self.heard.get(&turn.uid).is_some_and(|heard| alarm.is_due(*heard + time))
    }

    pub fn is_silent(&self, turn: &Turn, alarm: &mut Alarm) -> bool {
        !self.is_blind && self.is_unchanged_for(turn, SILENCE, alarm)
    }

    fn needs_renewal(&self, turn: &Turn, alarm: &mut Alarm) -> bool {
        self.is_unchanged_for(turn, RENEWAL, alarm)
    }

    /// A view with no turns in it yet.
    pub fn view(&self) -> TurnView {
        TurnView { lease: self.lease.clone(), failure: self.writing.failure.clone(), ..TurnView::default() }
    }

    /// The order to write `proposal`, once that is due. Call it at each step.
    ///
    /// Rivals wait for different times, and each new version makes them all begin again. So few writes collide, however
    /// many sidecars wait.
    pub fn propose(
        &mut self,
        proposal: Option<Proposal>,
        owner: Owner,
        acting: &Acting,
        alarm: &mut Alarm,
    ) -> Option<Order> {
        let writing = &mut self.writing;
        let (Some(Proposal { record, rivals, precondition }), Some(observed)) = (proposal, &self.observed) else {
            (writing.wanted_since, writing.failure) = (None, None);
            return None;
        };
        let delay = rule::stagger(rivals, acting.jitter(self.round)) / 2;
        let due = *writing.wanted_since.get_or_insert(alarm.now) + delay;
        if writing.in_flight.is_some() || !alarm.is_due(due.max(writing.next_try.unwrap_or_default())) {
            return None;
        }
        writing.in_flight = Some(self.round);
        let write = LeaseWrite { lease: self.lease.clone(), replaces: observed.version.clone(), record, owner };
        Some(Order {
            command: Command::WriteLease(write),
            preconditions: Vec::from_iter(precondition),
            spares: Vec::new(),
        })
    }

    /// Takes the outcome of a write. What it wrote counts only once the watch shows it.
    pub fn finish(&mut self, outcome: Outcome, acting: &Acting, now: Time) {
        let writing = &mut self.writing;
        let Some(round) = writing.in_flight.take() else { return };
        writing.failure = outcome.err().filter(|failure| *failure != Failure::Outdated);
        if writing.failure.is_some() || round == self.round {
            writing.tries = writing.tries.saturating_add(1);
            let asked_to_wait = writing.failure.as_ref().map_or(Duration::ZERO, Failure::asked_wait);
            writing.next_try = Some(now + backoff::after(writing.tries, acting.jitter(round)).max(asked_to_wait));
        }
    }
}

/// How the holder is doing now.
#[derive(Debug, PartialEq)]
pub enum HolderHealth {
    /// The change is still on its way.
    Busy,
    /// The turn ends if this lasts for so long.
    Well(Duration),
    Broken(String),
}

/// What the holder should write.
#[derive(Debug, PartialEq)]
pub enum Move {
    Renew,
    Release,
    Fail(String),
    Retry,
}

/// What has been seen of the holder during one turn.
#[derive(Default)]
pub struct Probation {
    well_since: Option<Time>,
    /// Kept until the Lease shows it, even if the cause passes meanwhile.
    failure: Option<String>,
}

impl Probation {
    /// `None` if there is nothing to write now.
    pub fn next_move(&mut self, turn: &Turn, health: HolderHealth, queue: &Queue, alarm: &mut Alarm) -> Option<Move> {
        let mut has_settled = false;
        match health {
            HolderHealth::Well(settle) => {
                has_settled = alarm.is_due(*self.well_since.get_or_insert(alarm.now) + settle);
            }
            HolderHealth::Busy => self.well_since = None,
            HolderHealth::Broken(cause) => {
                self.well_since = None;
                self.failure.get_or_insert(cause);
            }
        }
        self.failure.take_if(|_| turn.failure().is_some());
        match &self.failure {
            Some(cause) => Some(Move::Fail(cause.clone())),
            // A release can go on failing to be confirmed, and the holder must not fall silent meanwhile.
            None if queue.needs_renewal(turn, alarm) => Some(Move::Renew),
            None => has_settled.then_some(Move::Release),
        }
    }
}

impl Move {
    /// `turn` is the holder's, with the config that it has failed on or is to retry.
    pub fn apply(self, record: TurnRecord, turn: Turn) -> TurnRecord {
        match self {
            Self::Renew => record.with(Turn { renewals: turn.renewals.wrapping_add(1), ..turn }),
            Self::Release => record.without(&turn.uid),
            Self::Fail(cause) => record.with(Turn { state: TurnState::Failed(cause), ..turn }),
            Self::Retry => record.with_new(Turn { state: TurnState::Retrying, ..turn }),
        }
    }
}
