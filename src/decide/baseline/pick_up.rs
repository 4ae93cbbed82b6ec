//! Until when the running program took in some keys by itself.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::span::{ReadTime, Span};
use crate::model::clock::Time;

/// The program may have missed an edit that came this soon before it stopped taking them in.
const LAST_MOMENT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum PickUp {
    #[default]
    Never,
    Ongoing,
    Until(Time),
}

impl PickUp {
    pub fn is_never(&self) -> bool {
        *self == Self::Never
    }

    /// Notes that the program does not take them in now. If it did before, then that ended at `time`.
    pub fn end(&mut self, time: Time) {
        if *self == Self::Ongoing {
            *self = Self::Until(time);
        }
    }

    /// When the program last took them in, if it has stopped.
    pub fn last_read(self) -> Option<ReadTime> {
        let Self::Until(end) = self else { return None };
        Some(Span { from: end - LAST_MOMENT, ..Span::instant(end) }.into())
    }
}
