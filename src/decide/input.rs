//! What the observers report, and what they are asked to observe.

use std::{collections::BTreeMap, fmt};

use crate::{
    decide::baseline::timeline::Sighting,
    model::finding::Finding,
    model::{
        digest::Digest,
        objects::{
            Owner,
            pod::Pod,
            workload::{Workload, WorkloadKind},
        },
        source::{Source, SourceKind},
    },
    policy::{
        keys::Keys,
        peers::{Marks, Pattern},
        watched::Watched,
    },
};

#[derive(Clone, Debug)]
pub enum Observation {
    /// `None` once it is deleted.
    Pod(Option<Box<Pod>>),
    /// The top of the pod's chain of controllers. `None` for a bare pod.
    Owner(Option<Owner>),
    Workload(Option<Box<Seen>>),
    Source(Source, Live),
    /// What the gate found in that version of the source, or why it could not check.
    Checked {
        source: Source,
        version: String,
        findings: Result<Vec<Finding>, String>,
    },
    Volume(String, Sighting),
    /// A name that matches one of Reloader's patterns.
    Discovered(Source),
    Trouble(Subject, Trouble),
    Recovered(Subject),
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub kind: WorkloadKind,
    pub workload: Workload,
    /// The template that the pod was made from, where the workload keeps a copy.
    pub pod_revision: Option<Digest>,
}

/// A source as it is now. Its digests are plain, and never leave memory.
#[derive(Clone, Debug, Default)]
pub struct Live {
    pub sighting: Sighting,
    /// Of the object, or of the last one before a deletion.
    pub uid: String,
    pub marks: Marks,
    pub immutable: bool,
    /// What the gate found, once it has checked this state.
    pub findings: Option<Vec<Finding>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Pod,
    Workload,
    Source(Source),
    Volume(String),
    Names(SourceKind),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pod => f.write_str("pod"),
            Self::Workload => f.write_str("workload"),
            Self::Source(source) => source.fmt(f),
            Self::Volume(volume) => write!(f, "volume/{volume}"),
            Self::Names(kind) => Source::new(*kind, "*").fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Trouble {
    /// Says what cannot be done, and which rule would allow it.
    Denied(Access),
    Unreadable(String),
    /// Expected to pass.
    Unreachable,
}

/// One RBAC rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub group: &'static str,
    pub resource: &'static str,
    pub name: Option<String>,
    pub verbs: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    pub objects: BTreeMap<Source, WantedObject>,
    pub files: Vec<WantedFiles>,
    pub patterns: BTreeMap<SourceKind, Vec<Pattern>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WantedObject {
    pub yaml: Keys,
    pub lint: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct WantedFiles {
    pub path: String,
    /// `None` if the path is itself a source.
    pub volume: Option<String>,
    /// Which files to read, and which to compare as YAML.
    pub watched: Watched,
}
