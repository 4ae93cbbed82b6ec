//! Lets a rollout wait for a moment in which no dependent is syncing. Every such wait has an end.

use std::time::Duration;

use super::news::Activity;
use crate::{
    decide::rule::{Decision, Held, Hold},
    model::clock::Time,
};

/// How long the running program gets to answer the refresh. It is quicker than a new one, unless it hangs.
pub(super) const REFRESH_GRACE: Duration = Duration::from_secs(5);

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

    /// Holds the rollout in `decision` if it should wait. `ready_since` is when nothing else held it any more.
    pub fn apply(&mut self, decision: &mut Decision, wait: Wait, ready_since: &mut Option<Time>, now: Time) {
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
        if let Some(held) = held {
            decision.roll = false;
            decision.holds.insert(0, held);
        }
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
