//! `reroll status`: what is watched, held, failing or broken in a cluster.
//!
//! [`find`] and [`gather`] do the I/O and return facts. [`report`] turns the facts into a report, which [`text`]
//! renders. [`wait`] does all that again and again, until the config is live.

mod advice;
pub(super) mod controllers;
pub(super) mod find;
pub(super) mod gather;
mod namespace;
pub(super) mod objects;
pub(super) mod report;
mod rollout;
pub(super) mod suspensions;
#[cfg(test)]
mod tests;
mod text;
pub mod wait;

use std::{fmt, str::FromStr};

use http::StatusCode;
use serde::Serialize;

use self::{
    find::find,
    gather::{Gatherer, WorkloadFacts},
    report::{ConfigState, Report},
    suspensions::Freeze,
};
use super::cluster::{Answer, ClusterChoice, Connection, Name, WorkloadArgument, connect, explain, place};
use crate::commands::terminal::printable;
use crate::{
    k8s::{client::Api, error::ApiError},
    model::{
        clock::Time,
        meta::Owner,
        source::{Source, is_object_name},
    },
};

/// With more workloads than this, the details no longer fit on a screen.
const MOST_IN_DETAIL: usize = 3;

/// All that `status` found. `-o json` prints it as it is.
#[derive(Serialize)]
pub struct StatusOutput {
    /// Of the cluster and of namespaces.
    suspensions: Vec<Freeze>,
    workloads: Vec<Report>,
    /// Why some workloads may be missing.
    pub unlisted: Vec<String>,
    /// What was searched for and not found, each as the words that follow "Found".
    #[serde(skip)]
    not_found: Vec<String>,
    #[serde(skip)]
    spans_namespaces: bool,
    #[serde(skip)]
    time: Time,
}

/// One look at the cluster.
pub(super) struct Survey {
    pub workloads: Vec<WorkloadFacts>,
    pub unlisted: Vec<ReadFailure>,
    freezes: Vec<Freeze>,
}

/// Fails only if the workloads cannot be read at all.
pub async fn status(choice: &ClusterChoice, query: &Query) -> Answer<StatusOutput> {
    let connection = connect(choice).await?;
    let scope = SearchScope::new(query, &connection)?;
    let survey = Survey::take(&connection.api, &mut Gatherer::new(&connection.api), &scope).await;
    Ok(StatusOutput::new(&survey.map_err(|read_failure| read_failure.cause)?, &scope, Time::now()))
}

impl Survey {
    pub async fn take(api: &Api, gatherer: &mut Gatherer, scope: &SearchScope) -> ReadResult<Self> {
        let found = find(api, scope).await?;
        Ok(Self {
            workloads: gatherer.gather(found.workloads).await?,
            unlisted: found.unlisted,
            freezes: found.freezes,
        })
    }
}

impl StatusOutput {
    fn new(survey: &Survey, scope: &SearchScope, now: Time) -> Self {
        let workloads: Vec<_> = survey.workloads.iter().map(|facts| Report::new(facts, &scope.sources, now)).collect();
        let mut not_found = Vec::new();
        for source in &scope.sources {
            if !workloads.iter().flat_map(|report| &report.depends_on).any(|watch| watch.source == source.to_string()) {
                not_found.push(scope.found_nothing(Some(source)));
            }
        }
        if workloads.is_empty() && not_found.is_empty() {
            not_found.push(scope.found_nothing(None));
        }
        let unlisted = survey.unlisted.iter().map(|read_failure| read_failure.cause.clone()).collect();
        Self {
            suspensions: survey.freezes.clone(),
            workloads,
            unlisted,
            not_found,
            spans_namespaces: scope.namespace.is_none(),
            time: now,
        }
    }

    /// Whether any workload has a problem that someone must fix.
    pub fn needs_attention(&self) -> bool {
        self.workloads.iter().any(|report| matches!(report.state, ConfigState::Broken | ConfigState::Failing))
    }

    pub fn has_many_workloads(&self) -> bool {
        self.workloads.len() > MOST_IN_DETAIL
    }

