//! When each container got its config, and the spans of time in which that is expressed.
//!
//! The kubelet prepares a container: it resolves `env` and binds `subPath` mounts. Then the runtime creates and starts
//! it, which can take any time. The pod's status gives only the start, in whole seconds. The preparation is dated from
//! two facts: the kubelet handles a pod's containers one after another, and it rewrites the pod's `/etc/hosts` at the
//! end of each preparation.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, Serialize};

use crate::model::{
    clock::{MAX_SKEW, Time},
    pod::Pod,
};

/// How far the kubelet's cache of a source may be behind the API server.
const KUBELET_LAG: Duration = Duration::from_secs(2);
/// How far a volume's files can be behind their source.
const VOLUME_LAG: Duration = Duration::from_mins(2);
const WHOLE_SECOND: Duration = Duration::from_secs(1);
const MAX_PREPARATIONS: usize = 64;

/// The latest start of each container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Starts {
    containers: BTreeMap<String, Start>,
    /// The latest times at which the kubelet was seen to prepare some container, in order. Some may be missing.
    preparations: Vec<Time>,
    /// The file came from a release that kept no starts, and the pod has not been read since.
    is_migrating: bool,
}

/// One run of a container.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// As the pod's status gives it.
    pub started: Time,
    /// The kubelet prepared the container no earlier than this.
    prepared_after: Time,
    /// The pod status that first showed it.
    shown: Option<Arrival>,
    /// How far the clock that dated it may be off the one that dates the edits. Zero on the pod's own node.
    #[serde(skip)]
    skew: Duration,
}

impl Starts {
    /// For a baseline file without starts.
    pub fn migrating() -> Self {
        Self { is_migrating: true, ..Self::default() }
    }

    /// For the controller, which has another clock than the pod's node. `shown` is a status that had all these starts.
    pub fn from_afar(pod: &Pod, shown: Option<Arrival>) -> Self {
        let start = |container, started| Start {
            started,
            prepared_after: last_event_before(pod, container, started),
            shown,
            skew: MAX_SKEW,
        };
        let containers = pod.starts().map(|(container, started)| (container.to_owned(), start(container, started)));
        Self { containers: containers.collect(), ..Self::default() }
    }

    pub fn is_migrating(&self) -> bool {
        self.is_migrating
    }

    /// Each container that holds config, with its start.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Start)> {
        self.containers.iter().map(|(container, start)| (container.as_str(), *start))
    }

    pub fn note_preparation(&mut self, time: Time) {
        if self.preparations.last().is_none_or(|last| *last < time) {
            self.preparations.push(time);
        }
        if self.preparations.len() > MAX_PREPARATIONS {
            self.preparations.remove(0);
        }
    }

    pub fn note_pod(&mut self, pod: &Pod, now: Time) {
        let mut containers = BTreeMap::new();
        for (container, started) in pod.starts() {
            let start = match self.containers.get(container) {
                Some(known) if known.started == started => *known,
                // The earlier release accepted this start, and an upgrade must not cast new doubt on it.
                _ if self.is_migrating => Start { started, prepared_after: started, shown: None, skew: Duration::ZERO },
                _ => Start {
                    started,
                    prepared_after: self.earliest_preparation(pod, container, started),
                    shown: Arrival::new(now, &pod.metadata.resource_version).filter(|_| now > started),
                    skew: Duration::ZERO,
                },
            };
            containers.insert(container.to_owned(), start);
        }
        self.containers = containers;
        self.is_migrating = false;
    }

    fn earliest_preparation(&self, pod: &Pod, container: &str, started: Time) -> Time {
        let by_status = last_event_before(pod, container, started);
        // The last preparation before the start is this container's, or an earlier one. But within the second of the
        // start, each other container that had not started before may have been prepared after this one.
        let others = pod.spec.all_containers().filter(|other| other.name != container);
        let maybe_later = others.filter(|other| pod.latest_start(&other.name).is_none_or(|theirs| theirs >= started));
        let latest_before = |end: Time| self.preparations.iter().rev().copied().filter(move |time| *time < end);
        let before_the_second = latest_before(started).next();
        let within_the_second = latest_before(started + WHOLE_SECOND).nth(maybe_later.count());
        before_the_second.max(within_the_second).map_or(by_status, |seen| seen.max(by_status))
    }
}

/// The latest time in the pod's status that surely came before the container was prepared.
fn last_event_before(pod: &Pod, container: &str, started: Time) -> Time {
    let is_main = pod.spec.containers.iter().any(|main| main.name == container);
    let mut times = vec![pod.status.start_time.unwrap_or(pod.created() - MAX_SKEW).min(started)];
    for status in pod.container_statuses() {
        let is_own = status.name == container;
        // Two starts in the same second can have been in either order.
        times.extend(status.runs().filter_map(|run| run.started_at).filter(|time| *time < started));
        if is_own {
            times.extend(
                status.last_state.terminated.iter().flat_map(|run| [run.finished_at, run.backed_off_until]).flatten(),
            );
        } else if is_main && pod.spec.runs_once(&status.name) {
            times.extend(status.state.terminated.iter().filter_map(|run| run.finished_at));
        }
    }
    times.into_iter().filter(|time| *time <= started).max().unwrap_or(started)
}

