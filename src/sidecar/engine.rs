//! The one loop: observe, decide, act.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    task::{JoinError, JoinSet},
};

use super::{
    SidecarOptions, http_reload,
    metrics::SidecarMetrics,
    observers::{self, SidecarObservers},
    signal_reload,
    state_dir::{BaselineFile, ReadyMark},
};
use crate::{
    argocd::profile::PROFILES,
    decide::{
        SidecarReconciler,
        input::Observation,
        output::{Command, Failure, Order, Outcome},
        work::ReloadReceiver,
    },
    k8s::{client::Api, patch},
    model::{
        clock::Time,
        digest::Digest,
        meta::{Annotations, Owner},
        notice::Notice,
        pod::{Container, ContainerStatus, Pod},
    },
    policy::{action::Reload, containers::Reach, form::Form},
    runtime::{events::PendingEvent, observers::ObserverTasks, orders},
};

/// Decisions are in wall-clock time, which can jump, and timers are not.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);

pub struct SidecarLoop {
    pub options: Arc<SidecarOptions>,
    pub api: Option<Api>,
    pub metrics: SidecarMetrics,
    pub events: mpsc::Sender<PendingEvent>,
    /// The sidecar's own faults, to report once it knows its workload.
    pub faults: Vec<Notice>,
}

impl SidecarLoop {
    /// Returns only if one of its tasks panics.
    pub async fn run(self) -> JoinError {
        let mut store = BaselineFile::new(&self.options.state_dir);
        let mut ready = ReadyMark::new(&self.options.state_dir);
        let mut reconciler =
            SidecarReconciler::new(store.load(), &PROFILES, Form::Sidecar, self.options.progress_deadline);
        let (sender, mut observations) = mpsc::channel(16);
        let metrics = Arc::new(self.metrics.clone());
        let mut observers =
            SidecarObservers::new(ObserverTasks::new(self.api.clone(), sender, Some(metrics), &self.options.pod));
        observers.all.watch_the_pod();
        let mut commands = JoinSet::new();
        let mut told = BTreeSet::new();
        if let Some(settings) = &self.options.standalone {
            reconciler.observe(
                Observation::Pod(Some(Box::new(stand_in_pod(settings, reconciler.pod.memory.born)))),
                Time::now(),
            );
        }
        loop {
            let mut step = reconciler.step(Time::now());
            observers.follow(reconciler.wanted());
            // Before the command, so that a sidecar that dies right after a patch remembers it.
            store.save(&reconciler.pod.memory);
            for order in step.orders.drain(..) {
                let job = order.command.job();
                tracing::debug!(?job, "acting");
                let outcome = perform(order, self.api.clone(), self.options.pod.clone());
                commands.spawn(async { (job, outcome.await) });
            }
            if step.is_settled() {
                ready.set();
            }
            if reconciler.pod.owner_chain.knows_its_owner() {
                step.notices.extend(self.faults.iter().cloned());
            }
            told = self.tell(&step.notices, &told, reconciler.pod.owner_chain.event_target());
            step.failed_again.iter().for_each(|reason| self.metrics.count(*reason));
            self.metrics.publish(reconciler.status(&step));
            let nap = step.wake.map(|wake| wake.since(Time::now()).min(LONGEST_SLEEP));
            // It holds every changed key, and the wait can be long.
            drop(step);
            tokio::select! {
                biased;
                panic = observers.all.panicked() => return panic,
                Some(outcome) = commands.join_next() => match outcome {
                    Ok((job, outcome)) => {
                        tracing::debug!(?job, ?outcome, "acted");
                        reconciler.finish(&job, outcome, Time::now());
                    }
                    Err(panic) => return panic,
                },
                Some(observation) = observations.recv() => observe(&mut reconciler, observation),
                () = tokio::time::sleep(nap.unwrap_or_default()), if nap.is_some() => {}
            }
            // The next decision should rest on all that is known by now.
            for _ in 0..observations.len() {
                if let Ok(observation) = observations.try_recv() {
                    observe(&mut reconciler, observation);
                }
            }
        }
    }

    /// Logs and posts the notices that the last step did not have. Returns those that it now has.
    fn tell(&self, notices: &[Notice], told: &BTreeSet<Digest>, about: Option<Owner>) -> BTreeSet<Digest> {
        let about = about.unwrap_or_else(|| Owner::pod(&self.options.pod, ""));
        let mut current = BTreeSet::new();
        for notice in notices.iter().filter(|notice| current.insert(notice.id) && !told.contains(&notice.id)) {
            let (reason, message) = (notice.reason.name(), &notice.message);
            if notice.reason.is_warning() {
                tracing::warn!(reason, "{message}");
            } else {
                tracing::info!(reason, "{message}");
            }
            self.metrics.count(notice.reason);
            // When the queue is full the API server has been away for long, and the log has the notice.
            let _ =
                self.events.try_send(PendingEvent { notice: notice.clone(), about: about.clone(), time: Time::now() });
        }
        current
    }
}

fn observe(reconciler: &mut SidecarReconciler, observation: Observation) {
    // A container can restart so quickly that no status shows it stopped, and nothing watches for its preparation.
    if matches!(observation, Observation::Pod(_))
        && let Some(preparation) = observers::latest_preparation()
    {
        reconciler.observe(preparation, Time::now());
    }
    reconciler.observe(observation, Time::now());
}

/// With settings from flags, the program beside the sidecar is taken to have started when the sidecar first did.
fn stand_in_pod(settings: &Annotations, started: Time) -> Pod {
    let mut pod = Pod::default();
    pod.metadata.annotations.clone_from(settings);
    pod.spec.containers.push(Container::default());
    pod.status.container_statuses.push(ContainerStatus::running("", started));
    pod
}

/// Carries out the commands that only a sidecar has, and hands on the others.
///
/// `api` is `None` when the sidecar runs from flags, where no decision needs it.
async fn perform(order: Order, api: Option<Api>, pod: String) -> Outcome {
    // A sidecar that runs from flags knows of no containers. The program that it signals is all there is.
    let knows_containers = api.is_some();
    let api = || api.as_ref().ok_or_else(|| Failure::Refused("the sidecar runs without the API".into()));
    if !order.preconditions.is_empty() {
        orders::confirm(api()?, &order.preconditions).await?;
    }
    let containers = match order.command {
        Command::Locate(process) => signal_reload::locate(&process),
        Command::Reload(receiver, Reload::Signal { signal, process }) => {
            let only_in = match &receiver {
                ReloadReceiver::Container(container) => Some(container.as_str()),
                ReloadReceiver::Default => None,
            };
            signal_reload::send(signal, &process, only_in, &order.spares)?
        }
        Command::Reload(_, Reload::Http(reload)) => http_reload::send(&reload).await.map(|()| None)?,
        Command::Sync(value) => patch::own_pod(api()?, &pod, &value).await.map(|()| None)?,
        command => orders::send(api()?, command).await.map(|()| None)?,
    };
    Ok(containers.filter(|_| knows_containers).map_or(Reach::Unknown, Reach::Only))
}
