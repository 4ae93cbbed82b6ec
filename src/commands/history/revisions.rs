//! The revisions that Kubernetes keeps of a workload, in one form for every kind: in which order they were rolled out,
//! and why.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    model::{
        clock::{MAX_SKEW, Time},
        meta::{Annotations, Meta},
        stamp::{LastChange, RESTARTED_AT},
    },
    policy::{annotations::WRITTEN, peers::HASH_VARIABLE},
    workload::{RevisionKind, WorkloadKind},
};

pub struct StoredWorkload {
    pub kind: WorkloadKind,
    pub metadata: Meta,
    pub template: PodTemplate,
    /// Matches at least the labels of all its revisions. Other workloads' revisions may match too.
    pub selector: String,
    pub history_limit: Option<u64>,
}

impl StoredWorkload {
    pub fn read(kind: WorkloadKind, json: &Value) -> Result<Self, serde_json::Error> {
        let spec = &json["spec"];
        let labels = Option::<BTreeMap<String, String>>::deserialize(&spec["selector"]["matchLabels"])?;
        let terms: Vec<String> = labels.iter().flatten().map(|(name, value)| format!("{name}={value}")).collect();
        Ok(Self {
            kind,
            metadata: Meta::deserialize(&json["metadata"])?,
            template: PodTemplate::new(&spec["template"]),
            selector: terms.join(","),
            history_limit: spec["revisionHistoryLimit"].as_u64(),
        })
    }
}

/// A ReplicaSet or a ControllerRevision. When a workload goes back to a template that it had before, Kubernetes makes
/// no new object. It gives the old one the next number.
pub struct StoredRevision {
    pub metadata: Meta,
    pub template: PodTemplate,
    pub number: u64,
    /// The numbers that it had before, from the first. Only a ReplicaSet keeps them.
    earlier_numbers: Vec<u64>,
    pub created: Time,
    /// When anything but its status was last written, if the API server shows that.
    pub last_written: Option<Time>,
}

impl StoredRevision {
    /// `None` unless it is a numbered revision of this very workload, and not of an earlier one with the same name.
    pub fn read(workload: &StoredWorkload, json: &Value) -> Option<Self> {
        let metadata = Meta::deserialize(&json["metadata"]).ok()?;
        if metadata.controller()?.uid != workload.metadata.uid {
            return None;
        }
        let (number, earlier_numbers, template) = if workload.kind.revision_kind() == RevisionKind::ReplicaSet {
            let annotation = |name: &str| workload.kind.revision_annotation(&metadata, name);
            let earlier = annotation("revision-history").map_or("", String::as_str);
            let earlier = earlier.split(',').filter_map(|number| number.parse().ok()).collect();
            (annotation("revision")?.parse().ok()?, earlier, &json["spec"]["template"])
        } else {
            (json["revision"].as_u64()?, Vec::new(), &json["data"]["spec"]["template"])
        };
        Some(Self {
            template: PodTemplate::new(template),
            number,
            earlier_numbers,
            created: metadata.creation_timestamp?,
            last_written: last_written(json),
            metadata,
        })
    }
}

fn last_written(json: &Value) -> Option<Time> {
    let writes = json["metadata"]["managedFields"].as_array()?.iter().filter(|write| write["subresource"] != "status");
    writes.filter_map(|write| Time::deserialize(&write["time"]).ok()).max()
}

/// How long a new workload may take to adopt the revisions that an orphaning delete left behind.
const ADOPTION: Duration = Duration::from_mins(1);

/// One time that the workload switched to a template.
#[derive(Clone, Copy)]
pub struct PastRollout<'a> {
    pub revision: &'a StoredRevision,
    /// `None` if Kubernetes has overwritten it, and the numbers around it do not give it away.
    pub number: Option<u64>,
    /// `None` if Kubernetes does not keep it.
    pub time: Option<Time>,
    /// Whether the workload had this template before.
    is_return: bool,
}

impl<'a> PastRollout<'a> {
    fn first(revision: &'a StoredRevision, number: Option<u64>) -> Self {
        Self { revision, number, time: Some(revision.created), is_return: false }
    }

