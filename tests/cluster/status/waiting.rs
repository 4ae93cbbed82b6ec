//! `status --wait`, always run straight after the edit.

use std::process::Command;

use jiff::{Timestamp, ToSpan};

use super::{
    expect, expect_giving_up, expect_live,
    nginx::{nginx, nginx_conf},
    report, run, status, wait,
};
use crate::harness::{
    App, Fault, Folder, Proxy, Spec, Value, config_map, ensure, items, json, programs, secret, until,
};

/// Runs `status --wait` with a terminal as its output.
fn wait_on_a_terminal(app: &App) -> (i32, String) {
    let mut script = Command::new("script");
    script.args(["--quiet", "--return", "--command", r#""$REROLL" status -n "$NAMESPACE" --wait"#, "/dev/null"]);
    run(script.envs([("REROLL", programs::REROLL), ("NAMESPACE", &app.name), ("TERM", "xterm"), ("SHELL", "/bin/sh")]))
}

/// A kubeconfig that leads through `proxy`, for an account with the least that `--wait` needs.
fn kubeconfig_via(proxy: &Proxy, folder: &Folder, app: &App) -> String {
    app.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "reader"}}));
    let rules = json!([
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
        {"apiGroups": [""], "resources": ["pods/proxy", "configmaps"], "verbs": ["get"]},
    ]);
    let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "reader"}));
    app.apply(&json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}));
    app.apply(&json!({
        "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
        "roleRef": {"kind": "Role", "name": "reader"}, "subjects": [{"kind": "ServiceAccount", "name": "reader"}],
    }));
    let config = json!({
        "current-context": "proxy",
        "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{}", proxy.address)}}],
        "users": [{"name": "reader", "user": {"token": app.kubectl(&["create", "token", "reader"], &[]).trim()}}],
        "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "reader"}}],
    });
    folder.write("kubeconfig", &config.to_string());
    folder.path().join("kubeconfig").display().to_string()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn waiting_lasts_from_before_the_sidecars_see_an_edit_until_the_rollout_is_complete() {
    let proxy = Proxy::start();
    let app = Spec::new().replicas(2).annotate("reroll/debounce", "3s").via(&proxy).deploy();
    // The rollout must outlast a look that hangs on a starting pod, and the pause after it.
    app.patch_spec(&json!({"minReadySeconds": 11}));
    app.settle();
    proxy.freeze_watch_of("configmaps");
    app.set("a", "2");
    expect(status(&["-n", &app.name]), 0, &[": current"]);
    let too_soon = status(&["-n", &app.name, "--wait", "--timeout", "3s"]);
    assert!(!too_soon.1.contains("Waiting") && !too_soon.1.contains('\x1b'), "{}", too_soon.1);
    expect(too_soon, 1, &["error: timed out", "has not seen the latest version of configmap/config"]);

    proxy.cut();
    let waited = wait_on_a_terminal(&app);
    expect(waited.clone(), 0, &["\r\x1b[K\x1b[?7lWaiting (", "the rollout is under way", "\r\x1b[Kdeployment/app in"]);
    expect_live(&app, waited, "2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn waiting_needs_only_the_documented_permissions_and_outlasts_failed_requests() {
    let app = Spec::new().deploy();
    let (flaky, folder) = (Proxy::start(), Folder::new());
    let kubeconfig = kubeconfig_via(&flaky, &folder, &app);
    for part in ["/deployments/", "/pods?", "/proxy/", "/configmaps/"] {
        flaky.fail_times(2, Fault::Status(503), move |request| request.uri.contains(part));
    }
    app.set("a", "2");
    expect_live(&app, wait(&app, &["deploy/app", "--kubeconfig", &kubeconfig]), "2");
    flaky.expect_faults(8);
    flaky.fail(Fault::Status(403), |request| request.reads("configmaps"));
    let blind = wait(&app, &["deploy/app", "--kubeconfig", &kubeconfig]);
    expect(blind, 1, &["cannot tell: you may not get configmap/config"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn waiting_gives_up_on_each_hold_that_needs_a_person_and_not_once_it_is_lifted() {
    let app = Spec::new().annotate("reroll/suspend", "true").deploy();
    app.set("a", "2");
    expect_giving_up(&app, &["held (suspended)"]);

    let hour = |from_now: i64| (Timestamp::now() + from_now.hours()).strftime("%H:00").to_string();
    app.annotate("reroll/window", format!("{}-{}", hour(2), hour(3)).as_str());
    app.annotate("reroll/suspend", None);
    expect_giving_up(&app, &["reroll/window opens at", "after the timeout"]);

    app.patch_spec(&json!({"paused": true}));
    app.annotate("reroll/window", None);
    expect_giving_up(&app, &["held (paused)"]);

    app.annotate("reroll/debounce", "soon");
    expect_giving_up(&app, &["reroll/debounce", "is not a duration"]);
    app.annotate("reroll/debounce", "1s");

    app.delete("configmap/config");
    app.patch_spec(&json!({"paused": false}));
    expect_giving_up(&app, &["configmap/config"]);

    app.apply(&config_map("config", &json!({"a": "3"})));
    expect_live(&app, wait(&app, &[]), "3");

    // The old pod can be asked and the new one cannot.
    let metrics_off = json!([{"name": "reroll", "env": [{"name": "REROLL_METRICS_PORT", "value": "0"}]}]);
    let is_native = !items(&app.workload["spec"]["template"]["spec"]["initContainers"]).is_empty();
    let list = if is_native { "initContainers" } else { "containers" };
    let patch = json!({"spec": {"template": {"spec": {list: metrics_off}}}}).to_string();
    app.kubectl(&["patch", "deployment/app", "-p", &patch], &[]);
    expect_giving_up(&app, &["cannot tell", "metrics are off"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn waiting_follows_a_reload_of_nginx_and_gives_up_on_one_that_is_refused() {
    let app = nginx(500).deploy();
    let pod = app.pod();
    app.set("b", &nginx_conf("two", 500));
    expect(wait(&app, &["configmap/config"]), 0, &[": current"]);
    assert!(pod.http_get(8080, "/").unwrap().contains("two"));

    let reload_by = |action: &str, process: Value, url: Value| {
        let annotations = json!({"reroll/action": action, "reroll/process": process, "reroll/url": url});
        app.patch(&app.reference(), &json!({"metadata": {"annotations": annotations}}));
    };
    reload_by("http", Value::Null, json!("http://127.0.0.1:8080/reload"));
    app.set("b", &nginx_conf("three", 500));
    expect_giving_up(&app, &[pod.name(), "failed in its turn to reload", "500"]);
    app.patch(&app.reference(), &json!({"metadata": {"annotations": {"reroll/max-parallel": "100%"}}}));
    expect_giving_up(&app, &[pod.name(), "cannot deliver the change", "500"]);

    reload_by("signal", json!("nginx"), Value::Null);
    expect(wait(&app, &[]), 0, &[]);
    assert!(pod.http_get(8080, "/").unwrap().contains("three"));
    assert_eq!(app.pod().uid(), pod.uid());
}

in_both_forms!(helm_returns_before_reroll_acts_and_waiting_does_not);
fn helm_returns_before_reroll_acts_and_waiting_does_not() {
    // The suspension stands in for a debounce that is sure to outlast helm.
    let spec = Spec::new().annotate("reroll/watch", "config; secret/creds").annotate("reroll/suspend", "true");
    let (app, chart) = (spec.prepare(), Folder::new());
    let sources = [config_map("config", &json!({"a": "{{ .Values.a }}"})), secret("creds", &json!({"key": "canary"}))];
    chart.write("Chart.yaml", "{apiVersion: v2, name: app, version: 1.0.0}");
    std::fs::create_dir(chart.path().join("templates")).unwrap();
    let objects = [&sources[..], &app.rbac, std::slice::from_ref(&app.workload)].concat();
    chart.write("templates/app.yaml", &programs::to_yaml(&objects));
    let upgrade = |value: &str| {
        let mut helm = Command::new("helm");
        helm.args(["upgrade", "--install", "--wait", "-n", &app.name, "--set", value, "app"]).arg(chart.path());
        programs::stdout(&mut helm, "");
    };
    upgrade("a=one");
    app.settle();

    upgrade("a=two");
    assert_eq!(app.pod().readings().unwrap(), ["one"]);
    // This keeps the rollout under way until the test has seen it.
    app.patch_spec(&json!({"minReadySeconds": 300}));
    app.annotate("reroll/suspend", None);
    let waiting = std::thread::scope(|scope| {
        let waiting = scope.spawn(|| wait(&app, &["secret/creds", "deploy/app", "-o", "json"]));
        until("the old pod is shown as rolling, and not as held", || {
            let report = report(&app);
            let is_old = |pods: &Value| pods["hold"] == "old_template" && pods["state"] == "rolling";
            ensure(report["state"] == "rolling" && items(&report["pods"]).iter().any(is_old), report.to_string())
        });
        app.patch_spec(&json!({"minReadySeconds": 0}));
        waiting.join().unwrap()
    });
    let json = serde_json::Deserializer::from_str(&waiting.1).into_iter::<Value>().next().unwrap().unwrap();
    assert_eq!((&json["wait"], items(&json["workloads"]).len()), (&json!({"result": "live", "reasons": []}), 1));
    assert!(!waiting.1.contains("canary") && !waiting.1.contains("Y2FuYXJ5"), "{json}");
    expect_live(&app, waiting, "two");
}

in_both_forms!(a_pod_that_is_ready_at_first_and_then_crashes_fails_the_wait);
fn a_pod_that_is_ready_at_first_and_then_crashes_fails_the_wait() {
    let app = Spec::new().crashing_after(6).deploy();
    app.set("a", "fatal");
    expect_giving_up(&app, &["keeps exiting"]);
    app.expect_event("RolloutFailed", &["keeps crashing", "configmap/config:a"]);
}
