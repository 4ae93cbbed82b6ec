//! What the controller keeps of one pod, and what a watch adds to it. The pods of one template share their [`Shape`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    object_cache::{Annotated, SettingsTimes, trim},
    packed::Packed,
};
use crate::{
    decide::{
        baseline::{
            history::{Birth, Exposure},
            starts::{Arrival, ReadTime, Starts},
        },
        evictor::Replica,
        rollouts,
    },
    model::{
        clock::Time,
        meta::{Meta, Owner},
        pin::{PINS, PodPins},
        pod::{Condition, ContainerStatus, Pod, PodStatus, REVISION_LABELS, TOKEN_VOLUME},
    },
    policy::{annotations::ACTION, duration, peers::asks_for_jobs},
};

/// What the pods of one template have in common.
#[derive(Debug, Default, PartialEq)]
pub struct Shape {
    pub owner: Option<Owner>,
    /// Tells the templates of one workload apart.
    pub revision: Box<str>,
    pub annotated: Annotated,
    pub settings_times: SettingsTimes,
    /// The spec in `pod` has the names of their sources.
    pub pins: PodPins,
    pub has_passed_the_webhook: bool,
    pod: Packed<Pod>,
}

/// The part of a pod's state that a reconciler goes by, apart from the times of its starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PodHealth {
    pub is_ready: bool,
    pub was_ready: bool,
    /// A container has crashed at least twice. It may have recovered since.
    pub has_crashed: bool,
    /// One bit for each container that holds config.
    started: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct CachedPod {
    #[serde(skip)]
    pub name: Arc<str>,
    #[serde(skip)]
    pub shape: Arc<Shape>,
    pub uid: String,
    pub version: String,
    status: Packed<PodStatus>,
    pub created: Time,
    pub is_terminating: bool,
    pub health: PodHealth,
    /// By the controller's clock.
    pub ready_since: Option<Time>,
    pub exposure: Exposure,
    is_scheduled: bool,
}

/// A [`CachedPod`] while nobody looks at it. Its name is its key.
pub struct PackedPod {
    pub shape: Arc<Shape>,
    rest: Packed<CachedPod>,
}

impl PackedPod {
    pub fn new(pod: CachedPod) -> Self {
        Self { rest: Packed::new(&pod), shape: pod.shape }
    }

    pub fn unpack(&self, name: &Arc<str>) -> CachedPod {
        CachedPod { name: Arc::clone(name), shape: Arc::clone(&self.shape), ..self.rest.unpack() }
    }
}

/// What only a watch shows of when a pod got its config. A new leader, which lists the pods, has it from the records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PodEvidence {
    scheduled: Option<Arrival>,
    shown: Option<Arrival>,
    /// The starts that `shown` is about, with their back-offs.
    #[serde(with = "stored_status")]
    status: Packed<PodStatus>,
}

/// A record has it as a text of JSON, without the fields that are empty.
mod stored_status {
    use serde::{Deserialize, Deserializer, Serializer};
    use serde_json::{Value, json};

    use super::{Packed, PodStatus};

    pub fn serialize<S: Serializer>(status: &Packed<PodStatus>, output: S) -> Result<S::Ok, S::Error> {
        let mut json = json!(status.unpack());
        drop_the_empty(&mut json);
        output.collect_str(&json)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Packed<PodStatus>, D::Error> {
        Ok(Packed::new(&serde_json::from_str(&String::deserialize(input)?).unwrap_or_default()))
    }

    fn drop_the_empty(json: &mut Value) {
        match json {
            Value::Array(items) => items.iter_mut().for_each(drop_the_empty),
            Value::Object(fields) => fields.retain(|_, value| {
                drop_the_empty(value);
                ![json!(null), json!(0), json!(""), json!([]), json!({})].contains(value)
            }),
            _ => {}
        }
    }
}

impl CachedPod {
    /// `None` if a list would show as much.
    pub fn evidence(&self) -> Option<PodEvidence> {
        let (scheduled, shown) = (self.exposure.birth.arrival, self.shown());
        scheduled.or(shown).map(|_| PodEvidence { scheduled, shown, status: self.status.clone() })
    }

