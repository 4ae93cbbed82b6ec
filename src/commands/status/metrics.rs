//! What a sidecar's metrics page says about its pod. A metric that an older sidecar lacks reads as zero.

use std::{collections::BTreeMap, time::Duration};

use super::gap::{Gap, Reading};
use crate::model::{clock::Time, notice::Reason, source::Source};

/// A healthy watch hears from the API server at least every 80 s. The rest allows for clocks that differ.
const LONGEST_SILENCE: Duration = Duration::from_mins(5);

/// The Warnings whose counters rise each time that a reload or a patch is tried and fails.
pub const FAILED_ACTIONS: [Reason; 3] = [Reason::ReloadFailed, Reason::RolloutFailed, Reason::AccessDenied];

#[derive(Clone, Debug, PartialEq)]
pub struct SidecarMetrics {
    pub version: Option<String>,
    pub stale: bool,
    pub stale_since: Option<Time>,
    /// The name of the hold that keeps a change waiting.
    pub hold: Option<String>,
    pub has_reloaded: bool,
    /// The last reload in place that succeeded. A sidecar of the first release does not date it.
    pub last_reload: Option<Time>,
    /// The sum of the counters of [`FAILED_ACTIONS`].
    pub failed_actions: i64,
    /// Some replica has failed in its turn to reload. Every replica reports that, from the Lease.
    pub reloads_halted: bool,
    /// Each object that it watches, such as `pod` or `secret/tls`, with the last resourceVersion that it has judged.
    pub judged: BTreeMap<String, Option<i64>>,
    /// The watched objects that the sidecar has never been able to read.
    pub unread: Vec<String>,
    /// When each of the other watches last heard from the API server.
    heard: BTreeMap<String, Time>,
}

impl SidecarMetrics {
    pub fn parse(page: &str) -> Reading<Self> {
        let stale = value_of(page, "reroll_stale");
        let stale = stale.ok_or_else(|| Gap::lasting("the program on the metrics port is not reroll"))?;
        let contacts = by_label(page, "reroll_watch_last_contact_seconds", "object");
        let versions = by_label(page, "reroll_watch_resource_version", "object");
        let failures = by_label(page, "reroll_failures_total", "reason");
        let failed_actions = FAILED_ACTIONS.iter().filter_map(|reason| failures.get(reason.name().as_str()));
        Ok(Self {
            version: labels_at(&by_label(page, "reroll_build_info", "version"), 1).pop(),
            stale: stale != 0,
            stale_since: time_of(page, "reroll_stale_since_seconds"),
            hold: labels_at(&by_label(page, "reroll_held", "reason"), 1).pop(),
            has_reloaded: value_of(page, "reroll_reloads_total").is_some_and(|count| count > 0),
            last_reload: time_of(page, "reroll_last_reload_seconds"),
            failed_actions: failed_actions.fold(0, |sum, count| count.saturating_add(sum)),
            reloads_halted: by_label(page, "reroll_turn_failed", "lease").get("reloads") == Some(&1),
            judged: contacts.keys().map(|object| ((*object).to_owned(), versions.get(object).copied())).collect(),
            unread: labels_at(&contacts, 0),
            heard: contacts
                .iter()
                .filter_map(|(object, seconds)| Some(((*object).to_owned(), time(*seconds)?)))
                .collect(),
        })
    }

    /// Set if the sidecar cannot see some changes. It says which, and the likely cause.
    pub fn blindness(&self, now: Time) -> Option<String> {
        const CAUSES: &str = "A NetworkPolicy or a service mesh probably blocks its way to the API server, or its Role \
            is missing; see its log";
        let is_silent = |object: &str| self.heard.get(object).is_some_and(|heard| *heard + LONGEST_SILENCE < now);
        if self.unread.iter().any(|object| object == "pod") {
            Some(format!("the sidecar has not been able to read its pod. {CAUSES}"))
        } else if !self.unread.is_empty() {
            Some(format!("reroll has not been able to read {}", self.unread.join(", ")))
        } else if is_silent("pod") {
            Some(format!("the sidecar has lost touch with the cluster. {CAUSES}"))
        } else {
            let silent = self.heard.keys().find(|object| is_silent(object))?;
            Some(format!("the sidecar can no longer read {silent}; see its log"))
        }
    }

    /// The ConfigMaps and Secrets that the sidecar watches.
    pub fn sources(&self) -> impl Iterator<Item = Source> {
        // A bare word such as `pod` would be read as the name of a ConfigMap.
        let with_a_kind = self.judged.keys().filter(|object| object.contains('/'));
        with_a_kind.filter_map(|object| object.parse::<Source>().ok()).filter(|source| !source.is_path())
    }
}

/// Each series that has a whole number as its value.
fn samples(page: &str) -> impl Iterator<Item = (&str, i64)> {
    page.lines().filter_map(|line| {
        let (series, value) = line.rsplit_once(' ')?;
        Some((series, value.parse().ok()?))
    })
}

/// The value of a metric that has no labels. It may be written with empty braces.
fn value_of(page: &str, metric: &str) -> Option<i64> {
    samples(page).find(|(series, _)| series.trim_end_matches("{}") == metric).map(|(_, value)| value)
}

fn time_of(page: &str, metric: &str) -> Option<Time> {
    time(value_of(page, metric)?)
}

/// Zero stands for "never".
fn time(seconds: i64) -> Option<Time> {
    jiff::Timestamp::from_second(seconds).ok().filter(|_| seconds > 0).map(Time)
}

/// The values of a metric that has one label, by that label's text.
fn by_label<'a>(page: &'a str, metric: &str, label: &str) -> BTreeMap<&'a str, i64> {
    let start = format!("{metric}{{{label}=\"");
    let labelled = |(series, value): (&'a str, i64)| Some((series.strip_prefix(&start)?.strip_suffix("\"}")?, value));
    samples(page).filter_map(labelled).collect()
}

fn labels_at(values: &BTreeMap<&str, i64>, wanted: i64) -> Vec<String> {
    values.iter().filter(|(_, value)| **value == wanted).map(|(label, _)| (*label).to_owned()).collect()
}
