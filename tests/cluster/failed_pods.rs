//! A config that breaks the new pods is reported, and its fix reaches them with nobody's help.

use crate::harness::{App, Pod, Spec, budget, ensure, json, text, until};

/// Waits for a pod that has started with this value of key `a`.
#[track_caller]
fn pod_with(app: &App, value: &str) -> Pod {
    until(&format!("a pod has started with a={value}"), || {
        let has_it = |pod: &Pod| pod.start_is_past() && pod.readings().is_ok_and(|readings| readings == [value]);
        app.pods().into_iter().find(has_it).ok_or("none has".to_owned())
    })
}

/// Waits until the kubelet has announced that it starts the container again only after that time.
#[track_caller]
fn expect_back_off(pod: &Pod, time: &str) {
    until(&format!("the back-off is {time}"), || {
        let state = pod.refreshed().status("app")["state"].clone();
        ensure(text(&state["waiting"]["message"]).starts_with(&format!("back-off {time}")), state.to_string())
    });
}

fn recreated() -> Spec {
    Spec::new().workload(json!({"strategy": {"type": "Recreate"}}))
}

in_both_forms!(a_crash_loop_is_reported_and_its_fix_does_not_wait_for_the_back_off);
fn a_crash_loop_is_reported_and_its_fix_does_not_wait_for_the_back_off() {
    let app = recreated().crashing_after(0).deploy();
    app.set("a", "fatal");
    let crashing = pod_with(&app, "fatal");
    app.expect_event("RolloutFailed", &[crashing.name(), "keeps crashing", "configmap/config:a"]);
    crashing.refreshed().expect_metric("reroll_rollout_failed", |failed| failed > 0.0);

    expect_back_off(&crashing, "40s");
    app.set("a", "fixed");
    app.expect_rollouts(2);
    assert_ne!(pod_with(&app, "fixed").uid(), crashing.uid());
    app.pod().expect_metric("reroll_rollout_failed", |failed| failed == 0.0);
    app.expect_one_event("RolloutFailed", &[]);
}

in_both_forms!(a_pod_that_has_come_back_with_the_fix_is_not_restarted);
fn a_pod_that_has_come_back_with_the_fix_is_not_restarted() {
    let app = recreated().crashing_after(0).deploy();
    app.set("a", "fatal");
    let crashing = pod_with(&app, "fatal");
    app.annotate("reroll/suspend", "true");
    expect_back_off(&crashing, "40s");
    app.set("a", "fixed");
    app.expect_running("fixed");
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    assert_eq!(app.pod().uid(), crashing.uid());
}

in_both_forms!(a_statefulsets_failed_pod_is_replaced_after_a_revert_and_after_a_fix);
fn a_statefulsets_failed_pod_is_replaced_after_a_revert_and_after_a_fix() {
    let app = Spec::shaped("statefulset_env").breakable().replicas(2).deploy();
    let healthy = app.pods().remove(0);
    app.set("a", "broken");
    assert_eq!(pod_with(&app, "broken").name(), "app-1");
    app.set("a", "1");
    app.expect_running("1");
    assert_eq!(app.settle()[0].uid(), healthy.uid());
    app.expect_one_event("PodEvicted", &["configmap/config changed: a", "pod/app-1"]);

    app.set("a", "broken");
    pod_with(&app, "broken");
    app.set("a", "2");
    app.expect_running("2");
    assert_eq!(app.evictions().iter().map(|(pod, _)| pod).collect::<Vec<_>>(), ["app-1"; 2]);
    assert!(app.events("RolloutBlocked").is_empty());
}

in_both_forms!(a_statefulsets_pod_that_failed_on_a_new_template_is_left_to_a_person);
fn a_statefulsets_pod_that_failed_on_a_new_template_is_left_to_a_person() {
    let app = Spec::shaped("statefulset_env").deploy();
    app.set("a", "2");
    app.expect_rollouts(1);
    let working = app.pod();
    let never_ready = json!({"name": "app", "readinessProbe": {"exec": {"command": ["false"]}, "periodSeconds": 2}});
    let patch = json!({"spec": {"template": {"spec": {"containers": [never_ready]}}}});
    app.kubectl(&["patch", "statefulset/app", "-p", &patch.to_string()], &[]);
    until("the new pod runs", || ensure(pod_with(&app, "2").uid() != working.uid(), "the old one does"));

    app.set("a", "3");
    app.expect_event("RolloutBlocked", &["kubectl", "delete pod app-0"]);
    assert_eq!(app.evictions(), []);
}

in_shapes!(a_budget_that_keeps_a_failed_pod_is_explained: statefulset_env, replicaset_env_controller);
fn a_budget_that_keeps_a_failed_pod_is_explained(spec: Spec) {
    let app = if spec.has_sidecar() { spec } else { spec.annotate("reroll/action", "evict") }.breakable().deploy();
    app.set("a", "broken");
    let failed = pod_with(&app, "broken");
    app.apply(&budget(&json!({"minAvailable": 1})));
    app.set("a", "2");
    app.expect_event("RolloutBlocked", &[failed.name(), "unhealthyPodEvictionPolicy: AlwaysAllow"]);
    app.apply(&budget(&json!({"minAvailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"})));
    pod_with(&app, "2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_fix_for_a_program_that_a_reload_crashed_is_not_called_a_failure_before_it_is_tried() {
    let script = r"load() { a=$(cat /config/a); echo a=$a; [ $a != fatal ] || exit 3; }
        trap load HUP; trap exit TERM; load; while :; do sleep 1 & wait; done";
    let spec = Spec::shaped("deployment_volume").signalled().annotate("reroll/fast-sync", "true");
    let app = spec.container(json!({"command": ["ash", "-c", script]})).deploy();
    app.set("a", "fatal");
    app.expect_event("ReloadFailed", &["failed in its turn"]);
    expect_back_off(&app.pod(), "40s");
    app.set("a", "2");
    app.pod().refresh_volumes();
    crate::status::expect(crate::status::status(&["-n", &app.name, "--wait", "--timeout", "150s"]), 0, &[]);
    app.expect_running("2");
    app.expect_one_event("ReloadFailed", &[]);
}
