//! What the decision code asks to have done for the dependents, and what it hears back.

use super::{
    goal::RefreshGoal,
    ledger::{KeySet, Ledger, Pass},
};
use crate::{decide::outcome::Failure, model::objects::Owner};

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
