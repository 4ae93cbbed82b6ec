//! Which workloads to report on.

use std::{fmt, str::FromStr};

use crate::{
    commands::cluster::{Answer, Connection, Name, WorkloadArgument},
    model::{
        objects::Owner,
        source::{Source, is_object_name},
    },
};

/// What the user asked for on the command line.
pub struct Query {
    pub targets: Vec<Target>,
    pub selector: Option<String>,
    pub all_namespaces: bool,
    pub controller_namespace: Option<Name>,
}

/// One `KIND/NAME` on the command line.
#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Workload(WorkloadArgument),
    Owner(OwnerArgument),
    /// Stands for the workloads that watch it.
    Source(Source),
}

/// An owner that reroll cannot roll, such as `job/backup`. It is found from its pods, so any kind will do.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnerArgument {
    /// In lower case, and possibly with its API group after a dot.
    kind: String,
    name: String,
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Answer<Self> {
        if let Some(elsewhere) = text.parse().ok().filter(|source: &Source| source.namespace.is_some()) {
            return Ok(Self::Source(elsewhere));
        }
        let (kind, name) = text.split_once('/').unwrap_or_default();
        let kind = kind.to_ascii_lowercase();
        if !is_object_name(&kind) {
            return Err(format!("{text:?} is not KIND/NAME; write for example deployment/app or secret/tls"));
        }
        let name = name.parse::<Name>().map_err(|error| error.to_string())?.to_string();
        Ok(match (text.parse(), text.parse()) {
            (Ok(workload), _) => Self::Workload(workload),
            (_, Ok(source)) => Self::Source(source),
            _ => Self::Owner(OwnerArgument { kind, name }),
        })
    }
}

impl OwnerArgument {
    /// Takes the kind in the singular or the plural, and kubectl's short names for the built-in kinds.
    pub fn names(&self, owner: &Owner) -> bool {
        let (kind, group) = self.kind.split_once('.').unwrap_or((&self.kind, ""));
        let kind = match kind {
            "po" => "pod",
            "rs" => "replicaset",
            "cj" => "cronjob",
            other => other,
        };
        let is_in_group = group.is_empty() || owner.api_version.split('/').next() == Some(group);
        let is_of_kind = ["", "s", "es"].iter().any(|plural| kind == owner.kind.to_ascii_lowercase() + plural);
        is_in_group && is_of_kind && owner.name == self.name
    }
}

impl fmt::Display for OwnerArgument {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.name)
    }
}

/// A query that makes sense, with its namespace settled.
#[derive(Default)]
pub struct Scope {
    /// `None` for all namespaces.
    pub namespace: Option<Name>,
    pub selector: Option<String>,
    pub workloads: Vec<WorkloadArgument>,
    pub owners: Vec<OwnerArgument>,
    pub sources: Vec<Source>,
    /// `None` to look for controllers wherever the caller may.
    pub controller_namespace: Option<Name>,
}

impl Scope {
    pub fn new(query: &Query, connection: &Connection) -> Answer<Self> {
        let mut scope = Self {
            selector: query.selector.clone(),
            controller_namespace: query.controller_namespace.clone(),
            ..Self::default()
        };
        for target in query.targets.iter().cloned() {
            match target {
                Target::Workload(workload) => scope.workloads.push(workload),
                Target::Owner(owner) => scope.owners.push(owner),
                Target::Source(source) if !scope.sources.contains(&source) => scope.sources.push(source),
                Target::Source(_) => {}
            }
        }
        if scope.names_workloads() && query.all_namespaces {
            return Err("a workload's name cannot be used with --all-namespaces; choose its namespace with -n".into());
        }
        if scope.names_workloads() && query.selector.is_some() {
            return Err("a workload's name cannot be used with --selector; give one or the other".into());
        }
        if !query.all_namespaces {
            scope.namespace = Some(connection.namespace()?);
        }
        Ok(scope)
    }

    fn names_workloads(&self) -> bool {
        !self.workloads.is_empty() || !self.owners.is_empty()
    }

    /// False if every workload is given by its name.
    pub fn needs_a_search(&self) -> bool {
        !self.names_workloads() || !self.sources.is_empty()
    }

    /// Where to look, in the words of a message about a list.
    pub fn place(&self) -> String {
        self.namespace.as_ref().map_or("all namespaces".into(), |namespace| format!("namespace {namespace}"))
    }

    /// Says that the search found nothing. `source` is one of those that were asked for.
    pub fn found_nothing(&self, source: Option<&Source>) -> String {
        let what = source.map_or("with reroll's annotations".into(), |source| format!("that watches {source}"));
        let place = if self.namespace.is_some() { self.place() } else { "any namespace".into() };
        let labels = self.selector.as_ref().map(|selector| format!(", among those labelled {selector}"));
        format!("no workload {what} in {place}{}", labels.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_a_workload_a_source_or_any_other_owner() {
        assert!(matches!("sts/db".parse(), Ok(Target::Workload(_))));
        assert_eq!("CM/db".parse(), Ok(Target::Source(Source::config_map("db"))));
        assert!(matches!("Job/db".parse(), Ok(Target::Owner(_))));
        for text in ["db", "/etc/db", "a b/db"] {
            assert!(text.parse::<Target>().unwrap_err().contains("is not KIND/NAME"), "{text}");
        }
        for text in ["secret/", "job/a?b", "deploy/../x"] {
            assert!(text.parse::<Target>().unwrap_err().contains("is not a Kubernetes name"), "{text}");
        }
    }

    #[test]
    fn an_owner_is_named_as_kubectl_names_it() {
        let owner =
            Owner { api_version: "apps/v1".into(), kind: "ReplicaSet".into(), name: "a".into(), ..Owner::default() };
        let names_it = |text: &&str| matches!(text.parse(), Ok(Target::Owner(argument)) if argument.names(&owner));
        assert!(["rs/a", "ReplicaSet/a", "replicasets.apps/a"].iter().all(names_it));
        assert!(!["rs/b", "job/a", "replicaset.example.com/a"].iter().any(names_it));
    }
}
