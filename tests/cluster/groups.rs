//! `reroll/group`: workloads roll one at a time, and stop at the first failure.

use jiff::Timestamp;

use crate::harness::{App, Pod, Spec, api, ensure, items, json, text, until};

const LEASE: &str = "lease/reroll-group-shop";

/// Each has pods of its own, and all share the ConfigMap `config`.
fn member(shape: &str, name: &str) -> Spec {
    let labels = json!({"member": name});
    Spec::shaped(shape)
        .named(name)
        .breakable()
        .annotate("reroll/group", "shop")
        .annotate("reroll/settle", "3s")
        .workload(json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}))
}

fn deploy(members: Vec<Spec>) -> App {
    let count = members.len();
    let mut members = members.into_iter();
    let app = members.next().unwrap().prepare();
    app.install();
    members.for_each(|member| member.install_beside(&app));
    expect_running(&app, count, "1");
    app
}

/// Waits until there are `count` pods, all Ready, watching, and started with `value`.
#[track_caller]
fn expect_running(app: &App, count: usize, value: &str) -> Vec<Pod> {
    until(&format!("{count} pods run a={value}"), || {
        let pods = app.pods();
        ensure(pods.len() == count, format!("there are {}", pods.len()))?;
        for pod in &pods {
            let is_up = pod.is_ready() && pod.start_is_past() && pod.judged()?.len() > 2;
            ensure(is_up && pod.readings()? == [value], format!("{} does not", pod.name()))?;
        }
        Ok(pods)
    })
}

fn pods_of(app: &App, workload: &str) -> Vec<Pod> {
    let name = workload.rsplit('/').next().unwrap();
    app.pods().into_iter().filter(|pod| pod.0["metadata"]["labels"]["member"] == name).collect()
}

/// Two Deployments, whose rollouts count as failed soon.
fn two_deployments() -> App {
    let impatient = |name| member("deployment_env", name).workload(json!({"progressDeadlineSeconds": 10}));
    deploy(vec![impatient("one"), impatient("two")])
}

/// Breaks the config, and returns the workload that failed on it and the one that is held.
#[track_caller]
fn fail(app: &App) -> (&'static str, &'static str) {
    app.set("a", "broken");
    let event = app.expect_event("RolloutBlocked", &["has failed", "Fix or revert", "delete lease reroll-group-shop"]);
    let (failed, held) = match text(&event["involvedObject"]["name"]) {
        "one" => ("deployment/two", "deployment/one"),
        _ => ("deployment/one", "deployment/two"),
    };
    assert!(text(&event["message"]).contains(failed), "{event}");
    pods_of(app, held)[0].expect_hold("group_halted");
    assert_eq!(app.rollouts(), 1);
    (failed, held)
}

in_both_forms!(each_workload_waits_until_the_one_before_has_settled);
fn each_workload_waits_until_the_one_before_has_settled() {
    let kinds = [("deployment_env", "one"), ("statefulset_env", "two"), ("daemonset_env", "three")];
    let app = deploy(kinds.iter().map(|(shape, name)| member(shape, name)).collect());
    app.set("a", "2");
    let pods = expect_running(&app, 3, "2");
    app.expect_event("ChangeDeferred", &["reroll/group", "goes first"]);

    let ready_at = |pod: &Pod| -> Timestamp {
        let ready = items(&pod.0["status"]["conditions"]).iter().find(|it| it["type"] == "Ready").unwrap();
        text(&ready["lastTransitionTime"]).parse().unwrap()
    };
    let mut ready: Vec<Timestamp> = pods.iter().map(ready_at).collect();
    ready.sort();
    let patched = app.rollout_times();
    assert_eq!(patched.len(), 3);
    for (before, next) in ready.iter().zip(&patched[1..]) {
        assert!(next.duration_since(*before).as_secs() >= 3, "Ready at {ready:?}, patched at {patched:?}");
    }

    for workload in ["deployment/one", "statefulset/two", "daemonset/three"] {
        app.delete(workload);
    }
    let is_gone = || api::try_get(&app.path(LEASE)).is_err_and(|error| error.starts_with("404"));
    until("the Lease is gone", || ensure(is_gone(), "it is there"));
}

in_both_forms!(a_failed_rollout_holds_the_rest_and_a_fix_resumes_them);
fn a_failed_rollout_holds_the_rest_and_a_fix_resumes_them() {
    let app = two_deployments();
    let (_, held) = fail(&app);
    pods_of(&app, held)[0].expect_metric("reroll_turn_failed", |failed| failed > 0.0);
    app.set("a", "2");
    expect_running(&app, 2, "2");
    assert_eq!(app.rollouts(), 3);
}

in_both_forms!(a_revert_after_a_failed_rollout_restarts_no_pod_and_frees_the_group);
fn a_revert_after_a_failed_rollout_restarts_no_pod_and_frees_the_group() {
    let app = two_deployments();
    let uids = |pods: Vec<Pod>| pods.iter().map(|pod| pod.uid().to_owned()).collect::<Vec<_>>();
    let before = uids(app.pods());
    fail(&app);
    app.set("a", "1");
    until("the turn ends", || ensure(app.get(LEASE)["spec"]["holderIdentity"].is_null(), "it goes on"));
    assert_eq!(uids(expect_running(&app, 2, "1")), before);
}

#[track_caller]
fn expect_the_group_to_go_on_after(step: impl FnOnce(&App, &str)) {
    let app = two_deployments();
    let (failed, held) = fail(&app);
    step(&app, failed);
    until("the other workload rolls", || ensure(pods_of(&app, held).len() == 2, "it has no new pod"));
}

in_both_forms!(deleting_the_lease_goes_on_without_the_failed_workload);
fn deleting_the_lease_goes_on_without_the_failed_workload() {
    expect_the_group_to_go_on_after(|app, _| app.delete(LEASE));
}

in_both_forms!(a_holder_that_is_deleted_frees_the_group);
fn a_holder_that_is_deleted_frees_the_group() {
    expect_the_group_to_go_on_after(|app, failed| app.delete(failed));
}

in_both_forms!(a_holder_that_is_scaled_away_frees_the_group);
fn a_holder_that_is_scaled_away_frees_the_group() {
    expect_the_group_to_go_on_after(|app, failed| drop(app.patch(failed, &json!({"spec": {"replicas": 0}}))));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_holder_whose_sidecars_are_cut_off_is_passed_once_its_pods_are_ready() {
    let patient = |name| member("deployment_env", name).annotate("reroll/settle", "10m");
    let app = deploy(vec![patient("one"), patient("two")]);
    app.set("a", "2");
    let is_new = |pod: &Pod| pod.is_ready() && pod.readings().is_ok_and(|readings| readings == ["2"]);
    let holder = until("one workload has rolled", || app.pods().into_iter().find(is_new).ok_or("none has".into()));
    let other = if holder.0["metadata"]["labels"]["member"] == "one" { "deployment/two" } else { "deployment/one" };
    holder.pause("reroll", || {
        app.patch(other, &json!({"metadata": {"annotations": {"reroll/settle": "1s"}}}));
        until("the other one rolls", || ensure(pods_of(&app, other).iter().any(is_new), "it does not"));
    });
}
