//! The types in the table of parameters, each as strict as the Go code that reads it and no stricter.

use std::collections::BTreeSet;

use crate::{
    argocd::lint::{
        go_url,
        report::{choose, quote},
    },
    model::premise::Version,
};

pub const TLS_VERSIONS: [&str; 4] = ["1.0", "1.1", "1.2", "1.3"];

const LOG_LEVELS: [&str; 8] = ["debug", "info", "warn", "error", "trace", "warning", "fatal", "panic"];

/// Go's secure cipher suites.
const CIPHERS: [&str; 13] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA",
    "TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA",
    "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
    "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
];

/// The first Argo CD that is built with Go 1.22, which dropped some ciphers and made URL patterns stricter.
const GO_1_22: Version = Version(2, 13);

/// Why a value is not of its type.
pub struct InvalidParam {
    pub cause: String,
    pub fix: String,
    /// Set if older versions of Argo CD accept the value.
    pub since: Option<Version>,
}

impl InvalidParam {
    fn new(value: &str, problem: &str, fix: impl Into<String>) -> Self {
        Self { cause: format!("{} {problem}", quote(value)), fix: fix.into(), since: None }
    }

    /// For a value that may hold a password.
    fn unquoted(cause: &str, fix: &str) -> Self {
        Self { cause: cause.to_owned(), fix: fix.to_owned(), since: None }
    }

    fn since(self, version: Version) -> Self {
        Self { since: Some(version), ..self }
    }
}

/// What is wrong with a value that is not empty. An empty one always means the default.
pub fn check(kind: &str, value: &str) -> Option<InvalidParam> {
    let (kind, range) = kind.split_once(':').unwrap_or((kind, ".."));
    match kind {
        "bool" => one_of_any_case(value, "boolean", &["true", "false"]),
        "log-level" => one_of_any_case(value, "log level", &LOG_LEVELS),
        "log-format" => one_of_any_case(value, "log format", &["json", "text"]),
        "compression" => one_of(value, "compression", &["gzip", "none"]),
        "tls-version" => one_of(value, "TLS version", &TLS_VERSIONS),
        "policy" => one_of(value, "policy", &["sync", "create-only", "create-update", "create-delete"]),
        "sharding" => one_of(value, "sharding method", &["legacy", "round-robin", "consistent-hashing"]),
        "integer" => in_range(value, integer(value), range, "a whole number", ""),
        "number" => in_range(value, value.parse().ok(), range, "a number", ""),
        "duration" => in_range(value, seconds(value), range, "a duration with a unit, such as 90s or 1h30m", "s"),
        "quantity" => quantity(value),
        "ciphers" => ciphers(value),
        "host" => host(value),
        "target" => target(value),
        "root-path" => root_path(value),
        "labels" => metric_labels(value),
        "pairs" => pairs(value),
        _ => None,
    }
}

fn one_of(value: &str, noun: &str, choices: &[&str]) -> Option<InvalidParam> {
    (!choices.contains(&value))
        .then(|| InvalidParam::new(value, &format!("is not a known {noun}"), choose(value, choices)))
}

/// Through upper case and back, as Go folds a few more letters into ASCII ones.
fn one_of_any_case(value: &str, noun: &str, choices: &[&str]) -> Option<InvalidParam> {
    let folded = value.to_uppercase().to_lowercase();
    one_of(value, noun, choices).filter(|_| !choices.contains(&folded.as_str()))
}

fn integer(value: &str) -> Option<f64> {
    value.parse::<i64>().ok().and(value.parse().ok())
}

fn in_range(value: &str, number: Option<f64>, range: &str, noun: &str, unit: &str) -> Option<InvalidParam> {
    let Some(number) = number else {
        return Some(InvalidParam::new(value, &format!("is not {noun}"), "correct it, or remove the key"));
    };
    let (least, most) = range.split_once("..")?;
    let bound = |text: &str| if text == "i32" { Some(f64::from(i32::MAX)) } else { text.parse::<f64>().ok() };
    if let Some(least) = bound(least).filter(|least| number < *least) {
        return Some(InvalidParam::new(value, "is too small", format!("write at least {least}{unit}")));
    }
    let most = bound(most).filter(|most| number > *most)?;
    Some(InvalidParam::new(value, "is too large", format!("write at most {most}{unit}")))
}

