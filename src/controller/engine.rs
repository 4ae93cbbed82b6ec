//! The leader's loop: reconcile one workload, start the orders and watches that it asks for, and go on to the next.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use tokio::{
    sync::{mpsc, watch},
    task::{JoinError, JoinSet},
    time::{Instant, interval, sleep, timeout},
};

use super::{
    Context, endpoints,
    metrics::WorkloadSeries,
    notifications::EventQueues,
    order_queues::OrderQueues,
    sources,
    state::{LeaderState, SharedState},
    store::RecordStore,
    tenants,
    watches::Standby,
};
use crate::{
    decide::{
        fleet::{ReconcileResult, WorkloadKey, records::Checkpoint},
        input::Wanted,
    },
    k8s::client::Api,
    model::{backoff::Backoff, clock::Time, notice::Reason},
    runtime::observers::ObserverTasks,
};

/// Decisions are in wall-clock time, which can jump, and timers are not. So this also bounds a sleep.
const TIDYING: Duration = Duration::from_secs(30);
/// Lets a patch go first, and makes one write of a burst of edits.
const SAVE_DELAY: Duration = Duration::from_millis(200);
/// A first survey changes every shard again and again.
const LONGEST_SAVE_DELAY: Duration = Duration::from_secs(10);
const READS_AT_ONCE: usize = 8;
const LAST_WRITES: Duration = Duration::from_secs(3);

pub struct LeaderLoop {
    context: Arc<Context>,
    shared: SharedState,
    store: Arc<RecordStore>,
    actions: OrderQueues,
    extra_watches: ExtraWatches,
    events: EventQueues,
    /// The title of each workload in which something is amiss, and what the metrics say of it.
    summaries: BTreeMap<WorkloadKey, (String, WorkloadSeries)>,
    tasks: JoinSet<()>,
    reads: JoinSet<()>,
    /// Each has one task at most.
    check: JoinSet<()>,
    save: JoinSet<()>,
}

impl LeaderLoop {
    /// `checkpoint` is the previous leader's.
    pub async fn start(context: Arc<Context>, standby: Standby, store: RecordStore, checkpoint: Checkpoint) -> Self {
        let Standby { shared, watches: mut tasks } = standby;
        shared.peek(|state| {
            state.watches.renew();
            state.fleet.take_over(checkpoint, Time::now());
        });
        store.load(&shared).await;
        tasks.spawn(tenants::publish(Arc::clone(&context), shared.clone()));
        context.replica.set_leader(Some((shared.clone(), Arc::clone(&context))));
        let store = Arc::new(store);
        Self {
            actions: OrderQueues::new(context.acting.clone(), Arc::clone(&store), shared.clone()),
            extra_watches: ExtraWatches::default(),
            events: EventQueues::new(),
            summaries: BTreeMap::new(),
            reads: JoinSet::new(),
            check: JoinSet::new(),
            save: JoinSet::new(),
            context,
            shared,
            store,
            tasks,
        }
    }

