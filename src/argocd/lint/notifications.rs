//! The rules for argocd-notifications-cm, and for the annotations that subscribe to its triggers.
//!
//! A subscription names triggers and services, and a trigger names templates. One value that cannot be decoded keeps
//! the whole ConfigMap from loading. A service can hold a token, so no finding quotes from one.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{
    report::{Consequence, KeyReport, choose, quote, warning},
    shape::{self, GoType, TEXTS},
};
use crate::{
    model::finding::Finding,
    policy::annotations::likely,
    yaml::{self, Node},
};

pub const CONFIG_MAP: &str = "argocd-notifications-cm";
pub const SECRET: &str = "argocd-notifications-secret";

const NOT_LOADED: Consequence = warning("Argo CD cannot load the ConfigMap, and sends no notification at all");
const NEVER_SENT: &str = "this notification is never sent";

const DEFAULT_TRIGGERS: &str = "defaultTriggers";
/// How each key that Argo CD reads starts, up to the first dot.
const KEY_STARTS: [&str; 6] = ["context", DEFAULT_TRIGGERS, "service", "subscriptions", "template", "trigger"];

const SERVICE_TYPES: &str = "alertmanager awssqs email gcppubsub github googlechat grafana mattermost nats newrelic \
    opsgenie pagerduty pagerdutyv2 pushover rocketchat slack teams teams-workflows telegram webex webhook";

const MAPPING: GoType = GoType::Map(&GoType::Any);
const CONDITION: GoType = GoType::Record(&[
    ("when", GoType::Text),
    ("send", TEXTS),
    ("oncePer", GoType::Text),
    ("description", GoType::Text),
]);
const REQUEST: GoType =
    GoType::Confidential(&[("method", GoType::Text), ("path", GoType::Text), ("body", GoType::Text)]);
const TEMPLATE: GoType = GoType::Record(&[
    ("message", GoType::Text),
    ("alertmanager", MAPPING),
    ("awssqs", MAPPING),
    ("email", MAPPING),
    ("gcppubsub", MAPPING),
    ("github", MAPPING),
    ("googlechat", MAPPING),
    ("mattermost", MAPPING),
    ("newrelic", MAPPING),
    ("opsgenie", MAPPING),
    ("pagerduty", MAPPING),
    ("pagerdutyv2", MAPPING),
    ("rocketchat", MAPPING),
    ("slack", MAPPING),
    ("teams", MAPPING),
    ("teams-workflows", MAPPING),
    ("webhook", GoType::Map(&REQUEST)),
]);
/// This type decodes itself from JSON, so a number is not turned into a string.
const SUBSCRIPTION: GoType = GoType::Record(&[
    ("recipients", GoType::List(&GoType::OnlyText)),
    ("triggers", GoType::List(&GoType::OnlyText)),
    ("selector", GoType::OnlyText),
]);
const DESTINATION: GoType = GoType::Record(&[("service", GoType::Text), ("recipients", TEXTS)]);
const SUBSCRIPTION_IN_ANNOTATION: GoType =
    GoType::Record(&[("trigger", TEXTS), ("destinations", GoType::List(&DESTINATION))]);

/// Comparing names is slow, so a misspelling is looked for among this many only.
const MAX_COMPARED: usize = 100;

/// The names that the keys of the ConfigMap define.
#[derive(Default)]
pub struct Definitions<'a> {
    /// Each with its kind, such as `("trigger", "on-deployed")`. The default triggers of all services have no name.
    names: BTreeSet<(&'a str, &'a str)>,
    /// Set if more is defined where reroll cannot see it. No name then counts as undefined.
    pub is_partial: bool,
}

impl<'a> Definitions<'a> {
    pub fn add(&mut self, key: &'a str) {
        // The format from before version 1.0 defines names inside this one key.
        self.is_partial |= key == "config.yaml";
        match key.split_once('.').unwrap_or((key, "")) {
            ("service", rest) => self.names.insert(("service", rest.rsplit('.').next().unwrap_or(rest))),
            definition => self.names.insert(definition),
        };
    }

