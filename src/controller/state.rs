//! What the leader's tasks share. They all run on one thread, so the lock is never contended.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use tokio::sync::{Notify, oneshot};

use super::topics::Feeds;
use crate::{
    argocd::lint,
    decide::fleet::{Fleet, terms::CaseId},
    model::{clock::Time, source::Source},
    runtime::server::HttpPage,
};

pub struct State {
    pub fleet: Fleet,
    pub feeds: Feeds,
    /// The latest version of each source that the gate has yet to check.
    pub unchecked: BTreeMap<Source, Check>,
    pub questions: Vec<Question>,
}

/// A version that the gate must check. Until then it is shut.
pub struct Check {
    pub version: String,
    pub input: lint::Input,
    /// Since when the source has waited for a check, of this version or an earlier one.
    pub since: Time,
}

/// Asks for the page of one pod. It is answered when its workload has been judged.
pub struct Question {
    pub case: CaseId,
    pub pod: String,
    pub answer: oneshot::Sender<HttpPage>,
}

#[derive(Clone)]
pub struct Shared {
    state: Arc<Mutex<State>>,
    changed: Arc<Notify>,
}

impl Shared {
    pub fn new(fleet: Fleet, feeds: Feeds) -> Self {
        let state = State { fleet, feeds, unchecked: BTreeMap::new(), questions: Vec::new() };
        Self { state: Arc::new(Mutex::new(state)), changed: Arc::default() }
    }

    /// For what may give the engine something to do.
    pub fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        self.changed.notify_one();
        self.peek(change)
    }

    /// For what does not.
    pub fn peek<T>(&self, look: impl FnOnce(&mut State) -> T) -> T {
        look(&mut self.state.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}
