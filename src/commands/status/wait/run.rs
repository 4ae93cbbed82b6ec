//! The loop of `--wait`.

use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    groups,
    progress::Progress,
    refusals::Refusals,
    tracker::{Ending, Standing, Subject, Tracker},
    verdict::{Look, Verdict},
    versions,
};
use crate::{
    commands::{
        cluster::{Answer, ClusterChoice, connect},
        status::{
            gap::Reading,
            gather::Gatherer,
            run::{Status, Survey},
            scope::{Query, Scope},
        },
    },
    k8s::client::Api,
    model::clock::Time,
};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The last look, and how the wait ended. `-o json` prints it as it is.
#[derive(Serialize)]
pub struct Waited {
    #[serde(flatten)]
    pub status: Status,
    pub wait: Standing,
}

/// Fails only if the workloads could never be read. Whatever the timeout, one look is finished.
pub async fn wait(choice: &ClusterChoice, query: &Query, timeout: Duration) -> Answer<Waited> {
    let connection = connect(choice).await?;
    let mut watcher = Watcher {
        scope: Scope::new(query, &connection)?,
        gatherer: Gatherer::new(&connection.api),
        api: connection.api,
        refusals: Refusals::default(),
        deadline: Time::now() + timeout,
    };
    let (mut tracker, mut progress, mut last_status) = (Tracker::default(), Progress::new(), None);
    let start = Instant::now();
    let (mut look, mut began) = (watcher.look().await, start);
    let standing = loop {
        let verdicts = match look {
            Ok((status, verdicts)) => {
                last_status = Some(status);
                verdicts
            }
            Err(gap) if gap.is_lasting && last_status.is_none() => return Err(gap.cause),
            Err(gap) => vec![(Subject::default(), Verdict::for_gap(&gap))],
        };
        let standing = tracker.note(verdicts, start.elapsed());
        if standing.result != Ending::TimedOut || start.elapsed() >= timeout {
            break standing;
        }
        progress.show(&standing.obstacles, start.elapsed());
        // A look at a large fleet takes many requests, so it is repeated less often.
        let next = Instant::now() + (began.elapsed() * 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        began = next;
        let pause_and_look = async {
            sleep_until(next).await;
            watcher.look().await
        };
        match timeout_at(start + timeout, pause_and_look).await {
            Ok(finished) => look = finished,
            Err(_) => break standing,
        }
    };
    match last_status {
        Some(status) => Ok(Waited { status, wait: standing }),
        None => Err(standing.obstacles.iter().map(ToString::to_string).collect()),
    }
}

struct Watcher {
    api: Api,
    scope: Scope,
    gatherer: Gatherer,
    refusals: Refusals,
    deadline: Time,
}

impl Watcher {
    async fn look(&mut self) -> Reading<(Status, Vec<(Subject, Verdict)>)> {
        let survey = Survey::take(&self.api, &mut self.gatherer, &self.scope).await?;
        let sources = versions::read_all(&self.api, &survey.workloads).await;
        let now = Time::now();
        let status = Status::new(&survey, &self.scope, now);

        let mut verdicts = Vec::new();
        // A search that may have missed a workload, or that found none, cannot show that a change is live.
        let nothing = status.not_found.first().map(|nothing| Verdict::Blocked(format!("found {nothing}")));
        verdicts.extend(survey.unlisted.first().map(Verdict::for_gap).or(nothing).map(|it| (Subject::default(), it)));
        let busy_groups = groups::are_busy(&survey.workloads, &status.workloads);
        for (index, facts) in survey.workloads.iter().enumerate() {
            let (report, sources, is_group_busy) = (&status.workloads[index], &sources[index], busy_groups[index]);
            let refused = self.refusals.note(facts);
            let look = Look { facts, report, sources, refused: &refused, is_group_busy, now, deadline: self.deadline };
            let subject =
                Subject { namespace: Some(report.namespace.clone()), workload: Some(report.workload.clone()) };
            verdicts.push((subject, look.verdict()));
        }
        Ok((status, verdicts))
    }
}
