//! Renders many reports for people, one line for each.

use super::{pod_groups::State, report::Report, text::word};
use crate::{
    commands::cluster::printable,
    model::{clock::Time, wording},
};

const NOTE_BYTES: usize = 80;

/// A column is left out if it would say nothing: the namespace within one namespace, and the keys if no source was named.
pub fn render(reports: &[Report], has_namespaces: bool, now: Time) -> String {
    let column = |title: &str, cell: &dyn Fn(&Report) -> String| -> Vec<String> {
        [title.to_owned()].into_iter().chain(reports.iter().map(|report| printable(&cell(report)))).collect()
    };
    let mut columns = Vec::new();
    if has_namespaces {
        columns.push(column("NAMESPACE", &|report| report.namespace.clone()));
    }
    columns.extend([
        column("WORKLOAD", &|report| report.workload.clone()),
        column("STATE", &|report| word(report.state).to_owned()),
        column("CURRENT", &current_pods),
        column("ACTION", &|report| report.action.clone()),
        column("SIDECAR", &|report| or_dash(report.sidecar_versions().join(","))),
        column("LAST ROLLOUT", &|report| age(report.last_change.as_ref().map(|change| change.time), now)),
        column("LAST RELOAD", &|report| age(report.last_reload, now)),
    ]);
    if reports.iter().any(|report| !report.depends_on.is_empty()) {
        columns.push(column("WATCHES", &watched_keys));
    }
    columns.push(column("NOTE", &|report| wording::shortened(&report.note().unwrap_or_default(), NOTE_BYTES)));

    let mut lines = vec![String::new(); reports.len() + 1];
    for cells in columns {
        let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
        for (line, cell) in lines.iter_mut().zip(cells) {
            line.extend([cell.as_str(), &" ".repeat(width - cell.chars().count() + 2)]);
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned() + "\n").collect()
}

fn or_dash(cell: String) -> String {
    if cell.is_empty() { "-".to_owned() } else { cell }
}

fn current_pods(report: &Report) -> String {
    let current = report.pods.iter().filter(|group| group.state == State::Current);
    let current: usize = current.map(|group| group.names.len()).sum();
    format!("{current}/{}", report.sidecars.len())
}

fn watched_keys(report: &Report) -> String {
    let watches = report.depends_on.iter().map(|watch| format!("{}: {}", watch.source, watch.keys));
    or_dash(wording::shortened(&watches.collect::<Vec<_>>().join("; "), NOTE_BYTES))
}

/// In the largest unit of which there are at least two.
fn age(time: Option<Time>, now: Time) -> String {
    let Some(time) = time else { return "-".to_owned() };
    let seconds = now.since(time).as_secs();
    let units = [(86_400, 'd'), (3600, 'h'), (60, 'm')];
    let (length, unit) = units.into_iter().find(|(length, _)| seconds >= 2 * length).unwrap_or((1, 's'));
    format!("{}{unit} ago", seconds / length)
}
