//! The values of argocd-cm that Argo CD cannot parse as their key's type, and then does without.

use super::{
    ArgoCdSource,
    cm_keys::{self, Type},
    go::{duration_seconds, parse_bool, url_refusal},
    placement,
    report::{KeyReport, choose, quote, warning},
    shape::{self, GoType, TEXTS},
};
use crate::yaml::{Kind, Node};

/// What is wrong with the value, and the fix.
type InvalidValue = (String, String);

const CAPABILITIES: [&str; 2] = ["login", "apiKey"];

/// Checks the value of one key of argocd-cm. An empty value stands for the default.
pub fn check(key: &str, value: &str, report: &mut KeyReport) {
    let Some(setting) = cm_keys::find(key).filter(|_| !value.is_empty()) else { return };
    let effect = setting.otherwise;
    let mistake = match setting.value {
        Type::Text => None,
        Type::OnlyTrue => exact_word(value, "true", &["false", "f", "no", "off", "0"]),
        Type::OnlyFalse => exact_word(value, "false", &["true", "t", "yes", "on", "1"]),
        Type::Bool => parse_bool(value).is_none().then(|| is_not(value, "a boolean", "\"true\" or \"false\"")),
        Type::Integer { min } => integer(value, min),
        Type::EnvDuration => env_duration(value),
        Type::ShortDuration => short_duration(value),
        Type::Choice(choices) => {
            (!choices.contains(&value)).then(|| (format!("unknown value {}", quote(value)), choose(value, choices)))
        }
        Type::Names { trimmed } => names(value, trimmed),
        Type::Capabilities => return account(key, value, effect, report),
        Type::Pattern => pattern(value),
        Type::Url => return url(value, None, effect, report),
        Type::Urls => return urls(value, effect, report),
        Type::Links => return links(value, effect, report),
        Type::GlobalProjects => return global_projects(value, effect, report),
        Type::Oidc => return oidc(value, effect, report),
        Type::Extensions => return extensions(key, value, effect, report),
    };
    if let Some((cause, fix)) = mistake {
        report.warn(None, cause, effect, fix);
    }
}

fn is_not(value: &str, wanted: &str, example: &str) -> InvalidValue {
    let fix = if value.trim() == value {
        format!("write {example}")
    } else {
        format!("write {example}, with no space or line break around it")
    };
    (format!("{} is not {wanted}", quote(value)), fix)
}

/// Only `word` flips the setting. The `opposites` leave it as it is, and that is what they were meant to do.
fn exact_word(value: &str, word: &str, opposites: &[&str]) -> Option<InvalidValue> {
    let is_as_meant = value == word || opposites.iter().any(|other| other.eq_ignore_ascii_case(value.trim()));
    (!is_as_meant).then(|| is_not(value, &format!("exactly {word:?}"), "\"true\" or \"false\", in lower case"))
}

fn integer(value: &str, min: i64) -> Option<InvalidValue> {
    match value.parse::<i64>() {
        Ok(number) if number >= min => None,
        Ok(_) => Some((format!("{} is less than {min}", quote(value)), format!("write {min} or more"))),
        Err(_) => Some(is_not(value, "a whole number", "only digits")),
    }
}

fn env_duration(value: &str) -> Option<InvalidValue> {
    match duration_seconds(value) {
        Some(seconds) if seconds < 0.0 => Some((format!("{} is negative", quote(value)), "write 0s or more".into())),
        Some(_) => None,
        None => Some(is_not(value, "a duration", "it like 45s, 1h30m or 2d")),
    }
}

fn short_duration(value: &str) -> Option<InvalidValue> {
    let digits = value.strip_suffix(['s', 'm', 'h', 'd']).unwrap_or_default();
    let is_valid = !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit());
    (!is_valid).then(|| is_not(value, "one whole number with the unit s, m, h or d", "it like 90m or 2d"))
}

/// The names are those of labels, annotations, programs and URL schemes, so none has a space, a quote or a colon.
fn names(value: &str, trimmed: &str) -> Option<InvalidValue> {
    let is_stray = |c: &char| c.is_whitespace() || "\"';".contains(*c);
    value.split(',').map(|name| name.trim_matches(|c| trimmed.contains(c))).find_map(|name| {
        let is_yaml_list = value.starts_with('[') && value.trim_end().ends_with(']');
        let stray = if is_yaml_list {
            "a bracket".to_owned()
        } else if name.ends_with([':', '/']) {
            "a colon or slash at its end".to_owned()
        } else {
            format!("{:?}", name.chars().find(is_stray)?)
        };
        Some((format!("the name {} holds {stray}", quote(name)), "write the names on one line, like a,b,c".to_owned()))
    })
}

/// Go's regular expressions cannot look ahead or behind, which the usual patterns for passwords do.
fn pattern(value: &str) -> Option<InvalidValue> {
    let is_escaped = |start: usize| value[..start].ends_with(['\\', '[']);
    let is_used = |group: &&str| value.match_indices(*group).any(|(start, _)| !is_escaped(start));
    let group = ["(?=", "(?!", "(?<=", "(?<!"].into_iter().find(is_used)?;
    Some((format!("Go's regular expressions have no {group}...)"), "write the pattern without it".to_owned()))
}

