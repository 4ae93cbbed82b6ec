//! Sources and keys that vanish, and come back.

use crate::harness::{App, Spec, config_map, json};

fn delete_config(app: &App) {
    app.delete("configmap/config");
    app.expect_one_event("SourceMissing", &["config"]);
    assert_eq!(app.rollouts(), 0);
}

in_shapes!(a_source_recreated_with_the_same_content_rolls_nothing + statefulset_env_controller);
fn a_source_recreated_with_the_same_content_rolls_nothing(spec: Spec) {
    let app = spec.deploy();
    delete_config(&app);
    app.apply_all(&app.sources);
    app.expect_rollouts(0);
}

in_shapes!(a_source_recreated_with_other_content_rolls_once + daemonset_volume_controller);
fn a_source_recreated_with_other_content_rolls_once(spec: Spec) {
    let app = spec.deploy();
    delete_config(&app);
    app.apply(&config_map("config", &json!({"a": "2", "b": "1"})));
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_shapes!(a_deleted_source_that_is_only_watched_holds_too: deployment, deployment_controller);
fn a_deleted_source_that_is_only_watched_holds_too(spec: Spec) {
    let app = spec.deploy();
    delete_config(&app);
    app.apply_all(&app.sources);
    app.expect_rollouts(0);
}

fn with_key_reference(spec: Spec, optional: bool) -> Spec {
    let reference = json!({"name": "config", "key": "a", "optional": optional});
    spec.container(json!({"env": [{"name": "a", "valueFrom": {"configMapKeyRef": reference}}]}))
}

in_shapes!(a_missing_required_key_holds_until_it_is_back: deployment, statefulset_plain, deployment_controller);
fn a_missing_required_key_holds_until_it_is_back(spec: Spec) {
    let app = with_key_reference(spec, false).deploy();
    app.unset("a");
    app.expect_one_event("SourceMissing", &["config"]);
    assert_eq!(app.rollouts(), 0);
    app.set("a", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_both_forms!(a_missing_item_of_a_volume_holds_until_it_is_back);
fn a_missing_item_of_a_volume_holds_until_it_is_back() {
    let volume = json!({"name": "config", "configMap": {"name": "config", "items": [{"key": "a", "path": "a"}]}});
    let app = Spec::shaped("daemonset").mount("/config", &volume).deploy();
    app.unset("a");
    app.expect_one_event("SourceMissing", &["config"]);
    app.set("a", "1");
    app.expect_rollouts(0);
}

in_both_forms!(a_missing_optional_key_is_a_change);
fn a_missing_optional_key_is_a_change() {
    let app = with_key_reference(Spec::shaped("deployment"), true).deploy();
    app.unset("a");
    app.expect_rollouts(1);
    app.expect_running("");
}

in_both_forms!(a_missing_optional_source_is_a_change_and_so_is_its_return);
fn a_missing_optional_source_is_a_change_and_so_is_its_return() {
    let optional = json!({"envFrom": [{"configMapRef": {"name": "config", "optional": true}}]});
    let app = Spec::shaped("deployment").container(optional).deploy();
    app.delete("configmap/config");
    app.expect_rollouts(1);
    app.apply_all(&app.sources);
    app.expect_rollouts(2);
    app.expect_running("1");
}

in_both_forms!(a_recreated_immutable_source_is_explained_and_does_not_loop);
fn a_recreated_immutable_source_is_explained_and_does_not_loop() {
    let immutable = |value| {
        let mut source = config_map("config", &json!({"a": value}));
        source["immutable"] = true.into();
        source
    };
    let app = Spec::shaped("deployment_volume").source(immutable("1")).deploy();
    app.delete("configmap/config");
    app.apply(&immutable("2"));
    app.expect_event("RolloutBlocked", &["immutable", "kubelet"]);
    app.wait_for_rollouts(1);
    app.ready();
    app.expect_no_rollout_beyond(1);
    // The sidecar sees the files. The controller cannot tell what the new pod got.
    let (pod, status) = (app.pod(), app.pod().config_status().unwrap());
    let counts_as_current = status["staleSince"].is_null() && status["doubt"].is_null();
    assert!(!counts_as_current || (!app.rbac.is_empty() && pod.readings().unwrap() == ["2"]), "{status}");
}
