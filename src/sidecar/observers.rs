//! Keeps one task running for each thing that the policy wants observed.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{
    sync::mpsc,
    task::{AbortHandle, JoinError, JoinSet},
};

use super::{files, gate, metrics::Metrics};
use crate::{
    decide::input::{Observation, Subject, Wanted},
    k8s::{
        self,
        client::Api,
        observer::{Observer, Reporter},
    },
    model::clock::Time,
};

pub struct Observers {
    api: Option<Api>,
    reporter: Reporter,
    metrics: Metrics,
    tasks: JoinSet<()>,
    running: Wanted,
    watches: BTreeMap<Subject, AbortHandle>,
    files: Option<AbortHandle>,
}

impl Observers {
    pub fn new(api: Option<Api>, observations: mpsc::Sender<Observation>, metrics: Metrics, pod: &str) -> Self {
        let contacts = metrics.clone();
        let on_contact = Arc::new(move |subject: &Subject| contacts.note_contact(subject, Time::now()));
        let mut observers = Self {
            api,
            reporter: Reporter { observations, on_contact },
            metrics,
            tasks: JoinSet::new(),
            running: Wanted::default(),
            watches: BTreeMap::new(),
            files: None,
        };
        observers.start(Subject::Pod, |observer| k8s::owner::follow(observer, pod.to_owned()));
        observers
    }

    pub fn follow(&mut self, wanted: Wanted) {
        let running = std::mem::take(&mut self.running);
        self.watches.retain(|subject, task| {
            let keep = match subject {
                Subject::Source(source) => running.objects.get(source) == wanted.objects.get(source),
                Subject::Names(kind) => running.patterns.get(kind) == wanted.patterns.get(kind),
                _ => true,
            };
            if !keep {
                task.abort();
                self.metrics.forget(subject);
            }
            keep
        });
        for (source, object) in &wanted.objects {
            let subject = Subject::Source(source.clone());
            if object.lint {
                self.start(subject, |observer| gate::follow(observer, source.clone(), object.yaml.clone()));
            } else {
                self.start(subject, |observer| k8s::source::follow(observer, source.clone(), object.yaml.clone()));
            }
        }
        for (kind, patterns) in &wanted.patterns {
            self.start(Subject::Names(*kind), |observer| k8s::names::follow(observer, *kind, patterns.clone()));
        }
        if running.files != wanted.files {
            self.files.take().inspect(AbortHandle::abort);
            if !wanted.files.is_empty() {
                self.files = Some(self.tasks.spawn(files::follow(self.reporter.clone(), wanted.files.clone())));
            }
        }
        self.running = wanted;
    }

    fn start<F: Future<Output = ()> + Send + 'static>(&mut self, subject: Subject, task: impl FnOnce(Observer) -> F) {
        if let Some(api) = self.api.as_ref().filter(|_| !self.watches.contains_key(&subject)) {
            self.metrics.expect_contact(&subject);
            self.watches.insert(
                subject,
                self.tasks.spawn(task(Observer { api: api.clone(), reporter: self.reporter.clone() })),
            );
        }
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
