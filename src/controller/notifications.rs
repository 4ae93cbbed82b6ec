//! Logs notices, posts them as Events, and passes each new one on to the webhook.
//!
//! Each namespace has its own queue of Events, so one that refuses them delays no other.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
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

/// A namespace has an entry for as long as a task is working off its queue.
#[derive(Clone, Default)]
pub struct EventQueues(Arc<Mutex<BTreeMap<Arc<str>, VecDeque<PendingEvent>>>>);

impl EventQueues {
    fn queues(&self) -> MutexGuard<'_, BTreeMap<Arc<str>, VecDeque<PendingEvent>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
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
        // A new leader has one of these for every workload, and a rollout's Event must not wait behind them all.
        let is_routine = |notice: &Notice| notice.reason == Reason::Watching;
        let place = if is_routine(&notice) { queue.len() } else { queue.partition_point(|it| !is_routine(&it.notice)) };
        queue.insert(place, PendingEvent { notice, about: about.clone(), time: Time::now() });
        queue.truncate(LONGEST_EVENT_QUEUE);
    }

    async fn work_off(self, namespace: Arc<str>, context: Arc<Context>) {
        let api = context.acting.within(&namespace);
        while let Some(posting) = self.next(&namespace) {
            // If the Event is there already, an earlier leader has told of this.
            if events::post(&api, &context.options.pod, &posting, EVENT_TRIES).await {
                context.webhook.tell(&namespace, posting);
            }
        }
    }

    fn next(&self, namespace: &str) -> Option<PendingEvent> {
        let mut queues = self.queues();
        let next = queues.get_mut(namespace)?.pop_front();
        if next.is_none() {
            queues.remove(namespace);
        }
        next
    }
}