    /// Whether no other rollout came between the two.
    fn follows(&self, earlier: &Self) -> bool {
        self.number.zip(earlier.number).is_some_and(|(number, earlier)| number.checked_sub(earlier) == Some(1))
    }

    /// Whether the revision still has this number, so that `kubectl rollout undo --to-revision` finds it.
    pub fn has_latest_number(&self) -> bool {
        self.number == Some(self.revision.number)
    }
}

/// From the oldest to the newest. One stored revision stands for several rollouts if it was used again.
pub fn past_rollouts<'a>(workload: &StoredWorkload, revisions: &'a [StoredRevision]) -> Vec<PastRollout<'a>> {
    if workload.kind.revision_kind() == RevisionKind::ReplicaSet {
        of_replica_sets(revisions)
    } else {
        of_controller_revisions(workload, revisions)
    }
}

/// A ReplicaSet keeps all its numbers, but only the time of the first.
fn of_replica_sets(revisions: &[StoredRevision]) -> Vec<PastRollout<'_>> {
    let mut rollouts = Vec::new();
    for revision in revisions {
        let mut numbers = revision.earlier_numbers.iter().copied().chain([revision.number]);
        rollouts.push(PastRollout::first(revision, numbers.next()));
        rollouts.extend(numbers.map(|number| PastRollout {
            revision,
            number: Some(number),
            time: None,
            is_return: true,
        }));
    }
    rollouts.sort_by_key(|rollout| rollout.number);
    rollouts
}

/// A ControllerRevision keeps only its last number, but the times of both its first and its last use.
fn of_controller_revisions<'a>(workload: &StoredWorkload, revisions: &'a [StoredRevision]) -> Vec<PastRollout<'a>> {
    let mut rollouts = Vec::new();
    let mut first_uses = Vec::new();
    for revision in revisions {
        let time = renumbered_at(workload, revision);
        let is_out_of_order =
            revisions.iter().any(|other| other.number < revision.number && other.created > revision.created);
        if time.is_some() || is_out_of_order {
            rollouts.push(PastRollout { revision, number: Some(revision.number), time, is_return: true });
            first_uses.push(PastRollout::first(revision, None));
        } else {
            rollouts.push(PastRollout::first(revision, Some(revision.number)));
        }
    }
    rollouts.sort_by_key(|rollout| rollout.number);
    for first in first_uses {
        let is_later = |other: &PastRollout<'_>| other.time > first.time || other.number == Some(first.revision.number);
        let place = rollouts.iter().position(is_later).unwrap_or_default();
        rollouts.insert(place, first);
    }
    fill_in_numbers(&mut rollouts);
    rollouts
}

/// The controller writes to a ControllerRevision that exists only to renumber it or to adopt it.
fn renumbered_at(workload: &StoredWorkload, revision: &StoredRevision) -> Option<Time> {
    let workload_created = workload.metadata.creation_timestamp.unwrap_or_default();
    let is_adopted = revision.created < workload_created;
    let untouched_until = if is_adopted { workload_created + ADOPTION } else { revision.created };
    revision.last_written.filter(|written| *written > untouched_until)
}

