//! The rules for every key but `resource.customizations*`.

use super::{
    boolean,
    component::{DEX, SERVER, affected},
    filter,
    input::KeyContext,
    report::{Consequence, KeyReport, STOPS_CONTROLLER, choose, quote},
    shape::{self, GoType, TEXTS},
    typed,
};
use crate::{
    model::finding::Severity,
    yaml::{Kind, Node},
};

const EXCLUSIONS: &str = "resource.exclusions";
const INCLUSIONS: &str = "resource.inclusions";
const COMPARE_OPTIONS: &str = "resource.compareoptions";
const IGNORE_UPDATES: &str = "resource.ignoreResourceUpdatesEnabled";
const RESPECT_RBAC: &str = "resource.respectRBAC";

const FILTER_FIELDS: &[(&str, GoType)] = &[("apiGroups", TEXTS), ("kinds", TEXTS), ("clusters", TEXTS)];
const FILTER: GoType = GoType::Record(FILTER_FIELDS);
const OPTIONS: GoType = GoType::Record(&[
    ("ignoreAggregatedRoles", GoType::Flag),
    ("ignoreDifferencesOnResourceUpdates", GoType::Flag),
    ("ignoreResourceStatusField", GoType::Text),
]);
const ANY_MAP: GoType = GoType::Map(&GoType::Any);

const NO_CACHE: Consequence = Consequence {
    severity: Severity::Error,
    effect: "an application controller that restarts now can build no cluster cache, and syncs nothing",
};
const NO_SSO: Consequence =
    Consequence { severity: Severity::Warning, effect: "Argo CD runs with single sign-on turned off" };
const STOPS_DEX: Consequence = Consequence { severity: Severity::Error, effect: "the server and dex exit" };

/// The connectors to which Argo CD adds a redirect URI, and which therefore need a `config`.
const REDIRECTING: [&str; 11] = [
    "oidc",
    "saml",
    "microsoft",
    "linkedin",
    "gitlab",
    "github",
    "bitbucket-cloud",
    "openshift",
    "gitea",
    "google",
    "oauth",
];

pub fn check(key: &str, value: &str, context: KeyContext, report: &mut KeyReport) {
    match key {
        EXCLUSIONS => filters(value, "Argo CD excludes every resource, and so manages none", report),
        INCLUSIONS => filters(value, "Argo CD includes every resource", report),
        COMPARE_OPTIONS => compare_options(value, report),
        IGNORE_UPDATES if !value.is_empty() => boolean::check(value, report),
        RESPECT_RBAC if !matches!(value, "" | "normal" | "strict") => {
            report.fail(NO_CACHE, None, format!("unknown mode {}", quote(value)), choose(value, &["normal", "strict"]));
        }
        "dex.config" => dex(value, context, report),
        _ => typed::check(key, value, report),
    }
}

fn filters(value: &str, effect_of_matching_all: &str, report: &mut KeyReport) {
    shape::check_items(value, &FILTER, STOPS_CONTROLLER, report, &|filter, report| {
        if FILTER_FIELDS.iter().all(|(name, _)| shape::items(filter, name).is_empty()) {
            let cause = "an item with no apiGroups, kinds or clusters matches everything";
            report.warn(Some(filter.line), cause, effect_of_matching_all, "correct the item's fields, or remove it");
        }
        filter::check(filter, report);
    });
}

fn compare_options(value: &str, report: &mut KeyReport) {
    let Some(options) = shape::decode(value, &OPTIONS, STOPS_CONTROLLER, report) else { return };
    let Some(status) = shape::field(&options, "ignoreResourceStatusField") else { return };
    let mode = status.as_str();
    if status.kind != Kind::Bool(false) && !matches!(mode, Some("" | "crd" | "all" | "none" | "off" | "false")) {
        let found = mode.map_or_else(|| status.kind.name().to_owned(), quote);
        report.warn(
            Some(status.line),
            format!("ignoreResourceStatusField cannot be {found}"),
            "Argo CD ignores the status of all resources",
            choose(mode.unwrap_or_default(), &["crd", "all", "none"]),
        );
    }
}

/// Argo CD ignores a `dex.config` that does not parse, but exits if it parses and lacks a required part.
fn dex(value: &str, context: KeyContext, report: &mut KeyReport) {
    let Some(config) = shape::decode(value, &ANY_MAP, NO_SSO, report) else { return };
    if config.entries().is_empty() {
        return;
    }
    report.affects = affected(&[SERVER, DEX], &[]);
    // With no `url`, Argo CD does not look at dex at all.
    let failure = if context.has_url { STOPS_DEX } else { NO_SSO };
    let Some(Node { kind: Kind::List(connectors), .. }) = config.get(&["connectors"]) else {
        let fix = "add one under \"connectors:\", or remove the key";
        return report.fail(failure, Some(config.line_of(&["connectors"])), "there is no list of connectors", fix);
    };
    for connector in connectors.iter() {
        dex_connector(connector, failure, report);
    }
}

fn dex_connector(connector: &Node, failure: Consequence, report: &mut KeyReport) {
    let has_config = matches!(connector.get(&["config"]), Some(Node { kind: Kind::Map(_), .. }));
    let line = Some(connector.line);
    match connector.get(&["type"]).and_then(Node::as_str) {
        None => report.fail(failure, line, "a connector has no type", "add \"type:\" to it"),
        Some(kind) if REDIRECTING.contains(&kind) && !has_config => {
            report.fail(failure, line, "a connector has no config", "indent its settings under \"config:\"");
        }
        Some(_) => {}
    }
}
