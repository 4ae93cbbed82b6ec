//! What a sidecar's metrics page says about its pod.

use crate::{commands::cluster::Answer, model::clock::Time};

#[derive(Clone, Debug, PartialEq)]
pub struct SidecarMetrics {
    pub stale: bool,
    pub stale_since: Option<Time>,
    /// The name of the hold that keeps a change waiting.
    pub hold: Option<String>,
    /// The watched objects that the sidecar has never been able to read.
    pub unread: Vec<String>,
}

impl SidecarMetrics {
    pub fn parse(page: &str) -> Answer<Self> {
        let stale = value_of(page, "reroll_stale").ok_or("the program on the metrics port is not reroll")?;
        let since = value_of(page, "reroll_stale_since_seconds").filter(|seconds| *seconds > 0);
        Ok(Self {
            stale: stale != 0,
            stale_since: since.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok()).map(Time),
            hold: labels_with_value(page, "reroll_held", "reason", 1).pop(),
            unread: labels_with_value(page, "reroll_watch_last_contact_seconds", "object", 0),
        })
    }
}

/// Each series that has a whole number as its value.
fn samples(page: &str) -> impl Iterator<Item = (&str, i64)> {
    page.lines().filter_map(|line| {
        let (series, value) = line.rsplit_once(' ')?;
        Some((series, value.parse().ok()?))
    })
}

/// The value of a metric that has no labels.
fn value_of(page: &str, metric: &str) -> Option<i64> {
    samples(page).find(|(series, _)| *series == metric).map(|(_, value)| value)
}

/// For a metric with one label: that label's text in each series that has the value `wanted`.
fn labels_with_value(page: &str, metric: &str, label: &str, wanted: i64) -> Vec<String> {
    let start = format!("{metric}{{{label}=\"");
    let matching = samples(page).filter(|(_, value)| *value == wanted);
    matching.filter_map(|(series, _)| Some(series.strip_prefix(&start)?.strip_suffix("\"}")?.to_owned())).collect()
}
