//! Logs notices, posts them as Events, and passes each new one on to the webhook.
//!
//! Each namespace has its own queue of Events, so one that refuses them delays no other.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tokio::task::JoinSet;

use super::{Context, pace::Pace};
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

const ROUTINE_PER_SECOND: u32 = 20;
const ROUTINE_BURST: u32 = 100;
/// Beyond this many, they would come minutes late, and are only logged.
const MOST_ROUTINE_WAITING: u32 = 1000;
const LOOKING_AGAIN: Duration = Duration::from_millis(250);

/// A new leader has one of these for every workload. They must not flood the API server, or delay another Event.
fn is_routine(notice: &Notice) -> bool {
    notice.reason == Reason::Watching
}

/// A namespace has an entry for as long as a task is working off its queue.
#[derive(Clone)]
pub struct EventQueues {
    queues: Arc<Mutex<BTreeMap<Arc<str>, VecDeque<PendingEvent>>>>,
    routine: Arc<Pace>,
    room_for_routine: Arc<Pace>,
}

impl EventQueues {
    pub fn new() -> Self {
        let pace = |burst| Arc::new(Pace::new(ROUTINE_PER_SECOND, burst));
        Self { queues: Arc::default(), routine: pace(ROUTINE_BURST), room_for_routine: pace(MOST_ROUTINE_WAITING) }
    }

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
        if is_routine(&notice) && !self.room_for_routine.try_a_turn() {
            return;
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
        while self
            .queues()
            .get(namespace)?
            .front()
            .is_some_and(|it| is_routine(&it.notice) && !self.routine.try_a_turn())
        {
            tokio::time::sleep(LOOKING_AGAIN).await;
        }
        let mut queues = self.queues();
        let next = queues.get_mut(namespace)?.pop_front();
        if next.is_none() {
            queues.remove(namespace);
        }
        next
    }
}
