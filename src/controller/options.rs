//! What the controller is started with.

use std::{collections::BTreeSet, time::Duration};

use crate::policy::form::Form;

pub enum Scope {
    Cluster,
    /// Each is watched by itself, so Roles are enough.
    Namespaces(BTreeSet<String>),
    /// The namespaces that have these labels.
    Selector(String),
}

pub struct ControllerOptions {
    /// Begins the name of each object that it keeps in its own namespace.
    pub name: String,
    /// Tells it from the other replicas.
    pub pod: String,
    pub namespace: Option<String>,
    pub scope: Scope,
    pub watches_all: bool,
    pub reads_secrets: bool,
    pub max_rollouts: Option<usize>,
    pub progress_deadline: Duration,
    pub metrics_port: u16,
}

impl ControllerOptions {
    pub fn form(&self) -> Form {
        Form::Controller { watches_all: self.watches_all, reads_secrets: self.reads_secrets }
    }
}

impl Scope {
    /// The namespaces that are served from the start. `None` for all.
    pub fn at_first(&self) -> Option<BTreeSet<String>> {
        match self {
            Self::Cluster => None,
            Self::Namespaces(names) => Some(names.clone()),
            Self::Selector(_) => Some(BTreeSet::new()),
        }
    }
}