/// `accounts.NAME`. Argo CD splits the key at each dot. An account's keys in argocd-secret have their own rule.
fn account(key: &str, value: &str, effect: &str, report: &mut KeyReport) {
    if placement::home_of(key).is_some_and(|home| home.source == ArgoCdSource::Secret.name()) {
        return;
    }
    if key.matches('.').count() > 1 {
        let fix = "write accounts.NAME or accounts.NAME.enabled, with no dot in NAME";
        return report.warn(
            None,
            "the account's name has a dot, or an unknown ending",
            "Argo CD ignores the value",
            fix,
        );
    }
    for capability in value.split(',').map(str::trim) {
        if !capability.is_empty() && !CAPABILITIES.contains(&capability) {
            // People put the password here by mistake, so the text is not quoted.
            report.warn(None, "the value has an unknown capability", effect, choose(capability, &CAPABILITIES));
        }
    }
}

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

/// The address of Argo CD itself. It is not quoted, as a URL can hold a password.
fn url(text: &str, line: Option<usize>, effect: &str, report: &mut KeyReport) {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
    // A URL that Go cannot parse at all has a rule of its own.
    if !matches!(scheme.as_deref(), Some("http" | "https")) && url_refusal(text).is_none() {
        report.warn(line, "the URL does not start with https:// or http://", effect, "write the whole URL");
    }
}

fn urls(value: &str, effect: &'static str, report: &mut KeyReport) {
    shape::check_items(value, &GoType::Text, warning(effect), report, &|item, report| {
        if let Some(text) = item.as_str() {
            url(text, Some(item.line), effect, report);
        }
    });
}

fn links(value: &str, effect: &'static str, report: &mut KeyReport) {
    shape::check_items(value, &LINK, warning(effect), report, &|_, _| {});
}

fn global_projects(value: &str, effect: &'static str, report: &mut KeyReport) {
    shape::check_items(value, &GLOBAL_PROJECT, warning(effect), report, &|project, report| {
        let Some(selector) = shape::field(project, "labelSelector") else { return };
        for requirement in shape::items(selector, "matchExpressions") {
            let operator = shape::text(requirement, "operator");
            if !OPERATORS.contains(&operator) {
                let cause = format!("unknown operator {}", quote(operator));
                let effect = "Argo CD skips this global project, and all that follow it";
                report.warn(Some(requirement.line), cause, effect, choose(operator, &OPERATORS));
            }
        }
    });
}

fn oidc(value: &str, effect: &'static str, report: &mut KeyReport) {
    let Some(config) = shape::decode(value, &OIDC, warning(effect), report) else { return };
    for path in OIDC_DURATIONS {
        let Some(node) = path.iter().try_fold(&config, |node, name| shape::field(node, name)) else { continue };
        let text = node.as_str().unwrap_or_default();
        let is_duration = duration_seconds(text).is_some() && !text.ends_with('d');
        if !is_duration && !text.is_empty() && !text.starts_with('$') {
            let cause = format!("{} is not a duration", path.join("."));
            report.warn(Some(node.line), cause, "Argo CD ignores it", "write it like 90s or 1h30m; days are not read");
        }
    }
}

/// The server's proxy extensions. One bad backend keeps all of them from loading.
///
/// A header can hold a token, so no finding quotes a value.
///
/// `extension.config` lists extensions, and `extension.config.NAME` is the backend of one.
fn extensions(key: &str, value: &str, effect: &'static str, report: &mut KeyReport) {
    let Some(config) = shape::decode(value, &GoType::Map(&GoType::Any), warning(effect), report) else { return };
    let is_main = key == "extension.config";
    let list = if is_main { "extensions" } else { "services" };
    let is_missing = !matches!(config.get(&[list]), Some(Node { kind: Kind::List(_) | Kind::Null, .. }));
    if is_missing && !config.entries().is_empty() {
        let effect = if is_main { "the server loads no extension from this key" } else { effect };
        let (cause, fix) = (format!("there is no list of {list}"), format!("start with \"{list}:\""));
        return report.warn(Some(config.line), cause, effect, fix);
    }
    let mut mistakes = Vec::new();
    for item in items_at(&config, &[list]) {
        if is_main {
            mistakes.extend(extension(item));
        } else {
            mistakes.extend(service(item, items_at(&config, &[list]).len()));
        }
    }
    for (line, cause, fix) in mistakes {
        report.warn(Some(line), cause, effect, fix);
    }
}

/// Its line, its cause and its fix.
type InvalidExtension = (usize, &'static str, &'static str);

fn extension(extension: &Node) -> Option<InvalidExtension> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let name = extension.get(&["name"]).and_then(Node::as_str).unwrap_or_default();
    if !has(extension, "name") || !(name.starts_with('$') || name.chars().all(is_allowed)) {
        return Some((extension.line, "an extension has no valid name", "use only letters, digits, - and _"));
    }
    let services = items_at(extension, &["backend", "services"]);
    if services.is_empty() {
        return Some((extension.line, "an extension has no services", "list them under backend.services"));
    }
    services.iter().find_map(|one| service(one, services.len()))
}

/// One of `count` services of a backend.
fn service(service: &Node, count: usize) -> Option<InvalidExtension> {
    let names_a_cluster = service.get(&["cluster"]).is_some_and(|it| has(it, "name") || has(it, "server"));
    if !has(service, "url") {
        return Some((service.line, "a service has no url", "add it"));
    }
    if !names_a_cluster && (count > 1 || has(service, "cluster")) {
        return Some((service.line, "a service names no cluster", "add cluster.name or cluster.server"));
    }
    let header = items_at(service, &["headers"]).iter().find(|header| !has(header, "name") || !has(header, "value"))?;
    Some((header.line, "a header lacks its name or its value", "give both"))
}

fn items_at<'a>(record: &'a Node, path: &[&str]) -> &'a [Node] {
    record.get(path).map_or(&[], Node::items)
}

fn has(record: &Node, name: &str) -> bool {
    record.get(&[name]).is_some_and(|value| value.kind != Kind::Null && value.as_str() != Some(""))
}
