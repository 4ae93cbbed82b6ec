//! All that restarted or reloaded, in the order of time: the rollouts of many workloads, and reroll's Events.

use std::{collections::BTreeMap, time::Duration};

use http::StatusCode;
use kube::core::params::ListParams;
use serde::Serialize;
use serde_json::Value;

use super::{
    HistoryEntry, RolloutHistory, Undoer, reasons,
    revisions::{RevisionCause, StoredRevision, StoredWorkload},
};
use crate::{
    commands::{
        cluster::{Answer, ClusterChoice, Name, collection, connect, explain, list, place, workloads},
        status::{Target, objects::WorkloadEvent},
        terminal::{printable, table},
    },
    decide::notices::EVICTING,
    k8s::client::Api,
    model::{clock::Time, meta::Owner, notice::Reason, source::Source},
    runtime::events::COMPONENT,
    workload::{RevisionKind, WorkloadKind},
};

pub const HOW_LONG: &str =
    "Evictions and reloads leave no revision. They are listed while their Events last, which is usually one hour.";
/// A revision and the Event for it are at most this far apart.
const SAME_MOMENT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Deed {
    /// By reroll.
    Rollout,
    Revert,
    Eviction,
    Reload,
    Refresh,
    /// By anyone else.
    Deploy,
    Restart,
    Undo,
}

const OUTCOMES: [(Reason, Deed); 6] = [
    (Reason::RolloutTriggered, Deed::Rollout),
    (Reason::RolloutReverted, Deed::Revert),
    (Reason::RolledBack, Deed::Revert),
    (Reason::PodEvicted, Deed::Eviction),
    (Reason::Reloaded, Deed::Reload),
    (Reason::Refreshed, Deed::Refresh),
];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Happening {
    pub time: Time,
    /// False if `time` is only the latest that it can have been.
    is_exact: bool,
    namespace: String,
    workload: String,
    action: Deed,
    revision: Option<u64>,
    pub detail: String,
    /// Names the keys that it was for.
    #[serde(skip)]
    about: String,
    #[serde(skip)]
    uid: String,
}

#[derive(Serialize)]
pub struct Timeline {
    /// From the oldest to the newest.
    entries: Vec<Happening>,
    /// Why some may be missing.
    unread: Vec<String>,
}

pub struct TimelineQuery {
    pub target: Option<Target>,
    pub all_namespaces: bool,
    pub since: Option<Time>,
}

pub async fn timeline(choice: &ClusterChoice, query: &TimelineQuery) -> Answer<Timeline> {
    let connection = connect(choice).await?;
    let namespace = (!query.all_namespaces).then(|| connection.namespace()).transpose()?;
    let (api, namespace, mut unread) = (&connection.api, namespace.as_ref(), Vec::new());
    let histories = read_histories(api, namespace, &mut unread).await?;
    if histories.is_empty() && unread.len() >= WorkloadKind::BUILT_IN.len() {
        return Err(unread.join("; "));
    }
    let mut outcomes: BTreeMap<String, Vec<Happening>> = BTreeMap::new();
    for outcome in list_outcomes(api, namespace, None).await.map_err(|cause| unread.push(cause)).unwrap_or_default() {
        outcomes.entry(outcome.uid.clone()).or_default().push(outcome);
    }
    let mut entries = Vec::new();
    for (uid, mut history) in histories {
        entries.extend(merge(&mut history, outcomes.remove(&uid).unwrap_or_default()));
        entries.extend(happenings(&history));
    }
    entries.extend(outcomes.into_values().flatten());
    entries.retain(|it| Some(it.time) >= query.since && query.target.as_ref().is_none_or(|target| it.concerns(target)));
    entries.sort_by_key(|it| (it.time, it.revision));
    Ok(Timeline { entries, unread })
}

