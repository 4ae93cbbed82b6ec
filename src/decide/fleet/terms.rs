//! What goes into the fleet, and what comes out of it.

use std::{fmt, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    decide::{
        Step,
        input::{Wanted, WatchSubject},
        outcome::Order,
        rule::Hold,
    },
    model::{
        clock::Time,
        notice::{Notice, Reason},
        objects::Owner,
        source::Source,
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
    /// When the previous leader was last at work.
    pub unattended_since: Time,
    pub started: Time,
}

/// The owner at the top of some pods' chain of controllers, or a pod that has none.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CaseId {
    pub namespace: Arc<str>,
    pub uid: Arc<str>,
}

/// What one look at a workload gives.
#[derive(Default)]
pub struct Ruling {
    /// What its Events are about.
    pub owner: Owner,
    pub orders: Vec<Order>,
    /// Without these records, the next leader would repeat the orders.
    pub store_first: Vec<RecordName>,
    /// Only those that the previous look did not have.
    pub notices: Vec<Notice>,
    /// Commands that failed as they had before.
    pub failed_again: Vec<Reason>,
    /// What each named judge wants observed, beyond the objects that the controller watches anyway.
    pub errands: Vec<(Arc<str>, Wanted)>,
    /// A source has yet to be read, so nothing was judged.
    pub is_waiting: bool,
    pub verdicts: Vec<Verdict>,
}

/// What one judge found, and the pods that it stands for.
pub struct Verdict {
    pub pods: Vec<Arc<str>>,
    pub step: Step,
    /// What it watches besides the pod, each with the version that it has judged, if it could be read.
    pub versions: Vec<(WatchSubject, Option<String>)>,
}

/// The worst that the verdicts on one workload say.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub stale_since: Option<Time>,
    pub hold: Option<Hold>,
    pub has_failed: bool,
    /// A workload has failed in its turn in the group.
    pub is_group_halted: bool,
}

impl Ruling {
    pub fn summary(&self) -> Summary {
        let steps = || self.verdicts.iter().map(|verdict| &verdict.step);
        let groups = steps().filter_map(|step| step.assessment.as_ref()?.group_turns.as_ref());
        Summary {
            stale_since: steps().filter_map(|step| step.stale_since).min(),
            hold: steps().filter_map(Step::hold).min_by_key(|hold| *hold == Hold::OldTemplate),
            has_failed: steps().any(Step::rollout_has_failed),
            is_group_halted: groups.into_iter().any(|view| view.failed.is_some()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum RecordName {
    Source(Source),
    Workload(CaseId),
}

impl fmt::Display for RecordName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(source) => source.fmt(f),
            Self::Workload(CaseId { namespace, uid }) => write!(f, "{namespace}/workload/{uid}"),
        }
    }
}
