//! What goes into the fleet, and what comes out of it.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::kept::Shard;
use crate::{
    decide::{Step, input::Wanted, outcome::Order, rule::Hold, status::ConfigStatus},
    model::{
        clock::Time,
        notice::{Notice, Reason},
        objects::Owner,
    },
    policy::{form::Form, profile::LazyProfiles},
};

pub struct FleetSettings {
    /// Keys every digest that is stored.
    pub salt: String,
    pub profiles: &'static LazyProfiles,
    pub form: Form,
    pub progress_deadline: Duration,
    /// `None` for no limit.
    pub max_rollouts: Option<usize>,
    /// When a controller first ran here. What was edited before is not its business.
    pub installed: Time,
}

/// The owner at the top of some pods' chain of controllers, or a pod that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct WorkloadKey {
    pub namespace: Arc<str>,
    pub uid: Arc<str>,
}

/// What one look at a workload gives.
#[derive(Default)]
pub struct ReconcileResult {
    /// What its Events are about.
    pub owner: Owner,
    pub orders: Vec<Order>,
    /// Without these records, the next leader would repeat the orders.
    pub store_first: Vec<Shard>,
    /// Only those that the previous look did not have.
    pub notices: Vec<Notice>,
    /// Commands that failed as they had before.
    pub failed_again: Vec<Reason>,
    /// What each named reconciler wants observed, beyond the objects that the controller watches anyway.
    pub extra_watches: Vec<(Arc<str>, Wanted)>,
    /// A source has yet to be read, so nothing was reconciled.
    pub is_waiting: bool,
    pub set_results: Vec<PodSetResult>,
}

/// What one reconciler found, and the pods that it stands for.
pub struct PodSetResult {
    pub pods: Vec<Arc<str>>,
    pub step: Step,
    pub status: ConfigStatus,
}

/// The worst that the results for one workload say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub stale_since: Option<Time>,
    pub hold: Option<Hold>,
    pub has_failed: bool,
    /// A workload has failed in its turn in the group.
    pub is_group_halted: bool,
}

impl ReconcileResult {
    pub fn summary(&self) -> Summary {
        let statuses = || self.set_results.iter().map(|set_result| &set_result.status);
        Summary {
            stale_since: statuses().filter_map(|status| status.stale_since).min(),
            hold: statuses().filter_map(|status| status.hold).min_by_key(|hold| *hold == Hold::OldTemplate),
            has_failed: statuses().any(|status| status.rollout_failed),
            is_group_halted: statuses().any(|status| status.group_halted == Some(true)),
        }
    }
}