    /// Adds what the previous leader saw of the pod.
    pub fn recall(&mut self, PodEvidence { scheduled, shown, status }: &PodEvidence) {
        let mut pod = self.pod("");
        let before = Pod { status: status.unpack(), ..pod.clone() };
        note_back_offs(&mut pod, Some(&before));
        self.exposure.reads = reads(&pod, if has_every_start_of(&before, &pod) { *shown } else { self.shown() });
        if self.is_scheduled {
            self.exposure.birth.arrival = scheduled.or(self.exposure.birth.arrival);
        }
        self.status = cached_status(&mut pod);
    }

    /// `earlier` is the last cached state of the same pod. A pod that is not `watched` comes from a list.
    ///
    /// `label` is the one by which a profile is chosen.
    pub fn new(mut pod: Pod, earlier: Option<&Self>, watched: bool, label: &str, now: Time) -> Self {
        let arrival = Arrival::new(now, &pod.metadata.resource_version).filter(|_| watched);
        let scheduled = pod.met_condition("PodScheduled").map(|condition| condition.last_transition_time);
        let birth = match earlier.filter(|earlier| earlier.is_scheduled) {
            Some(earlier) => earlier.exposure.birth,
            None => Birth {
                second: scheduled.flatten().unwrap_or(pod.created()),
                arrival,
                rollout: rollouts::inherited(&pod),
            },
        };
        let before = earlier.map(|earlier| earlier.pod(""));
        note_back_offs(&mut pod, before.as_ref());
        let unchanged = earlier.filter(|_| before.is_some_and(|before| has_every_start_of(&before, &pod)));
        let reads = reads(&pod, unchanged.map_or(arrival, Self::shown));

        let became_ready = |ready: &Condition| ready.last_transition_time.filter(|_| !watched).unwrap_or(now).min(now);
        let ready_since = pod.met_condition("Ready").map(became_ready);
        let health = PodHealth::of(&pod, earlier);
        Self {
            name: earlier.map_or_else(|| pod.metadata.name.as_str().into(), |earlier| Arc::clone(&earlier.name)),
            created: pod.created(),
            is_terminating: pod.metadata.deletion_timestamp.is_some(),
            health,
            ready_since: ready_since.map(|since| earlier.and_then(|earlier| earlier.ready_since).unwrap_or(since)),
            exposure: Exposure { birth, reads },
            is_scheduled: scheduled.is_some() || pod.starts().next().is_some(),
            uid: std::mem::take(&mut pod.metadata.uid),
            version: std::mem::take(&mut pod.metadata.resource_version),
            status: cached_status(&mut pod),
            shape: Arc::new(Shape::of(pod, label, earlier.map(|earlier| &*earlier.shape), now)),
        }
    }

    pub fn replica(&self) -> Replica<'_> {
        let Self { name, ready_since, is_terminating, health, .. } = self;
        Replica {
            name,
            uid: &self.uid,
            ready_since: *ready_since,
            has_crashed: health.has_crashed,
            is_terminating: *is_terminating,
        }
    }

    /// The status that first showed its latest start.
    pub fn shown(&self) -> Option<Arrival> {
        self.exposure.reads.first()?.shown
    }

    pub fn pod(&self, namespace: &str) -> Pod {
        let mut pod = self.shape.pod.unpack();
        pod.metadata = Meta {
            name: self.name.to_string(),
            namespace: Some(namespace.to_owned()),
            uid: self.uid.clone(),
            resource_version: self.version.clone(),
            creation_timestamp: Some(self.created),
            owner_references: Vec::from_iter(self.shape.owner.clone()),
            ..pod.metadata
        };
        pod.status = self.status.unpack();
        pod.status.conditions.extend(self.health.is_ready.then(Condition::ready));
        pod
    }
}

/// Takes it out of the pod. The conditions are in its [`PodHealth`], and only the commands read the phase and the address.
fn cached_status(pod: &mut Pod) -> Packed<PodStatus> {
    let PodStatus { start_time, init_container_statuses, container_statuses, .. } = std::mem::take(&mut pod.status);
    Packed::new(&PodStatus { start_time, init_container_statuses, container_statuses, ..PodStatus::default() })
}

