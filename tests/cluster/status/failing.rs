//! Rollouts that fail, and the advice on them.

use super::{expect, expect_giving_up, expect_live, report, status, wait};
use crate::harness::{App, Pod, Spec, api, ensure, items, json, programs, text, until};

/// Waits until `status` gives this reason for a failure, and checks what it prints.
#[track_caller]
fn expect_failing(app: &App, reason: &str, words: &[&str]) {
    until(&format!("status says {reason}"), || {
        let report = report(app);
        let has_reason = items(&report["failures"]).iter().any(|failure| failure["reason"] == reason);
        ensure(report["state"] == "failing" && has_reason, report.to_string())?;
        let (code, printed) = status(&["-n", &app.name]);
        ensure(code == 1 && words.iter().all(|word| printed.contains(word)), format!("exit {code}:\n{printed}"))
    });
}

/// The Deployment gets the Recreate strategy, so that like the other kinds it stops its old pod first.
fn deploy_without_surge(spec: Spec) -> App {
    let mut app = spec.prepare();
    if app.workload["kind"] == "Deployment" {
        app.workload["spec"]["strategy"] = json!({"type": "Recreate"});
    }
    app.install();
    app.settle();
    app
}

in_shapes!(a_rollout_into_a_crash_is_failing_and_a_good_one_is_not:
    deployment_env, statefulset_env, daemonset_env, deployment_env_controller,
);
fn a_rollout_into_a_crash_is_failing_and_a_good_one_is_not(spec: Spec) {
    let app = deploy_without_surge(crashing_on_fatal(spec));
    app.set("a", "2");
    until("the good rollout is complete", || {
        expect(status(&["-n", &app.name]), 0, &[]);
        let has_new_config = |pod: &Pod| pod.is_ready() && pod.readings().is_ok_and(|all| all == ["2"]);
        ensure(app.pods().iter().any(has_new_config), "it is not")
    });
    app.expect_rollouts(1);

    app.set("a", "fatal");
    let words = [": failing", "code 3", "-c app --previous", "configmap/config:a caused this", "does not help"];
    expect_failing(&app, "crashing", &words);
}

pub fn crashing_on_fatal(spec: Spec) -> Spec {
    let script = r#"[ "$a" = fatal ] && exit 3; echo "a=$a"; trap exit TERM; sleep 2147483647 & wait"#;
    // Without a probe, a container counts as Ready for the moment that it runs.
    let probe = json!({"exec": {"command": ["sh", "-c", "[ $a != fatal ]"]}, "periodSeconds": 1});
    spec.container(json!({"command": ["ash", "-c", script], "readinessProbe": probe}))
}

