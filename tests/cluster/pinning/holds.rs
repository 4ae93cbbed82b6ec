//! What a pod gets while a change is held, or has been undone.

use std::process::Command;

use super::{change_the_template, copies, drain, expect_held, is_pinned, pinned, rollout};
use crate::{
    harness::{Spec, config_map, ensure, json, programs, secret, until},
    status::{self, report},
};

in_shapes!(a_recreated_pod_gets_what_its_siblings_have_and_an_undo_stays:
    deployment_env, statefulset_volume, daemonset_env);
fn a_recreated_pod_gets_what_its_siblings_have_and_an_undo_stays(spec: Spec) {
    let app = pinned(spec).replicas(2).annotate("reroll/suspend", "true").deploy();
    app.set("a", "2");
    drain(&app, &app.pods()[..1]);
    expect_held(&app, "1", "suspended");
    // An undo of a Deployment would bring back an annotation that was only removed.
    app.annotate("reroll/suspend", "false");
    app.expect_rollouts(1);
    app.expect_running("2");

    rollout(&app, "undo");
    expect_held(&app, "1", "taken_back");
    app.expect_event("RolloutBlocked", &["configmap/config changed: a", "An undo took it back"]);
    status::expect_giving_up(&app, &["taken_back"]);

    rollout(&app, "restart");
    app.expect_running("2");
    app.expect_event("ConfigSuspect", &["had been taken back"]);
    app.expect_rollouts(1);
    assert_eq!(app.events("PinFailed").len(), 0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn every_way_to_get_a_source_is_pinned_and_a_secret_only_if_it_is_named() {
    let script = "echo a=$a$K$S$U`cat /whole/a /projected/a /projected/password /file /secret/password`; sleep 86400";
    let from = |kind: &str, name: &str, key: &str| json!({kind: {"name": name, "key": key}});
    let projected = json!({"sources": [{"configMap": {"name": "config"}}, {"secret": {"name": "named"}}]});
    let spec = pinned(Spec::new())
        .auto()
        .annotate("reroll/pin", "secret/named")
        .annotate("reroll/suspend", "true")
        .source(secret("named", &json!({"password": "x"})))
        .source(secret("unnamed", &json!({"password": "x"})))
        .mount("/whole", &json!({"name": "whole", "configMap": {"name": "config"}}))
        .mount("/projected", &json!({"name": "projected", "projected": projected}))
        .mount("/secret", &json!({"name": "secret", "secret": {"secretName": "named"}}))
        .pod(json!({"volumes": [{"name": "file", "configMap": {"name": "config"}}]}))
        .container(json!({
            "command": ["sh", "-c", script],
            "volumeMounts": [{"name": "file", "mountPath": "/file", "subPath": "a"}],
            "env": [
                {"name": "K", "valueFrom": from("configMapKeyRef", "config", "a")},
                {"name": "S", "valueFrom": from("secretKeyRef", "named", "password")},
                {"name": "U", "valueFrom": from("secretKeyRef", "unnamed", "password")},
            ],
        }));
    let app = spec.deploy();
    app.set("a", "2");
    app.patch("secret/named", &json!({"stringData": {"password": "canary"}}));
    app.patch("secret/unnamed", &json!({"stringData": {"password": "y"}}));
    drain(&app, &app.pods());
    expect_held(&app, "11xy11x1x", "suspended");
    let shown = ["pinned       configmap/config\n", "not pinned   secret/unnamed: a Secret is pinned only if"];
    status::expect(status::status(&["-n", &app.name]), 0, &shown);

    app.annotate("reroll/suspend", None);
    app.expect_running("22canaryy22canary2canary");
    let history = ["history", "--diff", "-n", &app.name, "deployment/app"];
    let history = programs::stdout(Command::new(programs::REROLL).args(history), "");
    for words in ["pinned configmap/config changed: a", "pinned secret/named changed\n", "-1\n+2\n"] {
        assert!(history.contains(words), "{history}");
    }
    let metadata: Vec<_> = copies(&app, "secret").iter().map(|copy| copy["metadata"].to_string()).collect();
    assert_eq!(metadata.len(), 2);
    let told = format!("{history} {metadata:?} {} {}", app.get("event"), app.pod().0);
    assert!(!told.contains("canary") && !told.contains("Y2FuYXJ5"), "{told}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_new_template_gets_the_live_config_unless_that_fails_validation() {
    let spec = pinned(Spec::shaped("deployment_volume")).auto().annotate("reroll/validate", "config: *.json");
    let spec = spec.annotate("reroll/debounce", "1h").source(config_map("config", &json!({"a": "1", "x.json": "{}"})));
    let app = spec.deploy();
    app.set("a", "2");
    change_the_template(&app, "2");
    app.expect_running("2");
    app.expect_rollouts(0);

    app.annotate("reroll/debounce", "1s");
    app.patch("configmap/config", &json!({"data": {"a": "3", "x.json": "{"}}));
    app.expect_event("ConfigInvalid", &["x.json"]);
    change_the_template(&app, "3");
    expect_held(&app, "2", "config_invalid");
    app.set("x.json", "[]");
    app.expect_rollouts(1);
    app.expect_running("3");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_template_that_comes_back_brings_its_config_only_by_an_undo() {
    let app = pinned(Spec::new()).annotate("reroll/debounce", "4s").prepare();
    let apply = |version: &str, value: &str| {
        let mut workload = app.workload.clone();
        workload["spec"]["template"]["metadata"]["labels"]["version"] = version.into();
        app.kubectl(&["apply", "-f", "-"], &[config_map("config", &json!({"a": value})), workload]);
    };
    apply("1", "1");
    app.settle();
    apply("2", "2");
    app.expect_running("2");
    app.expect_rollouts(0);
    rollout(&app, "undo");
    expect_held(&app, "1", "taken_back");

    apply("2", "2");
    app.expect_running("2");
    app.expect_rollouts(0);
    apply("1", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_ignored_key_reaches_the_files_and_a_workload_at_zero_starts_on_the_live_config() {
    let app = pinned(Spec::shaped("deployment_volume")).auto().annotate("reroll/ignore", "config: a").deploy();
    let pod = app.pod();
    assert!(is_pinned(&pod));
    app.set("a", "2");
    until("the copy follows", || ensure(copies(&app, "configmap")[0]["data"]["a"] == "2", "it does not"));
    pod.refresh_volumes_until("app", "2");
    app.expect_rollouts(0);

    app.annotate("reroll/ignore", "config: other");
    app.expect_rollouts(1);
    app.scale(0);
    until("the copy is idle", || ensure(json!(copies(&app, "configmap")).to_string().contains("isIdle"), "it is not"));
    app.set("a", "3");
    app.scale(1);
    app.expect_running("3");
    app.expect_rollouts(1);
    assert_eq!(report(&app)["pins"], json!([{"source": "configmap/config", "notPinned": null, "unpinnedPods": []}]));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_copy_follows_its_source_once_the_action_restarts_nothing() {
    let app = pinned(Spec::shaped("deployment_volume")).deploy();
    app.annotate("reroll/action", "report");
    app.set("a", "2");
    until("the copy has the edit", || ensure(copies(&app, "configmap")[0]["data"]["a"] == "2", "it has not"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn only_a_forced_restart_gets_an_invalid_config() {
    let source = config_map("config", &json!({"a": "1", "b": "1"}));
    let app = pinned(Spec::new()).source(source).annotate("reroll/validate", "config: b.json").deploy();
    app.patch("configmap/config", &json!({"data": {"a": "2", "b.json": "{"}}));
    let restart = |more: &[&str]| status::reroll(&[&["restart", "-n", &app.name, "deployment/app"], more].concat());
    status::expect(restart(&[]), 1, &["is not restarted", "b.json", "--force"]);
    status::expect(restart(&["--force"]), 0, &["is restarting"]);
    app.expect_running("2");
}
