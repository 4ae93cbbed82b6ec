//! Decides when to stop waiting, from the verdicts of one look after another. No I/O.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use super::verdict::Verdict;

/// One look is many requests, and controllers lag behind each other. A verdict that a moment's state can cause must
/// stand for this long before it ends the wait.
const CONFIRMATION: Duration = Duration::from_secs(3);

/// What a verdict is about. Both are `None` if it is about the search for the workloads.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Subject {
    pub namespace: Option<String>,
    pub workload: Option<String>,
}

/// Why something is not live.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Obstacle {
    #[serde(flatten)]
    pub subject: Subject,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Ending {
    Live,
    Failed,
    TimedOut,
}

/// Where the wait stands after a look.
#[derive(Debug, PartialEq, Serialize)]
pub struct Standing {
    /// How it ends if it ends now.
    pub result: Ending,
    #[serde(rename = "reasons")]
    pub obstacles: Vec<Obstacle>,
}

/// Remembers since when each subject has been blocked, or has seemed live, at every look.
#[derive(Default)]
pub struct Tracker {
    since: BTreeMap<(Subject, bool), Duration>,
}

impl Tracker {
    /// `elapsed` is the time since the wait began.
    pub fn note(&mut self, verdicts: Vec<(Subject, Verdict)>, elapsed: Duration) -> Standing {
        let before = std::mem::take(&mut self.since);
        let mut is_confirmed = |subject: &Subject, is_blocked: bool| {
            let key = (subject.clone(), is_blocked);
            let since = before.get(&key).copied().unwrap_or(elapsed);
            self.since.insert(key, since);
            elapsed >= since + CONFIRMATION
        };
        let (mut failed, mut pending) = (Vec::new(), Vec::new());
        for (subject, verdict) in verdicts {
            match verdict {
                Verdict::Live => {}
                Verdict::SeemsLive if is_confirmed(&subject, false) => {}
                Verdict::SeemsLive => {
                    pending.push(Obstacle { subject, reason: "making sure that the pods stay current".into() });
                }
                Verdict::Blocked(reason) if is_confirmed(&subject, true) => failed.push(Obstacle { subject, reason }),
                Verdict::Blocked(reason) | Verdict::Waiting(reason) => pending.push(Obstacle { subject, reason }),
            }
        }
        match (failed.is_empty(), pending.is_empty()) {
            (false, _) => Standing { result: Ending::Failed, obstacles: failed },
            (true, false) => Standing { result: Ending::TimedOut, obstacles: pending },
            (true, true) => Standing { result: Ending::Live, obstacles: pending },
        }
    }
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Subject { namespace: Some(namespace), workload: Some(workload) } = &self.subject {
            write!(f, "{workload} in {namespace}: ")?;
        }
        f.write_str(&self.reason)
    }
}
