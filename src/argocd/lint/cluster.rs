//! The rules for a Secret that declares a cluster: what Argo CD cannot decode, and what client-go then refuses.
//!
//! A finding here is made of fixed words and the name of a key. It holds no text, length or line of a value.

use std::collections::BTreeMap;

use base64::Engine;
use serde::de::IgnoredAny;

use super::{
    LABELS,
    go::url_refusal,
    placement::MAX_KEYS,
    report::{Findings, KeyReport, warning},
    secret::{BASE64, first_block, key_pair_refusal},
    shape::{self, GoType, GoType::OnlyText},
};
use crate::{
    model::finding::Finding,
    policy::annotations::likely,
    yaml::{self, Budget, Kind, Node},
};

/// The label by which Argo CD tells its Secrets apart, and its value for a cluster.
pub const TYPE_LABEL: &str = "argocd.argoproj.io/secret-type";
pub const TYPE: &str = "cluster";

const KEYS: [&str; 7] = ["name", "server", "config", "namespaces", "clusterResources", "project", "shard"];

/// For this address, Argo CD takes the TLS settings from its own Pod, and runs no credential plugin.
const IN_CLUSTER: &str = "https://kubernetes.default.svc";

const REJECTED: &str = "Argo CD does not know the cluster, and ApplicationSets that list the clusters fail";
const UNREACHABLE: &str = "Argo CD cannot connect to the cluster";
const IGNORED: &str = "Argo CD ignores it";

const CONFIG: GoType = GoType::Confidential(&[
    ("username", OnlyText),
    ("password", OnlyText),
    ("bearerToken", OnlyText),
    ("tlsClientConfig", TLS),
    ("awsAuthConfig", GoType::Confidential(&[("clusterName", OnlyText), ("roleARN", OnlyText), ("profile", OnlyText)])),
    ("execProviderConfig", EXEC),
    ("disableCompression", GoType::Flag),
    ("proxyUrl", OnlyText),
]);
const TLS: GoType = GoType::Confidential(&[
    ("insecure", GoType::Flag),
    ("serverName", OnlyText),
    ("certData", OnlyText),
    ("keyData", OnlyText),
    ("caData", OnlyText),
]);
const EXEC: GoType = GoType::Confidential(&[
    ("command", OnlyText),
    ("args", GoType::List(&OnlyText)),
    ("env", GoType::Map(&OnlyText)),
    ("apiVersion", OnlyText),
    ("installHint", OnlyText),
    ("provideClusterInfo", GoType::Flag),
    ("config", GoType::Any),
]);
const EXEC_VERSIONS: [&str; 2] = ["client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"];

/// The decoded values of a Secret, by their keys.
pub type Values<'a> = BTreeMap<&'a str, String>;

/// The address by which Argo CD finds the cluster. It is empty if the Secret has none.
pub fn server<'a>(values: &'a Values<'_>) -> &'a str {
    values.get("server").map_or("", |server| server.trim_end_matches('/'))
}

/// A warning for a Secret that is evidently meant as a cluster, and whose `label` does not say so.
pub fn check_label(label: Option<&str>, values: &Values<'_>) -> Vec<Finding> {
    let has_a_config = values.get("config").is_some_and(|config| config.contains("\"tlsClientConfig\""));
    let is_meant = match label {
        Some(label) => likely(label, &[TYPE]).is_some(),
        None => has_a_config && values.contains_key("server"),
    };
    let mut report = KeyReport::new(LABELS);
    if is_meant {
        let cause = format!("the Secret declares a cluster, but lacks the label {TYPE_LABEL}: {TYPE}");
        report.warn(None, cause, "Argo CD does not know the cluster", "set the label to exactly that");
    }
    report.finish()
}

/// Unless the Secret `is_whole`, a key that it lacks may come from elsewhere.
pub fn check(values: &Values<'_>, is_whole: bool) -> Vec<Finding> {
    let mut findings = Findings::default();
    if is_whole && server(values).is_empty() {
        let mut report = KeyReport::new("server");
        report.warn(None, "the cluster has no address", UNREACHABLE, "put the URL of its API server in this key");
        findings.extend(report.finish());
    }
    for (key, value) in values.iter().filter(|(_, value)| !value.is_empty()).take(MAX_KEYS) {
        let mut report = KeyReport::new(key);
        check_key(key, value, values, &mut report);
        findings.extend(report.finish().into_iter().map(|finding| Finding { line: None, ..finding }));
    }
    findings.finish()
}

