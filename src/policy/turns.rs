//! The settings for taking turns, and the Leases that they need.

use std::{fmt, time::Duration};

use super::{
    annotations::{self as names, Problem, Reader},
    duration,
};
use crate::model::{digest::Digest, objects::workload::WorkloadKind, source::is_object_name};

const MAX_GROUP_NAME: usize = 63;
/// Kubernetes' limit for the name of a Lease.
const MAX_LEASE_NAME: usize = 253;

#[derive(Clone, Debug, PartialEq)]
pub struct TurnSettings {
    /// How many replicas reload at once. `None` if they take no turns.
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

impl Default for TurnSettings {
    fn default() -> Self {
        Self { max_parallel: None, group: None, settle: Duration::from_secs(10) }
    }
}

impl TurnSettings {
    pub fn read(reader: &mut Reader) -> Self {
        Self {
            max_parallel: reader.get(names::MAX_PARALLEL, parse_parallelism),
            group: reader.get(names::GROUP, parse_group),
            settle: reader.get(names::SETTLE, duration::parse).unwrap_or(Self::default().settle),
        }
    }

    /// What to tell the user if the pod's owner is of a kind that reroll cannot roll.
    pub fn need_a_workload(&self) -> Option<Problem> {
        let name = self.max_parallel.map(|_| names::MAX_PARALLEL).or(self.group.as_ref().map(|_| names::GROUP))?;
        Some(Problem::new(name, "it has no effect, because only the kinds that reroll can roll take turns"))
    }
}

impl Parallelism {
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
