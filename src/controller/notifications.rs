//! Logs notices, posts them as Events, and passes each new one on to the webhook.
//!
//! Each namespace has its own queue of Events, so one that refuses them delays no other.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::task::JoinSet;

use super::Context;
use crate::{
    model::{
        clock::Time,
        meta::Owner,
        notice::{Notice, Reason},
    },
    runtime::events::{self, PendingEvent},
};

/// Beyond this the API server has been away for long, and the log has the notice.
const LONGEST_EVENT_QUEUE: usize = 4096;
/// About 10 s.
const EVENT_TRIES: usize = 5;

/// Between two routine Events, once a burst is over.
const PACE: Duration = Duration::from_millis(50);
/// How far those may get ahead of that pace.
const BURST: Duration = Duration::from_secs(5);

/// A new leader has one of these for every workload. They must not flood the API server, or delay another Event.
fn is_routine(notice: &Notice) -> bool {
    notice.reason == Reason::Watching
}

/// Returns whether a routine Event may go now. `due` is when the next one would go, with no burst.
fn take_a_turn(due: &mut Time, now: Time) -> bool {
    let may_go = *due < now + BURST;
    // The clock may have been set back.
    *due = if may_go { now.max(*due) + PACE } else { (now + BURST + PACE).min(*due) };
    may_go
}

/// A namespace has an entry for as long as a task is working off its queue.
#[derive(Clone, Default)]
pub struct EventQueues {
    queues: Arc<Mutex<BTreeMap<Arc<str>, VecDeque<PendingEvent>>>>,
    routine_due: Arc<Mutex<Time>>,
}

impl EventQueues {
    fn queues(&self) -> MutexGuard<'_, BTreeMap<Arc<str>, VecDeque<PendingEvent>>> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The next leader tells of those anyway.
    pub fn drop_the_routine(&self) {
        self.queues().values_mut().for_each(|queue| queue.retain(|it| !is_routine(&it.notice)));
    }

    pub fn is_empty(&self) -> bool {
        self.queues().is_empty()
    }

    pub(super) fn tell(
        &self,
        namespace: &Arc<str>,
        about: &Owner,
        notice: Notice,
        context: &Arc<Context>,
        tasks: &mut JoinSet<()>,
    ) {
        let (reason, workload, message) = (notice.reason.name(), about.title(), &notice.message);
        if notice.reason.is_warning() {
            tracing::warn!(reason, %namespace, workload, "{message}");
        } else {
            tracing::info!(reason, %namespace, workload, "{message}");
        }

        let mut queues = self.queues();
        let queue = queues.entry(Arc::clone(namespace)).or_insert_with(|| {
            tasks.spawn(self.clone().work_off(Arc::clone(namespace), Arc::clone(context)));
            VecDeque::new()
        });
        let place = if is_routine(&notice) { queue.len() } else { queue.partition_point(|it| !is_routine(&it.notice)) };
        queue.insert(place, PendingEvent { notice, about: about.clone(), time: Time::now() });
        queue.truncate(LONGEST_EVENT_QUEUE);
    }

    async fn work_off(self, namespace: Arc<str>, context: Arc<Context>) {
        let api = context.acting.within(&namespace);
        while let Some(posting) = self.next(&namespace).await {
            // If the Event is there already, an earlier leader has told of this.
            if events::post(&api, &context.options.pod, &posting, EVENT_TRIES).await {
                context.webhook.tell(&namespace, posting);
            }
        }
    }

    async fn next(&self, namespace: &str) -> Option<PendingEvent> {
        let has_a_turn =
            || take_a_turn(&mut self.routine_due.lock().unwrap_or_else(PoisonError::into_inner), Time::now());
        while self.queues().get(namespace)?.front().is_some_and(|it| is_routine(&it.notice) && !has_a_turn()) {
            tokio::time::sleep(PACE * 5).await;
        }
        let mut queues = self.queues();
        let next = queues.get_mut(namespace)?.pop_front();
        if next.is_none() {
            queues.remove(namespace);
        }
        next
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn routine_events_get_a_burst_and_then_a_steady_pace() {
        let (mut due, start) = (Time::EPOCH, Time::now());
        let mut turns_at = |now| (0..1000).filter(|_| take_a_turn(&mut due, now)).count();
        assert_eq!([turns_at(start), turns_at(start + Duration::from_secs(1))], [100, 20]);
        let earlier = start - Duration::from_hours(1);
        assert_eq!([turns_at(earlier), turns_at(earlier + Duration::from_secs(1))], [0, 19]);
    }
}
