//! The settings for taking turns, and the Leases that they need.

use std::{fmt, time::Duration};

use super::{
    annotations::{self as names, Problem, Reader},
    duration,
};
use crate::{
    model::{digest::Digest, pod::PodSpec, source::is_object_name},
    workload::WorkloadKind,
};

const MAX_GROUP_NAME: usize = 63;
/// Kubernetes' limit for the name of a Lease.
const MAX_LEASE_NAME: usize = 253;
const SHORTEST_SETTLE: Duration = Duration::from_secs(10);
/// From a probe's verdict until the pod's status shows it.
const STATUS_LAG: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, PartialEq)]
pub struct TurnSettings {
    /// How many replicas reload or are evicted at once. `None` if it is not set.
    pub max_parallel: Option<Parallelism>,
    /// The workloads that share this name roll one at a time.
    pub group: Option<String>,
    /// How long a pod or a workload must stay Ready before its turn ends.
    pub settle: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Parallelism {
    Count(u32),
    Percent(u32),
}

/// The order in which the replicas of a workload reload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReloadOrder {
    /// One tries the change. Once it has stayed well, all the others follow.
    OneFirst,
    Limited(Parallelism),
}

impl ReloadOrder {
    /// How many replicas may have a turn.
    pub fn at_once(self, replicas: u32) -> usize {
        match self {
            Self::OneFirst => 1,
            Self::Limited(parallelism) => parallelism.of(replicas),
        }
    }
}

impl fmt::Display for ReloadOrder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OneFirst => f.write_str("one replica first"),
            Self::Limited(parallelism) => write!(f, "{parallelism} at a time"),
        }
    }
}

impl Default for TurnSettings {
    fn default() -> Self {
        Self { max_parallel: None, group: None, settle: SHORTEST_SETTLE }
    }
}

impl TurnSettings {
    pub fn read(reader: &mut Reader, spec: &PodSpec) -> Self {
        let by_the_probes = spec.slowest_probe().unwrap_or_default().saturating_add(STATUS_LAG).max(SHORTEST_SETTLE);
        Self {
            max_parallel: reader.get(names::MAX_PARALLEL, parse_parallelism),
            group: reader.get(names::GROUP, parse_group),
            settle: reader.get(names::SETTLE, duration::parse).unwrap_or(by_the_probes),
        }
    }

    /// What to tell the user if the pod's owner is of a kind that reroll cannot roll.
    pub fn need_a_workload(&self) -> Option<Problem> {
        let limit = self.max_parallel.filter(|limit| *limit != Parallelism::ALL);
        let name = limit.map(|_| names::MAX_PARALLEL).or(self.group.as_ref().map(|_| names::GROUP))?;
        Some(Problem::new(name, "it has no effect, because only the kinds that reroll can roll take turns"))
    }
}

impl Parallelism {
    pub const ALL: Self = Self::Percent(100);

    /// A percentage is rounded down, as `maxUnavailable` is, but one replica may always go.
    pub fn of(self, replicas: u32) -> usize {
        let count = match self {
            Self::Count(count) => count,
            Self::Percent(percent) => replicas.saturating_mul(percent) / 100,
        };
        count.max(1) as usize
    }
}

impl fmt::Display for Parallelism {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(1) => f.write_str("1 replica"),
            Self::Count(count) => write!(f, "{count} replicas"),
            Self::Percent(percent) => write!(f, "{percent}% of the replicas"),
        }
    }
}

fn parse_parallelism(text: &str) -> Result<Parallelism, String> {
    let parsed = match text.strip_suffix('%') {
        Some(number) => number.trim_end().parse().ok().filter(|it| (1..=100).contains(it)).map(Parallelism::Percent),
        None => text.parse().ok().filter(|it| *it > 0).map(Parallelism::Count),
    };
    parsed.ok_or_else(|| format!("{text:?} is not a whole number from 1, or a percentage from 1% to 100%"))
}

fn parse_group(text: &str) -> Result<String, String> {
    if text.len() <= MAX_GROUP_NAME && is_object_name(text) {
        return Ok(text.to_owned());
    }
    Err(format!(
        "{text:?} cannot name a group; use at most {MAX_GROUP_NAME} of a-z, 0-9, '-' and '.', \
         and begin and end with a letter or digit"
    ))
}

/// The Lease on which the workloads of a group take turns.
pub fn group_lease(group: &str) -> String {
    format!("reroll-group-{group}")
}

/// The Lease on which the replicas of a workload take turns.
pub fn reload_lease(kind: WorkloadKind, workload: &str) -> String {
    let name = format!("reroll-{kind}-{workload}");
    if name.len() <= MAX_LEASE_NAME { name } else { format!("reroll-{kind}-{}", Digest::of(workload)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentage_is_rounded_down_to_at_least_one() {
        let at_once = |text: &str, replicas| parse_parallelism(text).unwrap().of(replicas);
        assert_eq!([at_once("25%", 11), at_once("25 %", 3), at_once("100%", 7), at_once("2", 200)], [2, 1, 7, 2]);
    }

    #[test]
    fn unless_it_is_set_the_settle_time_outlasts_the_slowest_probe() {
        let settle = |container: serde_json::Value, text: &str| {
            let spec = serde_json::from_value(serde_json::json!({"containers": [container]})).unwrap();
            let annotations = [(names::SETTLE.to_owned(), text.to_owned())].into();
            TurnSettings::read(&mut Reader::new(&annotations, &annotations), &spec).settle.as_secs()
        };
        let cases = [
            (r"{}", 10),
            (r#"{"readinessProbe": {}}"#, 35),
            (r#"{"readinessProbe": {"periodSeconds": 0, "failureThreshold": 0}}"#, 35),
            (r#"{"readinessProbe": {"periodSeconds": 1, "failureThreshold": 1}}"#, 10),
            (r#"{"readinessProbe": {"periodSeconds": 1, "timeoutSeconds": 5}}"#, 24),
            (r#"{"readinessProbe": {}, "livenessProbe": {"periodSeconds": 20}}"#, 65),
            (r#"{"startupProbe": {"failureThreshold": 100}}"#, 10),
        ];
        for (container, seconds) in cases {
            let container: serde_json::Value = container.parse().unwrap();
            assert_eq!([settle(container.clone(), ""), settle(container.clone(), "2s")], [seconds, 2], "{container}");
        }
    }

    #[test]
    fn nothing_is_accepted_that_would_let_no_replica_go() {
        for text in ["0", "0%", "-1", "101%", "1.5", "%", "all", "99999999999"] {
            assert!(parse_parallelism(text).unwrap_err().contains("whole number"), "{text}");
        }
    }

    #[test]
    fn every_lease_has_a_valid_name() {
        assert!(is_object_name(&reload_lease(WorkloadKind::StatefulSet, &"a".repeat(253))));
        assert!(is_object_name(&group_lease(&parse_group("team.db-users").unwrap())));
        for text in ["DB", "a/b", "-a", "a,b", &"a".repeat(64)] {
            assert!(parse_group(text).is_err(), "{text}");
        }
    }
}