    /// Returns only if one of its tasks panics.
    pub async fn run(&mut self) {
        let (shared, mut tidying) = (self.shared.clone(), interval(TIDYING));
        loop {
            let has_reconciled = shared.peek(|state| self.work(state));
            let alarm = shared.peek(|state| state.fleet.next_alarm());
            let ended = tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next() => ended,
                Some(ended) = self.reads.join_next() => ended,
                Some(ended) = self.check.join_next() => ended,
                Some(ended) = self.save.join_next() => ended,
                _ = tidying.tick() => {
                    shared.peek(|state| state.fleet.tidy(Time::now()));
                    let (store, shared) = (Arc::clone(&self.store), shared.clone());
                    self.tasks.spawn(async move { store.verify(&shared).await });
                    Ok(())
                }
                // Between two workloads, the watches and the orders get their turn.
                () = tokio::task::yield_now(), if has_reconciled => Ok(()),
                () = shared.changed(), if !has_reconciled => Ok(()),
                () = sleep(alarm.map_or(TIDYING, |alarm| alarm.since(Time::now()))), if !has_reconciled => Ok(()),
            };
            if ended.as_ref().is_err_and(JoinError::is_panic) {
                return;
            }
        }
    }

    /// Returns whether there was a workload to reconcile.
    fn work(&mut self, state: &mut LeaderState) -> bool {
        let LeaderState { fleet, watches, .. } = state;
        let mut next = fleet.next(|namespace| watches.are_live_in(namespace), Time::now());
        if next.is_none() && watches.have_started() {
            self.context.replica.note_a_leader();
            fleet.note_survey(watches.are_all_known(), Time::now());
            next = fleet.next(|namespace| watches.are_live_in(namespace), Time::now());
        }
        if let Some(key) = &next {
            // A fault that one workload brings out must not cost the others their controller.
            let result = catch_unwind(AssertUnwindSafe(|| fleet.reconcile(key, Time::now()))).unwrap_or_else(|_| {
                tracing::error!(workload = ?key, "reconciling this workload panicked. Please report this bug.");
                self.context.metrics.count(Reason::SidecarFault);
                fleet.retry_after_a_panic(key, Time::now());
                None
            });
            self.follow_up(key, result, state);
        }
        self.start_chores(state);
        self.context.metrics.publish(Some(&state.fleet));
        next.is_some()
    }

    /// `result` is `None` if the workload is not served.
    fn follow_up(&mut self, key: &WorkloadKey, result: Option<ReconcileResult>, state: &mut LeaderState) {
        state.tenants.note(key, result.as_ref());
        let mut result = result.unwrap_or_default();
        for order in std::mem::take(&mut result.orders) {
            self.tasks.spawn(self.actions.task(key, order, &result.store_first, &state.fleet));
        }
        for write in std::mem::take(&mut result.copy_writes) {
            self.tasks.spawn(self.actions.copy_task(key, write));
        }
        let wanted = std::mem::take(&mut result.extra_watches);
        self.extra_watches.follow(key, wanted, &self.context.extra_watching, &self.shared, &mut self.tasks);
        if result.lists_helm_releases {
            let api = self.context.acting.within(&key.namespace);
            self.tasks.spawn(sources::list_helm_releases(api, self.shared.clone()));
        }
        if result.is_waiting {
            return;
        }
        self.publish(key, &result);
        for notice in result.notices {
            self.events.tell(&key.namespace, &result.owner, notice, &self.context, &mut self.tasks);
        }

        for request in state.status_requests.extract_if(.., |request| request.key == *key) {
            let pod_set = result.statuses.iter().find(|pod_set| pod_set.pods.iter().any(|pod| **pod == request.pod));
            let page = match pod_set.zip(state.fleet.version_of(&key.namespace, &request.pod)) {
                Some((pod_set, version)) => endpoints::pod_page(&pod_set.status, &version),
                None => endpoints::not_served(),
            };
            let _ = request.answer.send(page);
        }
    }

    fn publish(&mut self, key: &WorkloadKey, result: &ReconcileResult) {
        for reason in result.notices.iter().map(|notice| notice.reason).chain(result.failed_again.iter().copied()) {
            self.context.metrics.count(reason);
        }
        let (title, before) =
            self.summaries.remove(key).unwrap_or_else(|| (result.owner.title(), WorkloadSeries::default()));
        if let Some(outcome) = result.not_done {
            self.context.metrics.count_a_dry_run(&key.namespace, &title, outcome);
        }
        let summary = WorkloadSeries::of(result);
        if summary != before {
            self.context.metrics.replace(&key.namespace, &title, &before, &summary);
        }
        if summary != WorkloadSeries::default() {
            self.summaries.insert(key.clone(), (title, summary));
        }
    }

    /// Starts the reads, the check and the writes to the store that are due.
    fn start_chores(&mut self, state: &mut LeaderState) {
        while self.reads.len() < READS_AT_ONCE {
            let unread = state.fleet.next_unread();
            if unread.is_empty() {
                break;
            }
            let (context, shared) = (Arc::clone(&self.context), self.shared.clone());
            self.reads.spawn(async move { sources::read(unread, &context, &shared).await });
        }
        for (copy, last) in std::mem::take(&mut state.deleted_copies) {
            let namespace = copy.namespace.clone().unwrap_or_default();
            let pods = state.fleet.pods_pinned_to(&namespace, &copy.clone().seen_from(Some(&namespace)));
            self.tasks.spawn(self.actions.restoration(&namespace, copy, last, pods));
        }
        let longest_waiting =
            state.unchecked.iter().min_by_key(|(_, check)| check.since).map(|(source, _)| source.clone());
        if let Some((source, check)) =
            longest_waiting.filter(|_| self.check.is_empty()).and_then(|it| state.unchecked.remove_entry(&it))
        {
            let shared = self.shared.clone();
            self.check.spawn(async move { sources::check_source(source, check, &shared).await });
        }
        if self.save.is_empty() && state.fleet.shards.unsaved().len() > 0 {
            let (store, shared) = (Arc::clone(&self.store), self.shared.clone());
            self.save.spawn(async move {
                let mut backoff = Backoff::default();
                let began = Instant::now();
                sleep(SAVE_DELAY).await;
                while began.elapsed() < LONGEST_SAVE_DELAY && shared.peek(|state| state.fleet.is_surveying()) {
                    sleep(SAVE_DELAY).await;
                }
                while !store.save_all(&shared).await {
                    sleep(backoff.next_wait()).await;
                }
            });
        }
    }

    /// Lets the last records and Events get out. It takes no time if none is waiting.
    pub async fn wind_down(self) -> Checkpoint {
        self.events.drop_the_routine();
        let writes = async {
            self.store.save_all(&self.shared).await;
            while !self.events.is_empty() {
                sleep(SAVE_DELAY / 10).await;
            }
        };
        let _ = timeout(LAST_WRITES, writes).await;
        self.shared.peek(|state| state.fleet.shards.checkpoint())
    }
}

