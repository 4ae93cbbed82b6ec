//! Which edits roll the pods, and which do not.

use crate::harness::{Spec, config_map, json, merge, secret, text};

in_shapes!(only_a_relevant_edit_rolls_the_pods:
    deployment_env_native, deployment_env_plain, deployment_volume_native, deployment_volume_plain,
    statefulset_env_native, statefulset_env_plain, statefulset_volume_native, statefulset_volume_plain,
    daemonset_env_native, daemonset_env_plain, daemonset_volume_native, daemonset_volume_plain,
    deployment_env_controller, deployment_volume_controller, statefulset_env_controller,
    statefulset_volume_controller, daemonset_env_controller, daemonset_volume_controller,
);
fn only_a_relevant_edit_rolls_the_pods(spec: Spec) {
    let app = spec.deploy();
    app.expect_rollouts(0);

    app.set("other", "2");
    app.patch("configmap/config", &json!({"metadata": {"labels": {"team": "x"}, "annotations": {"note": "x"}}}));
    app.expect_rollouts(0);

    app.set("a", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
    app.expect_one_event("Watching", &["config"]);
    let event = app.expect_one_event("RolloutTriggered", &["config"]);
    assert_eq!(event["involvedObject"]["kind"], app.workload["kind"]);
    assert_eq!(app.last_change()["keys"], json!(["configmap/config:a"]));
}

in_shapes!(adding_an_empty_key_and_removing_it_each_roll_once + deployment_volume_controller);
fn adding_an_empty_key_and_removing_it_each_roll_once(spec: Spec) {
    let app = spec.annotate("reroll/watch", "config: check.*").deploy();
    app.set("check.lua", "");
    app.expect_rollouts(1);
    app.expect_one_event("RolloutTriggered", &["check.lua"]);
    app.unset("check.lua");
    app.expect_rollouts(2);
    assert_eq!(app.last_change()["keys"], json!(["configmap/config:check.lua"]));
}

in_shapes!(binary_data_counts_like_data: deployment_volume, deployment_volume_controller);
fn binary_data_counts_like_data(spec: Spec) {
    let app = spec.annotate("reroll/watch", "config: blob").deploy();
    for (done, blob) in [json!("AP8="), json!("AP4="), json!(null)].iter().enumerate() {
        app.patch("configmap/config", &json!({"binaryData": {"blob": blob}}));
        app.expect_rollouts(done + 1);
    }
    app.expect_event("RolloutTriggered", &["blob"]);
}

in_both_forms!(kubectl_apply_and_kubectl_edit_each_roll_once);
fn kubectl_apply_and_kubectl_edit_each_roll_once() {
    let app = Spec::new().deploy();
    app.kubectl(&["apply", "-f", "-"], &[config_map("config", &json!({"a": "applied", "b": "1"}))]);
    app.expect_rollouts(1);
    let mut edit = app.kubectl_command(&["edit", "configmap/config"]);
    assert!(edit.env("KUBE_EDITOR", "sed -i s/applied$/edited/").output().unwrap().status.success());
    app.expect_rollouts(2);
    app.expect_running("edited");
}

in_both_forms!(auto_follows_only_the_secret_key_that_the_pod_uses);
fn auto_follows_only_the_secret_key_that_the_pod_uses() {
    let app = Spec::shaped("deployment")
        .without_annotation("reroll/watch")
        .annotate("reroll/auto", "true")
        .source(secret("creds", &json!({"password": "1", "unused": "1"})))
        .container(json!({"env": [{"name": "a", "valueFrom": {"secretKeyRef": {"name": "creds", "key": "password"}}}]}))
        .deploy();
    app.patch("secret/creds", &json!({"stringData": {"unused": "2"}}));
    app.expect_rollouts(0);
    app.patch("secret/creds", &json!({"stringData": {"password": "2"}}));
    app.expect_rollouts(1);
    app.expect_running("2");
    app.expect_one_event("RolloutTriggered", &["secret/creds", "password"]);
}

in_both_forms!(auto_minds_the_items_of_a_projection);
fn auto_minds_the_items_of_a_projection() {
    let projection = json!({"sources": [{"configMap": {"name": "config", "items": [{"key": "b", "path": "a"}]}}]});
    let app = Spec::shaped("deployment")
        .without_annotation("reroll/watch")
        .annotate("reroll/auto", "true")
        .mount("/config", &json!({"name": "config", "projected": projection}))
        .deploy();
    app.set("a", "unused");
    app.expect_rollouts(0);
    app.set("b", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_shapes!(ten_quick_edits_roll_three_replicas_once + statefulset_env_controller);
fn ten_quick_edits_roll_three_replicas_once(spec: Spec) {
    let app = spec.replicas(3).annotate("reroll/debounce", "5s").deploy();
    for value in 2..=11 {
        app.set("a", &value.to_string());
    }
    app.expect_rollouts(1);
    app.expect_running("11");
    app.expect_one_event("RolloutTriggered", &[]);
    app.expect_one_event("Watching", &[]);
}

in_shapes!(an_edit_undone_within_the_debounce_rolls_nothing + daemonset_volume_controller);
fn an_edit_undone_within_the_debounce_rolls_nothing(spec: Spec) {
    let app = spec.annotate("reroll/debounce", "1m").deploy();
    app.set("a", "2");
    app.expect_stale();
    app.set("a", "1");
    app.expect_rollouts(0);
}

in_shapes!(config_and_template_in_one_apply_need_no_rollout_of_ours + statefulset_volume_controller);
fn config_and_template_in_one_apply_need_no_rollout_of_ours(spec: Spec) {
    let app = spec.replicas(2).annotate("reroll/debounce", "5s").deploy();
    let mut workload = app.workload.clone();
    workload["spec"]["template"]["metadata"]["labels"]["release"] = "2".into();
    app.set("a", "2");
    app.let_edits_age();
    app.apply(&workload);
    app.expect_rollouts(0);
    app.expect_running("2");
}

in_shapes!(returning_to_the_templates_checksum_rolls_pods_that_started_with_another + daemonset_env_controller);
fn returning_to_the_templates_checksum_rolls_pods_that_started_with_another(spec: Spec) {
    let app = spec.deploy();
    app.set("a", "2");
    app.expect_rollouts(1);

    app.annotate("reroll/suspend", "true");
    app.settle();
    app.set("a", "3");
    app.let_edits_age();
    app.delete("pod");
    app.expect_running("3");
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);

    app.set("a", "2");
    app.expect_rollouts(2);
    app.expect_running("2");
}

in_shapes!(removing_our_annotations_from_the_template_is_not_answered + deployment_env_controller);
fn removing_our_annotations_from_the_template_is_not_answered(spec: Spec) {
    let app = spec.deploy();
    app.set("a", "2");
    app.expect_rollouts(1);
    app.patch_spec(&json!({"template": {"metadata": {"annotations": null}}}));
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_shapes!(text_that_moves_between_keys_is_a_change + deployment_volume_controller);
fn text_that_moves_between_keys_is_a_change(spec: Spec) {
    let app = spec.source(config_map("config", &json!({"a": "1;b=2"}))).deploy();
    app.patch("configmap/config", &json!({"data": {"a": "1", "b": "2"}}));
    app.expect_rollouts(1);
}

in_both_forms!(a_rollout_changes_two_annotations_and_nothing_else);
fn a_rollout_changes_two_annotations_and_nothing_else() {
    let app = Spec::new().deploy();
    let before = app.live();
    app.set("a", "2");
    app.expect_rollouts(1);

    let mut after = app.live();
    let annotations = after["spec"]["template"]["metadata"]["annotations"].as_object_mut().unwrap();
    for written in ["reroll/checksum", "reroll/last-change"] {
        assert!(annotations.remove(written).is_some(), "{written} is missing");
    }
    if annotations.is_empty() {
        merge(&mut after, json!({"spec": {"template": {"metadata": {"annotations": null}}}}));
    }
    assert_eq!(after["spec"], before["spec"]);
    assert!(after["metadata"]["managedFields"].to_string().contains(r#""manager":"reroll""#));
    text(&app.last_change()["time"]).parse::<jiff::Timestamp>().unwrap();
}

in_both_forms!(kubectl_diff_is_empty_after_a_rollout);
fn kubectl_diff_is_empty_after_a_rollout() {
    for side in ["--server-side=false", "--server-side=true"] {
        let app = Spec::shaped("deployment_volume").prepare();
        let injected = [app.rbac.clone(), vec![app.workload.clone()]].concat();
        app.apply_all(&app.sources);
        app.let_edits_age();
        app.kubectl(&["apply", side, "-f", "-"], &injected);
        app.settle();
        app.set("a", "2");
        app.expect_rollouts(1);
        assert_eq!(app.kubectl(&["diff", side, "-f", "-"], &injected), "");
    }
}
