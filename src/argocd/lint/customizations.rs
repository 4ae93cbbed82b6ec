//! The rules for `resource.customizations.TYPE.TARGET`, and for the older key that holds them all.

use super::{
    boolean,
    input::KeyContext,
    jq,
    keys::CUSTOMIZATIONS,
    known_types, lua, pointer,
    report::{Consequence, KeyReport, STOPS_CONTROLLER, choose, quote},
    shape::{self, GoType, TEXTS},
    target::KindPattern,
};
use crate::{model::finding::Severity, yaml::Kind};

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
        "useOpenLibs" => boolean::check(value, report),
        "actions" => actions(value, report),
        "ignoreDifferences" => ignored_differences(value, target, report),
        "ignoreResourceUpdates" => ignored_updates(value, target, report),
        "knownTypeFields" => {
            shape::check_items(value, &KNOWN_TYPE_FIELD, STOPS_CONTROLLER, report, &|item, report| {
                known_types::check(item, target.name.group, report);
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
            known_types::check(item, target.name.group, report);
        }
    }
}

fn health(script: &str, may_open_libs: bool, report: &mut KeyReport) {
    lua::check(script, NO_HEALTH, report);
    // A note, as only running the script would tell whether the call is reached.
    if !may_open_libs && let Some((line, library)) = lua::closed_library(script) {
        let cause = format!("the script seems to call the {library} library, which is not loaded");
        report.add(Severity::Note, Some(line), cause, NO_HEALTH, "set useOpenLibs to true for the same target");
    }
}

fn actions(value: &str, report: &mut KeyReport) {
    let Some(actions) = shape::decode(value, &ACTIONS, NO_ACTIONS, report) else { return };
    let definitions = shape::items(&actions, "definitions").iter().filter_map(|item| shape::field(item, "action.lua"));
    for script in shape::field(&actions, "discovery.lua").into_iter().chain(definitions) {
        report.inside(script, |script, report| lua::check(script, NO_ACTIONS.effect, report));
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
        report.inside(expression, |expression, report| jq::check(expression, effect_of_bad_jq, report));
    }
    for pointer in shape::items(&ignores, "jsonPointers") {
        pointer::check(pointer, target.name, report);
    }
    shape::items(&ignores, "managedFieldsManagers").first().map(|manager| manager.line)
}
