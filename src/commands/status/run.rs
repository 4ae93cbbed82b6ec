//! The whole command: connect, gather the facts, and report on each workload.

use serde::Serialize;

use super::{
    facts::WorkloadFacts,
    find::find,
    gap::{Gap, Reading},
    gather::Gatherer,
    pod_groups::State,
    report::Report,
    scope::{Query, Scope},
    table, text,
};
use crate::{
    commands::cluster::{Answer, ClusterChoice, connect, printable},
    k8s::client::Api,
    model::clock::Time,
};

/// With more workloads than this, the details no longer fit on a screen.
const MOST_IN_DETAIL: usize = 3;

/// All that `status` found. `-o json` prints it as it is.
#[derive(Serialize)]
pub struct Status {
    pub(super) workloads: Vec<Report>,
    /// Why some workloads may be missing.
    pub unlisted: Vec<String>,
    /// What was searched for and not found, each as the words that follow "Found".
    #[serde(skip)]
    pub(super) not_found: Vec<String>,
    #[serde(skip)]
    spans_namespaces: bool,
    #[serde(skip)]
    time: Time,
}

/// One look at the cluster.
pub struct Survey {
    pub workloads: Vec<WorkloadFacts>,
    pub unlisted: Vec<Gap>,
}

/// Fails only if the workloads cannot be read at all.
pub async fn status(choice: &ClusterChoice, query: &Query) -> Answer<Status> {
    let connection = connect(choice).await?;
    let scope = Scope::new(query, &connection)?;
    let survey = Survey::take(&connection.api, &mut Gatherer::new(&connection.api), &scope).await;
    Ok(Status::new(&survey.map_err(|gap| gap.cause)?, &scope, Time::now()))
}

impl Survey {
    pub async fn take(api: &Api, gatherer: &mut Gatherer, scope: &Scope) -> Reading<Self> {
        let found = find(api, scope).await?;
        Ok(Self { workloads: gatherer.gather(found.workloads).await?, unlisted: found.unlisted })
    }
}

impl Status {
    pub(super) fn new(survey: &Survey, scope: &Scope, now: Time) -> Self {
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
        let unlisted = survey.unlisted.iter().map(|gap| gap.cause.clone()).collect();
        Self { workloads, unlisted, not_found, spans_namespaces: scope.namespace.is_none(), time: now }
    }

    /// Whether any workload has a problem that someone must fix.
    pub fn needs_attention(&self) -> bool {
        self.workloads.iter().any(|report| matches!(report.state, State::Broken | State::Failing))
    }

    pub fn has_many_workloads(&self) -> bool {
        self.workloads.len() > MOST_IN_DETAIL
    }

    pub fn to_text(&self) -> String {
        self.workloads.iter().map(text::render).collect::<Vec<_>>().join("\n") + &self.what_was_not_found()
    }

    pub fn to_table(&self) -> String {
        if self.workloads.is_empty() {
            return self.what_was_not_found();
        }
        table::render(&self.workloads, self.spans_namespaces, self.time) + &self.what_was_not_found()
    }

    fn what_was_not_found(&self) -> String {
        self.not_found.iter().map(|nothing| printable(&format!("Found {nothing}.")) + "\n").collect()
    }
}
