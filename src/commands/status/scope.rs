//! Which workloads to report on.

use std::fmt;

use crate::commands::cluster::{Answer, Connection, Name, WorkloadArgument};

/// What the user asked for on the command line.
pub struct Query {
    pub workload: Option<WorkloadArgument>,
    pub all_namespaces: bool,
}

pub enum Scope {
    Cluster,
    Namespace(Name),
    Workload(Name, WorkloadArgument),
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cluster => f.write_str("any namespace"),
            Self::Namespace(namespace) | Self::Workload(namespace, _) => write!(f, "namespace {namespace}"),
        }
    }
}

impl Scope {
    pub fn new(query: &Query, connection: &Connection) -> Answer<Self> {
        if query.all_namespaces {
            return Ok(Self::Cluster);
        }
        let namespace = connection.namespace()?;
        Ok(match &query.workload {
            Some(workload) => Self::Workload(namespace, workload.clone()),
            None => Self::Namespace(namespace),
        })
    }
}
