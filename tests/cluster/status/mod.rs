//! `reroll status`, against running pods.

mod failing;
mod fleet;
mod network;
mod nginx;
mod turns;
mod waiting;

use std::path::Path;
use std::process::Command;

use crate::harness::{App, Folder, Spec, Value, api, items, json, programs, text};

/// The exit code, and all that was printed.
fn run(command: &mut Command) -> (i32, String) {
    let output = programs::run(command, "");
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

pub fn status(arguments: &[&str]) -> (i32, String) {
    reroll(&[&["status"], arguments].concat())
}

pub fn reroll(arguments: &[&str]) -> (i32, String) {
    run(Command::new(programs::REROLL).args(arguments))
}

#[track_caller]
pub fn expect((code, printed): (i32, String), expected_code: i32, words: &[&str]) {
    assert!(code == expected_code && words.iter().all(|word| printed.contains(word)), "exit {code}:\n{printed}");
}

/// Runs `status --wait`, with far more time than it needs.
fn wait(app: &App, more: &[&str]) -> (i32, String) {
    status(&[&["-n", &app.name, "--wait", "--timeout", "150s"], more].concat())
}

/// Checks that `status --wait` gives up before its timeout, for a reason that holds all of `words`. Returns all its output.
#[track_caller]
pub fn expect_giving_up(app: &App, words: &[&str]) -> String {
    let (code, printed) = wait(app, &[]);
    let reason = printed.lines().find(|line| line.starts_with("error: ")).unwrap_or_default();
    let is_as_expected = words.iter().all(|word| reason.contains(word)) && !reason.contains("timed out");
    assert!(code == 1 && is_as_expected, "exit {code}:\n{printed}");
    printed
}

/// Checks that when `status --wait` returns, every pod is Ready and has last read `value` for key `a`.
#[track_caller]
fn expect_live(app: &App, waited: (i32, String), value: &str) {
    expect(waited, 0, &[]);
    let pods = app.pods();
    assert_eq!(json!(pods.len()), app.live()["spec"]["replicas"]);
    for pod in pods {
        assert!(pod.is_ready() && pod.readings().unwrap().last().unwrap() == value, "{}", pod.name());
    }
}

#[track_caller]
pub fn report(app: &App) -> Value {
    let (_, printed) = status(&["-n", &app.name, "-o", "json", &app.reference()]);
    serde_json::from_str::<Value>(&printed).expect(&printed)["workloads"][0].take()
}

/// A kubeconfig with no current context, and one named `app`.
pub fn kubeconfig(folder: &Folder, namespace: &str, token: &str) -> String {
    let cluster = json!({"server": format!("https://{}", api::NODE_IP), "certificate-authority": api::cluster_dir().join("ca.crt")});
    let config = json!({
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "app", "user": {"token": token}}],
        "contexts": [{"name": "app", "context": {"cluster": "test", "user": "app", "namespace": namespace}}],
    });
    folder.write("kubeconfig", &config.to_string());
    folder.path().join("kubeconfig").display().to_string()
}

in_shapes!(status_follows_a_change_from_held_to_rolled_out + deployment_env_controller);
fn status_follows_a_change_from_held_to_rolled_out(spec: Spec) {
    let app = spec.annotate("reroll/suspend", "true").deploy();
    let served_by = if app.rbac.is_empty() { "controller   reroll-shared/" } else { "has all that" };
    expect(status(&["-n", &app.name]), 0, &[": current", "configmap/config: a, b, c", served_by]);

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
    let everywhere = status(&["-A", "-o", "text", "--controller-namespace", "default"]);
    expect(everywhere, 1, &[&format!("deployment/app in {}: broken", app.name), "missing. Add it"]);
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
    let waited = status(&["--kubeconfig", &file, "--context", "app", "deploy/app", "--wait"]);
    expect(waited, 1, &["error: deployment/app in", "cannot tell", "you may not get pods/proxy"]);
    expect(status(&["--kubeconfig", &file, "--context", "app"]), 2, &["you may not list deployments"]);

    app.patch_spec(&json!({"paused": true, "template": {"spec": {"initContainers": null, "containers": [{"name": "app", "image": "busybox:test"}]}}}));
    let words = [": unknown", "you may not list pods in namespace reroll, to find a controller"];
    expect(status(&["--kubeconfig", &file, "--context", "app", "deploy/app"]), 0, &words);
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
