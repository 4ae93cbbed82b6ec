//! The whole command: connect, gather the facts, and report on each workload.

use serde::Serialize;

use super::{
    gather::gather,
    report::{Report, State},
    scope::{Query, Scope},
    text,
};
use crate::{
    commands::cluster::{Answer, ClusterChoice, connect},
    model::clock::Time,
};

/// All that `status` found. `-o json` prints it as it is.
#[derive(Serialize)]
pub struct Status {
    workloads: Vec<Report>,
    /// Why some kinds of workload could not be listed.
    pub unlisted: Vec<String>,
    #[serde(skip)]
    scope: Scope,
}

/// Fails only if the workloads cannot be read at all.
pub async fn status(choice: &ClusterChoice, query: &Query) -> Answer<Status> {
    let connection = connect(choice).await?;
    let scope = Scope::new(query, &connection)?;
    let gathered = gather(&connection.api, &scope).await?;
    let now = Time::now();
    let workloads = gathered.workloads.into_iter().map(|facts| Report::new(facts, now)).collect();
    Ok(Status { workloads, unlisted: gathered.unlisted, scope })
}

impl Status {
    /// Whether any workload has a problem that someone must fix.
    pub fn needs_attention(&self) -> bool {
        self.workloads.iter().any(|report| matches!(report.state, State::Broken | State::Failing))
    }

    pub fn to_text(&self) -> String {
        if self.workloads.is_empty() {
            return format!("Found no workload with reroll's annotations in {}.\n", self.scope);
        }
        self.workloads.iter().map(text::render).collect::<Vec<_>>().join("\n")
    }
}
