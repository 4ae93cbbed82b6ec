//! What one step found on one Lease. Orders, notices and metrics are made from this.

use super::record::Turn;
use crate::decide::{outcome::Failure, rule::Hold};

#[derive(Debug, Default)]
pub struct TurnView {
    pub lease: String,
    /// The turn of this pod, or in a group of its workload.
    pub own: Option<Turn>,
    /// In a group: the turn of another workload.
    pub ahead: Option<Turn>,
    /// A turn that has failed, whoever holds it.
    pub failed: Option<Turn>,
    /// Why the pod may not act now, if it has anything to do.
    pub hold: Option<Hold>,
    /// Why it cannot write to the Lease.
    pub failure: Option<Failure>,
}
