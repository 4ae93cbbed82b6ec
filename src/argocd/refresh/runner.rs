//! Works off the ledger: finds the Applications that each pass concerns, and asks for their refresh at a steady pace.

use std::{collections::BTreeMap, time::Duration};

use http::StatusCode;
use kube::core::params::Patch;
use tokio::{
    sync::oneshot,
    time::{Instant, sleep, timeout},
};

use super::{
    application::{self, Depth, RefreshRequest},
    listing::Listing,
    scope::RefreshScope,
};
use crate::{
    decide::{
        dependents::{
            FinishedPass, RefreshNews, Task, WantedRefresh,
            ledger::{Ledger, Pass, RefreshGoal},
        },
        input::Observation,
        output::Failure,
    },
    k8s::{
        client::Api,
        error::{ApiError, classify},
        lease::{Lease, LeaseState},
        patch,
        watch::Observer,
    },
    model::{backoff::Backoff, clock::Time, meta::Owner},
    policy::profile::LEDGER_LEASE,
};

/// A normal refresh costs repo-server a look-up in its cache, and in Git. A hard one makes it render the manifests.
const PAUSE_AFTER_NORMAL: Duration = Duration::from_millis(50);
const PAUSE_AFTER_HARD: Duration = Duration::from_millis(500);

/// How often progress is stored. After a crash, at most this much work is done again.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);

/// An internal error comes from etcd or from a webhook that is down. It may pass, or it may concern one namespace for good.
const RETRIES: usize = 5;

/// Returns once the task is done. It can be dropped at any time, and a later call goes on from the last checkpoint.
pub async fn run(observer: Observer, wanted: WantedRefresh, pod: String) {
    let mut listing = Listing::new(observer.api.clone());
    let mut runner = Runner {
        record: LedgerLease::new(observer.api.clone(), wanted.owner, pod),
        observer,
        goal: wanted.goal,
        ledger: wanted.remembered,
        last_checkpoint: Instant::now(),
        last_refusal: None,
    };
    let mut backoff = Backoff::default();
    while let Err(failure) = runner.carry_out(&wanted.task, &mut listing).await {
        let mut wait = backoff.next_wait();
        if let Failure::Unanswered(_, Some(asked_for)) = failure {
            wait = wait.max(asked_for);
        }
        // Losing a race against another shard is part of the normal course.
        if failure != Failure::Outdated {
            tracing::warn!(?failure, retry_in = ?wait, "cannot refresh Applications");
            runner.report(RefreshNews::Failed(failure)).await;
        }
        sleep(wait).await;
    }
}

struct Runner {
    observer: Observer,
    record: LedgerLease,
    goal: RefreshGoal,
    ledger: Ledger,
    last_checkpoint: Instant,
    /// Why an Application of the current pass could not be refreshed.
    last_refusal: Option<String>,
}

impl Runner {
    async fn carry_out(&mut self, task: &Task, listing: &mut Listing) -> Result<(), Failure> {
        let stored = self.wait_for_our_turn().await?;
        if let Task::NoteForLater { faulty } = task {
            self.ledger.note_held(&self.goal, faulty);
            return if stored.as_ref() == Some(&self.ledger) { Ok(()) } else { self.checkpoint().await };
        }
        self.ledger.take_on(&self.goal);
        if stored.as_ref() != Some(&self.ledger) || self.ledger.next_pass().is_some() {
            self.checkpoint().await?;
        }
        while let Some(pass) = self.ledger.next_pass().cloned() {
            self.work_off(&pass, listing).await?;
        }
        Ok(())
    }

    /// Takes over the stored ledger, and returns it, once no other shard is working on it.
    async fn wait_for_our_turn(&mut self) -> Result<Option<Ledger>, Failure> {
        loop {
            let stored = self.record.read().await?;
            if let Some(stored) = &stored {
                self.ledger.clone_from(stored);
                self.report(RefreshNews::Progress(stored.clone())).await;
            }
            if !self.record.is_held_by_another() {
                return Ok(stored);
            }
            sleep(CHECKPOINT_INTERVAL / 2).await;
        }
    }

