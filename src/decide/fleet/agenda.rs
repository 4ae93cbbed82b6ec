//! Which workload is judged next. Namespaces take turns, so that a busy one delays no other.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound,
    sync::Arc,
};

use super::terms::CaseId;
use crate::model::clock::Time;

#[derive(Default)]
pub struct Agenda {
    /// The UIDs that wait in each namespace, in order.
    queues: BTreeMap<Arc<str>, VecDeque<Arc<str>>>,
    waiting: BTreeSet<CaseId>,
    last_namespace: Arc<str>,
    alarms: BTreeMap<CaseId, Time>,
}

impl Agenda {
    pub fn add(&mut self, case: CaseId) {
        if !self.waiting.contains(&case) {
            self.queues.entry(Arc::clone(&case.namespace)).or_default().push_back(Arc::clone(&case.uid));
            self.waiting.insert(case);
        }
    }

    pub fn set_alarm(&mut self, case: &CaseId, time: Option<Time>) {
        match time {
            Some(time) => self.alarms.insert(case.clone(), time),
            None => self.alarms.remove(case),
        };
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.alarms.values().min().copied()
    }

    /// The cases of a namespace that is not ready keep their places.
    pub fn next(&mut self, is_ready: impl Fn(&str) -> bool, now: Time) -> Option<CaseId> {
        let due: Vec<_> = self.alarms.extract_if(.., |_, time| *time <= now).collect();
        for (case, _) in due {
            self.add(case);
        }
        let later = self.queues.range::<str, _>((Bound::Excluded(&*self.last_namespace), Bound::Unbounded));
        let (namespace, _) = later.chain(&self.queues).find(|(namespace, _)| is_ready(namespace))?;
        let namespace = Arc::clone(namespace);
        let queue = self.queues.get_mut(&namespace)?;
        let case = CaseId { namespace: Arc::clone(&namespace), uid: queue.pop_front()? };
        if queue.is_empty() {
            self.queues.remove(&namespace);
        }
        self.waiting.remove(&case);
        self.last_namespace = namespace;
        Some(case)
    }
}
