//! `plan` and `inject` with Argo CD's Secrets: referred keys, generated keys and the password of Redis.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

#[path = "cluster/harness/programs.rs"]
#[allow(dead_code, reason = "the cluster tests use the rest")]
mod programs;

use std::process::Command;

use programs::REROLL;
use serde_json::{Value, json};

const REFERENCES: &str = include_str!("data/argocd-references.yaml");
const GENERATED: &str = include_str!("data/argocd-generated-keys.yaml");
const REDIS: &str = include_str!("data/argocd-redis.yaml");
const LABEL: &str = "labels: {app.kubernetes.io/part-of: argocd}";

/// The server's entry, or `null` if it has none.
fn plan(old: &str, new: &str) -> Value {
    plan_for("deployment/argocd-server", old, new)
}

fn plan_for(workload: &str, old: &str, new: &str) -> Value {
    assert_ne!(old, new);
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, old).unwrap();
    let printed = programs::stdout(Command::new(REROLL).arg("plan").arg(file.path()).args(["-", "--format=json"]), new);
    let plan: Value = serde_json::from_str(&printed).unwrap();
    let mut entries = plan["workloads"].as_array().unwrap().iter();
    entries.find(|entry| entry["workload"] == workload).cloned().unwrap_or_default()
}

#[track_caller]
fn expect_restart(old: &str, new: &str, keys: &Value) {
    let entry = plan(old, new);
    assert_eq!((&entry["outcome"], &entry["keys"]), (&json!("restart"), keys), "{entry}");
}

fn without(manifests: &str, keys: &[&str]) -> String {
    let kept = manifests.lines().filter(|line| !keys.iter().any(|key| line.trim_start().starts_with(key)));
    kept.collect::<Vec<_>>().join("\n")
}

/// The client secret comes from a Secret of its own, with this metadata and value.
fn with_its_own_secret(metadata: &str, value: &str) -> String {
    let secret =
        format!("apiVersion: v1\nkind: Secret\nmetadata: {{name: sso, {metadata}}}\nstringData: {{id: {value}}}");
    format!("{}---\n{secret}\n", REFERENCES.replace("$sso.secret", "$sso:id"))
}

#[test]
fn a_change_to_a_referred_key_restarts_the_server() {
    expect_restart(
        REFERENCES,
        &REFERENCES.replace("login-a", "login-b"),
        &json!({"secret/argocd-secret": ["sso.issuer"]}),
    );
    expect_restart(&with_its_own_secret(LABEL, "a"), &with_its_own_secret(LABEL, "b"), &json!({"secret/sso": ["id"]}));
}

#[test]
fn a_secret_counts_only_once_it_has_the_label() {
    assert_eq!(plan(&with_its_own_secret("", "a"), &with_its_own_secret("", "b")), Value::Null);
    expect_restart(&with_its_own_secret("", "a"), &with_its_own_secret(LABEL, "a"), &json!({"secret/sso": ["id"]}));
}

#[test]
fn a_new_or_dropped_reference_is_only_a_change_of_its_setting() {
    let keys = json!({"configmap/argocd-cm": ["oidc.config"]});
    expect_restart(REFERENCES, &with_its_own_secret(LABEL, "a"), &keys);
    expect_restart(&with_its_own_secret(LABEL, "a"), REFERENCES, &keys);
}

#[test]
fn a_reference_can_be_ignored_by_its_setting_or_by_its_key() {
    for ignored in ["argocd-cm: oidc.config", "secret/argocd-secret: sso.*"] {
        let old = REFERENCES
            .replace("{reroll/profile: argocd}", &format!("{{reroll/profile: argocd, reroll/ignore: '{ignored}'}}"));
        assert_eq!(plan(&old, &old.replace("login-a", "login-b")), Value::Null, "{ignored}");
    }
}

#[test]
fn inject_grants_the_secrets_that_references_name() {
    let input = with_its_own_secret(LABEL, "a")
        .replace("sso.secret: placeholder", "webhook.azuredevops.password: $hooks:azure");
    let objects = programs::from_yaml(&programs::stdout(Command::new(REROLL).arg("inject"), &input));
    let rules = objects.iter().find(|object| object["kind"] == "Role").unwrap()["rules"].as_array().unwrap();
    let names =
        rules.iter().find(|rule| rule["resources"][0] == "secrets").unwrap()["resourceNames"].as_array().unwrap();
    assert!(names.contains(&json!("sso")) && names.contains(&json!("hooks")), "{names:?}");
}

#[test]
fn removing_generated_keys_restarts_the_server_and_writing_them_does_not() {
    let wiped = without(GENERATED, &["server.secretkey", "admin.password"]);
    expect_restart(GENERATED, &wiped, &json!({"secret/argocd-secret": ["admin.password", "server.secretkey"]}));
    assert_eq!(plan(&wiped, GENERATED), Value::Null);
    assert_eq!(plan(GENERATED, &GENERATED.replace("placeholder", "another")), Value::Null);
}

#[test]
fn a_disabled_admin_needs_no_password() {
    let disabled = GENERATED.replacen(LABEL, &format!("{LABEL}\ndata: {{admin.enabled: 'false'}}"), 1);
    assert_eq!(plan(GENERATED, &without(&disabled, &["admin.password"])), Value::Null);
}

#[test]
fn a_new_password_is_held_until_redis_restarts() {
    let with_redis = |redis: &str| {
        let variable = "        - {name: P, valueFrom: {secretKeyRef: {name: argocd-redis, key: auth}}}";
        format!("{GENERATED}{variable}\n---\n{redis}")
    };
    let rotated = |manifests: &str| manifests.replace("auth: first", "auth: second");
    let old = with_redis(REDIS);
    let held = plan(&old, &rotated(&old));
    assert_eq!((&held["outcome"], &held["held"]), (&json!("held"), &json!("dependency")));
    assert!(held["notes"].to_string().contains("restart deployment/argocd-redis"), "{held}");
    let upgraded = plan(&old, &rotated(&old).replace("busybox:1", "busybox:2"));
    assert!(upgraded["notes"].to_string().contains("reroll cannot hold this restart"), "{upgraded}");

    let deleted = plan(&old, &old.replace("name: argocd-redis\nstringData", "name: other\nstringData"));
    assert!(deleted["held"] == "source_missing" && !deleted.to_string().contains("password first"), "{deleted}");

    let keys = json!({"secret/argocd-redis": ["auth"]});
    expect_restart(&old, &rotated(&with_redis(&REDIS.replace("busybox:test", "busybox:newer"))), &keys);
    let watching = with_redis(&REDIS.replace("annotations: {}", "annotations: {reroll/watch: secret/argocd-redis}"));
    expect_restart(&watching, &rotated(&watching), &keys);
}

#[test]
fn a_referred_secret_that_loses_its_label_is_noted() {
    let entry = plan(&with_its_own_secret(LABEL, "a"), &with_its_own_secret("", "a"));
    assert!(entry["notes"].to_string().contains("secret/sso is gone or has lost its label"), "{entry}");
}

#[test]
fn the_action_refresh_spares_the_restart_where_the_install_has_a_server() {
    let full = include_str!("data/argocd-small.yaml").replace(
        "name: controller\n  labels",
        "name: controller\n  annotations: {reroll/profile: argocd, reroll/action: refresh}\n  labels",
    );
    let core = full.replace("component: server", "component: other");
    for (old, outcome) in [(full, "refresh"), (core, "restart")] {
        let new = old.replacen(LABEL, &format!("{LABEL}\ndata: {{installationID: a}}"), 1);
        assert_eq!(plan_for("statefulset/controller", &old, &new)["outcome"], outcome);
    }
}
