//! `reroll status --wait`: looks at the cluster until every pod has the live config, or waiting cannot help.
//!
//! Each look reads the live resourceVersion of each source, to compare with the one that a sidecar has reconciled. Only
//! metadata is asked for. Its annotations can hold a copy of a Secret's values, so they are not decoded.
//!
//! [`verdict`] judges one workload at one look, and [`Tracker`] decides from successive looks when to stop.

#[cfg(test)]
mod tests;
mod verdict;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use http::StatusCode;
use kube::core::params::{GetParams, ListParams};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until, timeout_at};

use self::verdict::{Refusals, WaitVerdict, WorkloadPoll};
use super::{
    Query, ReadFailure, ReadResult, SearchScope, StatusOutput, Survey,
    gather::{Gatherer, WorkloadFacts, in_batches},
};
use crate::commands::terminal::ProgressLine;
use crate::{
    commands::cluster::{Answer, ClusterChoice, Name, collection, connect},
    k8s::{client::Api, collection::Pager},
    model::{
        clock::Time,
        meta::ManagedFieldsEntry,
        source::{Source, SourceKind},
    },
};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The last look, and how the wait ended. `-o json` prints it as it is.
#[derive(Serialize)]
pub struct Waited {
    #[serde(flatten)]
    pub status: StatusOutput,
    pub wait: WaitStatus,
}

