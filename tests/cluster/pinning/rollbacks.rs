//! A config that breaks the pods.

use super::{change_the_template, drain, expect_held, pinned, rollout};
use crate::{
    controller::uids,
    harness::{App, ArgoRollouts, Controller, Spec, api, ensure, json, until},
    status,
};

#[track_caller]
fn expect_a_rollback(app: &App, value: &str, failure: &str) {
    app.set("a", value);
    app.expect_event("RolledBack", &["change to configmap/config:a", failure]);
    expect_held(app, "1", "rolled_back");
    assert_eq!((app.rollouts(), &app.get("configmap/config")["data"]["a"]), (2, &json!(value)));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rollout_that_crashes_is_taken_back_and_stays_so_until_the_next_edit() {
    let spec = pinned(Spec::new()).replicas(2).crashing_after(0).breakable();
    let app = spec.workload(json!({"minReadySeconds": 3})).deploy();
    let working = uids(&app);
    expect_a_rollback(&app, "fatal", "keeps exiting, last with code 3");
    assert_eq!(uids(&app), working);
    status::expect_giving_up(&app, &["rolled_back", "configmap/config changed: a"]);
    status::expect(status::reroll(&["history", "-n", &app.name]), 0, &["revert", "by reroll's own revert"]);
    let metrics = Controller::pinning().page("/metrics").unwrap();
    assert!(metrics.contains(&format!(r#"{}",workload="deployment/app",reason="rolled_back"}} 1"#, app.name)));
    assert!(!metrics.contains(r#"reroll_failures_total{reason="RolledBack"} 0"#));

    drain(&app, &app.pods());
    expect_held(&app, "1", "rolled_back");
    change_the_template(&app, "2");
    expect_held(&app, "1", "rolled_back");
    app.set("a", "2");
    app.expect_running("2");
    app.expect_rollouts(3);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_statefulset_gets_its_failed_pod_back() {
    let app = pinned(Spec::shaped("statefulset_env")).replicas(2).crashing_after(0).breakable().deploy();
    expect_a_rollback(&app, "fatal", "pod/app-1 keeps exiting");
    let working = uids(&app);
    app.set("a", "1");
    app.expect_rollouts(2);
    assert_eq!(uids(&app), working);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn recreate_is_taken_back_if_its_pods_never_get_ready() {
    let spec = pinned(Spec::new()).breakable();
    let app = spec.workload(json!({"strategy": {"type": "Recreate"}, "progressDeadlineSeconds": 25})).deploy();
    expect_a_rollback(&app, "broken", "did not get Ready");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn without_rollbacks_drained_pods_come_back_with_the_old_config() {
    let spec = pinned(Spec::new()).replicas(2).crashing_after(0).breakable().annotate("reroll/rollback", "false");
    let app = spec.workload(json!({"minReadySeconds": 3})).deploy();
    let old = app.pods();
    app.set("a", "fatal");
    app.expect_event("RolloutFailed", &["keeps crashing", "undo the rollout"]);
    drain(&app, &old);
    until("two pods work", || {
        let works = |pod: &&crate::harness::Pod| pod.is_ready() && pod.readings().is_ok_and(|read| read == ["1"]);
        ensure(app.pods().iter().filter(works).count() == 2, "they do not")
    });
    assert_eq!(app.rollouts(), 1);
    rollout(&app, "undo");
    expect_held(&app, "1", "taken_back");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn pods_that_find_no_room_are_not_rolled_back() {
    let app = pinned(Spec::new()).workload(json!({"progressDeadlineSeconds": 15})).prepare();
    let (label, node) = (format!("test/{}", app.name), "/api/v1/nodes/node");
    let mut workload = app.workload.clone();
    workload["spec"]["template"]["spec"]["nodeSelector"] = json!({&label: "true"});
    api::try_patch(node, &json!({"metadata": {"labels": {&label: "true"}}})).unwrap();
    app.apply_all(&app.sources);
    app.apply(&workload);
    app.settle();
    api::try_patch(node, &json!({"metadata": {"labels": {&label: null}}})).unwrap();
    app.set("a", "2");
    app.expect_event("RolloutFailed", &["stopped making progress"]);
    api::try_patch(node, &json!({"metadata": {"labels": {&label: "true"}}})).unwrap();
    app.expect_running("2");
    app.expect_rollouts(1);
    api::try_patch(node, &json!({"metadata": {"labels": {&label: null}}})).unwrap();
}

#[test]
#[ignore = "needs a cluster and Argo Rollouts: run scripts/test upstream_rollouts_"]
fn upstream_rollouts_an_aborted_canary_keeps_the_stable_config_and_a_crashing_one_is_taken_back() {
    let canary = json!({"strategy": {"canary": {"steps": [{"setWeight": 50}, {"pause": {}}]}}});
    let app = pinned(Spec::shaped("rollout_env")).replicas(2).crashing_after(0).breakable().workload(canary).prepare();
    let _running = ArgoRollouts::real(&app);
    app.install();
    app.settle();
    expect_a_rollback(&app, "fatal", "keeps exiting");

    app.set("a", "2");
    let values = || app.pods().iter().flat_map(|pod| pod.readings().unwrap_or_default()).collect::<Vec<_>>();
    until("a canary runs", || ensure(values().contains(&"2".to_owned()), "none does"));
    app.patch("rollout/app/status", &json!({"status": {"abort": true}}));
    until("it is gone", || ensure(values() == ["1", "1"], "it is not"));
    drain(&app, &app.pods());
    until("the stable pods are back", || ensure(values() == ["1", "1"], format!("{:?}", values())));
    app.pods()[0].expect_hold("aborted");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_fix_reaches_pods_that_have_never_worked() {
    let in_twelve_hours = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(12)).strftime("%H");
    let apps = [
        Spec::shaped("statefulset_env"),
        Spec::shaped("statefulset_env").workload(json!({"updateStrategy": {"type": "OnDelete"}})),
        Spec::new().annotate("reroll/window", &format!("{in_twelve_hours}:00-{in_twelve_hours}:30")),
    ]
    .map(|spec| pinned(spec).crashing_after(0).breakable().prepare());
    for app in &apps {
        app.apply_all(&app.sources);
        app.set("a", "fatal");
        app.apply(&app.workload);
    }
    for app in &apps {
        app.expect_event("Watching", &[]);
        until("its pod is pinned", || ensure(app.pods().iter().any(super::is_pinned), "it is not"));
        app.set("a", "2");
    }
    for app in &apps {
        let works = |pod: &crate::harness::Pod| pod.is_ready() && pod.readings().is_ok_and(|read| read == ["2"]);
        until("a pod has the fix", || ensure(app.pods().iter().any(works), "none has"));
    }
}
