//! The values of argocd-cm that hold YAML or a URL, and that Argo CD does without if it cannot read them.

use super::{
    go_url, params,
    report::{Consequence, KeyReport, choose, quote},
    shape::{self, GoType, TEXTS},
};
use crate::{model::finding::Severity, yaml::Node};

const LINK: GoType = GoType::Record(&[
    ("url", GoType::Text),
    ("title", GoType::Text),
    ("description", GoType::Text),
    ("icon.class", GoType::Text),
    ("if", GoType::Text),
]);

const REQUIREMENT: GoType = GoType::Record(&[("key", GoType::Text), ("operator", GoType::Text), ("values", TEXTS)]);
const SELECTOR: GoType =
    GoType::Record(&[("matchLabels", GoType::Map(&GoType::Text)), ("matchExpressions", GoType::List(&REQUIREMENT))]);
const GLOBAL_PROJECT: GoType = GoType::Record(&[("projectName", GoType::Text), ("labelSelector", SELECTOR)]);
const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];

/// Most of these come from an embedded Go struct, where Argo CD does not turn a number into a string.
const OIDC: GoType = GoType::Confidential(&[
    ("name", GoType::OnlyText),
    ("issuer", GoType::OnlyText),
    ("clientID", GoType::OnlyText),
    ("clientSecret", GoType::OnlyText),
    ("cliClientID", GoType::OnlyText),
    ("enableUserInfoGroups", GoType::Flag),
    ("userInfoBaseURL", GoType::OnlyText),
    ("userInfoPath", GoType::OnlyText),
    ("userInfoCacheExpiration", GoType::OnlyText),
    ("requestedScopes", GoType::List(&GoType::OnlyText)),
    ("requestedIDTokenClaims", GoType::Map(&GoType::Map(&GoType::Any))),
    ("logoutURL", GoType::OnlyText),
    ("rootCA", GoType::OnlyText),
    ("enablePKCEAuthentication", GoType::Flag),
    ("domainHint", GoType::OnlyText),
    ("azure", AZURE),
    ("refreshTokenThreshold", GoType::OnlyText),
    ("allowedAudiences", TEXTS),
    ("skipAudienceCheckWhenTokenHasNoAudience", GoType::Flag),
]);
const AZURE: GoType = GoType::Confidential(&[
    ("useWorkloadIdentity", GoType::Flag),
    ("enableUserGroupOverageClaim", GoType::Flag),
    ("graphApiEndpoint", GoType::OnlyText),
    ("userGroupOverageClaimCacheExpiration", GoType::OnlyText),
]);
const OIDC_DURATIONS: [&[&str]; 3] =
    [&["userInfoCacheExpiration"], &["refreshTokenThreshold"], &["azure", "userGroupOverageClaimCacheExpiration"]];

fn warning(effect: &'static str) -> Consequence {
    Consequence { severity: Severity::Warning, effect }
}

/// The address of Argo CD itself. It is not quoted, as a URL can hold a password.
pub fn url(text: &str, line: Option<usize>, effect: &str, report: &mut KeyReport) {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
    // A URL that Go cannot parse at all has a rule of its own.
    if !matches!(scheme.as_deref(), Some("http" | "https")) && go_url::refusal(text).is_none() {
        report.warn(line, "the URL does not start with https:// or http://", effect, "write the whole URL");
    }
}

pub fn urls(value: &str, effect: &'static str, report: &mut KeyReport) {
    shape::check_items(value, &GoType::Text, warning(effect), report, &|item, report| {
        if let Some(text) = item.as_str() {
            url(text, Some(item.line), effect, report);
        }
    });
}

pub fn links(value: &str, effect: &'static str, report: &mut KeyReport) {
    shape::check_items(value, &LINK, warning(effect), report, &|_, _| {});
}

pub fn global_projects(value: &str, effect: &'static str, report: &mut KeyReport) {
    shape::check_items(value, &GLOBAL_PROJECT, warning(effect), report, &|project, report| {
        let Some(selector) = shape::field(project, "labelSelector") else { return };
        for requirement in shape::items(selector, "matchExpressions") {
            let operator = shape::field(requirement, "operator").and_then(Node::as_str).unwrap_or_default();
            if !OPERATORS.contains(&operator) {
                let cause = format!("unknown operator {}", quote(operator));
                let effect = "Argo CD skips this global project, and all that follow it";
                report.warn(Some(requirement.line), cause, effect, choose(operator, &OPERATORS));
            }
        }
    });
}

pub fn oidc(value: &str, effect: &'static str, report: &mut KeyReport) {
    let Some(config) = shape::decode(value, &OIDC, warning(effect), report) else { return };
    for path in OIDC_DURATIONS {
        let Some(node) = path.iter().try_fold(&config, |node, name| shape::field(node, name)) else { continue };
        let text = node.as_str().unwrap_or_default();
        let is_duration = params::seconds(text).is_some() && !text.ends_with('d');
        if !is_duration && !text.is_empty() && !text.starts_with('$') {
            let cause = format!("{} is not a duration", path.join("."));
            report.warn(Some(node.line), cause, "Argo CD ignores it", "write it like 90s or 1h30m; days are not read");
        }
    }
}
