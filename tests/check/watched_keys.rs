//! A watched key that the ConfigMap in the same input lacks.

use serde_json::{Value, json};

use crate::{
    common::reroll,
    injected::{Injected, NO_FINDINGS, app},
};

fn files(data: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "files"}, "data": data})
}

fn watching(entry: &str) -> Injected {
    let mut config_map = files(&json!({"app.conf": "", "log.conf": ""}));
    config_map["binaryData"] = json!({"logo.png": ""});
    Injected::of(&[config_map, app(&json!({"reroll/watch": entry}))])
}

#[test]
fn a_named_key_that_is_missing_is_a_warning_with_the_likely_name() {
    assert_eq!(watching("files: app.conf, logo.png, *.conf").findings(), NO_FINDINGS);
    assert_eq!(watching("files: app.conf, routes").findings(), ["warning: configmap/files has no key routes"]);
    let misspelt = json!({"kind": "List", "items": watching("files: app.cnof").0});
    let run = reroll(&["check", "--strict", "-"], misspelt.to_string());
    assert!(run.code == Some(1) && run.stdout.contains("fix: write \"app.conf\""), "{}", run.stdout);
}

#[test]
fn a_glob_that_matches_nothing_is_a_warning_only_if_no_key_is_watched() {
    assert_eq!(watching("files: *.yaml").findings(), ["warning: configmap/files has no key *.yaml"]);
    assert_eq!(watching("files: app.conf, *.yaml").findings(), ["note: configmap/files has no key *.yaml"]);
}

#[test]
fn a_config_map_that_is_empty_or_elsewhere_is_no_mistake() {
    let mut install = watching("files: routes");
    *install.object("ConfigMap") = files(&Value::Null);
    assert_eq!(install.findings(), ["note: configmap/files has no key routes"]);
    install.object("ConfigMap")["metadata"]["namespace"] = "elsewhere".into();
    install.object("Deployment")["metadata"]["namespace"] = "shop".into();
    assert_eq!(install.findings(), NO_FINDINGS);
}

#[test]
fn a_missing_key_that_the_pod_needs_is_an_error() {
    let mut install = watching("files");
    let reference = json!({"configMapKeyRef": {"name": "files", "key": "level"}});
    install.pod()["containers"][0]["env"] = json!([{"name": "LEVEL", "valueFrom": reference}]);
    assert_eq!(install.findings(), ["error: configmap/files has no key level, and the pod needs it"]);
    install.pod()["containers"][0]["env"][0]["valueFrom"]["configMapKeyRef"]["optional"] = true.into();
    assert_eq!(install.findings(), NO_FINDINGS);
}

#[test]
fn a_key_that_a_patch_adds_counts() {
    let mut install = watching("files: routes");
    install.0.push(files(&json!({"routes": ""})));
    assert_eq!(install.findings(), NO_FINDINGS);
}

#[test]
fn a_path_added_after_inject_is_an_error_unless_a_webhook_may_mount_it() {
    let with = |path: &str| watching("files").with("reroll/watch", &format!("files; {path}")).findings();
    assert_eq!(with("/certs"), ["error: the sidecar has no mount that holds /certs"]);
    assert_eq!(with("/vault"), ["note: the sidecar has no mount that holds /vault"]);
}
