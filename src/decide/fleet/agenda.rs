//! Which workload is reconciled next. Namespaces take turns, so that a busy one delays no other.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound,
    sync::Arc,
};

use super::terms::WorkloadKey;
use crate::model::clock::Time;

#[derive(Default)]
pub struct WorkQueue {
    /// The UIDs that wait in each namespace, in order.
    queues: BTreeMap<Arc<str>, VecDeque<Arc<str>>>,
    waiting: BTreeSet<WorkloadKey>,
    last_namespace: Arc<str>,
    alarms: BTreeMap<WorkloadKey, Time>,
}

impl WorkQueue {
    pub fn add(&mut self, key: WorkloadKey) {
        if !self.waiting.contains(&key) {
            self.queues.entry(Arc::clone(&key.namespace)).or_default().push_back(Arc::clone(&key.uid));
            self.waiting.insert(key);
        }
    }

    pub fn set_alarm(&mut self, key: &WorkloadKey, time: Option<Time>) {
        match time {
            Some(time) => self.alarms.insert(key.clone(), time),
            None => self.alarms.remove(key),
        };
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.alarms.values().min().copied()
    }

    /// The workloads of a namespace that is not ready keep their places.
    pub fn next(&mut self, is_ready: impl Fn(&str) -> bool, now: Time) -> Option<WorkloadKey> {
        let due: Vec<_> = self.alarms.extract_if(.., |_, time| *time <= now).collect();
        for (key, _) in due {
            self.add(key);
        }
        let later = self.queues.range::<str, _>((Bound::Excluded(&*self.last_namespace), Bound::Unbounded));
        let (namespace, _) = later.chain(&self.queues).find(|(namespace, _)| is_ready(namespace))?;
        let namespace = Arc::clone(namespace);
        let queue = self.queues.get_mut(&namespace)?;
        let key = WorkloadKey { namespace: Arc::clone(&namespace), uid: queue.pop_front()? };
        if queue.is_empty() {
            self.queues.remove(&namespace);
        }
        self.waiting.remove(&key);
        self.last_namespace = namespace;
        Some(key)
    }
}