/// Numbers each run of unnumbered rollouts that exactly fills the gap between the numbers around it.
fn fill_in_numbers(rollouts: &mut [PastRollout<'_>]) {
    let mut previous = 0;
    for run in rollouts.split_inclusive_mut(|rollout| rollout.number.is_some()) {
        let Some(next) = run.last().and_then(|rollout| rollout.number) else { return };
        if next.checked_sub(previous) == Some(run.len() as u64) {
            for (rollout, number) in run.iter_mut().zip(previous + 1..=next) {
                rollout.number = Some(number);
            }
        }
        previous = next;
    }
}

const CHANGE_CAUSE: &str = "kubernetes.io/change-cause";
/// A revision that was created this close to the time in an annotation most likely comes from that annotation.
const SAME_MOMENT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum RevisionCause {
    Created,
    Reroll,
    /// `kubectl rollout restart`.
    Restart,
    /// Any other edit of the pod template.
    Template,
    /// Back to a template that the workload had before. Kubernetes does not record who asked for that.
    Rollback,
    /// The revision before it is gone, so there is nothing to compare with.
    Unknown,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub cause: RevisionCause,
    /// False if the revision before it is gone, so that the cause rests on times alone.
    pub certain: bool,
    /// The keys for which reroll rolled, and the field managers that wrote them.
    pub keys: Vec<String>,
    pub managers: Vec<String>,
    /// What else changed in the pod template.
    pub changes: Vec<String>,
    pub change_cause: Option<String>,
    /// For a rollback: the number that the template last had, if that is known.
    pub back_to: Option<u64>,
}

/// Why a rollout happened. Each template inherits the annotations of the one before it, so what counts is the
/// difference between the two.
///
/// `earlier` holds all known rollouts before this one, in order.
pub fn explain_rollout(rollout: &PastRollout<'_>, earlier: &[PastRollout<'_>]) -> Explanation {
    let template = &rollout.revision.template;
    let previous = earlier.last().filter(|previous| rollout.follows(previous));
    let own_change = own_change(template, earlier);
    let (cause, certain) = match previous {
        _ if rollout.is_return => (RevisionCause::Rollback, true),
        _ if rollout.number == Some(1) => (RevisionCause::Created, true),
        Some(previous) => (by_comparison(template, &previous.revision.template, own_change.as_ref()), true),
        None => (by_time(rollout, earlier, own_change.as_ref()), false),
    };
    let (keys, managers) = match own_change {
        Some(change) if cause == RevisionCause::Reroll => (change.keys, change.managers),
        _ => Default::default(),
    };
    let last_use = earlier.iter().rfind(|other| other.revision.metadata.uid == rollout.revision.metadata.uid);
    Explanation {
        cause,
        certain,
        keys,
        managers,
        changes: previous.map(|previous| template.changes_since(&previous.revision.template)).unwrap_or_default(),
        change_cause: own_change_cause(rollout, earlier).filter(|_| cause != RevisionCause::Reroll),
        back_to: last_use.and_then(|other| other.number),
    }
}

/// The template's `reroll/last-change`, unless it is a copy of an older one, such as from an exported manifest.
fn own_change(template: &PodTemplate, earlier: &[PastRollout<'_>]) -> Option<LastChange> {
    let change = template.last_change()?;
    let shows_it_is_older = |other: &PastRollout<'_>| {
        other.revision.template.last_change().as_ref() == Some(&change)
            || other.revision.created > change.time + MAX_SKEW
    };
    (!earlier.iter().any(shows_it_is_older)).then_some(change)
}

fn by_comparison(template: &PodTemplate, previous: &PodTemplate, own_change: Option<&LastChange>) -> RevisionCause {
    if own_change.is_some() {
        RevisionCause::Reroll
    } else if template.restarted_at().is_some_and(|time| Some(time) != previous.restarted_at()) {
        RevisionCause::Restart
    } else {
        RevisionCause::Template
    }
}

/// Takes the later of reroll's and kubectl's annotations, if the revision was created at about that time.
fn by_time(rollout: &PastRollout<'_>, earlier: &[PastRollout<'_>], own_change: Option<&LastChange>) -> RevisionCause {
    let created = rollout.revision.created;
    let is_close = |time: &Time| (created - SAME_MOMENT..=created + SAME_MOMENT).contains(time);
    let is_new = |time: &Time| earlier.iter().all(|other| other.revision.template.restarted_at() != Some(*time));
    let rerolled = own_change.map(|change| change.time).filter(is_close);
    let restarted = rollout.revision.template.restarted_at().filter(is_close).filter(is_new);
    match (rerolled, restarted) {
        (None, None) => RevisionCause::Unknown,
        _ if rerolled > restarted => RevisionCause::Reroll,
        _ => RevisionCause::Restart,
    }
}

/// The annotation stays on the workload, and is copied to every later revision. It describes only the first of them.
fn own_change_cause(rollout: &PastRollout<'_>, earlier: &[PastRollout<'_>]) -> Option<String> {
    let text = rollout.revision.metadata.annotations.get(CHANGE_CAUSE)?;
    let is_inherited = earlier.iter().any(|other| other.revision.metadata.annotations.get(CHANGE_CAUSE) == Some(text));
    (!is_inherited).then(|| without_arguments(text))
}

