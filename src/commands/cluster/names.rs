//! Names from the command line. They go into URLs, so each is checked when it is made.

use std::{fmt, str::FromStr};

use crate::model::{objects::workload::WorkloadKind, source::is_object_name};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("{0:?} is not a Kubernetes name, which may contain only a-z, 0-9, '-' and '.'")]
    Name(String),
    #[error("{0:?} is not a workload; write deployment/NAME, statefulset/NAME, daemonset/NAME or rollout/NAME")]
    Workload(String),
}

/// A valid Kubernetes name, which is safe as one segment of a URL's path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Name(String);

impl FromStr for Name {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        if is_object_name(text) { Ok(Self(text.to_owned())) } else { Err(Error::Name(text.to_owned())) }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct WorkloadArgument {
    pub kind: WorkloadKind,
    pub name: Name,
}

impl FromStr for WorkloadArgument {
    type Err = Error;

    /// Takes the kind in each of kubectl's spellings.
    fn from_str(text: &str) -> Result<Self, Error> {
        let refused = || Error::Workload(text.to_owned());
        let (kind, name) = text.split_once('/').ok_or_else(refused)?;
        let kind = kind.to_ascii_lowercase();
        let kind = match kind.strip_suffix(".apps").unwrap_or(&kind) {
            "deployment" | "deployments" | "deploy" => WorkloadKind::Deployment,
            "statefulset" | "statefulsets" | "sts" => WorkloadKind::StatefulSet,
            "daemonset" | "daemonsets" | "ds" => WorkloadKind::DaemonSet,
            "rollout" | "rollouts" | "ro" | "rollout.argoproj.io" | "rollouts.argoproj.io" => WorkloadKind::Rollout,
            _ => return Err(refused()),
        };
        Ok(Self { kind, name: name.parse()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kinds_are_read_as_kubectl_spells_them() {
        for text in ["sts/db", "StatefulSet/db", "statefulsets.apps/db"] {
            assert_eq!(text.parse(), Ok(WorkloadArgument { kind: WorkloadKind::StatefulSet, name: Name("db".into()) }));
        }
        for text in ["db", "job/db", "/db"] {
            assert_eq!(text.parse::<WorkloadArgument>(), Err(Error::Workload(text.into())));
        }
    }

    #[test]
    fn no_name_can_alter_a_url() {
        for text in ["", ".", "..", "a/b", "a/../../secrets", "a?watch=1", "a#b", "a%2Fb", "a b", "a:1", "a\n"] {
            assert_eq!(text.parse::<Name>(), Err(Error::Name(text.into())));
            assert_eq!(format!("deploy/{text}").parse::<WorkloadArgument>(), Err(Error::Name(text.into())));
        }
    }
}