/// By the UID of each workload.
async fn read_histories(
    api: &Api,
    namespace: Option<&Name>,
    unread: &mut Vec<String>,
) -> Answer<BTreeMap<String, RolloutHistory>> {
    let mut found = BTreeMap::new();
    let mut note = |error, resource: &str| {
        let cause = explain(&error, &format!("list {resource} in {}", place(namespace)));
        if error.is(StatusCode::FORBIDDEN) {
            unread.push(cause);
        } else {
            return Err(cause);
        }
        Ok(())
    };
    for kind in WorkloadKind::ALL.into_iter().filter(|kind| *kind != WorkloadKind::CronJob) {
        let read = |json: Value| StoredWorkload::read(kind, &json).ok();
        match list(api, &workloads(kind, namespace), ListParams::default(), read).await {
            Ok(more) => found.extend(more.into_iter().map(|it| (it.metadata.uid.clone(), it))),
            Err(_) if !kind.is_always_served() => {}
            Err(error) => note(error, kind.resource())?,
        }
    }
    let mut revisions: BTreeMap<&str, Vec<StoredRevision>> = BTreeMap::new();
    for resource in [RevisionKind::ReplicaSet, RevisionKind::ControllerRevision].map(RevisionKind::resource) {
        let read = |json: Value| {
            let owners = json["metadata"]["ownerReferences"].as_array()?;
            let (uid, workload) = owners.iter().find_map(|owner| found.get_key_value(owner["uid"].as_str()?))?;
            Some((uid, StoredRevision::read(workload, &json)?))
        };
        match list(api, &collection("/apis/apps/v1", namespace, resource), ListParams::default(), read).await {
            Ok(more) => more.into_iter().for_each(|(uid, revision)| revisions.entry(uid).or_default().push(revision)),
            Err(error) => note(error, resource)?,
        }
    }
    let history = |(uid, workload): (&String, _)| {
        (uid.clone(), RolloutHistory::new(workload, revisions.get(uid.as_str()).map_or(&[], Vec::as_slice)))
    };
    Ok(found.iter().map(history).collect())
}

/// What reroll's Events say that it has done, to the workload with this `uid` or to any.
pub(super) async fn list_outcomes(api: &Api, namespace: Option<&Name>, uid: Option<&str>) -> Answer<Vec<Happening>> {
    let fields =
        format!("source={COMPONENT}{}", uid.map(|uid| format!(",involvedObject.uid={uid}")).unwrap_or_default());
    let read = |event: WorkloadEvent| {
        let (_, action) = OUTCOMES.into_iter().find(|(reason, _)| event.has_reason(*reason))?;
        Some(Happening {
            time: event.last_timestamp?,
            is_exact: true,
            namespace: event.metadata.namespace?,
            workload: event.involved_object.title(),
            action: if event.message.ends_with(EVICTING) { Deed::Eviction } else { action },
            revision: None,
            about: event.message.clone(),
            detail: event.message,
            uid: event.involved_object.uid,
        })
    };
    let listed =
        list(api, &collection("/api/v1", namespace, "events"), ListParams::default().fields(&fields), read).await;
    let mut outcomes = listed.map_err(|error| explain(&error, &format!("list events in {}", place(namespace))))?;
    outcomes.sort_by_key(|outcome| outcome.time);
    Ok(outcomes)
}

