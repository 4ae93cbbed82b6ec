//! What a holder does with its turn: keep it, end it, or mark it as failed. Pods and workloads go by the same steps.

use std::time::Duration;

use super::{
    queue::Queue,
    record::{Turn, TurnRecord, TurnState},
};
use crate::{decide::alarm::Alarm, model::clock::Time};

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
