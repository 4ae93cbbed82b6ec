//! Which watches work, and which do not.

use std::{collections::BTreeMap, time::Duration};

use super::input::{Trouble, WatchSubject};
use crate::model::clock::Time;

/// How long a list counts as up to date when the watch after it fails. No replica waits longer for its turn.
const FRESH: Duration = Duration::from_secs(8);

/// When each subject was last read, and what has gone wrong since.
#[derive(Default)]
pub struct WatchHealth {
    heard: BTreeMap<WatchSubject, Time>,
    troubles: BTreeMap<WatchSubject, Trouble>,
}

impl WatchHealth {
    pub fn hear(&mut self, subject: WatchSubject, now: Time) {
        self.troubles.remove(&subject);
        self.heard.insert(subject, now);
    }

    pub fn fail(&mut self, subject: WatchSubject, trouble: Trouble) {
        self.troubles.insert(subject, trouble);
    }

    pub fn recover(&mut self, subject: &WatchSubject) {
        self.troubles.remove(subject);
    }

    pub fn retain(&mut self, keep: impl Fn(&WatchSubject) -> bool) {
        self.heard.retain(|subject, _| keep(subject));
        self.troubles.retain(|subject, _| keep(subject));
    }

    pub fn trouble(&self, subject: &WatchSubject) -> Option<&Trouble> {
        self.troubles.get(subject)
    }

    pub fn troubles(&self) -> impl Iterator<Item = (&WatchSubject, &Trouble)> {
        self.troubles.iter()
    }

    /// Whether what is known of `subject` may be outdated.
    pub fn is_out_of_touch(&self, subject: &WatchSubject, now: Time) -> bool {
        match self.troubles.get(subject) {
            None => false,
            Some(Trouble::Unreachable) => self.heard.get(subject).is_none_or(|heard| now >= *heard + FRESH),
            Some(_) => true,
        }
    }
}