/// Fails only if the workloads could never be read. Whatever the timeout, one look is finished.
pub async fn wait(choice: &ClusterChoice, query: &Query, timeout: Duration) -> Answer<Waited> {
    let connection = connect(choice).await?;
    let mut watcher = Watcher {
        scope: SearchScope::new(query, &connection)?,
        gatherer: Gatherer::new(&connection.api),
        api: connection.api,
        refusals: Refusals::default(),
        deadline: Time::now() + timeout,
    };
    let (mut tracker, mut progress, mut last_status) = (Tracker::default(), ProgressLine::new(), None);
    let start = Instant::now();
    let (mut look, mut began) = (watcher.look().await, start);
    let standing = loop {
        let verdicts = match look {
            Ok((status, verdicts)) => {
                last_status = Some(status);
                verdicts
            }
            Err(read_failure) if read_failure.is_lasting && last_status.is_none() => return Err(read_failure.cause),
            Err(read_failure) => vec![(WaitTarget::default(), WaitVerdict::for_read_failure(&read_failure))],
        };
        let standing = tracker.note(verdicts, start.elapsed());
        if standing.result != WaitResult::TimedOut || start.elapsed() >= timeout {
            break standing;
        }
        if let [first, others @ ..] = standing.obstacles.as_slice() {
            let more = if others.is_empty() { String::new() } else { format!(" for {} workloads", others.len() + 1) };
            progress.show(&format!("Waiting{more} ({}s): {first}", start.elapsed().as_secs()));
        }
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

/// A look at which reroll has seen the latest edits. A workload for which that takes too long is unknown.
pub(in crate::commands) async fn look_once_reconciled(api: &Api, scope: &SearchScope) -> ReadResult<Survey> {
    let (mut gatherer, start) = (Gatherer::new(api), Instant::now());
    loop {
        let mut survey = Survey::take(api, &mut gatherer, scope).await?;
        let (sources, mut is_reconciled) = (read_live_sources(api, &survey.workloads).await, true);
        for (facts, sources) in survey.workloads.iter_mut().zip(&sources) {
            let Some(lag) = sources.as_ref().ok().and_then(|it| verdict::lagging_observer(facts, it)) else { continue };
            is_reconciled = false;
            for (_, status) in &mut facts.sidecars {
                *status = Err(ReadFailure::passing(&lag));
            }
        }
        if is_reconciled || start.elapsed() > LONGEST_PAUSE {
            return Ok(survey);
        }
        sleep_until(Instant::now() + SHORTEST_PAUSE).await;
    }
}

struct Watcher {
    api: Api,
    scope: SearchScope,
    gatherer: Gatherer,
    refusals: Refusals,
    deadline: Time,
}

impl Watcher {
    async fn look(&mut self) -> ReadResult<(StatusOutput, Vec<(WaitTarget, WaitVerdict)>)> {
        let survey = Survey::take(&self.api, &mut self.gatherer, &self.scope).await?;
        let sources = read_live_sources(&self.api, &survey.workloads).await;
        let now = Time::now();
        let status = StatusOutput::new(&survey, &self.scope, now);

        let mut verdicts = Vec::new();
        // A search that may have missed a workload, or that found none, cannot show that a change is live.
        let nothing = status.not_found.first().map(|nothing| WaitVerdict::Blocked(format!("found {nothing}")));
        verdicts.extend(
            survey
                .unlisted
                .first()
                .map(WaitVerdict::for_read_failure)
                .or(nothing)
                .map(|it| (WaitTarget::default(), it)),
        );
        let busy_groups = verdict::groups_are_busy(&survey.workloads, &status.workloads);
        for (index, facts) in survey.workloads.iter().enumerate() {
            let (report, sources, is_group_busy) = (&status.workloads[index], &sources[index], busy_groups[index]);
            let refused = self.refusals.note(facts);
            let look =
                WorkloadPoll { facts, report, sources, refused: &refused, is_group_busy, now, deadline: self.deadline };
            let subject =
                WaitTarget { namespace: Some(report.namespace.clone()), workload: Some(report.workload.clone()) };
            verdicts.push((subject, look.verdict()));
        }
        Ok((status, verdicts))
    }
}

/// One look is many requests, and controllers lag behind each other. A verdict that a moment's state can cause must
/// stand for this long before it ends the wait.
const CONFIRMATION: Duration = Duration::from_secs(3);

/// What a verdict is about. Both are `None` if it is about the search for the workloads.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct WaitTarget {
    pub namespace: Option<String>,
    pub workload: Option<String>,
}

/// Why something is not live.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Obstacle {
    #[serde(flatten)]
    pub subject: WaitTarget,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum WaitResult {
    Live,
    Failed,
    TimedOut,
}

/// Where the wait stands after a look.
#[derive(Debug, PartialEq, Serialize)]
pub struct WaitStatus {
    /// How it ends if it ends now.
    pub result: WaitResult,
    #[serde(rename = "reasons")]
    pub obstacles: Vec<Obstacle>,
}

/// Remembers since when each subject has been blocked, or has seemed live, at every look.
#[derive(Default)]
struct Tracker {
    since: BTreeMap<(WaitTarget, bool), Duration>,
}

impl Tracker {
    /// `elapsed` is the time since the wait began.
    fn note(&mut self, verdicts: Vec<(WaitTarget, WaitVerdict)>, elapsed: Duration) -> WaitStatus {
        let before = std::mem::take(&mut self.since);
        let mut is_confirmed = |subject: &WaitTarget, is_blocked: bool| {
            let key = (subject.clone(), is_blocked);
            let since = before.get(&key).copied().unwrap_or(elapsed);
            self.since.insert(key, since);
            elapsed >= since + CONFIRMATION
        };
        let (mut failed, mut pending) = (Vec::new(), Vec::new());
        for (subject, verdict) in verdicts {
            match verdict {
                WaitVerdict::Live => {}
                WaitVerdict::SeemsLive if is_confirmed(&subject, false) => {}
                WaitVerdict::SeemsLive => {
                    pending.push(Obstacle { subject, reason: "making sure that the pods stay current".into() });
                }
                WaitVerdict::Blocked(reason) if is_confirmed(&subject, true) => {
                    failed.push(Obstacle { subject, reason });
                }
                WaitVerdict::Blocked(reason) | WaitVerdict::Waiting(reason) => {
                    pending.push(Obstacle { subject, reason });
                }
            }
        }
        match (failed.is_empty(), pending.is_empty()) {
            (false, _) => WaitStatus { result: WaitResult::Failed, obstacles: failed },
            (true, false) => WaitStatus { result: WaitResult::TimedOut, obstacles: pending },
            (true, true) => WaitStatus { result: WaitResult::Live, obstacles: pending },
        }
    }
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let WaitTarget { namespace: Some(namespace), workload: Some(workload) } = &self.subject {
            write!(f, "{workload} in {namespace}: ")?;
        }
        f.write_str(&self.reason)
    }
}

