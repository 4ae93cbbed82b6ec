//! The keys of argocd-cm that can stop a component, apart from `resource.customizations*`. The others go to
//! [`typed`].

use super::{
    KeyContext, MORE_URLS, URL,
    go::{parse_bool, url_refusal},
    kinds::{self, GroupKind, RETIRED_GROUP},
    report::{Consequence, DEX, KeyReport, SERVER, STOPS_CONTROLLER, affected, choose, quote},
    shape::{self, GoType, TEXTS},
    typed,
};
use crate::{
    model::finding::{Premise, Severity, Version},
    yaml::{self, Kind, Node},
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
    check_start_up(key, value, context, report);
    match key {
        EXCLUSIONS => filters(value, "Argo CD excludes every resource, and so manages none", report),
        INCLUSIONS => filters(value, "Argo CD includes every resource", report),
        COMPARE_OPTIONS => compare_options(value, report),
        IGNORE_UPDATES if !value.is_empty() => check_boolean(value, report),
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
        check_filter(filter, report);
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

const BOOLEAN_FIX: &str = "write \"true\" or \"false\", with no space or line break around it";

pub fn check_boolean(value: &str, report: &mut KeyReport) {
    if parse_bool(value).is_none() {
        report.fail(STOPS_CONTROLLER, None, format!("{} is not a boolean", quote(value)), BOOLEAN_FIX);
    }
}

const NEVER_MATCHES: &str = "this part of the item matches no resource";

/// Each kind is tried against each group, so longer lists of groups are taken to match.
const MAX_GROUPS: usize = 64;

/// Checks one item of `resource.exclusions` or `resource.inclusions`.
fn check_filter(item: &Node, report: &mut KeyReport) {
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
        if let Some((cause, fix)) = filter_kind_mistake(kind, groups) {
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
fn filter_kind_mistake(kind: &str, groups: &[&str]) -> Option<(String, String)> {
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

const URL_FIX: &str = "write it like https://argocd.example.com, with nothing around it";

/// The keys that the server and dex must be able to read when they start.
fn check_start_up(key: &str, value: &str, context: KeyContext, report: &mut KeyReport) {
    match key.split('.').collect::<Vec<_>>()[..] {
        [URL] => own_url(value, context, report),
        [MORE_URLS] if context.has_dex => more_urls(value, report),
        ["accounts", _, "enabled"] if parse_bool(value).is_none() => {
            report.stop(affected(&[SERVER], &[]), None, format!("{} is not a boolean", quote(value)), BOOLEAN_FIX);
        }
        _ => {}
    }
}

fn own_url(value: &str, context: KeyContext, report: &mut KeyReport) {
    let Some(why) = url_refusal(value) else { return };
    // Older servers parse it only for single sign-on.
    let stopped = if context.has_dex {
        affected(&[SERVER, DEX], &[])
    } else {
        affected(&[SERVER], &[Premise::Since(Version(3, 3))])
    };
    report.stop(stopped, None, format!("invalid URL: {why}"), URL_FIX);
}

/// Argo CD ignores a value that is not a list of strings.
fn more_urls(value: &str, report: &mut KeyReport) {
    let document = yaml::parse_first(value);
    if document.rest.is_err() {
        return;
    }
    let refusal = |item: &Node| Some((item.line, url_refusal(item.as_str()?)?));
    for (line, why) in document.root.items().iter().filter_map(refusal) {
        let stopped = affected(&[SERVER, DEX], &[Premise::Since(Version(2, 13))]);
        report.stop(stopped, Some(line), format!("invalid URL: {why}"), URL_FIX);
    }
}