/// Notes who made each rollback. Returns the outcomes for which no revision stands.
pub(super) fn merge(history: &mut RolloutHistory, mut outcomes: Vec<Happening>) -> Vec<Happening> {
    let oldest = outcomes.first().map(|outcome| outcome.time);
    let (mut previous, mut follows_reroll) = (Time::EPOCH, false);
    for entry in &mut history.rollouts {
        let (earliest, latest) = (entry.time.unwrap_or(previous), entry.time.or(entry.not_after));
        let mut take = |action: Deed, from: Time| {
            let is_it = |it: &Happening| {
                it.action == action && it.time >= from && latest.is_none_or(|to| it.time <= to + SAME_MOMENT)
            };
            outcomes.iter().position(is_it).map(|index| outcomes.remove(index))
        };
        match entry.explanation.cause {
            RevisionCause::Reroll => drop(take(Deed::Rollout, earliest - SAME_MOMENT)),
            RevisionCause::Rollback if follows_reroll && entry.explanation.changes.is_empty() => {
                if let Some(revert) = take(Deed::Revert, previous.max(earliest - SAME_MOMENT)) {
                    (entry.by, entry.time, entry.not_after) = (Some(Undoer::Reroll), Some(revert.time), None);
                } else if oldest.is_some_and(|oldest| oldest <= earliest + SAME_MOMENT) {
                    // An Event of a revert would have outlasted that one.
                    entry.by = Some(Undoer::Other);
                }
            }
            // reroll takes back only its own rollouts.
            RevisionCause::Rollback => entry.by = Some(Undoer::Other),
            _ => {}
        }
        follows_reroll = matches!(entry.explanation.cause, RevisionCause::Reroll | RevisionCause::Unknown);
        previous = entry.time.unwrap_or(previous);
    }
    outcomes
}

fn happenings(history: &RolloutHistory) -> Vec<Happening> {
    let before = [None].into_iter().chain(history.rollouts.iter().map(Some));
    let happening = |(entry, before): (&HistoryEntry, Option<&HistoryEntry>)| {
        let (action, keys) = match entry.explanation.cause {
            RevisionCause::Reroll => (Deed::Rollout, Some(entry)),
            RevisionCause::Rollback if entry.by == Some(Undoer::Reroll) => (Deed::Revert, before),
            RevisionCause::Rollback => (Deed::Undo, before),
            RevisionCause::Restart => (Deed::Restart, None),
            RevisionCause::Created | RevisionCause::Template | RevisionCause::Unknown => (Deed::Deploy, None),
        };
        Some(Happening {
            time: entry.time.or(entry.not_after)?,
            is_exact: entry.time.is_some(),
            namespace: history.namespace.clone(),
            workload: history.workload.clone(),
            action,
            revision: entry.revision,
            detail: reasons(entry).join("; "),
            about: keys.map(|entry| entry.explanation.keys.join(" ")).unwrap_or_default(),
            uid: String::new(),
        })
    };
    history.rollouts.iter().zip(before).filter_map(happening).collect()
}

impl Happening {
    fn concerns(&self, target: &Target) -> bool {
        match target {
            Target::Workload(it) => self.workload == format!("{}/{}", it.kind, it.name),
            Target::Owner(argument) => self.workload.split_once('/').is_some_and(|(kind, name)| {
                argument.without_its_group().names(&Owner { kind: kind.into(), name: name.into(), ..Owner::default() })
            }),
            Target::Source(source) => {
                let words = self.about.split([' ', ':', ',', ';']).map(|word| word.trim_end_matches('.'));
                let named = words.filter(|word| word.contains('/')).filter_map(|word| word.parse::<Source>().ok());
                named.into_iter().any(|named| named == source.clone().seen_from(Some(&self.namespace)))
            }
        }
    }
}

impl Timeline {
    pub fn render(&self) -> String {
        let mut rows = vec![["WHEN", "NAMESPACE", "WORKLOAD", "WHAT", "CAUSE"].map(str::to_owned)];
        rows.extend(self.entries.iter().map(|it| {
            let when = format!("{}{}", if it.is_exact { "" } else { "by " }, it.time);
            [
                when,
                it.namespace.clone(),
                it.workload.clone(),
                format!("{:?}", it.action).to_lowercase(),
                it.detail.clone(),
            ]
        }));
        let found = if self.entries.is_empty() { "Found no restart and no reload.\n".to_owned() } else { table(&rows) };
        let gaps = self.unread.iter().map(|cause| printable(&format!("This may be incomplete: {cause}.")) + "\n");
        format!("{found}\n{}{HOW_LONG}\n", gaps.collect::<String>())
    }
}