impl Drop for LeaderLoop {
    fn drop(&mut self) {
        self.context.replica.set_leader(None);
        self.context.metrics.publish(None);
    }
}

/// What single workloads want observed beyond the scope's objects, such as a group's Lease. To drop a sender ends its task.
#[derive(Default)]
struct ExtraWatches(BTreeMap<WorkloadKey, watch::Sender<Wanted>>);

impl ExtraWatches {
    /// `wanted` is all that the workload wants now.
    fn follow(&mut self, key: &WorkloadKey, wanted: Wanted, api: &Api, shared: &SharedState, tasks: &mut JoinSet<()>) {
        if wanted == Wanted::default() {
            self.0.remove(key);
            return;
        }
        let sender = self.0.entry(key.clone()).or_insert_with(|| {
            let (sender, receiver) = watch::channel(Wanted::default());
            tasks.spawn(run_extra_watches(key.clone(), receiver, api.within(&key.namespace), shared.clone()));
            sender
        });
        sender.send_replace(wanted);
    }
}

async fn run_extra_watches(key: WorkloadKey, mut wanted: watch::Receiver<Wanted>, api: Api, shared: SharedState) {
    let (sender, mut observations) = mpsc::channel(4);
    let mut observers = ObserverTasks::new(Some(api), sender, None, &key.uid);
    loop {
        tokio::select! {
            changed = wanted.changed() => match changed {
                Ok(()) => observers.follow(wanted.borrow_and_update().clone()),
                Err(_) => return,
            },
            Some(observation) = observations.recv() => {
                shared.with(|state| state.fleet.tell(&key, observation, Time::now()));
            }
            panic = observers.panicked() => std::panic::resume_unwind(panic.into_panic()),
        }
    }
}
