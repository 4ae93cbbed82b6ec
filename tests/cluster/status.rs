//! `reroll status`, against running pods.

use std::path::Path;
use std::process::Command;

use crate::harness::{App, Folder, Pod, Spec, Value, api, ensure, items, json, programs, text, until};

/// The exit code, and all that was printed.
fn run(command: &mut Command) -> (i32, String) {
    let output = programs::run(command, "");
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn status(arguments: &[&str]) -> (i32, String) {
    run(Command::new(programs::REROLL).arg("status").args(arguments))
}

#[track_caller]
fn expect((code, printed): (i32, String), expected_code: i32, words: &[&str]) {
    assert!(code == expected_code && words.iter().all(|word| printed.contains(word)), "exit {code}:\n{printed}");
}

#[track_caller]
fn report(app: &App) -> Value {
    let (_, printed) = status(&["-n", &app.name, "-o", "json", &app.reference()]);
    serde_json::from_str::<Value>(&printed).expect(&printed)["workloads"][0].take()
}

/// A kubeconfig with no current context, and one named `app`.
fn kubeconfig(folder: &Folder, namespace: &str, token: &str) -> String {
    let cluster = json!({"server": format!("https://{}", api::NODE_IP), "certificate-authority": api::cluster_dir().join("ca.crt")});
    let config = json!({
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "app", "user": {"token": token}}],
        "contexts": [{"name": "app", "context": {"cluster": "test", "user": "app", "namespace": namespace}}],
    });
    folder.write("kubeconfig", &config.to_string());
    folder.path().join("kubeconfig").display().to_string()
}

in_shapes!(status_follows_a_change_from_held_to_rolled_out);
fn status_follows_a_change_from_held_to_rolled_out(spec: Spec) {
    let app = spec.annotate("reroll/suspend", "true").deploy();
    expect(status(&["-n", &app.name]), 0, &[": current", "configmap/config: a, b, c", "has all that"]);

    app.set("a", "2");
    let event = app.expect_event("ChangeDeferred", &[]);
    app.expect_stale();
    let held = &report(&app)["pods"][0];
    assert_eq!((text(&held["hold"]), &held["detail"]), ("suspended", &event["message"]));

    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    let after = report(&app);
    assert_eq!((text(&after["state"]), &after["lastChange"]["keys"]), ("current", &json!(["configmap/config:a"])));
}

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

in_shapes!(a_rollout_into_a_crash_is_failing_and_a_good_one_is_not: deployment_env, statefulset_env, daemonset_env);
fn a_rollout_into_a_crash_is_failing_and_a_good_one_is_not(spec: Spec) {
    let script = r#"[ "$a" = fatal ] && exit 3; echo "a=$a"; trap exit TERM; sleep 2147483647 & wait"#;
    let app = deploy_without_surge(spec.container(json!({"command": ["ash", "-c", script]})));
    app.set("a", "2");
    until("the good rollout is complete", || {
        expect(status(&["-n", &app.name]), 0, &[]);
        let has_new_config = |pod: &Pod| pod.is_ready() && pod.readings().is_ok_and(|all| all == ["2"]);
        ensure(app.pods().iter().any(has_new_config), "it is not")
    });
    app.expect_rollouts(1);

    app.set("a", "fatal");
    expect_failing(&app, "crashing", &[": failing", "code 3", "-c app --previous", "configmap/config:a caused this"]);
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

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn status_names_a_missing_permission_and_an_invalid_annotation() {
    let app = Spec::new().replicas(0).deploy();
    app.annotate("reroll/watch", "config; secret/creds");
    let missing = report(&app)["missingPermissions"].take();
    assert!(items(&missing).len() == 3 && items(&missing).iter().all(|it| it["name"] == "creds"), "{missing}");
    expect(status(&["-n", &app.name]), 1, &["serviceaccount/app may not get, list, watch secrets/creds"]);

    app.annotate("reroll/debounse", "1s");
    expect(status(&["-n", &app.name]), 1, &["did you mean \"reroll/debounce\""]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn status_finds_a_workload_without_its_sidecar_in_any_namespace() {
    let app = Spec::new().without_sidecar().replicas(0).deploy();
    expect(status(&["-A"]), 1, &[&format!("deployment/app in {}: broken", app.name), "missing. Add it"]);
    expect(status(&["-n", &app.name, "sts/app"]), 2, &["statefulset/app", "not found"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn status_says_what_the_caller_may_not_check() {
    let (app, folder) = (Spec::new().deploy(), Folder::new());
    let file = kubeconfig(&folder, &app.name, &app.token());
    let refusals = [
        ": unknown",
        "you may not get pods/proxy",
        "you may not list events",
        "permissions: you may not create localsubjectaccessreviews",
    ];
    expect(status(&["--kubeconfig", &file, "--context", "app", "deploy/app"]), 0, &refusals);
    expect(status(&["--kubeconfig", &file, "--context", "app"]), 2, &["you may not list deployments"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_namespace_that_would_alter_the_url_is_refused() {
    let folder = Folder::new();
    let file = kubeconfig(&folder, "default/secrets?x=", "none");
    expect(status(&["--kubeconfig", &file, "--context", "app"]), 2, &["the context's namespace is wrong"]);
    expect(status(&["-n", "a/../b"]), 2, &["is not a Kubernetes name"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn kubectl_runs_and_completes_reroll_as_a_plugin() {
    let folder = Folder::new();
    folder.link("kubectl-reroll", programs::REROLL);
    folder.link("kubectl_complete-reroll", programs::REROLL);
    let path = format!("{}:{}", folder.path().display(), std::env::var("PATH").unwrap());
    let start = |program: &Path, arguments: &[&str]| run(Command::new(program).args(arguments).env("PATH", &path));
    let kubectl = |arguments: &[&str]| start("kubectl".as_ref(), arguments);
    expect(kubectl(&["reroll", "status", "-n", "default"]), 0, &["Found no workload"]);
    expect(kubectl(&["reroll", "status", "--help"]), 0, &["Usage: kubectl reroll status"]);
    expect(kubectl(&["reroll", "completions", "bash"]), 0, &["default kubectl-reroll"]);
    if api::minor_version() >= 26 {
        expect(kubectl(&["__complete", "reroll", "sta"]), 0, &["status\n"]);
    }
}