    async fn work_off(&mut self, pass: &Pass, listing: &mut Listing) -> Result<(), Failure> {
        let scope = RefreshScope::of(&pass.keys);
        for (name, request) in self.find_the_rest(listing, &scope, pass.cursor.as_ref()).await? {
            self.refresh(name, &request).await?;
            self.checkpoint_if_due().await?;
            sleep(if request.depth == Depth::Hard { PAUSE_AFTER_HARD } else { PAUSE_AFTER_NORMAL }).await;
        }
        // The Event comes before the checkpoint. If the pod dies in between, the next one gives the same Event again.
        if let Some(pass) = self.ledger.finish_pass() {
            let finished = describe(pass, &scope, self.last_refusal.take());
            self.report(RefreshNews::Finished(finished)).await;
        }
        if let Some(refusal) = self.record.refusal.clone() {
            self.report(RefreshNews::Unrecorded(refusal)).await;
        }
        self.checkpoint().await
    }

    /// The Applications in `scope` that come after `cursor`. The list ends first, as a slow pass would outlast it.
    async fn find_the_rest(
        &mut self,
        listing: &mut Listing,
        scope: &RefreshScope,
        cursor: Option<&String>,
    ) -> Result<BTreeMap<String, RefreshRequest>, Failure> {
        let mut rest = BTreeMap::new();
        listing.rewind();
        loop {
            let page = self.keep_the_lease_during(listing.next_page()).await??;
            for application in &page.applications {
                let name = application.qualified_name();
                if let Some(depth) = scope.depth_for(application).filter(|_| Some(&name) > cursor) {
                    rest.insert(name, application.request(depth));
                }
            }
            if page.is_last {
                return Ok(rest);
            }
        }
    }

    /// A refusal that is about this one Application must not keep the others from their refresh.
    async fn refresh(&mut self, qualified_name: String, request: &RefreshRequest) -> Result<(), Failure> {
        let (namespace, name) = qualified_name.split_once('/').unwrap_or_default();
        let api = self.observer.api.clone();
        let send = || send_request(&api, namespace, name, request);
        let mut answer = self.keep_the_lease_during(send()).await?;
        for _ in 0..RETRIES {
            if !answer.as_ref().is_err_and(|error| error.is(StatusCode::INTERNAL_SERVER_ERROR)) {
                break;
            }
            sleep(CHECKPOINT_INTERVAL).await;
            answer = self.keep_the_lease_during(send()).await?;
        }
        let refusal = match answer.map_err(|error| classify(&error, application::access())) {
            Ok(()) => None,
            // It was deleted.
            Err(Failure::Outdated) => return Ok(()),
            Err(Failure::Refused(cause)) => Some(cause),
            Err(Failure::Denied(_)) if namespace != api.namespace => {
                Some("the controller's service account may not patch Applications in that namespace".to_owned())
            }
            Err(failure) => return Err(failure),
        };
        if let Some(cause) = &refusal {
            self.last_refusal = Some(format!("{qualified_name}: {}", cause.trim_end_matches('.')));
        }
        self.ledger.note_progress(qualified_name, refusal.is_some());
        Ok(())
    }

    /// A request can take longer than the other shards wait for a silent holder, so the checkpoints go on beside it.
    /// It is not sent if the checkpoint before it shows that another shard has taken over.
    async fn keep_the_lease_during<T>(&mut self, request: impl Future<Output = T>) -> Result<T, Failure> {
        self.checkpoint_if_due().await?;
        let (under_way, mut ended) = oneshot::channel::<()>();
        let answering = async {
            let answer = request.await;
            drop(under_way);
            Ok(answer)
        };
        // A checkpoint that has begun is seen through. Dropped half way, it would leave the Lease's version unknown.
        let renewing = async {
            while timeout(CHECKPOINT_INTERVAL, &mut ended).await.is_err() {
                self.checkpoint().await?;
            }
            Ok(())
        };
        tokio::try_join!(answering, renewing).map(|(answer, ())| answer)
    }

    async fn checkpoint_if_due(&mut self) -> Result<(), Failure> {
        if self.last_checkpoint.elapsed() < CHECKPOINT_INTERVAL {
            return Ok(());
        }
        self.checkpoint().await
    }