/// `kubectl --record` stores its whole command line, such as `kubectl set env deployment/app PASSWORD=x`.
fn without_arguments(text: &str) -> String {
    if !text.contains(" --record") {
        return text.to_owned();
    }
    let is_plain = |word: &&str| !word.starts_with('-') && !word.contains(['=', '{', '[', ':']);
    format!("{} …", text.split(' ').take_while(is_plain).collect::<Vec<_>>().join(" "))
}

const CONTAINER_LISTS: [&str; 2] = ["initContainers", "containers"];

/// A pod template, and how it differs from another. A template can hold passwords, so no value but an image is told.
pub struct PodTemplate {
    pub annotations: Annotations,
    labels: Value,
    spec: Value,
}

impl PodTemplate {
    pub fn new(json: &Value) -> Self {
        let metadata = &json["metadata"];
        Self {
            annotations: Annotations::deserialize(&metadata["annotations"]).unwrap_or_default(),
            labels: metadata["labels"].clone(),
            spec: json["spec"].clone(),
        }
    }

    fn last_change(&self) -> Option<LastChange> {
        LastChange::of(&self.annotations)
    }

    fn restarted_at(&self) -> Option<Time> {
        self.annotations.get(RESTARTED_AT)?.parse().ok().map(Time)
    }

    /// The names of the annotations that differ, such as `checksum/config`.
    fn changed_annotations<'a>(&'a self, before: &'a Self) -> BTreeSet<&'a str> {
        let names = self.annotations.keys().chain(before.annotations.keys());
        names.filter(|name| self.annotations.get(*name) != before.annotations.get(*name)).map(String::as_str).collect()
    }

    /// A phrase for each difference, apart from the annotations with which reroll and kubectl start a rollout.
    fn changes_since(&self, before: &Self) -> Vec<String> {
        let mut changes = container_changes(&before.containers(), &self.containers());
        let fields = changed_fields(&before.spec, &self.spec).into_iter();
        changes.extend(fields.filter(|field| !CONTAINER_LISTS.contains(field)).map(str::to_owned));
        // A Deployment adds this label to its ReplicaSet's copy of the template.
        let labels = changed_fields(&before.labels, &self.labels).into_iter();
        changes.extend(labels.filter(|name| !name.ends_with("pod-template-hash")).map(|name| format!("label {name}")));
        for name in self.changed_annotations(before) {
            if name != RESTARTED_AT && !WRITTEN.contains(&name) {
                changes.push(format!("annotation {name}"));
            }
        }
        changes
    }

    fn containers(&self) -> Containers<'_> {
        let containers = CONTAINER_LISTS.iter().filter_map(|list| self.spec[list].as_array()).flatten();
        containers.map(|container| (container["name"].as_str().unwrap_or_default(), container)).collect()
    }
}

type Containers<'a> = BTreeMap<&'a str, &'a Value>;

fn container_changes(before: &Containers<'_>, after: &Containers<'_>) -> Vec<String> {
    let mut changes = Vec::new();
    for (name, container) in after {
        let Some(old) = before.get(name) else {
            changes.push(format!("container {name} added"));
            continue;
        };
        for field in changed_fields(old, container) {
            changes.push(match container[field].as_str() {
                Some(image) if field == "image" => format!("image of {name} to {image}"),
                _ if field == "env" && own_variables(old).eq(own_variables(container)) => {
                    format!("Reloader's hash in {name}")
                }
                _ => format!("{field} of {name}"),
            });
        }
    }
    let removed = before.keys().filter(|name| !after.contains_key(*name));
    changes.extend(removed.map(|name| format!("container {name} removed")));
    changes
}

fn own_variables(container: &Value) -> impl Iterator<Item = &Value> {
    let is_reloaders = |variable: &Value| variable["name"].as_str().is_some_and(|name| name.starts_with(HASH_VARIABLE));
    container["env"].as_array().into_iter().flatten().filter(move |variable| !is_reloaders(variable))
}

fn changed_fields<'a>(before: &'a Value, after: &'a Value) -> BTreeSet<&'a str> {
    let names = [before, after].into_iter().filter_map(Value::as_object).flat_map(|fields| fields.keys());
    names.filter(|name| before[*name] != after[*name]).map(String::as_str).collect()
}
