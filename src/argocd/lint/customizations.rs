//! The rules for `resource.customizations.TYPE.TARGET`, and for the older key that holds them all.

use super::{
    CUSTOMIZATIONS, KeyContext,
    kinds::{self, GroupKind, check_known_type},
    report::{Consequence, KeyReport, STOPS_CONTROLLER, choose, quote},
    scripts::{self, check_jq, check_lua},
    settings,
    shape::{self, GoType, TEXTS},
};
use crate::{
    model::finding::Severity,
    yaml::{Kind, Node},
};

const TYPES: [&str; 6] =
    ["health", "useOpenLibs", "actions", "ignoreDifferences", "ignoreResourceUpdates", "knownTypeFields"];

const IGNORES: GoType =
    GoType::Record(&[("jsonPointers", TEXTS), ("jqPathExpressions", TEXTS), ("managedFieldsManagers", TEXTS)]);
const KNOWN_TYPE_FIELD: GoType = GoType::Record(&[("field", GoType::Text), ("type", GoType::Text)]);
const ACTIONS: GoType = GoType::Record(&[
    ("discovery.lua", GoType::Text),
    ("definitions", GoType::List(&GoType::Record(&[("name", GoType::Text), ("action.lua", GoType::Text)]))),
    ("mergeBuiltinActions", GoType::Flag),
]);
/// Argo CD decodes these by hand from another Go type. Numbers become strings only where the two types agree.
const OVERRIDES: GoType = GoType::Map(&GoType::Record(&[
    ("health.lua", GoType::OnlyText),
    ("health.lua.useOpenLibs", GoType::Flag),
    ("actions", GoType::Text),
    ("ignoreDifferences", GoType::OnlyText),
    ("ignoreResourceUpdates", GoType::OnlyText),
    ("knownTypeFields", GoType::List(&KNOWN_TYPE_FIELD)),
]));

const NO_HEALTH: &str = "the health check of this kind fails, and a sync in waves waits for it forever";
const NO_ACTIONS: Consequence =
    Consequence { severity: Severity::Warning, effect: "the actions of this kind fail when used" };
const NO_COMPARISON: &str = "every application gets a ComparisonError, with or without a restart";
const NO_IGNORED_UPDATES: &str = "Argo CD ignores no updates, and reconciles on each of them";

pub fn check(key: &str, value: &str, context: KeyContext, report: &mut KeyReport) {
    if key == CUSTOMIZATIONS {
        return all_in_one(value, report);
    }
    let mut parts = key.splitn(4, '.').skip(2);
    let (Some(kind), Some(target)) = (parts.next(), parts.next()) else {
        let fix = format!("write {CUSTOMIZATIONS}.TYPE.TARGET, where TARGET is Kind, group_Kind or all");
        return report.warn(None, "the key lacks a type or a target", "Argo CD ignores it", fix);
    };
    let is_malformed = target.is_empty() || target.matches('_').count() > 1;
    if is_malformed {
        let cause = if target.is_empty() { "the target is empty" } else { "the target has more than one underscore" };
        report.fail(STOPS_CONTROLLER, None, cause, "end the key in Kind, group_Kind or all, with no API version");
    }
    let target = KindPattern::of_key(target);
    if !is_malformed && TYPES.contains(&kind) {
        target.check_name(report);
        target.check_for(kind, report);
    }
    match kind {
        "health" => health(value, context.may_open_libs, report),
        "useOpenLibs" => settings::check_boolean(value, report),
        "actions" => actions(value, report),
        "ignoreDifferences" => ignored_differences(value, target, report),
        "ignoreResourceUpdates" => ignored_updates(value, target, report),
        "knownTypeFields" => {
            shape::check_items(value, &KNOWN_TYPE_FIELD, STOPS_CONTROLLER, report, &|item, report| {
                check_known_type(item, target.name.group, report);
            });
        }
        _ => report.fail(STOPS_CONTROLLER, None, format!("unknown type {}", quote(kind)), choose(kind, &TYPES)),
    }
}

