//! The rotations of the Secrets Store CSI driver. No driver runs: the test writes its statuses as the driver does.

use super::Own;
use crate::harness::{App, Pod, api, json, next_second, until};

const GROUP: &str = "secrets-store.csi.x-k8s.io";
const PLURAL: &str = "secretproviderclasspodstatuses";

/// Like the driver's own definition, it has no status subresource.
fn define_the_resource() {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{PLURAL}.{GROUP}")},
        "spec": {
            "group": GROUP, "scope": "Namespaced", "names": {"kind": "SecretProviderClassPodStatus", "plural": PLURAL},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    });
    api::apply(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{PLURAL}.{GROUP}"), &definition);
    until("the resource is served", || api::try_get(&format!("/apis/{GROUP}/v1/{PLURAL}")));
}

fn mount(app: &App, pod: &Pod, class: &str, version: &str) {
    let name = format!("{}-{}-{class}", pod.name(), app.name);
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()});
    let status = json!({
        "apiVersion": format!("{GROUP}/v1"),
        "kind": "SecretProviderClassPodStatus",
        "metadata": {"name": name, "ownerReferences": [owner]},
        "status": {
            "podName": pod.name(), "secretProviderClassName": class, "mounted": true,
            "objects": [{"id": "password", "version": version}],
        },
    });
    api::apply(&format!("/apis/{GROUP}/v1/namespaces/{}/{PLURAL}/{name}", app.name), &status);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rotation_rolls_the_pods_once_even_while_nobody_leads_and_a_mount_or_an_excluded_store_does_not() {
    define_the_resource();
    let controller = Own::installed(json!({"permissions": {"csi": true}}));
    // No container mounts these, so the kubelet asks for no driver.
    let volumes = ["vault", "other"].map(|class| {
        json!({"name": class, "csi": {"driver": "secrets-store.csi.k8s.io", "volumeAttributes": {"secretProviderClass": class}}})
    });
    let spec = controller.spec().auto().annotate("secretproviderclasses.exclude.reloader.stakater.com/reload", "other");
    let app = spec.pod(json!({"volumes": volumes})).deploy();
    app.expect_event("Watching", &["secretproviderclass/vault"]);
    let first = app.pod();
    mount(&app, &first, "vault", "1");
    mount(&app, &first, "other", "1");
    mount(&app, &first, "other", "2");
    // A new leader has listed them all before it answers.
    controller.while_down(|| ());
    app.expect_rollouts(0);

    mount(&app, &first, "vault", "2");
    app.expect_rollouts(1);
    app.expect_one_event("RolloutTriggered", &["secretproviderclass/vault was rotated"]);

    let second = app.pod();
    mount(&app, &second, "vault", "2");
    next_second();
    controller.while_down(|| mount(&app, &second, "vault", "3"));
    app.expect_rollouts(2);
    assert_eq!(app.events("AnnotationInvalid").len(), 0);
}
