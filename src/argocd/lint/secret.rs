//! The rules for argocd-secret and argocd-server-tls.
//!
//! A finding here is made of fixed words and the name of a key. It holds no text, length or line of a value.

use std::{collections::BTreeMap, sync::LazyLock};

use serde_json::Value;

use super::{
    component::{DEX, SERVER, affected},
    config::Config,
    findings::Findings,
    key_pair,
    report::KeyReport,
};
use crate::model::premise::Premise;

const SIGNING_KEY: &str = "server.secretkey";
const ADMIN_TOKENS: &str = "admin.tokens";

/// Whether a rule reads the key. No other value is copied out of a Secret.
pub fn is_linted(key: &str) -> bool {
    [SIGNING_KEY, key_pair::CERTIFICATE, key_pair::KEY].contains(&key) || is_linted_alone(key)
}

/// Whether [`check`] has a rule for the key.
pub fn is_linted_alone(key: &str) -> bool {
    key == ADMIN_TOKENS || account_of_time(key).is_some()
}

/// The rules that need several keys.
pub fn check_together(config: Config, data: &BTreeMap<String, String>) -> Findings {
    let mut findings = Findings::default();
    let lacks_signing_key = config == Config::Secret && !data.contains_key(SIGNING_KEY);
    if lacks_signing_key {
        let mut report = KeyReport::new(SIGNING_KEY);
        let fix = "put it back, or restart argocd-server, which then writes a new one";
        report.stop(affected(&[DEX], &[Premise::New]), None, "the key is gone", fix);
        findings.extend(report.into_findings().finish());
    }
    let pair = data.get(key_pair::CERTIFICATE).zip(data.get(key_pair::KEY));
    if let Some((key, cause)) = pair.and_then(|(certificate, key)| key_pair::refusal(certificate, key)) {
        let mut report = KeyReport::new(key);
        let fix = "store a PEM certificate with its own key, or remove both keys";
        if lacks_signing_key {
            let effect = "argocd-server fails at start-up if the Secret has server.secretkey, and else drops the pair";
            report.affects = affected(&[SERVER], &[]);
            report.warn(None, cause, effect, fix);
        } else {
            let pair = vec![key_pair::CERTIFICATE.to_owned(), key_pair::KEY.to_owned()];
            let is_read = (config == Config::Secret).then(|| Premise::Lacks(Config::ServerTls.source(), pair));
            report.stop(affected(&[SERVER, DEX], is_read.as_slice()), None, cause, fix);
        }
        findings.extend(report.into_findings().finish());
    }
    findings
}

/// The rules for one key of argocd-secret.
pub fn check(key: &str, value: &str, report: &mut KeyReport) {
    if key == ADMIN_TOKENS && !value.is_empty() && !is_token_list(value) {
        let fix = "write [] for no tokens, or remove the key";
        report.stop(affected(&[SERVER], &[]), None, "it is not a JSON list of tokens with id, iat and exp", fix);
    }
    if let Some(account) = account_of_time(key).filter(|_| !is_time(value)) {
        let declarations = vec![format!("accounts.{account}"), format!("accounts.{account}.enabled")];
        let stopped = affected(&[SERVER], &[Premise::Has(Config::Settings.source(), declarations)]);
        let fix = "write it like 2006-01-02T15:04:05Z, with no line break after it";
        report.stop(stopped, None, "it is not a time in RFC 3339 format", fix);
    }
}

/// The account of a key `accounts.NAME.passwordMtime`. Argo CD ignores that key for the admin.
fn account_of_time(key: &str) -> Option<&str> {
    let account = key.strip_prefix("accounts.")?.strip_suffix(".passwordMtime")?;
    (account != "admin" && !account.contains('.')).then_some(account)
}

/// As Go decodes it: null fits anywhere, names match in any case, and other fields are dropped.
fn is_token_list(text: &str) -> bool {
    let fits = |(name, value): (&String, &Value)| match name.to_lowercase().as_str() {
        "id" => value.is_string() || value.is_null(),
        "iat" | "exp" => value.is_i64() || value.is_null(),
        _ => true,
    };
    let is_token = |token: &Value| token.is_null() || token.as_object().is_some_and(|fields| fields.iter().all(fits));
    // Go reads some JSON that serde_json refuses to build a value from, such as half a surrogate pair.
    match serde_json::from_str::<Value>(text) {
        Ok(Value::Array(tokens)) => tokens.iter().all(is_token),
        Ok(other) => other.is_null(),
        Err(_) => serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok(),
    }
}

/// As Go's `time.Parse` reads RFC 3339. It also takes an hour of one digit, and a comma before the fraction.
fn is_time(text: &str) -> bool {
    static FORMAT: LazyLock<Option<regex::Regex>> = LazyLock::new(|| {
        let clock = "([01]?[0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9]([.,][0-9]+)?";
        regex::Regex::new(&format!("^[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}T{clock}(Z|[-+][0-9]{{2}}:[0-9]{{2}})$")).ok()
    });
    let is_a_day = text.get(..10).is_some_and(|date| date.parse::<jiff::civil::Date>().is_ok());
    is_a_day && FORMAT.as_ref().is_none_or(|format| format.is_match(text))
}
