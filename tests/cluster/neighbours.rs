//! Other tools that act on the same workloads: Helm, Argo CD and its operator, Flagger, and Reloader's annotations.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use jiff::Timestamp;

use crate::harness::{
    App, Controller, Namespace, Spec, Value, api, config_map, ensure, json, programs, text, tools::Helm, until,
};

fn status(app: &App) -> String {
    programs::stdout(Command::new(programs::REROLL).args(["status", "-n", &app.name, &app.reference()]), "")
}

/// Runs `test` beside a stand-in for argocd-operator, which keeps only Kubernetes' own annotations on the pod template.
fn under_the_operator(app: &App, test: impl FnOnce()) {
    let (path, has_ended) = (app.path(&app.reference()), AtomicBool::new(false));
    let reconcile = || {
        let live = api::try_get(&path)?;
        let names = live["spec"]["template"]["metadata"]["annotations"].as_object().into_iter().flatten();
        let is_kept = |name: &str| ["kubernetes.io", "k8s.io", "openshift.io"].iter().any(|part| name.contains(part));
        let foreign: Value = names.filter(|(name, _)| !is_kept(name)).map(|(name, _)| (name, Value::Null)).collect();
        ensure(foreign != json!({}), "nothing to do")?;
        api::try_patch(&path, &json!({"spec": {"template": {"metadata": {"annotations": foreign}}}}))
    };
    thread::scope(|scope| {
        scope.spawn(|| {
            while !has_ended.load(Ordering::SeqCst) {
                let _ = reconcile();
                thread::sleep(Duration::from_millis(300));
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(test));
        has_ended.store(true, Ordering::SeqCst);
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    });
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_owner_that_undoes_the_patch_gets_the_advice_to_evict_and_that_delivers_the_change() {
    // The second pod keeps the rollout from reaching the first before the operator has acted.
    let spec = Spec::shaped("statefulset_env_controller").replicas(2).workload(json!({"minReadySeconds": 3}));
    let app = spec.annotate("reroll/settle", "1s").deploy();
    under_the_operator(&app, || {
        app.set("a", "2");
        app.expect_event("RolloutBlocked", &["was undone", "reroll/action: evict"]);
        app.annotate("reroll/action", "evict");
        app.expect_running("2");
    });
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_components_of_argocd_operator_get_each_edit_by_one_eviction() {
    let part = json!({"app.kubernetes.io/part-of": "argocd"});
    let mut settings = config_map("argocd-cm", &json!({}));
    settings["metadata"]["labels"] = part;
    let parameter = json!({"configMapKeyRef": {"name": "argocd-cmd-params-cm", "key": "log.format.timestamp"}});
    let component = |shape: &str, name: &str, label: &str, key: &str| {
        let spec = Spec::shaped(shape).without_annotation("reroll/watch").annotate("reroll/profile", "argocd");
        let spec = spec.annotate("reroll/action", "evict").annotate("reroll/settle", "1s");
        let spec = spec.annotate("reroll/refresh", "false").annotate("reroll/sync-timeout", "0s");
        let spec = spec.source(settings.clone()).source(config_map("argocd-cmd-params-cm", &json!({key: "1"})));
        let mut app = spec.container(json!({"env": [{"name": "a", "valueFrom": parameter}]})).prepare();
        app.workload["metadata"]["labels"] =
            json!({"app.kubernetes.io/component": label, "app.kubernetes.io/name": name});
        app.install();
        app
    };
    let key = "log.format.timestamp";
    let controller = component("statefulset_controller", "team-application-controller", "application-controller", key);
    let sets = component("deployment_controller", "argocd-applicationset-controller", "controller", key);
    let before = controller.settle().remove(0);
    sets.settle();
    under_the_operator(&controller, || {
        controller.set_in("argocd-cm", "resource.customizations.health.example.com_Widget", "return {}");
        sets.set_in("argocd-cmd-params-cm", key, "2");
        sets.expect_running("2");
        until("the pod is replaced", || ensure(controller.pod().uid() != before.uid(), "it is not"));
        controller.settle();
    });
    for app in [&controller, &sets] {
        assert_eq!((app.evictions().len(), app.rollouts()), (1, 0));
    }
}

in_both_forms!(a_flagger_primary_is_never_rolled_and_status_says_who_delivers_its_config);
fn a_flagger_primary_is_never_rolled_and_status_says_who_delivers_its_config() {
    let mut app = Spec::new().prepare();
    // No such kind is installed, so the garbage collector leaves the Deployment alone.
    let canary =
        json!({"apiVersion": "flagger.app/v1beta1", "kind": "Canary", "name": "web", "uid": "1", "controller": true});
    app.workload["metadata"]["ownerReferences"] = json!([canary]);
    app.install();
    let pod = app.settle().remove(0);
    assert!(status(&app).contains("delivered by Flagger, through canary/web"), "{}", status(&app));
    app.set("a", "2");
    app.expect_event("ChangeDetected", &["primary of Flagger"]);
    pod.expect_hold("flagger");
    assert_eq!(app.rollouts(), 0);
}

in_both_forms!(a_pause_period_gathers_edits_into_one_rollout);
fn a_pause_period_gathers_edits_into_one_rollout() {
    let app = Spec::new().annotate("deployment.reloader.stakater.com/pause-period", "12s").deploy();
    let (pod, first_edit) = (app.pod(), Timestamp::now());
    app.set("a", "2");
    until("the debounce alone would be over", || {
        let since: Timestamp = pod.config_status()?["staleSince"].as_str().ok_or("it is not stale")?.parse().unwrap();
        ensure(Timestamp::now().duration_since(since).as_secs() >= 3, "it would not")
    });
    app.expect_event("ChangeDeferred", &["Held until", "pause-period"]);
    app.set("b", "2");
    app.expect_rollouts(1);
    assert!(app.rollout_times()[0].duration_since(first_edit).as_secs() >= 12);
    assert_eq!(app.last_change()["keys"], json!(["configmap/config:a", "configmap/config:b"]));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_helm_hook_reaches_the_pods_with_its_release_and_never_before() {
    Controller::use_the_shared_one();
    let namespace = Namespace::new();
    Controller::of_this_test().unwrap().serve(&namespace);
    let release = |values: &str| {
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/hooked-chart");
        let arguments = ["upgrade", "--install", "r", chart, "--set", values, "--namespace", &namespace.name];
        programs::stdout(&mut Helm::without_the_plugin().command(&arguments), "");
    };
    let expect_running = |expected: &str| {
        until(&format!("the pod runs {expected}"), || {
            let pods: Vec<_> = namespace.pods().into_iter().filter(|pod| pod.name().starts_with("app-")).collect();
            let [pod] = pods.as_slice() else { return Err(format!("there are {} pods", pods.len())) };
            ensure(pod.readings()? == [expected] && pod.start_is_past(), "it does not")?;
            ensure(namespace.status_once_judged("deployment/app", pod)?["staleSince"].is_null(), "it is stale")
        });
    };
    release("code=1,conf=1,wait=0");
    expect_running("code-1/conf-1");
    release("code=2,conf=2,wait=5");
    expect_running("code-2/conf-2");
    namespace.expect_event("ChangeDeferred", &["secret/s changed", "hook of a release"]);
    assert_eq!(namespace.rollouts(), 0);

    // This release leaves the Deployment as it is. Its end lets the change through, long before the timeout.
    release("code=2,conf=3,wait=0");
    expect_running("code-2/conf-3");
    assert_eq!((namespace.rollouts(), namespace.events("SourceMissing")), (1, Vec::new()));
}

in_both_forms!(the_hook_of_a_sync_that_hangs_is_delivered_after_the_timeout_and_a_plain_edit_at_once);
fn the_hook_of_a_sync_that_hangs_is_delivered_after_the_timeout_and_a_plain_edit_at_once() {
    let hook = |value: &str| {
        let mut hook = config_map("config", &json!({"a": value}));
        hook["metadata"]["annotations"] = json!({"argocd.argoproj.io/hook": "PreSync"});
        hook
    };
    let app = Spec::new().source(hook("1")).annotate("reroll/release-timeout", "8s").deploy();
    app.delete("configmap/config");
    let created: Timestamp = text(&app.apply(&hook("2"))["metadata"]["creationTimestamp"]).parse().unwrap();
    app.expect_event("ChangeDeferred", &["hook of a release", "reroll/release-timeout"]);
    app.expect_rollouts(1);
    assert!(app.rollout_times()[0].duration_since(created).as_secs() >= 7);

    app.annotate("reroll/release-timeout", "1h");
    app.set("a", "3");
    app.expect_running("3");
    assert_eq!(app.events("SourceMissing"), Vec::<Value>::new());
}
