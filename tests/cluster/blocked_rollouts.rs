//! Rollouts that Kubernetes cannot finish, refuses, or is told to undo.

use crate::harness::{App, Pod, Spec, api, ensure, json, text, until};

in_shapes!(on_delete_is_patched_once_and_explained:
    statefulset_env, daemonset_env, statefulset_env_controller, daemonset_env_controller,
);
fn on_delete_is_patched_once_and_explained(spec: Spec) {
    let app = spec.workload(json!({"updateStrategy": {"type": "OnDelete"}})).deploy();
    app.set("a", "2");
    app.expect_one_event("RolloutBlocked", &["OnDelete", "kubectl", "delete"]);
    app.wait_for_rollouts(1);
    app.delete("pod");
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_both_forms!(a_partition_is_patched_once_and_explained);
fn a_partition_is_patched_once_and_explained() {
    let partition = |from| json!({"updateStrategy": {"rollingUpdate": {"partition": from}}});
    let app = Spec::shaped("statefulset_env").replicas(2).deploy();
    app.patch_spec(&partition(1));
    app.settle();
    app.set("a", "2");
    app.expect_one_event("RolloutBlocked", &["partition", "kubectl"]);
    app.patch_spec(&partition(0));
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_both_forms!(a_paused_deployment_holds_until_it_is_resumed);
fn a_paused_deployment_holds_until_it_is_resumed() {
    let app = Spec::new().deploy();
    app.patch_spec(&json!({"paused": true}));
    app.set("a", "2");
    app.expect_one_event("RolloutBlocked", &["paused", "rollout resume"]);
    assert_eq!(app.rollouts(), 0);
    app.patch_spec(&json!({"paused": false}));
    app.expect_rollouts(1);
}

in_shapes!(a_rollout_that_stops_making_progress_is_reported: deployment_env, daemonset_env, deployment_env_controller);
fn a_rollout_that_stops_making_progress_is_reported(spec: Spec) {
    let app = spec.breakable().sidecar_env("REROLL_PROGRESS_DEADLINE", "10s").deploy();
    if app.workload["kind"] == "Deployment" {
        app.patch_spec(&json!({"progressDeadlineSeconds": 10}));
    }
    app.set("a", "broken");
    // A Deployment starts the new pod first. A DaemonSet first removes the old one.
    let advice =
        if app.workload["kind"] == "Deployment" { "After a revert" } else { "undo of the rollout would not help" };
    let event = app.expect_event("RolloutFailed", &["Fix or revert the config", advice]);
    assert!(!text(&event["message"]).contains("rollout undo"), "{event}");
    until("a sidecar reports the failure", || {
        let has_failed = |pod: &Pod| pod.metrics().is_ok_and(|it| it.sum("reroll_rollout_failed") == Some(1.0));
        ensure(app.pods().iter().any(has_failed), "none does")
    });
    assert_eq!(app.rollouts(), 1);

    app.set("a", "1");
    app.expect_running("1");
    app.pod().expect_metric("reroll_rollout_failed", |failed| failed == 0.0);
}

/// Rolls out a change whose pods never get Ready, so that the old pod lives on.
fn start_a_doomed_rollout(spec: Spec) -> App {
    let app = spec.breakable().deploy();
    if app.workload["kind"] == "DaemonSet" {
        app.patch_spec(&json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}));
    }
    app.set("a", "broken");
    app.wait_for_rollouts(1);
    until("the new pod exists", || ensure(app.pods().len() == 2, "it does not"));
    app
}

fn expect_no_fight(app: &App) {
    app.expect_event("RolloutBlocked", &["undo"]);
    app.expect_running("1");
    app.expect_no_rollout_beyond(1);
    app.set("a", "3");
    app.expect_rollouts(2);
    app.expect_running("3");
}

in_shapes!(kubectl_rollout_undo_is_not_fought:
    deployment_env, daemonset_env, deployment_env_controller, daemonset_env_controller,
);
fn kubectl_rollout_undo_is_not_fought(spec: Spec) {
    let app = start_a_doomed_rollout(spec);
    app.kubectl(&["rollout", "undo", &app.reference()], &[]);
    expect_no_fight(&app);
}

in_shapes!(a_tool_that_reverts_the_patch_is_not_fought:
    deployment_env, daemonset_env, deployment_env_controller, daemonset_env_controller,
);
fn a_tool_that_reverts_the_patch_is_not_fought(spec: Spec) {
    let app = start_a_doomed_rollout(spec);
    let unstamped = json!({"reroll/checksum": null, "reroll/last-change": null});
    app.patch_spec(&json!({"template": {"metadata": {"annotations": unstamped}}}));
    expect_no_fight(&app);
}

in_both_forms!(a_patch_that_admission_refuses_is_reported_and_retried);
fn a_patch_that_admission_refuses_is_reported_and_retried() {
    let app = Spec::new().deploy();
    // Nothing listens there, so the webhook refuses everything.
    app.apply(&json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": app.name},
        "webhooks": [{
            "name": "freeze.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": "https://127.0.0.1:9"},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": app.name}},
            "rules": [{"apiGroups": ["apps"], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["deployments"]}],
        }],
    }));
    let dry_run = format!("{}?dryRun=All", app.path(&app.reference()));
    until("the webhook is in force", || ensure(api::try_patch(&dry_run, &json!({})).is_err(), "it is not"));

    app.set("a", "2");
    app.expect_event("RolloutFailed", &["freeze.example.com"]);
    app.pod().expect_metric("reroll_failures_total", |failures| failures >= 2.0);
    app.delete(&format!("validatingwebhookconfiguration/{}", app.name));
    app.expect_rollouts(1);
}

in_shapes!(a_parallel_statefulset_replaces_its_unready_pod_by_itself: statefulset_env, statefulset_env_controller);
fn a_parallel_statefulset_replaces_its_unready_pod_by_itself(spec: Spec) {
    let app = spec.breakable().workload(json!({"podManagementPolicy": "Parallel"})).deploy();
    app.set("a", "broken");
    app.wait_for_rollouts(1);
    until("a pod has the bad config", || {
        let pod = app.pod();
        ensure(pod.readings()? == ["broken"] && pod.start_is_past(), "none has")
    });
    app.set("a", "2");
    app.expect_running("2");
    assert_eq!((app.evictions().len(), app.events("RolloutBlocked").len()), (0, 0));
}
