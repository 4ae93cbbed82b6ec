//! JSON pointers that cannot lead to a field. Argo CD skips those without a word.

use super::{
    kinds::GroupKind,
    report::{KeyReport, quote},
};
use crate::yaml::Node;

/// The fields at the top of most objects.
const TOP_FIELDS: [&str; 4] = ["metadata", "spec", "status", "data"];

/// Mappings whose keys often have a domain and a slash, as `nvidia.com/gpu` has.
const QUALIFIED_KEYS: [&str; 6] = ["annotations", "labels", "matchLabels", "nodeSelector", "limits", "requests"];

/// Fields that are lists in every built-in kind that has them.
const LISTS: [&str; 12] = [
    "conditions",
    "containers",
    "env",
    "imagePullSecrets",
    "initContainers",
    "ports",
    "rules",
    "tolerations",
    "volumeClaimTemplates",
    "volumeMounts",
    "volumes",
    "webhooks",
];

const USE_JQ: &str = "write an index, as in /containers/0/image, or use jqPathExpressions";

/// What is wrong with the pointer, and the fix.
type InvalidPointer = (&'static str, String);

/// Checks one item of `jsonPointers` in a customization of `target`.
pub fn check(node: &Node, target: GroupKind<'_>, report: &mut KeyReport) {
    let Some(pointer) = node.as_str() else { return };
    if let Some((problem, fix)) = mistake(pointer, target) {
        let cause = format!("the JSON pointer {} {problem}", quote(pointer));
        report.warn(Some(node.line), cause, "Argo CD does not ignore the field", fix);
    }
}

fn mistake(pointer: &str, target: GroupKind<'_>) -> Option<InvalidPointer> {
    let Some(path) = pointer.strip_prefix('/') else {
        return Some(("does not start with a slash", "write it like /spec/replicas".to_owned()));
    };
    let steps: Vec<&str> = path.split('/').collect();
    let in_syntax = steps.iter().find_map(|step| step_mistake(step)).or_else(|| first_step_mistake(steps.first()?));
    // A schema, as in a CustomResourceDefinition, uses the names of fields for mappings that describe them.
    if in_syntax.is_some() || steps.contains(&"properties") {
        return in_syntax;
    }
    unescaped_slash(&steps).or_else(|| target.is_built_in().then(|| list_without_index(&steps))?)
}

fn step_mistake(step: &str) -> Option<InvalidPointer> {
    let has_bad_tilde = step.split('~').skip(1).any(|rest| !rest.starts_with(['0', '1']));
    let (problem, fix) = if step.is_empty() {
        ("has an empty step", "remove the extra slash")
    } else if step.contains('*') {
        ("has a wildcard, which pointers do not support", USE_JQ)
    } else if step.contains('[') {
        ("has brackets, which pointers do not support", USE_JQ)
    } else if has_bad_tilde || step.contains('\\') || step.to_lowercase().contains("%2f") {
        ("has an escape other than ~0 and ~1", "write ~1 for a slash in a name, ~0 for a tilde, and a dot as it is")
    } else if step.trim_matches(|c: char| c.is_whitespace() || "\"',".contains(c)) != step {
        ("has a space, comma or quote around a step", "remove it, and give each pointer a list item of its own")
    } else {
        return None;
    };
    Some((problem, fix.to_owned()))
}

fn first_step_mistake(step: &str) -> Option<InvalidPointer> {
    let head = step.trim_start_matches('.').split('.').next()?;
    let field = TOP_FIELDS.into_iter().find(|field| field.eq_ignore_ascii_case(head) && *field != step)?;
    Some(if step.contains('.') {
        ("has dots between its steps", "write it like /spec/replicas".to_owned())
    } else {
        ("has the wrong letter case", format!("write /{field}"))
    })
}

/// A pointer that goes on below a label or the like, whose value is a plain string.
fn unescaped_slash(steps: &[&str]) -> Option<InvalidPointer> {
    (0..steps.len()).find_map(|index| {
        let (map, name) = steps[index..].split_first()?;
        let is_metadata = matches!(steps[..=index], [.., "metadata", "annotations" | "labels"]);
        let has_domain = QUALIFIED_KEYS.contains(map) && name.first()?.contains('.');
        (name.len() > 1 && (is_metadata || has_domain))
            .then(|| ("has a slash inside a name", format!("write the name as {}", quote(&name.join("~1")))))
    })
}

fn list_without_index(steps: &[&str]) -> Option<InvalidPointer> {
    let skips_index =
        |pair: &[&str]| matches!(pair, [list, next] if LISTS.contains(list) && next.parse::<i64>().is_err());
    steps.windows(2).any(skips_index).then(|| ("goes into a list without an index", USE_JQ.to_owned()))
}
