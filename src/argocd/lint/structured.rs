//! The values of argocd-cm that hold YAML or a URL, and that Argo CD does without if it cannot read them.

use super::{
    go_url, params,
    report::{Consequence, KeyReport, choose, quote},
    shape::{self, Shape, TEXTS},
};
use crate::{model::finding::Severity, yaml::Node};

const LINK: Shape = Shape::Record(&[
    ("url", Shape::Text),
    ("title", Shape::Text),
    ("description", Shape::Text),
    ("icon.class", Shape::Text),
    ("if", Shape::Text),
]);

const REQUIREMENT: Shape = Shape::Record(&[("key", Shape::Text), ("operator", Shape::Text), ("values", TEXTS)]);
const SELECTOR: Shape =
    Shape::Record(&[("matchLabels", Shape::Map(&Shape::Text)), ("matchExpressions", Shape::List(&REQUIREMENT))]);
const GLOBAL_PROJECT: Shape = Shape::Record(&[("projectName", Shape::Text), ("labelSelector", SELECTOR)]);
const OPERATORS: [&str; 4] = ["In", "NotIn", "Exists", "DoesNotExist"];

/// Most of these come from an embedded Go struct, where Argo CD does not turn a number into a string.
const OIDC: Shape = Shape::Confidential(&[
    ("name", Shape::OnlyText),
    ("issuer", Shape::OnlyText),
    ("clientID", Shape::OnlyText),
    ("clientSecret", Shape::OnlyText),
    ("cliClientID", Shape::OnlyText),
    ("enableUserInfoGroups", Shape::Flag),
    ("userInfoBaseURL", Shape::OnlyText),
    ("userInfoPath", Shape::OnlyText),
    ("userInfoCacheExpiration", Shape::OnlyText),
    ("requestedScopes", Shape::List(&Shape::OnlyText)),
    ("requestedIDTokenClaims", Shape::Map(&Shape::Map(&Shape::Any))),
    ("logoutURL", Shape::OnlyText),
    ("rootCA", Shape::OnlyText),
    ("enablePKCEAuthentication", Shape::Flag),
    ("domainHint", Shape::OnlyText),
    ("azure", AZURE),
    ("refreshTokenThreshold", Shape::OnlyText),
    ("allowedAudiences", TEXTS),
    ("skipAudienceCheckWhenTokenHasNoAudience", Shape::Flag),
]);
const AZURE: Shape = Shape::Confidential(&[
    ("useWorkloadIdentity", Shape::Flag),
    ("enableUserGroupOverageClaim", Shape::Flag),
    ("graphApiEndpoint", Shape::OnlyText),
    ("userGroupOverageClaimCacheExpiration", Shape::OnlyText),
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
    shape::check_items(value, &Shape::Text, warning(effect), report, &|item, report| {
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