    async fn checkpoint(&mut self) -> Result<(), Failure> {
        self.record.write(&self.ledger).await?;
        self.last_checkpoint = Instant::now();
        self.report(RefreshNews::Progress(self.ledger.clone())).await;
        Ok(())
    }

    async fn report(&self, news: RefreshNews) {
        self.observer.reporter.report(Observation::Refresh(news)).await;
    }
}

async fn send_request(api: &Api, namespace: &str, name: &str, request: &RefreshRequest) -> Result<(), ApiError> {
    let body = Patch::Merge(request.patch(Time::now()));
    let request = application::requests(Some(namespace)).patch_metadata(name, &patch::params(), &body);
    api.bytes(request).await.map(drop)
}

fn describe(pass: Pass, scope: &RefreshScope, last_refusal: Option<String>) -> FinishedPass {
    let count = |count: u32| if count == 1 { "1 Application".to_owned() } else { format!("{count} Applications") };
    let example = last_refusal.map(|refusal| format!(", such as {refusal}")).unwrap_or_default();
    let refusals = (pass.refused > 0).then(|| {
        format!("Could not refresh {}{example}. Fix the cause, and refresh them by hand.", count(pass.refused))
    });
    FinishedPass { summary: format!("Refreshed {}: {scope}.", count(pass.refreshed)), refusals, pass }
}

const LEDGER_ANNOTATION: &str = "reroll/refresh-ledger";

/// A holder that has not written for this long is taken to be gone. Each pod measures that by its own clock.
const HOLDER_SILENCE: Duration = Duration::from_secs(10);

/// Keeps the ledger of refreshes in a Lease, so that it outlives the pod and only one shard works on it at a time.
struct LedgerLease {
    lease: Lease,
    pod: String,
    /// As last read or written. `None` if it does not exist.
    state: Option<LeaseState>,
    unchanged_since: Instant,
    /// Set if the Lease cannot be used. The pod's own copy of the ledger is then the only one.
    refusal: Option<Failure>,
}

impl LedgerLease {
    fn new(api: Api, owner: Owner, pod: String) -> Self {
        let lease = Lease { api, name: LEDGER_LEASE.to_owned(), annotation: LEDGER_ANNOTATION, owner };
        Self { lease, pod, state: None, unchanged_since: Instant::now(), refusal: None }
    }

    /// `None` if no ledger is stored, or it is damaged.
    async fn read(&mut self) -> Result<Option<Ledger>, Failure> {
        if self.refusal.is_none() {
            let read = self.lease.read().await;
            self.note(read)?;
        }
        Ok(self.state.as_ref().and_then(|state| serde_json::from_str(state.note.as_ref()?).ok()))
    }

    /// Stores the ledger. This pod holds the Lease for as long as the ledger has a pass to work on.
    async fn write(&mut self, ledger: &Ledger) -> Result<(), Failure> {
        if self.refusal.is_some() {
            return Ok(());
        }
        let holder = ledger.next_pass().map(|_| self.pod.as_str());
        let note = serde_json::to_string(ledger).unwrap_or_default();
        let written = self.lease.write(self.state.as_ref().map(|state| state.version.as_str()), holder, &note).await;
        self.note(written.map(Some))
    }

    /// Whether another pod is at work, as of the last reading.
    fn is_held_by_another(&self) -> bool {
        let holder = self.state.as_ref().and_then(|state| state.holder.as_ref());
        holder.is_some_and(|holder| *holder != self.pod) && self.unchanged_since.elapsed() < HOLDER_SILENCE
    }

    fn note(&mut self, answer: Result<Option<LeaseState>, Failure>) -> Result<(), Failure> {
        match answer {
            Ok(state) if state == self.state => {}
            Ok(state) => (self.state, self.unchanged_since) = (state, Instant::now()),
            Err(refusal @ (Failure::Denied(_) | Failure::Refused(_))) => {
                (self.state, self.refusal) = (None, Some(refusal));
            }
            Err(passing) => return Err(passing),
        }
        Ok(())
    }
}
