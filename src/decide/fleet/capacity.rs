//! The cap on rollouts in progress. It is worked out from the workloads, so a new leader needs no record of it.

use std::collections::{BTreeSet, VecDeque};

use super::terms::CaseId;

#[derive(Default)]
pub struct Capacity {
    /// `None` for no limit.
    limit: Option<usize>,
    /// Until every workload has been looked at, rollouts of the previous leader may be unknown.
    is_surveyed: bool,
    rolling: BTreeSet<CaseId>,
    waiting: VecDeque<CaseId>,
}

impl Capacity {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn in_progress(&self) -> usize {
        self.rolling.len()
    }

    /// A further edit may be the cure for a rollout that is stuck, so a workload that is rolling always has room.
    pub fn has_room_for(&self, case: &CaseId) -> bool {
        self.limit.is_none() || self.rolling.contains(case) || self.place_of(case) < self.free()
    }

    fn place_of(&self, case: &CaseId) -> usize {
        self.waiting.iter().position(|other| other == case).unwrap_or(self.waiting.len())
    }

    fn free(&self) -> usize {
        self.limit.filter(|_| self.is_surveyed).map_or(0, |limit| limit.saturating_sub(self.rolling.len()))
    }

    pub fn note_survey(&mut self) {
        self.is_surveyed = true;
    }

    /// A workload queues behind the first of each other namespace, and so on, so that no namespace keeps the others out.
    pub fn note(&mut self, case: &CaseId, is_rolling: bool, is_waiting: bool) {
        if is_rolling {
            self.rolling.insert(case.clone());
        } else {
            self.rolling.remove(case);
        }
        if !is_waiting {
            self.waiting.retain(|other| other != case);
        } else if !self.waiting.contains(case) {
            let after_its_own =
                self.waiting.iter().rposition(|other| other.namespace == case.namespace).map_or(0, |it| it + 1);
            let mut seen = BTreeSet::new();
            let others =
                self.waiting.iter().skip(after_its_own).take_while(|other| seen.insert(&other.namespace)).count();
            self.waiting.insert(after_its_own + others, case.clone());
        }
    }

    /// Those that have been waiting, and may go now.
    pub fn admitted(&self) -> impl Iterator<Item = &CaseId> {
        self.waiting.iter().take(self.free())
    }
}
