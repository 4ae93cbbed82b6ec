//! Values that Argo CD cannot parse as their key's type, and then does without.

use super::{
    boolean,
    cm_keys::{self, Type},
    config::Config,
    extensions, params, placement,
    report::{KeyReport, choose, quote},
    structured,
};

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
        Type::Bool => boolean::parse(value).is_none().then(|| is_not(value, "a boolean", "\"true\" or \"false\"")),
        Type::Integer { min } => integer(value, min),
        Type::EnvDuration => env_duration(value),
        Type::ShortDuration => short_duration(value),
        Type::Choice(choices) => {
            (!choices.contains(&value)).then(|| (format!("unknown value {}", quote(value)), choose(value, choices)))
        }
        Type::Names { trimmed } => names(value, trimmed),
        Type::Capabilities => return account(key, value, effect, report),
        Type::Pattern => pattern(value),
        Type::Url => return structured::url(value, None, effect, report),
        Type::Urls => return structured::urls(value, effect, report),
        Type::Links => return structured::links(value, effect, report),
        Type::GlobalProjects => return structured::global_projects(value, effect, report),
        Type::Oidc => return structured::oidc(value, effect, report),
        Type::Extensions => return extensions::check(key, value, effect, report),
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
    match params::seconds(value) {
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
    if placement::home_of(key).is_some_and(|home| home.source == Config::Secret.name()) {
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