/// A duration as Go writes it, or a whole number of days such as `7d`.
pub fn seconds(value: &str) -> Option<f64> {
    if let Some(days) = value.strip_suffix('d') {
        return days.parse::<u32>().ok().filter(|_| !days.starts_with('+')).map(|days| f64::from(days) * 86_400.0);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let mut rest = value.strip_prefix(['-', '+']).unwrap_or(value);
    if rest == "0" {
        return Some(0.0);
    }
    let mut total = 0.0;
    loop {
        let (amount, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1e-9,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e-6,
            "ms" => 1e-3,
            "s" => 1.0,
            "m" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        total += amount.parse::<f64>().ok()? * unit;
        rest = after;
        if rest.is_empty() {
            return Some(if value.starts_with('-') { -total } else { total });
        }
    }
}

/// A Kubernetes quantity. The digits may be left out, as in `M`.
fn quantity(value: &str) -> Option<InvalidParam> {
    const SUFFIXES: [&str; 16] = ["", "n", "u", "m", "k", "M", "G", "T", "P", "E", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
    let is_digit = |c: char| c.is_ascii_digit();
    let rest = value.strip_prefix(['-', '+']).unwrap_or(value).trim_start_matches(is_digit);
    let suffix = rest.strip_prefix('.').map_or(rest, |fraction| fraction.trim_start_matches(is_digit));
    let is_exponent = suffix.strip_prefix(['e', 'E']).is_some_and(|exponent| exponent.parse::<i64>().is_ok());
    (!SUFFIXES.contains(&suffix) && !is_exponent)
        .then(|| InvalidParam::new(value, "is not a quantity", "write it like 10M or 1Gi, with no B and no space"))
}

fn ciphers(value: &str) -> Option<InvalidParam> {
    let unknown = || value.split(':').map(str::trim).filter(|name| !CIPHERS.contains(name));
    let was_dropped = |name: &str| name.starts_with("TLS_RSA_WITH_AES_");
    let name = unknown().find(|name| !was_dropped(name)).or_else(|| unknown().next())?;
    let fix = "use names such as TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384, with colons between them";
    let mistake = InvalidParam::new(name, "is not a cipher suite that Argo CD allows", fix);
    Some(if was_dropped(name) { mistake.since(GO_1_22) } else { mistake })
}

/// An address to listen on. Argo CD adds a colon and the port. Whether a name resolves cannot be known here.
fn host(value: &str) -> Option<InvalidParam> {
    let is_name = value.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    let is_in_brackets = value.starts_with('[') && value.ends_with(']');
    (!is_name && !is_in_brackets).then(|| {
        InvalidParam::new(value, "is not an address to listen on", "write it like 0.0.0.0 or [::], with no port")
    })
}

/// An address for gRPC, which parses it as the path of a URL.
fn target(value: &str) -> Option<InvalidParam> {
    let address = value.split(['?', '#']).next().unwrap_or_default();
    (address.contains(|c: char| c.is_ascii_control()) || go_url::has_bad_escape(address)).then(|| {
        InvalidParam::unquoted("the address has a line break or a stray %", "write HOST:PORT on one line")
            .since(Version(3, 2))
    })
}

/// It becomes a pattern of Go's HTTP router, in which a space ends the method and braces make a wildcard.
fn root_path(value: &str) -> Option<InvalidParam> {
    let is_wildcard = |segment: &str| {
        let name = segment.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
        name.is_some_and(|name| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_'))
    };
    let has_stray_brace = value.split('/').any(|segment| segment.contains('{') && !is_wildcard(segment));
    (value.contains([' ', '\t']) || has_stray_brace)
        .then(|| InvalidParam::new(value, "has a space or a brace", "write it like /argocd").since(GO_1_22))
}

/// Each becomes a Prometheus label, with `_` for every other sign, and Prometheus refuses the same label twice.
fn metric_labels(value: &str) -> Option<InvalidParam> {
    let mut seen = BTreeSet::new();
    let mut is_repeated = |label: &&str| !seen.insert(label.replace(|c: char| !c.is_ascii_alphanumeric(), "_"));
    let label = value.split(',').map(str::trim).find(|label| is_repeated(label))?;
    Some(InvalidParam::new(label, "gives the same metric label as an earlier item", "remove one of the two"))
}

fn pairs(value: &str) -> Option<InvalidParam> {
    let mut names = BTreeSet::new();
    let mut is_sound = |pair: &str| {
        pair.split_once('=').is_some_and(|(name, value)| !value.contains('=') && names.insert(name.trim().to_owned()))
    };
    (!value.trim().is_empty() && !value.split(',').all(&mut is_sound)).then(|| {
        InvalidParam::unquoted(
            "it is not a list of NAME=VALUE pairs",
            "use commas between pairs, one = in each, and no name twice",
        )
    })
}