fn all_in_one(value: &str, report: &mut KeyReport) {
    let Some(overrides) = shape::decode(value, &OVERRIDES, STOPS_CONTROLLER, report) else { return };
    for entry in overrides.entries() {
        // Argo CD's decoder dereferences a nil pointer on this.
        if entry.value.kind == Kind::Null {
            let cause = format!("{} has nothing under it", quote(&entry.key));
            report.fail(
                STOPS_CONTROLLER,
                Some(entry.line),
                cause,
                "remove the line too, or indent its settings under it",
            );
        }
        if entry.replaces.is_some() {
            let cause = format!("{} is given twice", quote(&entry.key));
            report.warn(Some(entry.line), cause, "Argo CD uses only the last", "join the two");
        }
        let field = |name| shape::field(&entry.value, name);
        let target = KindPattern::of_entry(&entry.key, entry.line);
        target.check_name(report);
        for name in ["health.lua", "actions", "knownTypeFields"].into_iter().filter(|name| field(name).is_some()) {
            target.check_for(name.trim_end_matches(".lua"), report);
        }
        let open_libs = field("health.lua.useOpenLibs").is_some_and(|flag| flag.kind == Kind::Bool(true));
        let mut inside = |name, check: &dyn Fn(&str, &mut KeyReport)| {
            if let Some(holder) = field(name) {
                report.inside(holder, check);
            }
        };
        inside("health.lua", &|text, report| health(text, open_libs, report));
        inside("actions", &actions);
        inside("ignoreDifferences", &|text, report| ignored_differences(text, target, report));
        inside("ignoreResourceUpdates", &|text, report| ignored_updates(text, target, report));
        for item in shape::items(&entry.value, "knownTypeFields") {
            check_known_type(item, target.name.group, report);
        }
    }
}

fn health(script: &str, may_open_libs: bool, report: &mut KeyReport) {
    check_lua(script, NO_HEALTH, report);
    // A note, as only running the script would tell whether the call is reached.
    if !may_open_libs && let Some((line, library)) = scripts::closed_library(script) {
        let cause = format!("the script seems to call the {library} library, which is not loaded");
        report.add(Severity::Note, Some(line), cause, NO_HEALTH, "set useOpenLibs to true for the same target");
    }
}

fn actions(value: &str, report: &mut KeyReport) {
    let Some(actions) = shape::decode(value, &ACTIONS, NO_ACTIONS, report) else { return };
    let definitions = shape::items(&actions, "definitions").iter().filter_map(|item| shape::field(item, "action.lua"));
    for script in shape::field(&actions, "discovery.lua").into_iter().chain(definitions) {
        report.inside(script, |script, report| check_lua(script, NO_ACTIONS.effect, report));
    }
}

fn ignored_differences(value: &str, target: KindPattern<'_>, report: &mut KeyReport) {
    if let Some(line) = ignores(value, target, NO_COMPARISON, report) {
        target.check_for_managers(line, report);
    }
}

fn ignored_updates(value: &str, target: KindPattern<'_>, report: &mut KeyReport) {
    if let Some(line) = ignores(value, target, NO_IGNORED_UPDATES, report) {
        report.warn(
            Some(line),
            "managedFieldsManagers is not read in ignoreResourceUpdates",
            "Argo CD does not ignore the updates of these managers",
            "name the fields in jsonPointers or jqPathExpressions",
        );
    }
}

/// Checks the paths to ignore. Returns the line of the first field manager, if the value names one.
fn ignores(value: &str, target: KindPattern<'_>, effect_of_bad_jq: &str, report: &mut KeyReport) -> Option<usize> {
    let ignores = shape::decode(value, &IGNORES, STOPS_CONTROLLER, report)?;
    for expression in shape::items(&ignores, "jqPathExpressions") {
        if expression.kind == Kind::Null {
            report.warn(Some(expression.line), "invalid jq: it is empty", effect_of_bad_jq, "remove the item");
        }
        report.inside(expression, |expression, report| check_jq(expression, effect_of_bad_jq, report));
    }
    for pointer in shape::items(&ignores, "jsonPointers") {
        check_pointer(pointer, target.name, report);
    }
    shape::items(&ignores, "managedFieldsManagers").first().map(|manager| manager.line)
}

const NEVER_APPLIES: &str = "the customization matches no resource, and so does nothing";
const EVERYTHING: GroupKind<'static> = GroupKind { group: "*", kind: "*" };

/// A well-known group whose kinds really start in lower case.
const LOWER_CASE_GROUP: &str = "acid.zalan.do";

/// The end of a key, or the name of an entry in the older key.
#[derive(Clone, Copy)]
struct KindPattern<'a> {
    name: GroupKind<'a>,
    /// What stands between the group and the kind: `_` in a key, and `/` in the older key.
    separator: char,
    /// True for `_Pod` and `/Pod` too.
    has_separator: bool,
    line: Option<usize>,
}

impl<'a> KindPattern<'a> {
    /// From `resource.customizations.TYPE.TARGET`.
    fn of_key(text: &'a str) -> Self {
        Self::split(if text == "all" { "*_*" } else { text }, '_', None)
    }