const WORKLOADS_AT_ONCE: usize = 8;
const PAGE_SIZE: u32 = 25;

/// `None` for a source that does not exist.
type LiveSources = BTreeMap<Source, Option<LiveSource>>;

#[derive(Clone, Debug)]
struct LiveSource {
    version: String,
    /// The last write that the API server has dated. It does not date one that only removes keys.
    edited: Option<Time>,
}

#[derive(Deserialize)]
struct PartialObject {
    metadata: PartialMetadata,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PartialMetadata {
    name: String,
    resource_version: String,
    creation_timestamp: Option<Time>,
    managed_fields: Vec<ManagedFieldsEntry>,
}

impl From<PartialMetadata> for LiveSource {
    fn from(metadata: PartialMetadata) -> Self {
        let writes = metadata.managed_fields.iter().filter_map(|write| write.time);
        Self { edited: writes.chain(metadata.creation_timestamp).max(), version: metadata.resource_version }
    }
}

/// For each workload, all that it watches: by its annotations, by its name patterns, and by its sidecars' own account.
async fn read_live_sources(api: &Api, workloads: &[WorkloadFacts]) -> Vec<ReadResult<LiveSources>> {
    let read_for = |facts: &WorkloadFacts| {
        let (api, namespace) = (api.clone(), facts.workload.checked_namespace());
        let policy = facts.workload.policy().policy;
        let mut named: BTreeSet<Source> = policy.sources.into_keys().collect();
        named.extend(facts.answers().flat_map(|(_, status)| status.sources()));
        async move {
            let (namespace, mut live) = (namespace?, LiveSources::new());
            for kind in policy.patterns.iter().map(|pattern| pattern.kind).collect::<BTreeSet<_>>() {
                let mut all = list_sources(&api, &namespace, kind).await?;
                all.retain(|source, _| policy.patterns.iter().any(|pattern| pattern.matches(source)));
                live.extend(all);
            }
            for source in named.into_iter().filter(|source| !source.is_path()) {
                if !live.contains_key(&source) {
                    live.insert(source.clone(), get_source(&api, &namespace, &source).await?);
                }
            }
            Ok(live)
        }
    };
    in_batches(WORKLOADS_AT_ONCE, workloads.iter().map(read_for).collect()).await
}

async fn get_source(api: &Api, namespace: &Name, source: &Source) -> ReadResult<Option<LiveSource>> {
    // A pod spec can hold any text as the name of a source.
    let (Some(resource), Ok(name)) = (source.kind.resource(), source.name.parse::<Name>()) else { return Ok(None) };
    let elsewhere = source.namespace.as_ref().and_then(|namespace| namespace.parse::<Name>().ok());
    let request = collection("/api/v1", elsewhere.as_ref().or(Some(namespace)), resource)
        .get_metadata(&name.to_string(), &GetParams::default());
    match api.call::<PartialObject, _>(request).await {
        Ok(object) => Ok(Some(object.metadata.into())),
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
        Err(error) => Err(ReadFailure::of(&error, &format!("get {source}"))),
    }
}

async fn list_sources(api: &Api, namespace: &Name, kind: SourceKind) -> ReadResult<LiveSources> {
    let resource = kind.resource().unwrap_or_default();
    let pages =
        Pager::new(api, collection("/api/v1", Some(namespace), resource), ListParams::default().limit(PAGE_SIZE));
    let keep = |PartialObject { metadata }| Some((Source::new(kind, metadata.name.clone()), Some(metadata.into())));
    let all = pages.only_metadata().collect(keep).await;
    all.map(LiveSources::from_iter).map_err(|error| ReadFailure::of(&error, &format!("list {resource}")))
}