/// Runs the kubectl command with this verb that `status` advised.
#[track_caller]
fn follow_advice(app: &App, printed: &str, verb: &str) {
    let start = format!("kubectl -n {} {verb}", app.name);
    let (_, rest) = printed.lines().find_map(|line| line.split_once(&start)).expect(printed);
    app.kubectl(&verb.split(' ').chain(rest.split_whitespace()).collect::<Vec<_>>(), &[]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_advice_fixes_a_deployment_and_waiting_fails_only_until_then() {
    let app = crashing_on_fatal(Spec::new()).deploy();
    let old_pod = app.pod();
    app.set("a", "fatal");
    let printed = expect_giving_up(&app, &["keeps exiting", "code 3"]);
    assert!(printed.contains("leave the old pods alone") && !printed.contains("undo"), "{printed}");
    app.set("a", "1");
    expect_live(&app, wait(&app, &[]), "1");
    assert_eq!(app.pod().uid(), old_pod.uid());

    app.kubectl(&["set", "image", "deployment/app", "app=absent:test"], &[]);
    app.patch_spec(&json!({"template": {"metadata": {"labels": {"another": "revision"}}}}));
    let printed = expect_giving_up(&app, &["cannot start"]);
    assert!(printed.contains("brings back or erases reroll/ settings"), "{printed}");
    follow_advice(&app, &printed, "rollout undo");
    expect_live(&app, wait(&app, &[]), "1");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_advice_fixes_an_ordered_stateful_set() {
    let app = crashing_on_fatal(Spec::shaped("statefulset_env")).deploy();
    app.set("a", "fatal");
    let printed = expect_giving_up(&app, &["app-0", "keeps exiting"]);
    assert!(printed.contains("fix or revert that config") && !printed.contains("undo"), "{printed}");
    app.set("a", "2");
    follow_advice(&app, &printed, "delete pod");
    expect_live(&app, wait(&app, &[]), "2");
}

in_shapes!(a_rollout_whose_pods_are_refused_is_failing: deployment_env, statefulset_env, daemonset_env);
fn a_rollout_whose_pods_are_refused_is_failing(spec: Spec) {
    let app = deploy_without_surge(spec);
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    app.patch(&format!("namespace/{}", app.name), &restricted);
    app.set("a", "2");
    expect_failing(&app, "cannotCreate", &["cannot create a pod", "violates PodSecurity"]);
}

in_shapes!(a_rollout_whose_pods_never_get_ready_is_failing: deployment_env, statefulset_env);
fn a_rollout_whose_pods_never_get_ready_is_failing(spec: Spec) {
    let probe = json!({"exec": {"command": ["sh", "-c", "[ $a != broken ]"]}, "periodSeconds": 2});
    let app = spec.container(json!({"readinessProbe": probe})).sidecar_env("REROLL_PROGRESS_DEADLINE", "10s").deploy();
    if app.workload["kind"] == "Deployment" {
        app.patch_spec(&json!({"progressDeadlineSeconds": 10}));
    }
    app.set("a", "broken");
    expect_failing(&app, "neverReady", &["not Ready within 10s", "unready status: [app]", "describe pod"]);
}

in_shapes!(an_old_pod_that_holds_up_the_fix_is_named_before_the_deadline: statefulset_env);
fn an_old_pod_that_holds_up_the_fix_is_named_before_the_deadline(spec: Spec) {
    let app = spec.breakable().deploy();
    app.set("a", "broken");
    until("the broken pod runs", || {
        let pod = app.pod();
        ensure(pod.readings()? == ["broken"] && pod.start_is_past(), "it does not")
    });
    app.set("a", "mended");
    until("status says which pod to delete", || {
        let (_, printed) = status(&["-n", &app.name]);
        ensure(printed.contains("the rollout waits until it is Ready") && printed.contains("delete pod app-0"), printed)
    });
}

in_shapes!(a_rollout_that_waits_for_a_pod_that_never_goes_is_failing: statefulset_env);
fn a_rollout_that_waits_for_a_pod_that_never_goes_is_failing(spec: Spec) {
    let app = spec.sidecar_env("REROLL_PROGRESS_DEADLINE", "5s").deploy();
    app.patch("pod/app-0", &json!({"metadata": {"finalizers": ["example.com/keep"]}}));
    app.set("a", "2");
    expect_failing(&app, "stalled", &["0 of 1 pods are updated", "describe statefulset/app"]);
    app.patch("pod/app-0", &json!({"metadata": {"finalizers": null}}));
    app.expect_rollouts(1);
    expect(status(&["-n", &app.name]), 0, &[": current"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rollout_whose_replica_set_is_refused_is_failing() {
    let app = Spec::new().replicas(0).workload(json!({"progressDeadlineSeconds": 3})).deploy();
    let one = json!({"count/replicasets.apps": "1"});
    let quotas = format!("/api/v1/namespaces/{}/resourcequotas", app.name);
    api::post(&quotas, &json!({"metadata": {"name": "full"}, "spec": {"hard": one}}));
    api::try_patch(&format!("{quotas}/full/status"), &json!({"status": {"hard": one, "used": one}})).unwrap();
    let dry_run = ["create", "--dry-run=server", "-f", "-"];
    let mut replica_set = app.workload.clone();
    replica_set["kind"] = "ReplicaSet".into();
    replica_set["spec"].as_object_mut().unwrap().remove("progressDeadlineSeconds");
    until("the quota is in force", || {
        let output = programs::run(&mut app.kubectl_command(&dry_run), &replica_set.to_string());
        let errors = String::from_utf8(output.stderr).unwrap();
        ensure(errors.contains("exceeded quota"), errors)
    });
    app.kubectl(&["rollout", "restart", &app.reference()], &[]);
    expect_failing(&app, "stalled", &["the rollout has not begun", "quotas"]);
}

in_both_forms!(after_an_undo_every_crashing_pod_is_failing_and_the_key_that_differs_is_named);
fn after_an_undo_every_crashing_pod_is_failing_and_the_key_that_differs_is_named() {
    let app = Spec::new().breakable().crashing_after(0).workload(json!({"minReadySeconds": 3})).deploy();
    app.set("b", "harmless");
    app.expect_rollouts(1);
    let old = app.pod();
    app.set("a", "fatal");
    app.expect_event("RolloutFailed", &["configmap/config:a"]);
    app.kubectl(&["delete", "pod", old.name()], &[]);
    until("both pods are failing", || {
        let pods = report(&app)["pods"].take();
        ensure(
            items(&pods).len() == 1 && pods[0]["state"] == "failing" && items(&pods[0]["names"]).len() == 2,
            pods.to_string(),
        )
    });

    app.kubectl(&["rollout", "undo", "deployment/app"], &[]);
    until("the advice names the key that differs", || {
        let advice = report(&app)["failures"][0]["advice"].to_string();
        ensure(advice.contains("The undo left the change to configmap/config:a in place"), advice)
    });
    assert!(app.events("RolloutFailed").iter().all(|event| !text(&event["message"]).contains("config:b")));
}