    /// From the entry on `line` of `resource.customizations`.
    fn of_entry(text: &'a str, line: usize) -> Self {
        Self::split(text, '/', Some(line))
    }

    fn split(text: &'a str, separator: char, line: Option<usize>) -> Self {
        let parts = text.rsplit_once(separator);
        let (group, kind) = parts.unwrap_or(("", text));
        Self { name: GroupKind { group, kind }, separator, has_separator: parts.is_some(), line }
    }

    fn has_wildcard(self) -> bool {
        kinds::is_glob(self.name.group) || kinds::is_glob(self.name.kind)
    }

    /// Reports a group and kind that no resource has.
    fn check_name(self, report: &mut KeyReport) {
        let GroupKind { group, kind } = self.name;
        let mistake = match (kinds::is_glob(group), kinds::is_glob(kind)) {
            (false, false) => self.name.mistake(),
            (false, true) => kinds::group_mistake(group),
            (true, false) => kinds::kind_mistake(kind),
            (true, true) => None,
        };
        if let Some(cause) = mistake {
            report.warn(self.line, cause, NEVER_APPLIES, self.fix());
        } else if kind.starts_with(|c: char| c.is_ascii_lowercase())
            && !self.has_wildcard()
            && group != LOWER_CASE_GROUP
        {
            // A note, as a custom resource may have such a kind.
            let cause = format!("the kind {} starts in lower case, which few kinds do", quote(kind));
            let effect = "the customization does nothing, unless the kind is spelt exactly so";
            report.add(Severity::Note, self.line, cause, effect, "copy the KIND column of kubectl api-resources");
        }
    }

    /// Reports a way of writing the target that Argo CD does not follow for this type of customization.
    fn check_for(self, customization: &str, report: &mut KeyReport) {
        if matches!(customization, "actions" | "knownTypeFields") && self.has_wildcard() {
            let cause =
                format!("Argo CD looks up {customization} by the exact kind, and follows no wildcard or \"all\"");
            report.warn(self.line, cause, NEVER_APPLIES, "repeat it for each kind");
        } else if matches!(customization, "health" | "actions") && self.has_separator && self.name.group.is_empty() {
            let cause = format!("for {customization}, a core kind must have no {:?} before it", self.separator);
            report.warn(self.line, cause, NEVER_APPLIES, format!("write {}", quote(self.name.kind)));
        }
    }

    /// Argo CD looks for the `managedFieldsManagers` of a resource under exactly `group/Kind` and `*/*`.
    fn check_for_managers(self, line: usize, report: &mut KeyReport) {
        let (cause, fix) = if self.has_wildcard() && self.name != EVERYTHING {
            ("managedFieldsManagers follows no wildcard but */*", "repeat it for each kind".to_owned())
        } else if !self.has_separator && self.name.is_built_in() {
            let target = format!("{}{}", self.separator, self.name.kind);
            ("managedFieldsManagers is not found under a bare core kind", format!("write the target as {target:?}"))
        } else {
            return;
        };
        report.warn(Some(line), cause, "Argo CD does not ignore the fields of these managers", fix);
    }

    fn fix(self) -> String {
        let separator = self.separator;
        if self.name.kind.eq_ignore_ascii_case("all") && !self.has_separator {
            return format!("write {:?}", if separator == '_' { "all" } else { "*/*" });
        }
        // The group may have been joined to the kind with another character.
        let parts = self.name.kind.rsplit_once(['.', '_']).filter(|_| !self.has_separator);
        let name = parts.map_or(self.name, |(group, kind)| GroupKind { group, kind });
        match name.likely_meant().or_else(|| name.mistake().is_none().then_some(name)) {
            Some(GroupKind { group: "", kind }) => format!("write {}", quote(kind)),
            Some(GroupKind { group, kind }) => format!("write {}", quote(&format!("{group}{separator}{kind}"))),
            None => format!("write group{separator}Kind as kubectl api-resources shows them, with no version"),
        }
    }
}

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

/// Checks one item of `jsonPointers`. Argo CD skips a pointer that cannot lead to a field, without a word.
fn check_pointer(node: &Node, target: GroupKind<'_>, report: &mut KeyReport) {
    let Some(pointer) = node.as_str() else { return };
    if let Some((problem, fix)) = pointer_mistake(pointer, target) {
        let cause = format!("the JSON pointer {} {problem}", quote(pointer));
        report.warn(Some(node.line), cause, "Argo CD does not ignore the field", fix);
    }
}

fn pointer_mistake(pointer: &str, target: GroupKind<'_>) -> Option<InvalidPointer> {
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
