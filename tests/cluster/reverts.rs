//! Going back after a bad edit: by reverting the config, and by `kubectl rollout undo`.

use crate::harness::{App, Pod, Spec, ensure, items, json, until};

fn uids(pods: &[Pod]) -> Vec<&str> {
    pods.iter().map(Pod::uid).collect()
}

/// Returns once a new pod runs on the bad config, beside all the old ones.
#[track_caller]
fn break_the_config(app: &App) {
    app.set("a", "broken");
    until("a new pod runs the bad config", || {
        let is_broken = |pod: &Pod| pod.start_is_past() && pod.readings().is_ok_and(|readings| readings == ["broken"]);
        ensure(app.pods().iter().any(is_broken), "none does")
    });
}

in_shapes!(a_revert_keeps_the_healthy_pods_and_removes_the_failed_ones:
    deployment_env, daemonset_env, deployment_env_controller, daemonset_env_controller,
);
fn a_revert_keeps_the_healthy_pods_and_removes_the_failed_ones(spec: Spec) {
    let app = spec.breakable().replicas(2).deploy();
    if app.workload["kind"] == "DaemonSet" {
        app.patch_spec(&json!({"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}));
    }
    // The first time the template has no annotations to go back to. The second time it has.
    for good in ["1", "2"] {
        app.set("a", good);
        app.expect_running(good);
        let (healthy, template) = (app.settle(), app.live()["spec"]["template"].clone());
        break_the_config(&app);
        app.set("a", good);
        app.expect_running(good);
        assert_eq!(uids(&app.settle()), uids(&healthy));
        assert_eq!(app.live()["spec"]["template"], template);
    }
    app.expect_event("RolloutReverted", &["configmap/config:a was reverted"]);
    let replica_sets = app.get("replicaset");
    assert!(items(&replica_sets["items"]).iter().filter(|it| it["spec"]["replicas"] != 0).count() <= 1);
}

in_both_forms!(a_revert_does_not_take_back_someone_elses_change_of_the_template);
fn a_revert_does_not_take_back_someone_elses_change_of_the_template() {
    let app = Spec::new().breakable().deploy();
    break_the_config(&app);
    app.patch_spec(&json!({"template": {"metadata": {"labels": {"release": "2"}}}}));
    app.set("a", "1");
    app.expect_running("1");
    assert_eq!(app.settle()[0].0["metadata"]["labels"]["release"], "2");
    assert!(app.events("RolloutReverted").is_empty());
}

in_both_forms!(an_undo_that_brings_back_or_erases_settings_is_reported);
fn an_undo_that_brings_back_or_erases_settings_is_reported() {
    let app = Spec::new().annotate("reroll/suspend", "true").deploy();
    app.annotate("reroll/suspend", None);
    app.set("a", "2");
    app.expect_rollouts(1);
    app.annotate("reroll/yaml", "config: b");
    app.settle();
    assert!(app.events("SettingsRestored").is_empty());

    app.kubectl(&["rollout", "undo", "deployment/app"], &[]);
    let advice = "annotate deployment/app reroll/suspend-";
    app.expect_one_event("SettingsRestored", &["brought back reroll/suspend", "erased reroll/yaml", advice]);
    app.settle();
    app.set("a", "3");
    app.pod().expect_hold("suspended");
    app.kubectl(&advice.split(' ').collect::<Vec<_>>(), &[]);
    app.expect_running("3");
}
