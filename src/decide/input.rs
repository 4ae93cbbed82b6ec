//! What the observers report, and what they are asked to observe.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{
    baseline::timeline::{Sighting, Timeline},
    dependents::{Activity, RefreshNews, WantedRefresh},
    preflight::DependencyPod,
    turns::record::ObservedLease,
};
use crate::{
    model::{
        clock::Time,
        digest::Digest,
        finding::Finding,
        meta::Owner,
        pin::CopyNote,
        pod::Pod,
        snapshot::KeyReference,
        source::{Source, SourceKind},
        writers::Writers,
    },
    policy::{
        Policy,
        gate::{GatedSource, SyntaxCheck},
        keys::Keys,
        peers::{Marks, Pattern},
        profile::Dependency,
        watched::Watched,
    },
    workload::{OriginName, Workload, WorkloadName},
};

/// One report from an observer.
#[derive(Clone, Debug)]
pub enum Observation {
    /// `None` once it is deleted.
    Pod(Option<Box<Pod>>),
    Origin(ObservedOrigin),
    /// `None` if it does not exist.
    Workload(WorkloadName, Option<Box<Workload>>),
    /// The kubelet prepared one of the pod's containers at this time.
    Prepared(Time),
    Source(Source, ObservedSource),
    /// The same from the controller, with what the source has held during the pod's life. Its digests are keyed.
    SharedSource(Source, ObservedSource, Timeline),
    /// What the gate found in that version of the source, or why it could not check.
    Checked {
        source: Source,
        version: String,
        findings: Result<Vec<Finding>, String>,
    },
    Volume(String, Sighting),
    /// A name that matches one of Reloader's patterns.
    Discovered(Source),
    /// All pods of the server that shares a password with this one.
    Dependency(Vec<DependencyPod>),
    Lease(String, ObservedLease),
    /// Whether the pods of a silent holder are all Ready.
    Holder {
        selector: String,
        is_ready: bool,
    },
    Trouble(WatchSubject, Trouble),
    Recovered(WatchSubject),
    Refresh(RefreshNews),
    Activity(Activity),
}

#[derive(Clone, Debug)]
pub struct ObservedOrigin {
    pub name: OriginName,
    pub controller: Option<Owner>,
    /// `None` if the object does not exist.
    pub template: Option<Digest>,
    /// The same digest without reroll's own annotations.
    pub unstamped: Option<Digest>,
    /// As in the [`WantedOrigin`] that this answers.
    pub read_for: Option<WorkloadRevision>,
}

/// The parts of a workload whose change may mean that the pod's origin has changed too.
#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadRevision {
    pub uid: String,
    pub template: Digest,
    pub collisions: u32,
}

impl WorkloadRevision {
    pub fn of(workload: &Workload) -> Self {
        let (uid, template) = (workload.metadata.uid.clone(), workload.spec.template.digest);
        Self { uid, template, collisions: workload.status.collision_count }
    }
}

/// A source as it is now. Its digests are plain, and never leave memory.
#[derive(Clone, Debug, Default)]
pub struct ObservedSource {
    pub sighting: Sighting,
    /// Of the object, or of the last one before a deletion.
    pub uid: String,
    pub marks: Marks,
    pub immutable: bool,
    /// Helm or Argo CD makes it before the rest of a release.
    pub is_a_hook: bool,
    pub writers: Writers,
    /// Those in the keys that [`WantedObject::referring`] picks.
    pub references: Vec<KeyReference>,
    /// What the lint found, once it has checked this state.
    pub findings: Option<Vec<Finding>>,
    pub syntax: SyntaxCheck,
    /// Set if it says that it is a copy.
    pub note: Option<Box<CopyNote>>,
}

impl ObservedSource {
    /// What all of the gate's checks found. `None` until each has been made of this state.
    pub fn checked(&self, gated: &GatedSource) -> Option<impl Iterator<Item = &Finding> + use<'_>> {
        let linted = if gated.stock.is_some() { self.findings.as_deref()? } else { &[] };
        let is_validated = self.syntax.keys == gated.validated || self.sighting.keys.is_none();
        is_validated.then(|| linted.iter().chain(&self.syntax.findings))
    }
}

/// What one observer follows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchSubject {
    Pod,
    Origin,
    Workload,
    Source(Source),
    Volume(String),
    /// The names of all sources of a kind.
    Names(SourceKind),
    Dependency,
    Lease(String),
    /// The pods of a workload that has its group's turn, and is silent.
    Holder,
}

impl fmt::Display for WatchSubject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod => f.write_str("pod"),
            Self::Origin => f.write_str("origin"),
            Self::Workload => f.write_str("workload"),
            Self::Dependency => f.write_str("dependency"),
            Self::Holder => f.write_str("holder"),
            Self::Lease(name) => write!(f, "lease/{name}"),
            Self::Source(source) => source.fmt(f),
            Self::Volume(volume) => write!(f, "volume/{volume}"),
            Self::Names(kind) => Source::new(*kind, "*").fmt(f),
        }
    }
}

/// Why an observer cannot read its subject.
#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    /// Says what cannot be done, and which rule would allow it.
    Denied(Access),
    Unreadable(String),
    /// Names the limit that a volume has passed.
    VolumeTooLarge(String),
    /// Expected to pass.
    Unreachable,
}

/// All that the observers should follow now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    pub origin: Option<WantedOrigin>,
    pub workload: Option<WorkloadName>,
    /// Whether a container that gets a watched source has yet to start.
    pub preparations: bool,
    pub objects: BTreeMap<Source, WantedObject>,
    pub files: Vec<WantedFiles>,
    pub patterns: BTreeMap<SourceKind, Vec<Pattern>>,
    /// Set while a restart may have to wait for it.
    pub dependency: Option<Dependency>,
    pub refresh: Option<WantedRefresh>,
    /// Whether to report what the dependents are doing.
    pub activity: bool,
    pub leases: BTreeSet<String>,
    /// The selector of a silent holder's pods.
    pub holder: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WantedOrigin {
    pub name: OriginName,
    /// The state of the workload that calls for this reading.
    pub read_for: Option<WorkloadRevision>,
    /// Whether to keep reading it, to see who adopts it.
    pub repeat: bool,
}

/// A ConfigMap or Secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WantedObject {
    /// The keys to compare as YAML.
    pub yaml: Keys,
    /// The keys that must parse.
    pub validated: Keys,
    /// The keys in which to look for references.
    pub referring: Keys,
    /// Without this label and value it is reported as absent.
    pub label: Option<(String, String)>,
    /// Set if the lint must check it: its name in a stock install.
    pub lint: Option<Source>,
}

impl WantedObject {
    pub fn of(source: &Source, policy: &Policy) -> Self {
        let Some(Watched { yaml, validated, .. }) = policy.sources.get(source).map(Box::as_ref) else {
            return Self::default();
        };
        Self {
            yaml: yaml.clone(),
            validated: validated.clone(),
            referring: policy.referring_keys(source),
            label: policy.required_label(source).cloned(),
            lint: policy.gate.as_ref().and_then(|gate| gate.get(source)).and_then(|gated| gated.stock.clone()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WantedFiles {
    pub path: String,
    /// `None` if the path is itself a source.
    pub volume: Option<String>,
    /// Which files to read, which to compare as YAML, and which must parse.
    pub watched: Watched,
}

/// One RBAC rule that reroll lacks.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub group: &'static str,
    pub resource: &'static str,
    pub name: Option<String>,
    pub verbs: &'static str,
}
