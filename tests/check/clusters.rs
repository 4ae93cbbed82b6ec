//! The Secrets that declare Argo CD's clusters. `assert_causes` fails if the word "canary" is printed.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use crate::{assert_causes, check, codes, findings};

const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----\nMAA=\n-----END CERTIFICATE-----\n";

fn secret(values: &Value) -> Value {
    let metadata = json!({"name": "one", "labels": {"argocd.argoproj.io/secret-type": "cluster"}});
    let mut all = json!({"name": "canary", "server": "https://canary.example"});
    all.as_object_mut().unwrap().extend(values.as_object().unwrap().clone());
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": all})
}

/// The values give the same findings in `stringData` and, as base64, in `data`.
#[track_caller]
fn assert_values(values: &Value, expected: &[&str]) {
    let mut secret = secret(values);
    assert_causes(&secret.to_string(), expected);
    let plain = secret["stringData"].take();
    let encode = |(key, value): (&String, &Value)| (key.clone(), BASE64_STANDARD.encode(value.as_str().unwrap()));
    secret["data"] = plain.as_object().unwrap().iter().map(encode).collect();
    assert_causes(&secret.to_string(), expected);
}

#[test]
fn a_config_that_is_no_json_and_insecure_with_a_ca_are_warnings() {
    let input = include_str!("../data/argo-cd-6423.yaml");
    assert_eq!(findings(input), ["16 warning config", "27 warning config"]);
    assert_causes(input, &["warning config: it is not valid JSON", "warning config: insecure is true, and caData"]);
    assert!(check(input).stdout.contains("checked 1 argocd-cm, 2 other Argo CD sources"));
    assert_eq!(codes(input), [0, 1]);
}

#[test]
fn no_syntax_error_quotes_the_config() {
    for config in ["canary", r#"{"bearerToken": canary}"#, r#"{"canary": "\canary"}"#, "{} canary", "password: canary"]
    {
        assert_values(&json!({"config": config}), &["warning config: it is not valid JSON"]);
    }
    assert_values(&json!({"config": r#"{"password": "canary\ud800"}"#}), &["warning config: not checked"]);
}

#[test]
fn what_argo_cd_or_its_client_refuses_in_a_config_is_a_warning() {
    let (pem, no_pem) = (BASE64_STANDARD.encode(CERTIFICATE), BASE64_STANDARD.encode("canary"));
    let exec = json!({"command": "canary", "apiVersion": "client.authentication.k8s.io/v1"});
    for (config, cause) in [
        (json!("canary"), "the value must be a mapping"),
        (json!({"tlsClientConfig": {"insecure": "canary"}}), "insecure must be a boolean"),
        (json!({"password": 1234}), "password must be a string"),
        (json!({"execProviderConfig": {"env": {"canary": 1}}}), "an entry must be a string"),
        (json!({"canary": true}), "unknown field"),
        (json!({"tlsClientConfig": {"caData": CERTIFICATE}}), "caData is not base64"),
        (json!({"tlsClientConfig": {"caData": no_pem}}), "caData holds no certificate"),
        (json!({"tlsClientConfig": {"certData": pem}}), "only one of certData and keyData"),
        (json!({"tlsClientConfig": {"certData": pem, "keyData": no_pem}}), "certData and keyData are not"),
        (json!({"username": "canary", "bearerToken": "canary"}), "username and bearerToken"),
        (json!({"proxyUrl": "canary:3128"}), "proxyUrl is not"),
        (json!({"execProviderConfig": {"command": "canary"}}), "the apiVersion of execProviderConfig"),
        (json!({"execProviderConfig": {"apiVersion": exec["apiVersion"]}}), "execProviderConfig has no command"),
        (json!({"awsAuthConfig": {}, "execProviderConfig": exec}), "awsAuthConfig and execProviderConfig"),
    ] {
        assert_values(&json!({"config": config.to_string()}), &[&format!("warning config: {cause}")]);
    }
}

#[test]
fn a_key_that_argo_cd_misreads_is_a_warning() {
    for (key, value, cause) in [
        ("server", "", "the cluster has no address"),
        ("server", "https://canary.example\n", "it is not a URL"),
        ("name", "canary\n", "it starts or ends with"),
        ("shard", "canary", "it is not a whole number"),
        ("clusterResources", "True", "it is not exactly"),
        ("namespace", "canary", "unknown key"),
    ] {
        assert_values(&json!({key: value}), &[&format!("warning {key}: {cause}")]);
    }
    assert_causes(&secret(&json!({"shard": 1})).to_string(), &["error shard: the value must be a string"]);
}

#[test]
fn what_argo_cd_accepts_passes() {
    let pem = BASE64_STANDARD.encode(CERTIFICATE);
    let exec = json!({"command": "a", "args": ["b"], "apiVersion": "client.authentication.k8s.io/v1beta1"});
    for config in [
        json!(null),
        json!({"BearerToken": "a", "tlsClientConfig": {"insecure": false, "caData": pem}, "awsAuthConfig": null}),
        json!({"username": "a", "bearerToken": "b", "execProviderConfig": exec, "proxyUrl": "socks5://proxy:1080"}),
    ] {
        assert_values(&json!({"config": config.to_string()}), &[]);
    }
    assert_values(&json!({"server": "10.0.0.1:6443", "shard": "2", "clusterResources": "false", "region": "a"}), &[]);
    let unused_tls = json!({"tlsClientConfig": {"insecure": true, "caData": pem}}).to_string();
    assert_values(&json!({"server": "https://kubernetes.default.svc/", "config": unused_tls}), &[]);
    assert_values(&json!({"config": "<path:vault/canary#config>"}), &["note config: it is not valid JSON"]);
}

#[test]
fn a_cluster_needs_exactly_its_label() {
    let labelled = |labels: Value| {
        let mut secret = secret(&json!({"config": r#"{"tlsClientConfig": {}}"#}));
        secret["metadata"]["labels"] = labels;
        format!("{secret}\n---\n{}", crate::argocd_cm(""))
    };
    for labels in [json!({}), json!({"argocd.argoproj.io/secret-type": "Cluster"})] {
        assert_causes(&labelled(labels), &["warning metadata.labels: the Secret declares a cluster"]);
    }
    assert_causes(&labelled(json!({"argocd.argoproj.io/secret-type": "repository"})), &[]);
}

#[test]
fn two_clusters_of_one_install_share_no_name_and_no_server() {
    let pair = |values: Value, namespace: &str| {
        let (mut first, mut second) = (secret(&json!({})), secret(&values));
        first["metadata"]["namespace"] = "argocd".into();
        (second["metadata"]["name"], second["metadata"]["namespace"]) = ("two".into(), namespace.into());
        format!("{first}\n{second}")
    };
    let same_server = json!({"name": "b", "server": "https://canary.example/"});
    assert_causes(&pair(same_server, "argocd"), &["warning server: the cluster in secret/one has the same server"]);
    assert_causes(&pair(json!({"server": "https://b"}), "argocd"), &["warning name: the cluster in secret/one"]);
    assert_causes(&pair(json!({}), "other"), &[]);
}
