//! The leader's loop: judge one workload, start what its ruling asks for, and go on to the next.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    time::Duration,
};

use tokio::{
    task::{JoinError, JoinSet},
    time::{interval, sleep, timeout},
};

use super::{
    actions::Actions,
    context::Context,
    errands::Errands,
    events::Outbox,
    feeds,
    site::{self, Served},
    sources,
    state::{Shared, State},
    store::Store,
    topics::{Feeds, Topic},
};
use crate::{
    argocd::profile::PROFILES,
    decide::fleet::{
        Fleet,
        kept::Checkpoint,
        terms::{CaseId, FleetSettings, Ruling, Summary},
    },
    model::{backoff::Backoff, clock::Time, notice::Reason},
};

/// Decisions are in wall-clock time, which can jump, and timers are not. So this also bounds a sleep.
const TIDYING: Duration = Duration::from_secs(30);
/// Lets a patch go first, and makes one write of a burst of edits.
const SAVE_DELAY: Duration = Duration::from_millis(200);
const READS_AT_ONCE: usize = 8;
const LAST_WRITES: Duration = Duration::from_secs(3);

pub struct Engine {
    context: Arc<Context>,
    shared: Shared,
    store: Arc<Store>,
    actions: Actions,
    errands: Errands,
    outbox: Outbox,
    /// The title of each workload in which something is amiss, and what the metrics say of it.
    summaries: BTreeMap<CaseId, (String, Summary)>,
    tasks: JoinSet<()>,
    reads: JoinSet<()>,
    /// Each has one task at most.
    check: JoinSet<()>,
    save: JoinSet<()>,
}

