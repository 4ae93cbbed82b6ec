//! A plan as a comment on a pull request.

use super::outcome::{ChangePlan, PlannedEffect, WorkloadPlan};
use crate::{commands::cluster::printable, model::wording};

/// GitHub refuses a comment of more than 65,536 characters. The rest is for the last line, and for a pipeline's own text.
const MAX_BYTES: usize = 60_000;
const MAX_LINE_BYTES: usize = 600;
const MAX_LINES_PER_WORKLOAD: usize = 20;

/// The summary, and then as many workloads as fit in a comment. Those that are held go first.
pub fn to_markdown(plan: &ChangePlan) -> String {
    let warning = plan.empty.map(|side| format!("> **Warning:** {side}.\n\n")).unwrap_or_default();
    let mut comment = format!("### reroll plan\n\n{warning}{}\n", plan.summary());
    if !plan.workloads.is_empty() {
        comment.push('\n');
    }
    let mut entries: Vec<&WorkloadPlan> = plan.workloads.iter().collect();
    entries.sort_by_key(|entry| !entry.has(PlannedEffect::Held));
    for (shown, entry) in entries.iter().enumerate() {
        let item = list_item(entry);
        if comment.len() + item.len() > MAX_BYTES {
            let rest = entries.len() - shown;
            return format!("{comment}\n{rest} more did not fit in a comment. To see them all, use `-o text`.\n");
        }
        comment.push_str(&item);
    }
    comment
}

fn list_item(entry: &WorkloadPlan) -> String {
    let namespace = entry.namespace.as_ref().map(|namespace| format!(" in {}", code(namespace))).unwrap_or_default();
    let mut lines = vec![format!("- {}{namespace} **{}**\n", code(&entry.workload), entry.verdict())];
    let details = entry.details();
    lines.extend(details.iter().take(MAX_LINES_PER_WORKLOAD).map(|line| format!("  - {}\n", code(line))));
    if details.len() > MAX_LINES_PER_WORKLOAD {
        lines.push(format!("  - and {} more\n", details.len() - MAX_LINES_PER_WORKLOAD));
    }
    lines.concat()
}

/// Text from the manifests, as a code span. Only there does GitHub make no link, mention or HTML of it.
/// A backtick or a line break could end the span, so they are replaced.
fn code(text: &str) -> String {
    format!("`{}`", printable(&wording::shortened(text, MAX_LINE_BYTES)).replace('`', "'"))
}
