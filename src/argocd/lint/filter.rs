//! The parts of an exclusion or inclusion that no resource can match.

use super::{
    kinds::{self, GroupKind, RETIRED_GROUP},
    report::{KeyReport, quote},
    shape,
};
use crate::yaml::Node;

const NEVER_MATCHES: &str = "this part of the item matches no resource";

/// Each kind is tried against each group, so longer lists of groups are taken to match.
const MAX_GROUPS: usize = 64;

/// Checks one item of `resource.exclusions` or `resource.inclusions`.
pub fn check(item: &Node, report: &mut KeyReport) {
    let mut groups = Vec::new();
    for (group, line) in texts(item, "apiGroups") {
        let is_tolerated = kinds::is_glob(group) || group == RETIRED_GROUP;
        match kinds::group_mistake(group).filter(|_| !is_tolerated) {
            Some(cause) => {
                let fix = "write one whole group in each list item, with no version, and \"\" for the core group";
                report.warn(Some(line), cause, NEVER_MATCHES, fix);
            }
            None => groups.push(group),
        }
    }
    // If a group is wrong or unreadable, it may be the one that a kind was meant for.
    let knows_groups = groups.len() == shape::items(item, "apiGroups").len()
        && groups.len() <= MAX_GROUPS
        && !groups.iter().any(|group| kinds::is_glob(group));
    let groups = if knows_groups { &groups[..] } else { &[] };
    for (kind, line) in texts(item, "kinds").filter(|(kind, _)| *kind != "*") {
        if let Some((cause, fix)) = kind_mistake(kind, groups) {
            report.warn(Some(line), cause, NEVER_MATCHES, fix);
        }
    }
    for (cluster, line) in texts(item, "clusters") {
        if !kinds::is_glob(cluster) && !cluster.contains(['.', ':']) {
            let cause = format!("{} is not a cluster's URL, and names are not matched here", quote(cluster));
            report.warn(Some(line), cause, NEVER_MATCHES, "write the URL, such as https://kubernetes.default.svc");
        }
    }
}

fn texts<'a>(item: &'a Node, field: &str) -> impl Iterator<Item = (&'a str, usize)> {
    shape::items(item, field).iter().filter_map(|node| Some((node.as_str()?, node.line)))
}

/// The cause and the fix, for a kind that none of `groups` has. With no groups, it may be in any.
fn kind_mistake(kind: &str, groups: &[&str]) -> Option<(String, String)> {
    if kinds::is_glob(kind) {
        let cause = format!("{} has a wildcard, but kinds follows none except a lone \"*\"", quote(kind));
        return Some((cause, "list each kind".to_owned()));
    }
    if let Some(cause) = kinds::kind_mistake(kind) {
        return Some((cause, "write one kind in each list item, with no group".to_owned()));
    }
    if groups.is_empty() {
        let meant = kinds::written_as_resource(kind)?;
        return Some((format!("{} is a resource's name, and not its kind", quote(kind)), format!("write {meant:?}")));
    }
    let candidates = || groups.iter().map(|group| GroupKind { group, kind });
    if candidates().any(|candidate| candidate.mistake().is_none()) {
        return None;
    }
    let fix = match candidates().find_map(GroupKind::likely_meant) {
        Some(meant) if groups.contains(&meant.group) => format!("write {:?}", meant.kind),
        Some(meant) => format!("list {} in an item with the group {:?}", meant.kind, meant.group),
        None => "write the group and the kind as kubectl api-resources shows them".to_owned(),
    };
    Some((format!("none of the item's apiGroups has the kind {}", quote(kind)), fix))
}