impl Engine {
    /// `checkpoint` is the previous leader's.
    pub async fn start(context: Arc<Context>, store: Store, checkpoint: Checkpoint) -> Self {
        let options = &context.options;
        let settings = FleetSettings {
            salt: store.salt().to_owned(),
            profiles: &PROFILES,
            form: options.form(),
            progress_deadline: options.progress_deadline,
            max_rollouts: options.max_rollouts,
            installed: context.installed.get().copied().unwrap_or(store.installed()),
        };
        let topics = Topic::all(options);
        let shared = Shared::new(Fleet::new(settings, options.scope.at_first(), checkpoint), Feeds::new(&topics));
        store.load(&shared).await;

        let mut tasks = JoinSet::new();
        for topic in topics {
            let (context, shared) = (Arc::clone(&context), shared.clone());
            tasks.spawn(async move { feeds::follow(topic, &context, &shared).await });
        }
        let served = Served {
            namespaces: None,
            watches_all: options.watches_all,
            reads_secrets: options.reads_secrets,
            progress_deadline: Some(options.progress_deadline),
        };
        context.desk.set_leader(Some((shared.clone(), served)));
        let store = Arc::new(store);
        Self {
            actions: Actions::new(context.acting.clone(), Arc::clone(&store), shared.clone()),
            errands: Errands::default(),
            outbox: Outbox::default(),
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
            let has_judged = shared.peek(|state| self.work(state));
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
                () = tokio::task::yield_now(), if has_judged => Ok(()),
                () = shared.changed(), if !has_judged => Ok(()),
                () = sleep(alarm.map_or(TIDYING, |alarm| alarm.since(Time::now()))), if !has_judged => Ok(()),
            };
            if ended.as_ref().is_err_and(JoinError::is_panic) {
                return;
            }
        }
    }

    /// Returns whether there was a workload to judge.
    fn work(&mut self, state: &mut State) -> bool {
        let State { fleet, feeds, .. } = state;
        let mut next = fleet.next(|namespace| feeds.are_live_in(namespace), Time::now());
        if next.is_none() && feeds.have_started() {
            fleet.note_survey(feeds.are_all_known(), Time::now());
            next = fleet.next(|namespace| feeds.are_live_in(namespace), Time::now());
        }
        if let Some(case) = &next {
            // A fault that one workload brings out must not cost the others their controller.
            let ruling = catch_unwind(AssertUnwindSafe(|| fleet.judge(case, Time::now()))).unwrap_or_else(|_| {
                tracing::error!(?case, "judging this workload panicked. Please report this bug.");
                self.context.metrics.count(Reason::SidecarFault);
                fleet.retry_after_a_panic(case, Time::now());
                None
            });
            self.follow_up(case, ruling, state);
        }
        self.start_chores(state);
        self.context.metrics.publish(Some(&state.fleet));
        next.is_some()
    }

    /// `ruling` is `None` if the workload is not served.
    fn follow_up(&mut self, case: &CaseId, ruling: Option<Ruling>, state: &mut State) {
        let mut ruling = ruling.unwrap_or_default();
        for order in std::mem::take(&mut ruling.orders) {
            self.tasks.spawn(self.actions.task(case, order, &ruling.store_first));
        }
        let errands = std::mem::take(&mut ruling.errands);
        self.errands.follow(case, errands, &self.context.watching, &self.shared, &mut self.tasks);
        if ruling.is_waiting {
            return;
        }
        self.publish(case, &ruling);
        for notice in ruling.notices {
            self.outbox.tell(&case.namespace, &ruling.owner, notice, &self.context, &mut self.tasks);
        }

        for question in state.questions.extract_if(.., |question| question.case == *case) {
            let verdict = ruling.verdicts.iter().find(|verdict| verdict.pods.iter().any(|pod| **pod == question.pod));
            let page = match verdict.zip(state.fleet.version_of(&case.namespace, &question.pod)) {
                Some((verdict, version)) => site::pod_page(&verdict.status, version),
                None => site::not_served(),
            };
            let _ = question.answer.send(page);
        }
    }

    fn publish(&mut self, case: &CaseId, ruling: &Ruling) {
        for reason in ruling.notices.iter().map(|notice| notice.reason).chain(ruling.failed_again.iter().copied()) {
            self.context.metrics.count(reason);
        }
        let (title, before) = self.summaries.remove(case).unwrap_or_else(|| (ruling.owner.title(), Summary::default()));
        let summary = ruling.summary();
        if summary != before {
            self.context.metrics.replace(&case.namespace, &title, &before, &summary);
        }
        if summary != Summary::default() {
            self.summaries.insert(case.clone(), (title, summary));
        }
    }

    /// Starts the reads, the check and the writes to the store that are due.
    fn start_chores(&mut self, state: &mut State) {
        while self.reads.len() < READS_AT_ONCE
            && let Some(source) = state.fleet.library.next_unread()
        {
            let (context, shared) = (Arc::clone(&self.context), self.shared.clone());
            self.reads.spawn(async move { sources::read(source, &context, &shared).await });
        }
        let longest_waiting =
            state.unchecked.iter().min_by_key(|(_, check)| check.since).map(|(source, _)| source.clone());
        if let Some((source, check)) =
            longest_waiting.filter(|_| self.check.is_empty()).and_then(|it| state.unchecked.remove_entry(&it))
        {
            let shared = self.shared.clone();
            self.check.spawn(async move { sources::check(source, check, &shared).await });
        }
        if self.save.is_empty() && state.fleet.shards.unsaved().len() > 0 {
            let (store, shared) = (Arc::clone(&self.store), self.shared.clone());
            self.save.spawn(async move {
                let mut backoff = Backoff::default();
                sleep(SAVE_DELAY).await;
                while !store.save_all(&shared).await {
                    sleep(backoff.next_wait()).await;
                }
            });
        }
    }

    /// Lets the last records and Events get out. It takes no time if none is waiting.
    pub async fn wind_down(self) -> Checkpoint {
        let writes = async {
            self.store.save_all(&self.shared).await;
            while !self.outbox.is_empty() {
                sleep(SAVE_DELAY / 10).await;
            }
        };
        let _ = timeout(LAST_WRITES, writes).await;
        self.shared.peek(|state| state.fleet.shards.checkpoint())
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.context.desk.set_leader(None);
        self.context.metrics.publish(None);
    }
}
