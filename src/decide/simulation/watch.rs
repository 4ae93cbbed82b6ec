//! One watch of one object, which behaves as the real sidecar's does: list, watch, and after any failure list again.

use std::{ops::Range, time::Duration};

use super::{network::Outage, server::Written, time::seconds};
use crate::{
    decide::input::{Access, Trouble},
    model::clock::Time,
};

/// A watch that has been silent for this long is given up.
const DEADLINE: Duration = seconds(30);

/// What a watch brings in one tick. Writes are given by their index.
pub enum News {
    Nothing,
    Failed(Trouble),
    /// `blind_since` is `None` for the first list of this watch.
    Listed {
        write: usize,
        blind_since: Option<Time>,
    },
    Watched(Range<usize>),
}

#[derive(Default)]
pub struct Watch {
    /// The first write that it has not delivered. `None` while it has to list.
    next: Option<usize>,
    last_contact: Option<Time>,
    reported: Option<Outage>,
}

impl Watch {
    pub fn poll<T>(&mut self, writes: &[Written<T>], outage: Option<Outage>, now: Time) -> News {
        let lag = match (outage, self.next) {
            (Some(outage @ (Outage::Denied | Outage::Broken)), _) => return self.fail(outage),
            (_, None) => {
                (self.next, self.reported) = (Some(writes.len()), None);
                return News::Listed { write: writes.len() - 1, blind_since: self.last_contact.replace(now) };
            }
            (Some(Outage::Frozen), _) => {
                let has_timed_out = self.last_contact.is_some_and(|contact| now >= contact + DEADLINE);
                return if has_timed_out { self.fail(Outage::Broken) } else { News::Nothing };
            }
            (Some(Outage::Lagging(lag)), _) => lag,
            (None, _) => Duration::ZERO,
        };
        self.last_contact = Some(now);
        let first = self.next.unwrap_or_default();
        let due = writes[first..].iter().take_while(|write| write.at + lag <= now).count();
        self.next = Some(first + due);
        if due == 0 { News::Nothing } else { News::Watched(first..first + due) }
    }

    fn fail(&mut self, outage: Outage) -> News {
        self.next = None;
        if self.reported.replace(outage) == Some(outage) { News::Nothing } else { News::Failed(trouble(outage)) }
    }

    pub fn has_delivered<T>(&self, writes: &[Written<T>]) -> bool {
        self.next == Some(writes.len())
    }
}

/// How a failed request is reported.
pub fn trouble(outage: Outage) -> Trouble {
    if outage == Outage::Denied { Trouble::Denied(some_access()) } else { Trouble::Unreachable }
}

/// Which rule is missing matters only to the wording of a notice.
pub fn some_access() -> Access {
    Access { group: "", resource: "objects", name: None, verbs: "get" }
}
