//! Keeps one task running for each thing in the API that the decision code wants observed.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinError, JoinSet},
};

use super::gate;
use crate::{
    argocd::{
        lint::ArgoCdSource,
        references,
        refresh::{activity, runner},
    },
    decide::input::{Observation, Wanted, WatchSubject},
    k8s::{
        self,
        client::Api,
        lease, pods,
        source::{self, Digesting},
        watch::{Observer, Reporter},
    },
    model::clock::Time,
};

/// Records when each watch last heard from the API server.
pub trait WatchMetrics: Send + Sync {
    /// Lists a watch before its first contact, so that one which never gets through shows as silent.
    fn expect_contact(&self, subject: &WatchSubject);
    fn note_contact(&self, subject: &WatchSubject, time: Time);
    fn forget(&self, subject: &WatchSubject);
}

pub struct ObserverTasks {
    /// `None` when the sidecar runs from flags.
    api: Option<Api>,
    pod: String,
    reporter: Reporter,
    metrics: Option<Arc<dyn WatchMetrics>>,
    tasks: JoinSet<()>,
    /// What the tasks were started for.
    running: Wanted,
    watches: BTreeMap<WatchSubject, AbortHandle>,
    refresh: Option<AbortHandle>,
    activity: Option<AbortHandle>,
}

impl ObserverTasks {
    pub fn new(
        api: Option<Api>,
        observations: mpsc::Sender<Observation>,
        metrics: Option<Arc<dyn WatchMetrics>>,
        pod: &str,
    ) -> Self {
        let contacts = metrics.clone();
        let on_contact = Arc::new(move |subject: &WatchSubject| {
            if let Some(metrics) = &contacts {
                metrics.note_contact(subject, Time::now());
            }
        });
        Self {
            api,
            pod: pod.to_owned(),
            reporter: Reporter { observations, on_contact },
            metrics,
            tasks: JoinSet::new(),
            running: Wanted::default(),
            watches: BTreeMap::new(),
            refresh: None,
            activity: None,
        }
    }

    pub fn watch_the_pod(&mut self) {
        let pod = self.pod.clone();
        self.start(WatchSubject::Pod, |observer| pods::follow_pod(observer, pod));
    }

    /// Stops the tasks that are no longer wanted as they are, and starts those that are missing.
    pub fn follow(&mut self, wanted: Wanted) {
        self.stop_outdated_watches(&wanted);
        self.start_watches(&wanted);
        self.follow_the_dependents(&wanted);
        self.running = wanted;
    }

    fn follow_the_dependents(&mut self, wanted: &Wanted) {
        let Some(api) = &self.api else { return };
        let observer = || Observer { api: api.clone(), reporter: self.reporter.clone() };
        let both = self.running.refresh.as_ref().zip(wanted.refresh.as_ref());
        if !both.is_some_and(|(running, wanted)| running.is_the_same_task(wanted)) {
            let task = wanted.refresh.clone().map(|refresh| runner::run(observer(), refresh, self.pod.clone()));
            replace(&mut self.refresh, task.map(|task| self.tasks.spawn(task)));
        }
        if self.running.activity != wanted.activity {
            let task = wanted.activity.then(|| activity::follow(observer()));
            replace(&mut self.activity, task.map(|task| self.tasks.spawn(task)));
        }
    }

    fn stop_outdated_watches(&mut self, wanted: &Wanted) {
        let running = &self.running;
        let is_outdated = |subject: &WatchSubject| match subject {
            WatchSubject::Origin => running.origin != wanted.origin,
            WatchSubject::Workload => running.workload != wanted.workload,
            WatchSubject::Source(source) => running.objects.get(source) != wanted.objects.get(source),
            WatchSubject::Names(kind) => running.patterns.get(kind) != wanted.patterns.get(kind),
            WatchSubject::Dependency => running.dependency != wanted.dependency,
            WatchSubject::Lease(name) => !wanted.leases.contains(name),
            WatchSubject::Holder => running.holder != wanted.holder,
            WatchSubject::Pod | WatchSubject::Volume(_) => false,
        };
        for (subject, task) in self.watches.extract_if(.., |subject, _| is_outdated(subject)) {
            task.abort();
            if let Some(metrics) = &self.metrics {
                metrics.forget(&subject);
            }
        }
    }

    fn start_watches(&mut self, wanted: &Wanted) {
        if let Some(origin) = &wanted.origin {
            self.start(WatchSubject::Origin, |observer| pods::read_origin(observer, origin.clone()));
        }
        if let Some(workload) = &wanted.workload {
            self.start(WatchSubject::Workload, |observer| pods::follow_workload(observer, workload.clone()));
        }
        for (source, object) in &wanted.objects {
            let subject = WatchSubject::Source(source.clone());
            let digesting = || Digesting { wanted: object.clone(), find_references: references::for_following };
            if let Some(config) = object.lint.as_ref().and_then(ArgoCdSource::of) {
                self.start(subject, |observer| gate::follow(observer, source.clone(), config, digesting()));
            } else {
                self.start(subject, |observer| k8s::source::follow(observer, source.clone(), digesting()));
            }
        }
        if let Some(dependency) = &wanted.dependency {
            self.start(WatchSubject::Dependency, |observer| pods::poll_dependency(observer, dependency.clone()));
        }
        for lease in &wanted.leases {
            self.start(WatchSubject::Lease(lease.clone()), |observer| lease::follow_turns(observer, lease.clone()));
        }
        if let Some(selector) = &wanted.holder {
            self.start(WatchSubject::Holder, |observer| lease::poll_the_holder(observer, selector.clone()));
        }
        for (kind, patterns) in &wanted.patterns {
            self.start(WatchSubject::Names(*kind), |observer| source::follow_names(observer, *kind, patterns.clone()));
        }
    }

    fn start<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        subject: WatchSubject,
        task: impl FnOnce(Observer) -> F,
    ) {
        let Some(api) = self.api.as_ref().filter(|_| !self.watches.contains_key(&subject)) else { return };
        // These are read and not watched, so their silence means nothing.
        if !matches!(subject, WatchSubject::Origin | WatchSubject::Dependency | WatchSubject::Holder)
            && let Some(metrics) = &self.metrics
        {
            metrics.expect_contact(&subject);
        }
        let observer = Observer { api: api.clone(), reporter: self.reporter.clone() };
        self.watches.insert(subject, self.tasks.spawn(task(observer)));
    }

    /// Starts an observer of the caller's own, which reports and ends together with the others.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(&mut self, task: impl FnOnce(Reporter) -> F) -> AbortHandle {
        self.tasks.spawn(task(self.reporter.clone()))
    }

    /// Returns only if a task panics.
    pub async fn panicked(&mut self) -> JoinError {
        while let Some(ended) = self.tasks.join_next().await {
            if let Some(error) = ended.err().filter(JoinError::is_panic) {
                return error;
            }
        }
        std::future::pending().await
    }
}

/// Puts `task` in the slot, and stops the one that was there.
pub fn replace(slot: &mut Option<AbortHandle>, task: Option<AbortHandle>) {
    if let Some(old) = std::mem::replace(slot, task) {
        old.abort();
    }
}