    pub fn to_text(&self) -> String {
        let reports: Vec<_> = self.workloads.iter().map(text::render_report).collect();
        text::render_suspensions(&self.suspensions, &[]) + &reports.join("\n") + &self.what_was_not_found()
    }

    pub fn to_table(&self) -> String {
        let mut text = text::render_suspensions(&self.suspensions, &self.workloads);
        if !self.workloads.is_empty() {
            text += &text::render_table(&self.workloads, self.spans_namespaces, self.time);
        }
        text + &self.what_was_not_found()
    }

    fn what_was_not_found(&self) -> String {
        self.not_found.iter().map(|nothing| printable(&format!("Found {nothing}.")) + "\n").collect()
    }
}

pub(super) type ReadResult<T> = Result<T, ReadFailure>;

/// Something that `status` could not find out.
#[derive(Clone, Debug, PartialEq)]
pub struct ReadFailure {
    /// A sentence for the user.
    pub cause: String,
    /// Asking again will not help, as with a missing permission. `--wait` gives up only on these.
    pub is_lasting: bool,
}

impl ReadFailure {
    /// The controller takes a moment to hear of a new pod, and a new leader to read the cluster.
    pub fn of_a_controller(error: &ApiError) -> Self {
        Self::passing(format!("the controller has no verdict on the pod ({error}); if this lasts, see its log"))
    }

    pub fn lasting(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_lasting: true }
    }

    pub fn passing(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), is_lasting: false }
    }

    /// `attempt` is what was tried, in the words of a Role, such as "list pods".
    pub fn of(error: &ApiError, attempt: &str) -> Self {
        let lasting = [StatusCode::BAD_REQUEST, StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN];
        Self { cause: explain(error, attempt), is_lasting: lasting.into_iter().any(|code| error.is(code)) }
    }

    /// For a request for a sidecar's status. The API server passes it on, and answers 503 if it cannot.
    pub fn of_a_sidecar(error: &ApiError) -> Self {
        // The API server's own refusals have a message.
        if matches!(error, ApiError::Status(status) if status.code == 404 && status.message.is_empty()) {
            return Self::lasting(
                "the sidecar is older than 0.3.0, and has no status. To upgrade it, run reroll inject",
            );
        }
        if !matches!(error, ApiError::Deadline) && !error.is(StatusCode::SERVICE_UNAVAILABLE) {
            return Self::of(error, "get pods/proxy");
        }
        Self::passing(
            "the sidecar's metrics port does not answer. If that lasts, a NetworkPolicy, a firewall or a service mesh \
             probably keeps the API server from reaching it; allow that",
        )
    }
}

/// What the user asked for on the command line.
#[derive(Clone, Default)]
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
    #[must_use]
    pub fn without_its_group(&self) -> Self {
        Self { kind: self.kind.split('.').next().unwrap_or_default().to_owned(), name: self.name.clone() }
    }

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
pub(super) struct SearchScope {
    /// `None` for all namespaces.
    pub namespace: Option<Name>,
    selector: Option<String>,
    workloads: Vec<WorkloadArgument>,
    owners: Vec<OwnerArgument>,
    sources: Vec<Source>,
    /// `None` to look for controllers wherever the caller may.
    controller_namespace: Option<Name>,
}

impl SearchScope {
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
    fn needs_a_search(&self) -> bool {
        !self.names_workloads() || !self.sources.is_empty()
    }

    /// Where to look, in the words of a message about a list.
    fn place(&self) -> String {
        place(self.namespace.as_ref())
    }

    /// Says that the search found nothing. `source` is one of those that were asked for.
    fn found_nothing(&self, source: Option<&Source>) -> String {
        let what = source.map_or("with reroll's annotations".into(), |source| format!("that watches {source}"));
        let place = if self.namespace.is_some() { self.place() } else { "any namespace".into() };
        let labels = self.selector.as_ref().map(|selector| format!(", among those labelled {selector}"));
        format!("no workload {what} in {place}{}", labels.unwrap_or_default())
    }
}
