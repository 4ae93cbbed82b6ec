//! The API server: every state that the sources and the workload have had, numbered by one counter.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    fmt::{Display, Write as _},
    rc::Rc,
    time::Duration,
};

use super::{
    scenario::{Data, Scenario, SourceId},
    time::whole_second,
};
use crate::{decide::output::Patch, model::clock::Time};

/// One write to an object.
#[derive(Clone)]
pub struct Written<T> {
    pub version: u64,
    pub at: Time,
    pub state: T,
}

#[derive(Clone)]
pub struct SourceState {
    /// `None` while it is deleted.
    pub data: Option<Data>,
    pub uid: u64,
    pub created: Time,
    /// As `managedFields` shows it: in whole seconds, and not moved by the removal of a key.
    pub edited: Time,
    /// Whether this write only took something away.
    pub is_removal: bool,
}

/// For each source, the index of one of its writes.
pub type Revisions = BTreeMap<SourceId, usize>;

/// A pod template. Two are the same if their ids are.
pub struct Template {
    pub id: u64,
    /// Stands for all of it but the stamp.
    pub image: u64,
    pub stamp: Option<Stamp>,
}

/// What reroll's patch puts on the template.
#[derive(Clone)]
pub struct Stamp {
    pub checksum: String,
    pub last_change: String,
    /// What the sidecar that patched had been told of the sources.
    pub made_for: Revisions,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Identity {
    pub name: String,
    pub uid: u64,
}

#[derive(Clone)]
pub struct SimulatedWorkload {
    pub identity: Identity,
    /// False after a deletion with `--cascade=orphan`.
    pub exists: bool,
    pub generation: i64,
    pub template: Rc<Template>,
    pub replicas: u32,
    pub is_suspended: bool,
    pub status: WorkloadStatus,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct WorkloadStatus {
    pub observed_generation: i64,
    /// The id of the template that the controller has seen.
    pub template: u64,
    pub pods: u32,
    pub updated_pods: u32,
}

pub struct Server {
    pub scenario: Scenario,
    pub now: Time,
    pub sources: BTreeMap<SourceId, Vec<Written<SourceState>>>,
    pub workloads: Vec<Written<SimulatedWorkload>>,
    /// The name of the ReplicaSet or ControllerRevision of each template. It keeps that name when it is adopted.
    pub origins: BTreeMap<u64, String>,
    counter: Cell<u64>,
    log: RefCell<String>,
}

impl Server {
    pub fn new(scenario: Scenario, replicas: u32) -> Self {
        let mut server = Self {
            now: Time::EPOCH + Duration::from_millis(700_100),
            sources: BTreeMap::new(),
            workloads: Vec::new(),
            origins: BTreeMap::new(),
            counter: Cell::new(0),
            log: RefCell::new(format!("{scenario:?}\n")),
            scenario,
        };
        for source in SourceId::ALL {
            server.write_source(source, Some([("a", 0), ("b", 0)].into()));
        }
        server.now = server.now + Duration::from_mins(5);
        let workload = server.written(SimulatedWorkload {
            identity: Identity { name: "app".into(), uid: server.next_number() },
            exists: true,
            generation: 1,
            template: Rc::new(Template { id: server.next_number(), image: 0, stamp: None }),
            replicas,
            is_suspended: false,
            status: WorkloadStatus::default(),
        });
        server.workloads.push(workload);
        server
    }

    /// For resource versions, UIDs and names.
    pub fn next_number(&self) -> u64 {
        self.counter.set(self.counter.get() + 1);
        self.counter.get()
    }

    pub fn written<T>(&self, state: T) -> Written<T> {
        Written { version: self.next_number(), at: self.now, state }
    }

    /// Adds a line to the story that a failed test prints.
    pub fn note(&self, what: impl Display) {
        writeln!(self.log.borrow_mut(), "{:8.2} {what}", self.now.since(Time::EPOCH).as_secs_f64()).unwrap();
    }

    pub fn story(&self) -> String {
        self.log.borrow().clone()
    }

    pub fn live_revision(&self, source: SourceId) -> usize {
        self.sources[&source].len() - 1
    }

    pub fn data(&self, source: SourceId, revision: usize) -> Option<&Data> {
        self.sources[&source][revision].state.data.as_ref()
    }

    pub fn live_data(&self, source: SourceId) -> Option<&Data> {
        self.data(source, self.live_revision(source))
    }

    pub fn data_at(&self, source: SourceId, time: Time) -> Option<&Data> {
        self.sources[&source].iter().rfind(|write| write.at <= time)?.state.data.as_ref()
    }

    /// Creates, edits or deletes the source. A write that changes nothing is dropped, as in Kubernetes.
    pub fn write_source(&mut self, source: SourceId, data: Option<Data>) {
        let old = self.sources.get(&source).and_then(|writes| writes.last()).map(|write| &write.state);
        if old.is_some_and(|old| old.data == data) {
            return;
        }
        self.note(format_args!("{} becomes {data:?}", source.name()));
        let second = whole_second(self.now);
        let state = if let Some(old @ SourceState { data: Some(before), .. }) = old {
            let is_removal = data.iter().flatten().all(|(key, value)| before.get(key) == Some(value));
            SourceState { data, edited: if is_removal { old.edited } else { second }, is_removal, ..*old }
        } else {
            SourceState { data, uid: self.next_number(), created: second, edited: second, is_removal: false }
        };
        let write = self.written(state);
        self.sources.entry(source).or_default().push(write);
    }

    pub fn workload(&self) -> &SimulatedWorkload {
        &self.workloads.last().unwrap().state
    }

    /// The workload, if it exists under that name.
    pub fn workload_named(&self, name: &str) -> Option<&SimulatedWorkload> {
        Some(self.workload()).filter(|workload| workload.exists && workload.identity.name == name)
    }

    pub fn write_workload(&mut self, change: impl FnOnce(&mut SimulatedWorkload)) {
        let mut state = self.workload().clone();
        change(&mut state);
        let write = self.written(state);
        self.workloads.push(write);
    }

    /// Whether a patch for this state of the workload may land.
    pub fn passes_the_tests(&self, name: &str, uid: &str, generation: i64) -> bool {
        self.workload_named(name).is_some_and(|it| it.identity.uid.to_string() == uid && it.generation == generation)
    }

    pub fn stamp(&mut self, patch: &Patch, made_for: Revisions) {
        let stamp = Some(Stamp { checksum: patch.checksum.clone(), last_change: patch.last_change.clone(), made_for });
        self.set_template(Rc::new(Template { id: self.next_number(), image: self.workload().template.image, stamp }));
    }

    pub fn set_template(&mut self, template: Rc<Template>) {
        self.write_workload(|workload| {
            workload.template = template;
            workload.generation += 1;
        });
    }
}