fn check_key(key: &str, value: &str, values: &Values<'_>, report: &mut KeyReport) {
    const TRIM: &str = "remove it; for base64, use echo -n";
    match key {
        "config" => check_config(value, server(values) == IN_CLUSTER, report),
        "server" => {
            // client-go also takes a host and a port alone.
            let url = if value.contains("://") { value.to_owned() } else { format!("https://{value}") };
            if let Some(refusal) = url_refusal(&url) {
                report.warn(None, format!("it is not a URL: {refusal}"), UNREACHABLE, "correct the URL");
            }
        }
        "name" | "project" if value.trim() != value => {
            let effect = "Argo CD takes that as part of the name, which then does not match";
            report.warn(None, "it starts or ends with a space or a line break", effect, TRIM);
        }
        "shard" if value.parse::<i64>().is_err() => {
            report.warn(None, "it is not a whole number", IGNORED, "write only digits, with no line break after them");
        }
        "clusterResources" if value != "true" && !value.trim().eq_ignore_ascii_case("false") => {
            let fix = "write \"true\" or \"false\", in lower case and with no line break after it";
            report.warn(None, "it is not exactly \"true\"", "Argo CD takes it as false", fix);
        }
        _ => {
            if let Some(meant) = likely(key, &KEYS).filter(|meant| !values.contains_key(meant)) {
                report.warn(None, "unknown key", IGNORED, format!("write {meant:?}"));
            }
        }
    }
}

fn check_config(text: &str, is_in_cluster: bool, report: &mut KeyReport) {
    if serde_json::from_str::<IgnoredAny>(text).is_err() {
        let fix = "write JSON: double quotes, no comments, and no comma before a closing bracket";
        return report.warn(None, "it is not valid JSON", REJECTED, fix);
    }
    let Ok((config, _)) = yaml::parse_json(text, &mut Budget::default()) else {
        return report.unchecked(None, "it is nested too deeply, or has an escape that reroll cannot read");
    };
    if !shape::fits_as_json(&config, &CONFIG, warning(REJECTED), report) {
        return;
    }
    if let Some(tls) = shape::field(&config, "tlsClientConfig") {
        check_tls(tls, is_in_cluster, report);
    }
    check_credentials(&config, is_in_cluster, report);

    let proxy = shape::text(&config, "proxyUrl").to_lowercase();
    let has_a_known_scheme = ["http:", "https:", "socks5:"].iter().any(|scheme| proxy.starts_with(scheme));
    if !proxy.is_empty() && (!has_a_known_scheme || url_refusal(&proxy).is_some()) {
        let fix = "write a URL that starts with http://, https:// or socks5://";
        report.warn(None, "proxyUrl is not the URL of a proxy", UNREACHABLE, fix);
    }
}

fn check_tls(tls: &Node, is_in_cluster: bool, report: &mut KeyReport) {
    let decoded = ["caData", "certData", "keyData"].map(|name| {
        let bytes = BASE64.decode(shape::text(tls, name).replace(['\r', '\n'], "")).ok();
        if bytes.is_none() {
            report.warn(None, format!("{name} is not base64"), REJECTED, "encode the whole PEM file with base64");
        }
        bytes.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    });
    let [Some(authority), Some(certificate), Some(key)] = decoded else { return };
    if is_in_cluster {
        return;
    }
    if !authority.is_empty() {
        if shape::field(tls, "insecure").is_some_and(|insecure| insecure.kind == Kind::Bool(true)) {
            report.warn(None, "insecure is true, and caData is set too", UNREACHABLE, "remove one of the two");
        } else if first_block(&authority, |label| label == "CERTIFICATE").is_none() {
            let fix = "encode the PEM file with base64, once";
            report.warn(None, "caData holds no certificate in PEM format", UNREACHABLE, fix);
        }
    }
    if certificate.is_empty() != key.is_empty() {
        report.warn(None, "only one of certData and keyData is set", IGNORED, "set both, or neither");
    } else if !key.is_empty() && key_pair_refusal(&certificate, &key).is_some() {
        let cause = "certData and keyData are not a PEM certificate and its own key";
        report.warn(None, cause, UNREACHABLE, "encode each PEM file with base64, once");
    }
}

/// Argo CD uses the first of these: `awsAuthConfig`, `execProviderConfig`, and a token or a password.
fn check_credentials(config: &Node, is_in_cluster: bool, report: &mut KeyReport) {
    let plugin = |name: &str| shape::field(config, name).filter(|_| !is_in_cluster);
    match (plugin("awsAuthConfig"), plugin("execProviderConfig")) {
        (Some(_), Some(_)) => {
            let cause = "awsAuthConfig and execProviderConfig are both set";
            report.warn(None, cause, "Argo CD ignores execProviderConfig", "remove one of the two");
        }
        (Some(_), None) => {}
        (None, Some(exec)) => {
            if shape::text(exec, "command").is_empty() {
                report.warn(None, "execProviderConfig has no command", UNREACHABLE, "name the program to run");
            }
            if !EXEC_VERSIONS.contains(&shape::text(exec, "apiVersion")) {
                let fix = format!("write {}, as the program needs", EXEC_VERSIONS.join(" or "));
                report.warn(None, "the apiVersion of execProviderConfig is missing or unknown", UNREACHABLE, fix);
            }
        }
        (None, None) => {
            if !shape::text(config, "username").is_empty() && !shape::text(config, "bearerToken").is_empty() {
                report.warn(None, "username and bearerToken are both set", UNREACHABLE, "remove one of the two");
            }
        }
    }
}
