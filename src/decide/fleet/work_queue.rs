//! Which workload is reconciled next, and which may start a rollout under the cap on rollouts in progress.
//!
//! In both, namespaces take turns, so that a busy one delays no other. A new leader surveys them one after another,
//! so that each is served as early as can be.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound,
    sync::Arc,
};

use serde::{Deserialize, Serialize};

use super::{WorkloadKey, workload::WorkloadView};
use crate::{
    decide::output::Alarm,
    model::{clock::Time, digest::Digest},
    workload::Workload,
};

/// The UIDs that wait in each namespace, in order.
type Queues = BTreeMap<Arc<str>, VecDeque<Arc<str>>>;

/// The workloads that wait to be reconciled, now or at a later time.
#[derive(Default)]
pub struct WorkQueue {
    queues: Queues,
    waiting: BTreeSet<WorkloadKey>,
    last_namespace: Arc<str>,
    alarms: BTreeMap<WorkloadKey, Time>,
    alarms_in_order: BTreeSet<(Time, WorkloadKey)>,
    survey: Option<Survey>,
}

/// A new leader's first look at every workload.
#[derive(Default)]
struct Survey {
    /// The namespaces that take turns already. The workloads of the others wait in `ahead`.
    reached: BTreeSet<Arc<str>>,
    ahead: Queues,
    /// The one that was reached last, and how many of its workloads have yet to get their first look.
    current: Option<(Arc<str>, usize)>,
}

impl WorkQueue {
    pub fn begin_a_survey(&mut self) {
        self.survey = Some(Survey::default());
    }

    pub fn end_the_survey(&mut self) {
        self.queues.extend(self.survey.take().into_iter().flat_map(|survey| survey.ahead));
    }

    /// Lets the namespace take turns now, however far the survey has got.
    pub fn hurry(&mut self, namespace: &str) {
        if let Some(survey) = self.survey.as_mut().filter(|survey| !survey.reached.contains(namespace)) {
            survey.reached.insert(namespace.into());
            self.queues.extend(survey.ahead.remove_entry(namespace));
        }
    }

    pub fn is_surveying(&self) -> bool {
        self.survey.is_some()
    }

    pub fn namespace_under_survey(&self) -> Option<&str> {
        Some(&self.survey.as_ref()?.current.as_ref()?.0)
    }

    pub fn add(&mut self, key: WorkloadKey) {
        if !self.waiting.contains(&key) {
            let queues = match &mut self.survey {
                Some(survey) if !survey.reached.contains(&key.namespace) => &mut survey.ahead,
                _ => &mut self.queues,
            };
            queues.entry(Arc::clone(&key.namespace)).or_default().push_back(Arc::clone(&key.uid));
            self.waiting.insert(key);
        }
    }

    pub fn add_all<'a>(&mut self, keys: impl Iterator<Item = &'a WorkloadKey>) {
        for key in keys {
            self.add(key.clone());
        }
    }

    pub fn has_any_in(&self, namespace: &str) -> bool {
        self.queues.contains_key(namespace) || self.survey.as_ref().is_some_and(|it| it.ahead.contains_key(namespace))
    }

    pub fn set_alarm(&mut self, key: &WorkloadKey, time: Option<Time>) {
        if let Some(earlier) = self.alarms.remove(key) {
            self.alarms_in_order.remove(&(earlier, key.clone()));
        }
        if let Some(time) = time {
            self.alarms.insert(key.clone(), time);
            self.alarms_in_order.insert((time, key.clone()));
        }
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.alarms_in_order.first().map(|(time, _)| *time)
    }

    /// The workloads of a namespace that is not ready keep their places.
    pub fn next(&mut self, is_ready: impl Fn(&str) -> bool, now: Time) -> Option<WorkloadKey> {
        while let Some((_, key)) = self.alarms_in_order.first().filter(|(time, _)| *time <= now).cloned() {
            self.set_alarm(&key, None);
            self.add(key);
        }
        self.go_on_with_the_survey(&is_ready);
        let later = self.queues.range::<str, _>((Bound::Excluded(&*self.last_namespace), Bound::Unbounded));
        let (namespace, _) = later.chain(&self.queues).find(|(namespace, _)| is_ready(namespace))?;
        let namespace = Arc::clone(namespace);
        let queue = self.queues.get_mut(&namespace)?;
        let key = WorkloadKey { namespace: Arc::clone(&namespace), uid: queue.pop_front()? };
        if queue.is_empty() {
            self.queues.remove(&namespace);
        }
        self.waiting.remove(&key);
        if let Some(Survey { current, .. }) = &mut self.survey {
            current.take_if(|(surveyed, left)| {
                *left -= usize::from(*surveyed == namespace);
                *left == 0
            });
        }
        self.last_namespace = namespace;
        Some(key)
    }

    fn go_on_with_the_survey(&mut self, is_ready: impl Fn(&str) -> bool) {
        let Some(survey) = &mut self.survey else { return };
        if survey.current.as_ref().is_some_and(|(namespace, _)| is_ready(namespace)) {
            return;
        }
        let next = survey.ahead.iter().find(|(namespace, _)| is_ready(namespace));
        survey.current = next.map(|(namespace, queue)| (Arc::clone(namespace), queue.len()));
        if let Some((namespace, _)) = survey.current.clone() {
            self.hurry(&namespace);
        }
    }
}

