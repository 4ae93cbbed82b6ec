//! Patches for kustomize, and annotations in the values of a Helm release.

use serde_json::{Value, json};

use crate::{argocd_cm, assert_causes, codes, common::reroll, findings, many_files::folder};

const PATCH: &str = include_str!("../data/kustomize-patch.yaml");
const LISTED: &str = "patches: [{path: patch.yaml}]";

/// Each finding as `severity key`, for an overlay with this kustomization and this `patch.yaml`.
fn in_overlay(kustomization: &str, patch: &str) -> Vec<String> {
    let folder = folder(&[("overlay/kustomization.yaml", kustomization), ("overlay/patch.yaml", patch)]);
    let run = reroll(&["check", "--controller", "-R", "-o", "json", folder.path().to_str().unwrap()], "");
    let output: Value = serde_json::from_str(&run.stdout).unwrap();
    let brief = |found: &Value| format!("{} {}", found["severity"], found["key"]).replace('"', "");
    output["findings"].as_array().unwrap().iter().map(brief).collect()
}

fn patch_of(name: &str, data: &Value) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}).to_string()
}

#[test]
fn argocd_cm_needs_no_label_only_if_a_kustomization_lists_it_as_a_patch() {
    for listed in [LISTED, "patchesStrategicMerge: [./patch.yaml]", "patches: [{path: ../overlay/patch.yaml}]"] {
        assert_eq!(in_overlay(listed, PATCH), [""; 0], "{listed}");
    }
    for other in ["resources: [patch.yaml]", "patches: [{path: ../patch.yaml}]"] {
        assert_eq!(in_overlay(other, PATCH), ["error metadata.labels"], "{other}");
    }
}

#[test]
fn the_values_of_a_patch_are_checked_but_not_its_orders_to_kustomize() {
    let wrong = patch_of("argocd-cm", &json!({"resource.respectRBAC": "Strict"}));
    assert_eq!(in_overlay(LISTED, &wrong), ["error resource.respectRBAC"]);
    let orders = patch_of("argocd-cm", &json!({"$patch": "merge", "accounts.alice.enabled": null}));
    assert_eq!(in_overlay(LISTED, &orders), [""; 0]);
    assert_eq!(in_overlay(LISTED, &patch_of("any-name", &json!({"resource.exclusions": "[]"}))), [""; 0]);
}

#[test]
fn what_a_patch_of_another_source_lacks_may_be_in_its_base() {
    let params = patch_of("argocd-cmd-params-cm", &json!({"applicationsetcontroller.namespaces": "team"}));
    assert_eq!(in_overlay(LISTED, &params), ["note applicationsetcontroller.namespaces"]);
    assert_eq!(in_overlay("resources: [patch.yaml]", &params), ["error applicationsetcontroller.namespaces"]);

    let notifications = patch_of("argocd-notifications-cm", &json!({"defaultTriggers": "[on-deployed]"}));
    let metadata = json!({"name": "one", "labels": {"argocd.argoproj.io/secret-type": "cluster"}});
    let cluster = json!({"kind": "Secret", "metadata": metadata, "stringData": {"shard": "1"}}).to_string();
    for (patch, as_a_resource) in [(notifications, "warning defaultTriggers"), (cluster, "warning server")] {
        assert_eq!(in_overlay(LISTED, &patch), [""; 0]);
        assert_eq!(in_overlay("resources: [patch.yaml]", &patch), [as_a_resource]);
    }
}

const NOTE: &str = "note -: its Helm values have annotations that were not looked at: ";

/// The release, and then something that is checked.
fn beside_argocd_cm(release: &str) -> String {
    format!("{release}\n---\n{}", argocd_cm(""))
}

#[test]
fn an_annotation_in_a_helm_release_is_a_note_at_its_line() {
    let input = beside_argocd_cm(include_str!("../data/helmrelease-values.yaml"));
    assert_eq!(findings(&input), ["10 note null"]);
    assert_causes(&input, &[&format!("{NOTE}reloader.stakater.com/auto")]);
    assert_eq!(codes(&input), [0, 0]);
}

#[test]
fn annotations_are_found_in_every_form_of_an_applications_values() {
    let parameter = |name: &str| json!({"parameters": [{"name": name, "value": "true"}]});
    for (helm, name) in [
        (json!({"valuesObject": {"podAnnotations": {"reroll/auto": "true"}}}), "reroll/auto"),
        (json!({"values": "name: {{.name}}\nannotations:\n  'reroll/watch': web\n"}), "reroll/watch"),
        (json!({"values": r#"{"wave.pusher.com/update-on-config-change":"true"}"#}), "wave.pusher.com/update"),
        (parameter(r"web.annotations.secret\.reloader\.stakater\.com/reload"), "secret.reloader.stakater.com/reload"),
        (parameter("podAnnotations.reroll/auto"), "reroll/auto"),
    ] {
        for release in [
            json!({"kind": "Application", "spec": {"source": {"helm": helm}}}),
            json!({"kind": "Application", "spec": {"sources": [{"ref": "values"}, {"helm": helm}]}}),
            json!({"kind": "ApplicationSet", "spec": {"template": {"spec": {"source": {"helm": helm}}}}}),
        ] {
            assert_causes(&beside_argocd_cm(&release.to_string()), &[&format!("{NOTE}{name}")]);
        }
    }
}

#[test]
fn an_image_or_a_comment_in_the_values_is_no_annotation() {
    let helm = json!({"values": "image: reroll/reroll:1.0\n# reroll/auto: 'true'\n"});
    let release = json!({"kind": "Application", "spec": {"source": {"helm": helm}}});
    assert_causes(&beside_argocd_cm(&release.to_string()), &[]);
}
