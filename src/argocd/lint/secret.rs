//! The rules for argocd-secret and argocd-server-tls.
//!
//! A finding here is made of fixed words and the name of a key. It holds no text, length or line of a value.

use std::{collections::BTreeMap, sync::LazyLock};

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use serde_json::Value;
use tokio_rustls::rustls::{
    Error, InconsistentKeys, crypto::ring::sign::any_supported_type, pki_types::PrivateKeyDer, sign::CertifiedKey,
};

use super::{
    ArgoCdSource,
    report::{DEX, Findings, KeyReport, SERVER, affected},
};
use crate::model::finding::Premise;

const SIGNING_KEY: &str = "server.secretkey";
const ADMIN_TOKENS: &str = "admin.tokens";

/// Whether a rule reads the key. No other value is copied out of a Secret.
pub fn reads_secret_key(key: &str) -> bool {
    [SIGNING_KEY, TLS_CERTIFICATE, TLS_KEY].contains(&key) || is_linted_alone(key)
}

/// Whether [`check`] has a rule for the key.
pub fn is_linted_alone(key: &str) -> bool {
    key == ADMIN_TOKENS || account_of_time(key).is_some()
}

/// The rules that need several keys.
pub fn check_together(config: ArgoCdSource, data: &BTreeMap<String, String>) -> Findings {
    let mut findings = Findings::default();
    let lacks_signing_key = config == ArgoCdSource::Secret && !data.contains_key(SIGNING_KEY);
    if lacks_signing_key {
        let mut report = KeyReport::new(SIGNING_KEY);
        let fix = "put it back, or restart argocd-server, which then writes a new one";
        report.stop(affected(&[DEX], &[Premise::New]), None, "the key is gone", fix);
        findings.extend(report.finish());
    }
    let pair = data.get(TLS_CERTIFICATE).zip(data.get(TLS_KEY));
    if let Some((key, cause)) = pair.and_then(|(certificate, key)| key_pair_refusal(certificate, key)) {
        let mut report = KeyReport::new(key);
        let fix = "store a PEM certificate with its own key, or remove both keys";
        if lacks_signing_key {
            let effect = "argocd-server fails at start-up if the Secret has server.secretkey, and else drops the pair";
            report.affects = affected(&[SERVER], &[]);
            report.warn(None, cause, effect, fix);
        } else {
            let pair = vec![TLS_CERTIFICATE.to_owned(), TLS_KEY.to_owned()];
            let is_read =
                (config == ArgoCdSource::Secret).then(|| Premise::Lacks(ArgoCdSource::ServerTls.source(), pair));
            report.stop(affected(&[SERVER, DEX], is_read.as_slice()), None, cause, fix);
        }
        findings.extend(report.finish());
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
        let stopped = affected(&[SERVER], &[Premise::Has(ArgoCdSource::Settings.source(), declarations)]);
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

const TLS_CERTIFICATE: &str = "tls.crt";
const TLS_KEY: &str = "tls.key";

pub const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

/// Why Go's `tls.X509KeyPair` refuses the pair, after the key of the Secret that is at fault.
/// A kind of key that rustls does not know passes.
pub fn key_pair_refusal(certificate: &str, key: &str) -> Option<(&'static str, &'static str)> {
    let Some(certificate) = first_block(certificate, |label| label == "CERTIFICATE") else {
        return Some((TLS_CERTIFICATE, "it holds no certificate in PEM format"));
    };
    let Some(key) = first_block(key, |label| label == "PRIVATE KEY" || label.ends_with(" PRIVATE KEY")) else {
        return Some((TLS_KEY, "it holds no private key in PEM format"));
    };
    if !is_whole(&certificate) {
        return Some((TLS_CERTIFICATE, "the certificate is damaged"));
    }
    if !is_whole(&key) {
        return Some((TLS_KEY, "the private key is damaged or encrypted"));
    }
    let key = any_supported_type(&PrivateKeyDer::try_from(key).ok()?).ok()?;
    let matched = CertifiedKey::new(vec![certificate.into()], key).keys_match();
    matches!(matched, Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)))
        .then_some((TLS_KEY, "the private key does not belong to the first certificate in tls.crt"))
}

/// The bytes of the first PEM block with a wanted label. Like Go, it passes over a block that it cannot read.
pub fn first_block(text: &str, is_wanted: fn(&str) -> bool) -> Option<Vec<u8>> {
    let mut open: Option<(&str, String)> = None;
    for line in text.lines().map(str::trim_end) {
        let label_after = |start: &str| line.strip_prefix(start)?.strip_suffix("-----");
        if let Some(label) = label_after("-----BEGIN ") {
            open = is_wanted(label).then(|| (label, String::new()));
        } else if let Some(end) = label_after("-----END ") {
            let body = open.take().filter(|(label, _)| *label == end);
            if let Some(bytes) = body.and_then(|(_, body)| BASE64.decode(body).ok()) {
                return Some(bytes);
            }
        } else if let Some((_, body)) = open.as_mut().filter(|_| !line.contains(':')) {
            body.extend(line.split_whitespace());
        }
    }
    None
}

/// Whether the bytes start a DER sequence, and are at least as long as it says.
fn is_whole(der: &[u8]) -> bool {
    match *der {
        [0x30, length @ ..=0x7f, ref rest @ ..] | [0x30, 0x81, length, ref rest @ ..] => rest.len() >= length.into(),
        [0x30, 0x82, high, low, ref rest @ ..] => rest.len() >= u16::from_be_bytes([high, low]).into(),
        [0x30, 0x83, ..] => true,
        _ => false,
    }
}
