//! What the decision code asks to have done for the dependents, and what it hears back.

use super::{
    goal::RefreshGoal,
    ledger::{Ledger, Pass},
};
use crate::{decide::outcome::Failure, model::objects::Owner};

/// Asks for the dependents to be refreshed until the ledger owes nothing for `goal`.
#[derive(Clone, Debug, PartialEq)]
pub struct WantedRefresh {
    pub goal: RefreshGoal,
    /// The stored ledger goes when this object does.
    pub owner: Owner,
    /// The pod's own copy of the ledger. It serves while there is no stored one.
    pub remembered: Ledger,
}

impl WantedRefresh {
    /// The ledger moves on as the work does, and that makes it no other task.
    pub fn is_the_same_task(&self, other: &Self) -> bool {
        self.goal == other.goal && self.owner == other.owner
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