/// A rollout that the controller began. It keeps its place for as long as it makes progress.
///
/// That goes by the controller's clock and deadline alone, so no time that is written on a workload holds up another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CountedRollout {
    /// The workload's rollout mark before the patch.
    before: Digest,
    /// The most pods that have been updated, and the fewest that have been left to replace. A pod that only goes in
    /// and out of Ready is no progress.
    best: (u32, u32),
    progressed: Time,
}

impl CountedRollout {
    pub fn new(workload: &Workload, now: Time) -> Self {
        Self { before: workload.rollout_mark(), best: (0, u32::MAX), progressed: now }
    }

    /// Call it once the patch is no longer on its way.
    pub fn is_in_progress(&mut self, view: &WorkloadView<'_>, alarm: &mut Alarm) -> bool {
        let Some(workload) = &view.workload else { return false };
        if workload.rollout_mark() == self.before || workload.is_complete(alarm.now) {
            return false;
        }
        // The restart of an Argo Rollout shows in no count of its status.
        let restart = workload.restart_in_progress(alarm.now);
        let to_restart = view.pods.iter().filter(|pod| restart > Some(pod.created)).count();
        let left = workload.old_pods().max(to_restart.try_into().unwrap_or(u32::MAX));
        let best = (workload.status.updated_replicas.max(self.best.0), left.min(self.best.1));
        if workload.is_observed() && best != self.best {
            (self.best, self.progressed) = (best, alarm.now);
        }
        !alarm.is_due(self.progressed + view.settings.progress_deadline)
    }
}

/// The cap on rollouts in progress.
#[derive(Default)]
pub struct Capacity {
    /// `None` for no limit.
    limit: Option<usize>,
    /// Until every workload has been looked at, rollouts of the previous leader may be unknown.
    is_surveyed: bool,
    rolling: BTreeSet<WorkloadKey>,
    waiting: VecDeque<WorkloadKey>,
}

impl Capacity {
    pub fn new(limit: Option<usize>) -> Self {
        Self { limit, ..Self::default() }
    }

    pub fn in_progress(&self) -> usize {
        self.rolling.len()
    }

    /// A further edit may be the cure for a rollout that is stuck, so a workload that is rolling always has room.
    pub fn has_room_for(&self, key: &WorkloadKey) -> bool {
        self.limit.is_none() || self.rolling.contains(key) || self.place_of(key) < self.free()
    }

    fn place_of(&self, key: &WorkloadKey) -> usize {
        self.waiting.iter().position(|other| other == key).unwrap_or(self.waiting.len())
    }

    fn free(&self) -> usize {
        self.limit.filter(|_| self.is_surveyed).map_or(0, |limit| limit.saturating_sub(self.rolling.len()))
    }

    pub fn note_survey(&mut self) {
        self.is_surveyed = true;
    }

    /// A workload queues behind the first of each other namespace, and so on, so that no namespace keeps the others out.
    pub fn note(&mut self, key: &WorkloadKey, is_rolling: bool, is_waiting: bool) {
        if is_rolling {
            self.rolling.insert(key.clone());
        } else {
            self.rolling.remove(key);
        }
        if !is_waiting {
            self.waiting.retain(|other| other != key);
        } else if !self.waiting.contains(key) {
            let after_its_own =
                self.waiting.iter().rposition(|other| other.namespace == key.namespace).map_or(0, |it| it + 1);
            let mut seen = BTreeSet::new();
            let others =
                self.waiting.iter().skip(after_its_own).take_while(|other| seen.insert(&other.namespace)).count();
            self.waiting.insert(after_its_own + others, key.clone());
        }
    }

    /// Those that have been waiting, and may go now.
    pub fn admitted(&self) -> impl Iterator<Item = &WorkloadKey> {
        self.waiting.iter().take(self.free())
    }
}