    /// False for the ConfigMap of a stock install, which is often filled from somewhere else.
    pub fn has_triggers(&self) -> bool {
        self.of_kind("trigger").next().is_some()
    }

    fn of_kind(&self, kind: &'a str) -> impl Iterator<Item = &'a str> {
        self.names.range((kind, "")..).take_while(move |(other, _)| *other == kind).map(|(_, name)| *name)
    }

    fn lacks(&self, kind: &str, name: &str) -> bool {
        !self.is_partial && !self.names.contains(&(kind, name))
    }

    /// Warns if the trigger, template or service is not defined.
    fn require(&self, kind: &'a str, name: &str, line: Option<usize>, report: &mut KeyReport) {
        // An ApplicationSet fills in such a name.
        if !self.lacks(kind, name) || name.contains("{{") {
            return;
        }
        let fix = match likely(name, &self.of_kind(kind).take(MAX_COMPARED).collect::<Vec<_>>()) {
            Some(meant) => format!("write {meant:?}"),
            None if kind == "service" => format!("define it in {CONFIG_MAP}, as service.TYPE or service.TYPE.NAME"),
            None => format!("define it in {CONFIG_MAP}, as {kind}.NAME"),
        };
        report.warn(line, format!("the {kind} {} is not defined", quote(name)), NEVER_SENT, fix);
    }

    fn require_each(&self, kind: &'a str, names: &[Node], report: &mut KeyReport) {
        for node in names {
            if let Some(name) = node.as_str() {
                self.require(kind, name, Some(node.line), report);
            }
        }
    }

    /// For a subscription that names no trigger. Only one in an annotation gets those of its `service`.
    fn require_default_triggers(&self, service: &str, line: Option<usize>, report: &mut KeyReport) {
        if self.lacks(DEFAULT_TRIGGERS, "") && self.lacks(DEFAULT_TRIGGERS, service) {
            let cause = "the subscription names no trigger, and there are no default triggers";
            report.warn(line, cause, NEVER_SENT, format!("name a trigger, or add {DEFAULT_TRIGGERS} to {CONFIG_MAP}"));
        }
    }
}

/// The findings about one key of the ConfigMap.
pub fn check_key(key: &str, value: &str, defined: &Definitions<'_>) -> Vec<Finding> {
    let mut report = KeyReport::new(key);
    let (start, name) = key.split_once('.').map_or((key, None), |(start, name)| (start, Some(name)));
    match (start, name) {
        ("context", None) => drop(shape::decode(value, &GoType::Map(&GoType::Text), NOT_LOADED, &mut report)),
        ("template", Some(_)) => drop(shape::decode(value, &TEMPLATE, NOT_LOADED, &mut report)),
        ("service", Some(name)) => check_service(name, value, &mut report),
        ("trigger", Some(_)) => check_trigger(value, defined, &mut report),
        ("subscriptions", None) => check_subscriptions(value, defined, &mut report),
        (DEFAULT_TRIGGERS, service) => {
            if let Some(service) = service {
                defined.require("service", service, None, &mut report);
            }
            if let Some(triggers) = shape::decode(value, &TEXTS, NOT_LOADED, &mut report) {
                defined.require_each("trigger", triggers.items(), &mut report);
            }
        }
        _ => {
            if let Some(meant) = likely(start, &KEY_STARTS) {
                let ending = if ["service", "template", "trigger"].contains(&meant) { ".NAME" } else { "" };
                report.warn(None, "unknown key", "Argo CD ignores it", format!("name the key {meant}{ending}"));
            }
        }
    }
    report.finish()
}

/// `name` is what follows `service.` in the key.
fn check_service(name: &str, value: &str, report: &mut KeyReport) {
    let types: Vec<&str> = SERVICE_TYPES.split(' ').collect();
    let service_type = name.split('.').next().unwrap_or(name);
    if name.matches('.').count() > 1 {
        report.fail(
            NOT_LOADED,
            None,
            "the name of the service has a dot",
            "write service.TYPE.NAME, with no dot in NAME",
        );
    } else if !types.contains(&service_type) {
        let cause = format!("unknown type of service {}", quote(service_type));
        report.fail(NOT_LOADED, None, cause, choose(service_type, &types));
    }
    shape::decode(value, &MAPPING, NOT_LOADED, report);
}

fn check_trigger(value: &str, defined: &Definitions<'_>, report: &mut KeyReport) {
    shape::check_items(value, &CONDITION, NOT_LOADED, report, &|condition, report| {
        if shape::field(condition, "when").is_none_or(|when| when.as_str() == Some("")) {
            let fix = "add when, or remove the dash if this belongs to the condition before it";
            report.warn(Some(condition.line), "the condition has no when", "it is never true", fix);
        }
        defined.require_each("template", shape::items(condition, "send"), report);
    });
}

fn check_subscriptions(value: &str, defined: &Definitions<'_>, report: &mut KeyReport) {
    shape::check_items(value, &SUBSCRIPTION, NOT_LOADED, report, &|subscription, report| {
        let (triggers, line) = (shape::items(subscription, "triggers"), Some(subscription.line));
        defined.require_each("trigger", triggers, report);
        if triggers.is_empty() {
            defined.require_default_triggers("", line, report);
        }
        let recipients = shape::items(subscription, "recipients");
        if recipients.is_empty() {
            report.warn(line, "the subscription has no recipients", NEVER_SENT, "list them, each as SERVICE:RECIPIENT");
        }
        for recipient in recipients {
            let service = recipient.as_str().and_then(|text| text.split(':').next()).unwrap_or_default();
            defined.require("service", service, Some(recipient.line), report);
        }
    });
}

/// The findings about one annotation of an Application or an `AppProject`.
pub fn check_annotation(name: &str, value: &str, defined: &Definitions<'_>) -> Vec<Finding> {
    let mut report = KeyReport::new(name);
    if let Some(rest) = name.strip_prefix("notifications.argoproj.io/subscribe.") {
        let mut parts = rest.split('.');
        if let (Some(trigger), Some(service)) = (parts.next(), parts.next()) {
            defined.require("trigger", trigger, None, &mut report);
            defined.require("service", service, None, &mut report);
        } else if defined.lacks("service", rest) {
            defined.require("service", rest, None, &mut report);
        } else {
            defined.require_default_triggers(rest, None, &mut report);
        }
    } else if name.starts_with("notifications.argoproj.io/subscriptions") && !value.contains("{{") {
        check_subscriptions_in_annotation(value, defined, &mut report);
    }
    report.finish()
}

fn check_subscriptions_in_annotation(value: &str, defined: &Definitions<'_>, report: &mut KeyReport) {
    shape::check_items(value, &SUBSCRIPTION_IN_ANNOTATION, warning(NEVER_SENT), report, &|subscription, report| {
        let triggers = shape::items(subscription, "trigger");
        defined.require_each("trigger", triggers, report);
        for destination in shape::items(subscription, "destinations") {
            let (service, line) = (shape::text(destination, "service"), Some(destination.line));
            defined.require("service", service, line, report);
            if triggers.is_empty() {
                defined.require_default_triggers(service, line, report);
            }
            if shape::items(destination, "recipients").is_empty() {
                let fix = "list them; for a service that takes none, write [\"\"]";
                report.warn(line, "the destination has no recipients", NEVER_SENT, fix);
            }
        }
    });
}

/// The keys of [`SECRET`] that a value refers to, each with its line. Only a service can hold references.
///
/// Argo CD also replaces a `$name` in the middle of a word. That is left out, as it is more likely part of a password.
pub fn references(key: &str, value: &str) -> Vec<(String, usize)> {
    static REFERENCE: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r"(?:^|[\s/=:])\$([A-Za-z0-9_-]+)").ok());
    let Some(reference) = REFERENCE.as_ref().filter(|_| key.starts_with("service.")) else { return Vec::new() };
    yaml::fold_values(value, Vec::new, |found, text, line| {
        found.extend(reference.captures_iter(text).map(|captures| (captures[1].to_owned(), line)));
    })
}
