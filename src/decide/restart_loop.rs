//! Tells a restart loop from a run of deliberate edits, and says how long the next rollout of a loop waits.
//!
//! A loop has one of two causes: something writes the config whenever a pod starts, or two writers keep undoing each
//! other. A person or a deploy tool that brings a new value is neither.

use std::time::Duration;

use crate::model::{backoff::doubled, clock::Time, stamp::CHECKSUM_PREFIX, writers::is_a_deploy_tool};

/// Quick rollouts in a row before the back-off begins.
const FREE_STREAK: u32 = 3;
/// A change this soon after a start, or after the end of a wait, may be part of a loop.
const SOON: Duration = Duration::from_mins(2);
/// Nobody can have seen a container work this soon after the second of its start. It may have run kubectl itself.
const AT_THE_START: Duration = Duration::from_secs(2);
const REMEMBERED_CHECKSUMS: usize = 8;
const REMEMBERED_DIGITS: usize = 8;

/// The place of one rollout among those that came in quick succession.
#[derive(Clone, Debug, PartialEq)]
pub struct Streak {
    /// From 1.
    pub count: u32,
    /// How the checksums of the rollouts before it begin, newest first.
    pub earlier: Vec<String>,
}

impl Default for Streak {
    fn default() -> Self {
        Self { count: 1, earlier: Vec::new() }
    }
}

pub struct PreviousRollout<'a> {
    pub time: Time,
    pub checksum: &'a str,
    pub streak: Streak,
}

/// A change that a pod has not got.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    /// Of the live config.
    pub checksum: String,
    /// When the pod became stale, and when the latest write came.
    pub first: Time,
    pub latest: Time,
    /// The field managers that wrote the changed keys.
    pub managers: Vec<String>,
    /// When the pod's last container started.
    pub started: Time,
}

impl Edit {
    fn is_deliberate(&self) -> bool {
        self.latest >= self.started + AT_THE_START && self.managers.iter().any(|manager| is_a_deploy_tool(manager))
    }
}

impl Streak {
    /// The place that a rollout for `edit` would have.
    pub fn after(previous: PreviousRollout<'_>, edit: &Edit, min_interval: Duration) -> Self {
        let PreviousRollout { time, checksum, streak: Self { count, mut earlier } } = previous;
        let count = count.saturating_add(1);
        // A value that flips makes the pod stale anew many times during a wait, and none of those may end the streak.
        let end_of_the_wait = time + back_off(count).unwrap_or_default().max(min_interval);
        if edit.first > edit.started.max(end_of_the_wait) + SOON {
            return Self::default();
        }
        earlier.insert(0, shortened(checksum));
        earlier.truncate(REMEMBERED_CHECKSUMS);
        let is_a_new_value = !earlier.contains(&shortened(&edit.checksum));
        Self { count: if is_a_new_value && edit.is_deliberate() { 1 } else { count }, earlier }
    }
}

fn shortened(checksum: &str) -> String {
    checksum.trim_start_matches(CHECKSUM_PREFIX).chars().take(REMEMBERED_DIGITS).collect()
}

/// How long after the last rollout the one at this place in a streak may start.
pub fn back_off(count: u32) -> Option<Duration> {
    Some(doubled(Duration::from_secs(5), count.checked_sub(FREE_STREAK + 1)?, Duration::from_mins(15)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The waits, in seconds, of 14 rollouts. Each edit comes `delay` seconds after the pod's start, and is last made
    /// anew `delay` seconds before its wait ends, as a value that flips would be.
    fn waits(manager: &str, delay: u64, value: impl Fn(u32) -> u32) -> Vec<u64> {
        let (delay, mut time, mut streak) = (Duration::from_secs(delay), Time::EPOCH, Streak::default());
        let mut waits = Vec::new();
        for round in 1..=14 {
            let started = time + Duration::from_secs(3);
            let first = (started + delay).max(time + back_off(streak.count + 1).unwrap_or_default() - delay);
            let (previous, checksum) = (format!("v1:{}", value(round - 1)), format!("v1:{}", value(round)));
            let edit = Edit { checksum, first, latest: first, managers: vec![manager.to_owned()], started };
            streak = Streak::after(PreviousRollout { time, checksum: &previous, streak }, &edit, Duration::ZERO);
            let wait = back_off(streak.count).unwrap_or_default();
            time = first.max(time + wait);
            waits.push(wait.as_secs());
        }
        waits
    }

    #[test]
    fn new_values_from_a_person_or_a_deploy_tool_never_wait() {
        for manager in ["kubectl-patch", "kubectl", "helm", "helm-controller", "argocd-controller", "pipeline"] {
            assert_eq!(waits(manager, 5, |round| round), [0; 14], "{manager}");
        }
    }

    #[test]
    fn a_value_that_flips_waits_longer_each_time_whoever_writes_it() {
        let growing = [0, 0, 5, 10, 20, 40, 80, 160, 320, 640, 900, 900, 900, 900];
        assert_eq!(waits("external-secrets", 15, |round| round % 2), growing);
        assert_eq!(waits("kubectl-patch", 15, |round| round % 2)[1..], growing[..13]);
        assert_eq!(waits("kubectl-patch", 15, |round| round % 5).last(), Some(&640));
    }

    #[test]
    fn new_values_that_a_program_writes_after_each_start_are_a_loop() {
        assert_eq!(waits("app", 30, |round| round).last(), Some(&900));
        assert_eq!(waits("argocd-server", 30, |round| round).last(), Some(&900));
        assert_eq!(waits("kubectl-patch", 1, |round| round)[..3], [0, 0, 5]);
    }

    #[test]
    fn a_change_long_after_the_start_is_no_loop() {
        assert_eq!(waits("app", 121, |round| round % 2), [0; 14]);
    }
}
