//! Which watches the controller's scope needs, and how each is doing.

use super::options::{ControllerOptions, Scope};
use crate::{
    decide::fleet::ObjectKind,
    model::{
        digest::Digest,
        objects::workload::WorkloadKind,
        source::{Source, SourceKind},
    },
};
use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Resource {
    Object(ObjectKind),
    Source(SourceKind),
    Namespaces,
}

/// What one watch is for.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Topic {
    /// Empty for all.
    pub namespace: String,
    pub resource: Resource,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Status {
    Starting,
    Live,
    Down,
    /// The role does not allow it, or the cluster has no such resource.
    Refused,
}

/// How each watch is doing.
pub struct Feeds {
    pub statuses: BTreeMap<Topic, Status>,
    /// What each list that is under way has shown so far.
    pub listed: BTreeMap<Topic, BTreeSet<Digest>>,
}

impl Resource {
    pub fn group_and_name(self) -> (&'static str, &'static str) {
        match self {
            Self::Object(ObjectKind::Pod) => ("", "pods"),
            Self::Object(ObjectKind::ReplicaSet) => ("apps", "replicasets"),
            Self::Object(ObjectKind::ControllerRevision) => ("apps", "controllerrevisions"),
            Self::Object(ObjectKind::Workload(kind)) => (kind.group(), kind.resource()),
            Self::Source(kind) => ("", kind.resource().unwrap_or_default()),
            Self::Namespaces => ("", "namespaces"),
        }
    }

    /// Whether a namespace can be served without it.
    pub fn is_optional(self) -> bool {
        matches!(self, Self::Source(_) | Self::Object(ObjectKind::Workload(WorkloadKind::Rollout)))
    }
}

impl Topic {
    pub fn all(options: &ControllerOptions) -> Vec<Self> {
        let objects = [ObjectKind::ReplicaSet, ObjectKind::ControllerRevision, ObjectKind::Pod];
        let objects = WorkloadKind::ALL.map(ObjectKind::Workload).into_iter().chain(objects);
        let sources = std::iter::once(SourceKind::ConfigMap).chain(options.reads_secrets.then_some(SourceKind::Secret));
        let mut resources: Vec<Resource> = objects.map(Resource::Object).chain(sources.map(Resource::Source)).collect();
        resources.extend(matches!(options.scope, Scope::Selector(_)).then_some(Resource::Namespaces));
        let namespaces = match &options.scope {
            Scope::Namespaces(names) => names.iter().cloned().collect(),
            Scope::Cluster | Scope::Selector(_) => vec![String::new()],
        };
        let in_namespace =
            |namespace: String| resources.iter().map(move |&resource| Self { namespace: namespace.clone(), resource });
        namespaces.into_iter().flat_map(in_namespace).collect()
    }

    pub fn covers(&self, namespace: &str) -> bool {
        self.namespace.is_empty() || self.namespace == namespace
    }

    pub fn concerns(&self, source: &Source) -> bool {
        self.resource == Resource::Source(source.kind) && self.covers(source.namespace.as_deref().unwrap_or_default())
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.resource.group_and_name().1)
    }
}

impl Feeds {
    pub fn new(topics: &[Topic]) -> Self {
        Self {
            statuses: topics.iter().map(|topic| (topic.clone(), Status::Starting)).collect(),
            listed: BTreeMap::new(),
        }
    }

    /// Whether all that a decision in this namespace rests on is being followed.
    pub fn are_live_in(&self, namespace: &str) -> bool {
        let works = |topic: &Topic, status| {
            status == Status::Live || (status == Status::Refused && topic.resource.is_optional())
        };
        self.statuses.iter().all(|(topic, status)| !topic.covers(namespace) || works(topic, *status))
    }

    /// Whether each has opened, or has failed to.
    pub fn have_started(&self) -> bool {
        self.statuses.values().all(|status| *status != Status::Starting)
    }

    /// Whether each has opened, or is refused. No object is then missing only because a watch is down.
    pub fn are_all_known(&self) -> bool {
        self.statuses.values().all(|status| matches!(status, Status::Live | Status::Refused))
    }

    /// Whether changes to the source are seen. `None` while its watch is expected back.
    pub fn follow(&self, source: &Source) -> Option<bool> {
        match self.statuses.iter().find(|(topic, _)| topic.concerns(source)) {
            Some((_, Status::Live)) => Some(true),
            Some((_, Status::Starting | Status::Down)) => None,
            Some((_, Status::Refused)) | None => Some(false),
        }
    }
}