pub fn reads(pod: &Pod, shown: Option<Arrival>) -> Box<[ReadTime]> {
    Starts::from_afar(pod, shown).iter().map(|(_, start)| start.by_unseen_files()).collect()
}

/// Times are whole seconds, so a new start need not be later than the known ones.
fn has_every_start_of(known: &Pod, pod: &Pod) -> bool {
    pod.starts().all(|start| known.starts().any(|other| other == start))
}

/// A container reads its config only once its back-off is over. The status shows that back-off only while it lasts, so
/// it is carried over from the status `before`. The kubelet's messages are not kept.
fn note_back_offs(pod: &mut Pod, before: Option<&Pod>) {
    let statuses = pod.status.init_container_statuses.iter_mut().chain(&mut pod.status.container_statuses);
    for ContainerStatus { name, state, last_state, .. } in statuses {
        let message = state.waiting.take().unwrap_or_default().message;
        let announced =
            message.strip_prefix("back-off ").and_then(|rest| duration::parse(rest.split(' ').next()?).ok());
        let Some(exit) = &mut last_state.terminated else { continue };
        let known = before.and_then(|before| before.container_statuses().find(|status| status.name == *name));
        let same_exit = known.and_then(|known| known.runs().find(|run| run.finished_at == exit.finished_at));
        let until = exit.finished_at.zip(announced).map(|(ended, back_off)| ended + back_off);
        exit.backed_off_until = until.or(exit.backed_off_until).or(same_exit.and_then(|run| run.backed_off_until));
    }
}

impl PodHealth {
    fn of(pod: &Pod, earlier: Option<&CachedPod>) -> Self {
        let is_ready = pod.is_ready();
        let started = pod
            .spec
            .all_containers()
            .fold(0, |bits: u64, it| bits.rotate_left(1) ^ u64::from(pod.has_started(&it.name)));
        let was_ready = pod.has_been_ready() || earlier.is_some_and(|earlier| earlier.health.was_ready);
        Self { is_ready, was_ready, has_crashed: pod.crashed_containers().next().is_some(), started }
    }
}

impl Shape {
    fn of(pod: Pod, label: &str, earlier: Option<&Self>, now: Time) -> Self {
        let revision = pod.revision().unwrap_or_default().to_owned();
        let Pod { metadata, mut spec, .. } = pod;
        let owner = metadata.controller().cloned();
        let Meta { mut labels, mut annotations, .. } = metadata;
        labels.retain(|name, _| name == label || REVISION_LABELS.contains(&name.as_str()));
        let (pins, has_passed_the_webhook) = (spec.unpin(&annotations), annotations.remove(PINS).is_some());
        trim(&mut annotations);

        // Its name differs in each pod.
        spec.volumes.retain(|volume| !volume.name.starts_with(TOKEN_VOLUME));
        for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
            container.volume_mounts.retain(|mount| !mount.name.starts_with(TOKEN_VOLUME));
        }
        // Such settings are their CronJob's, and each of its Jobs' pods inherits them.
        let is_a_run = annotations.contains_key(ACTION) && asks_for_jobs(&annotations, &annotations);
        let annotated = if is_a_run { Annotated::No } else { Annotated::of(&annotations) };
        let pod =
            Packed::new(&Pod { metadata: Meta { labels, annotations, ..Meta::default() }, spec, ..Pod::default() });
        let settings_times = earlier.map(|it| it.settings_times.after(it.annotated, it.pod == pod, now.into()));
        let settings_times = settings_times.unwrap_or_default();
        Self { owner, revision: revision.into(), annotated, settings_times, pins, has_passed_the_webhook, pod }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn evidence_is_stored_as_it_was_read() {
        let exit =
            json!({"finishedAt": "2026-01-02T03:04:05Z", "exitCode": 1, "backedOffUntil": "2026-01-02T03:04:15Z"});
        let status =
            json!({"containerStatuses": [{"name": "app", "lastState": {"terminated": exit}, "restartCount": 2}]});
        let shown = json!({"time": "2026-01-02T03:04:16.5Z", "version": 7});
        let stored = json!({"scheduled": null, "shown": shown, "status": status.to_string()});
        assert_eq!(json!(serde_json::from_value::<PodEvidence>(stored.clone()).unwrap()), stored);
    }
}