impl Start {
    /// The whole second of the start.
    pub fn second(self) -> Span {
        Span { from: self.started, to: self.started + WHOLE_SECOND }
    }

    /// When the program read files or the API: at its start, and before the status showed it running.
    pub fn by_the_program(self) -> ReadTime {
        let second = self.second();
        let (from, latest) = (second.from - self.skew, second.to + self.skew);
        let to = self.shown.map_or(latest, |shown| shown.time.min(latest));
        ReadTime { span: Span { from, to }, shown: self.shown }
    }

    /// When the kubelet read its cache for the container's `env` and `subPath` mounts.
    pub fn by_the_kubelet(self) -> ReadTime {
        self.reaching_back_to(self.prepared_after - KUBELET_LAG)
    }

    fn reaching_back_to(self, from: Time) -> ReadTime {
        let mut read = self.by_the_program();
        read.span.from = (from - self.skew).min(read.span.from);
        read
    }

    /// For files that cannot be seen. They follow their source late.
    pub fn by_unseen_files(self) -> ReadTime {
        self.reaching_back_to((self.prepared_after - KUBELET_LAG).min(self.started - VOLUME_LAG))
    }
}

/// Two watches can deliver what happened at nearly the same time in either order.
const WATCH_JITTER: Duration = Duration::from_millis(250);

/// From `from`, up to but not including `to`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub from: Time,
    pub to: Time,
}

impl Span {
    pub fn instant(time: Time) -> Self {
        Self { from: time, to: time + Duration::from_nanos(1) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.from < other.to && other.from < self.to
    }
}

/// When the sidecar heard of a write, and that write's resource version.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub time: Time,
    pub version: u64,
}

impl Arrival {
    /// `None` if the version is no number.
    pub fn new(time: Time, version: &str) -> Option<Self> {
        Some(Self { time, version: version.parse().ok()? })
    }

    /// Resource versions count the writes to one etcd, so they give an order that needs no clock. A cluster may keep
    /// pods in an etcd of their own, though, so the order of arrival must agree.
    pub fn is_after(self, other: Self) -> bool {
        self.version > other.version && self.time + WATCH_JITTER >= other.time
    }
}

/// The time within which a container read its config.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadTime {
    pub span: Span,
    /// The pod status that first showed the container running. What was written after it came too late.
    pub shown: Option<Arrival>,
}

impl From<Span> for ReadTime {
    fn from(span: Span) -> Self {
        Self { span, shown: None }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn at(millis: u64) -> Time {
        Time::EPOCH + Duration::from_millis(millis)
    }

    fn running(name: &str, second: u64) -> Value {
        json!({"name": name, "state": {"running": {"startedAt": at(second * 1000)}}})
    }

    /// The earliest preparation of `app` in milliseconds, in a pod that the kubelet took on at second 10.
    fn prepared(statuses: &[Value], preparations: &[u64]) -> u128 {
        let status = json!({"startTime": at(10_000), "containerStatuses": statuses});
        let containers: Vec<Value> = statuses.iter().map(|status| json!({"name": status["name"]})).collect();
        let pod = serde_json::from_value(json!({"spec": {"containers": containers}, "status": status})).unwrap();
        let mut starts = Starts::default();
        for time in preparations {
            starts.note_preparation(at(*time));
        }
        starts.note_pod(&pod, at(900_000));
        starts.containers["app"].prepared_after.since(Time::EPOCH).as_millis()
    }

    #[test]
    fn without_more_evidence_a_container_was_prepared_after_the_last_earlier_event() {
        assert_eq!(prepared(&[running("app", 60)], &[]), 10_000);
        assert_eq!(prepared(&[running("app", 60), running("first", 20), running("tied", 60)], &[]), 20_000);
        let mut restarted = running("app", 60);
        restarted["lastState"] = json!({"terminated": {"startedAt": at(11_000), "finishedAt": at(30_000)}});
        assert_eq!(prepared(&[restarted], &[]), 30_000);
    }

    #[test]
    fn a_seen_preparation_tells_a_slow_runtime_from_a_long_wait() {
        assert_eq!(prepared(&[running("app", 60)], &[11_000, 55_000]), 55_000);
        assert_eq!(prepared(&[running("app", 60)], &[11_000, 60_100]), 60_100);
    }

    #[test]
    fn the_preparation_of_the_next_container_is_not_taken_for_this_ones() {
        assert_eq!(prepared(&[running("app", 60), running("next", 65)], &[55_000, 60_900]), 55_000);
        assert_eq!(prepared(&[running("app", 60), running("next", 60)], &[11_000, 60_100, 60_500]), 60_100);
    }
}
