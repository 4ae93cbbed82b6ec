//! The one loop: observe, decide, act.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use tokio::{
    sync::mpsc,
    task::{JoinError, JoinSet},
};

use super::{
    act, local::SidecarObservers, metrics::Metrics, options::SidecarOptions, preparations, ready::ReadyMark,
    store::Store,
};
use crate::{
    argocd::profile::PROFILES,
    decide::{PodJudge, input::Observation},
    k8s::client::Api,
    model::{
        clock::Time,
        digest::Digest,
        notice::Notice,
        objects::{
            Annotations, Owner,
            pod::{Container, ContainerStatus, Pod},
        },
    },
    runtime::{events::PendingEvent, observers::ObserverTasks},
};

/// Decisions are in wall-clock time, which can jump, and timers are not.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);

pub struct Engine {
    pub options: Arc<SidecarOptions>,
    pub api: Option<Api>,
    pub metrics: Metrics,
    pub events: mpsc::Sender<PendingEvent>,
    /// The sidecar's own faults, to report once it knows its workload.
    pub faults: Vec<Notice>,
}

impl Engine {
    /// Returns only if one of its tasks panics.
    pub async fn run(self) -> JoinError {
        let mut store = Store::new(&self.options.state_dir);
        let mut ready = ReadyMark::new(&self.options.state_dir);
        let mut judge = PodJudge::new(store.load(), &PROFILES, self.options.progress_deadline);
        let (sender, mut observations) = mpsc::channel(16);
        let metrics = Arc::new(self.metrics.clone());
        let mut observers =
            SidecarObservers::new(ObserverTasks::new(self.api.clone(), sender, Some(metrics), &self.options.pod));
        observers.all.watch_the_pod();
        let mut commands = JoinSet::new();
        let mut told = BTreeSet::new();
        if let Some(settings) = &self.options.standalone {
            judge.observe(Observation::Pod(Some(Box::new(stand_in_pod(settings, judge.memory.born)))), Time::now());
        }
        loop {
            let mut step = judge.step(Time::now());
            observers.follow(judge.wanted());
            // Before the command, so that a sidecar that dies right after a patch remembers it.
            store.save(&judge.memory);
            for order in step.orders.drain(..) {
                let job = order.command.job();
                tracing::debug!(?job, "acting");
                let outcome = act::perform(order, self.api.clone(), self.options.pod.clone());
                commands.spawn(async { (job, outcome.await) });
            }
            if step.is_settled() {
                ready.set();
            }
            if judge.knows_its_owner() {
                step.notices.extend(self.faults.iter().cloned());
            }
            told = self.tell(&step.notices, &told, judge.event_target());
            step.failed_again.iter().for_each(|reason| self.metrics.count(*reason));
            self.metrics.publish(judge.status(&step));
            let nap = step.wake.map(|wake| wake.since(Time::now()).min(LONGEST_SLEEP));
            // It holds every changed key, and the wait can be long.
            drop(step);
            tokio::select! {
                biased;
                panic = observers.all.panicked() => return panic,
                Some(outcome) = commands.join_next() => match outcome {
                    Ok((job, outcome)) => {
                        tracing::debug!(?job, ?outcome, "acted");
                        judge.finish(&job, outcome, Time::now());
                    }
                    Err(panic) => return panic,
                },
                Some(observation) = observations.recv() => observe(&mut judge, observation),
                () = tokio::time::sleep(nap.unwrap_or_default()), if nap.is_some() => {}
            }
            // The next decision should rest on all that is known by now.
            for _ in 0..observations.len() {
                if let Ok(observation) = observations.try_recv() {
                    observe(&mut judge, observation);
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

fn observe(judge: &mut PodJudge, observation: Observation) {
    // A container can restart so quickly that no status shows it stopped, and nothing watches for its preparation.
    if matches!(observation, Observation::Pod(_))
        && let Some(preparation) = preparations::latest()
    {
        judge.observe(preparation, Time::now());
    }
    judge.observe(observation, Time::now());
}

/// With settings from flags, the program beside the sidecar is taken to have started when the sidecar first did.
fn stand_in_pod(settings: &Annotations, started: Time) -> Pod {
    let mut pod = Pod::default();
    pod.metadata.annotations.clone_from(settings);
    pod.spec.containers.push(Container::default());
    pod.status.container_statuses.push(ContainerStatus::running("", started));
    pod
}
