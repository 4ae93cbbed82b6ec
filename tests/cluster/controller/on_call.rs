//! `reroll suspend`, `resume`, `restart`, and the `history` of a namespace.

use super::{Own, deploy_together, uids};
use crate::{
    harness::{App, Spec, Value, items, json, next_second, text},
    status::{expect, reroll},
};

/// What happened in the namespace, such as `deploy rollout`.
fn actions(app: &App, more: &[&str]) -> String {
    let (_, printed) = reroll(&[&["history", "-n", &app.name, "-o", "json"], more].concat());
    let timeline: Value = serde_json::from_str(&printed).expect(&printed);
    items(&timeline["entries"]).iter().map(|entry| text(&entry["action"])).collect::<Vec<_>>().join(" ")
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_suspended_cluster_stays_so_under_a_new_leader_and_thaws_within_the_cap() {
    let controller = Own::installed(json!({"maxRollouts": 1}));
    let slow = || controller.spec().workload(json!({"minReadySeconds": 3})).prepare();
    let apps = [&slow(), &slow()];
    deploy_together(&apps);
    // Other tests' sidecars decide the exit code.
    let (_, printed) = controller.reroll(&["suspend", "-A", "--reason", "incident \"42\""]);
    assert!(
        printed.starts_with("The cluster is suspended (incident \"42\").") && !printed.contains("the controller"),
        "{printed}"
    );
    apps[0].set("a", "2");
    apps[0].expect_event("ChangeDeferred", &["until the cluster is resumed", "incident"]);
    controller.while_down(|| apps[1].set("a", "2"));
    apps[1].expect_event("ChangeDeferred", &["until the cluster is resumed"]);
    let (_, status) = controller.reroll(&["status", "-n", &apps[0].name]);
    assert!(status.starts_with("The cluster is suspended (incident"), "{status}");
    assert_eq!(apps.map(|app| app.rollouts()), [0, 0]);

    assert!(controller.reroll(&["resume", "-A"]).1.starts_with("The cluster is resumed."));
    for app in apps {
        app.expect_rollouts(1);
    }
    let [first, second] = apps.map(|app| app.rollout_times()[0]);
    assert!(first.duration_since(second).abs().as_secs() >= 3, "{first} and {second}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_namespace_is_suspended_until_a_time_and_its_sidecars_are_named() {
    let controller = Own::new();
    let app = controller.spec().annotate("reroll/suspend", "false").prepare();
    controller.install(json!({"scope": {"namespaceSelector": "", "namespaces": [app.name]}}));
    deploy_together(&[&app]);
    let labels = json!({"app": "injected"});
    let no_pods =
        json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    Spec::new().named("injected").workload(no_pods).install_beside(&app);

    let suspend = |more: &[&str]| controller.reroll(&[&["suspend", "-n", &app.name], more].concat());
    expect(suspend(&[]), 1, &["is suspended.", "deployment/injected has a sidecar"]);
    app.set("a", "2");
    app.expect_event("ChangeDeferred", &["until the namespace is resumed"]);
    expect(
        controller.reroll(&["status", "-n", &app.name]),
        0,
        &["does not hold the workloads with a sidecar", "/injected"],
    );
    expect(suspend(&["deployment/injected", "deployment/none"]), 2, &["deployment/none"]);
    expect(suspend(&["deployment/injected"]), 0, &["deployment/injected"]);
    expect(suspend(&["--for", "5s"]), 0, &["was suspended for longer already"]);
    let soon = format!("{:.0}", jiff::Timestamp::now() + jiff::SignedDuration::from_secs(8));
    let namespace =
        app.patch(&format!("namespace/{}", app.name), &json!({"metadata": {"annotations": {"reroll/suspend": soon}}}));
    app.expect_rollouts(1);
    assert!(app.rollout_times()[0] >= text(&namespace["metadata"]["annotations"]["reroll/suspend"]).parse().unwrap());
    expect(controller.reroll(&["resume", "-n", &app.name]), 0, &["Still in force: deployment/injected"]);
}

in_shapes!(a_restart_goes_past_a_suspension: statefulset_volume, deployment_env_controller);
fn a_restart_goes_past_a_suspension(spec: Spec) {
    let app = spec.deploy();
    let run = |command: &[&str]| reroll(&[command, &["-n", &app.name]].concat());
    expect(run(&["suspend", &app.reference(), "--reason", "incident"]), 0, &[]);
    expect(run(&["restart", "--stale"]), 0, &["No workload is stale"]);
    app.set("a", "2");
    let pods = uids(&app);
    expect(run(&["restart", "--stale", "--dry-run"]), 0, &["would be restarted"]);
    assert_eq!(
        (uids(&app), &app.live()["spec"]["template"]["metadata"]["annotations"]["kubectl.kubernetes.io/restartedAt"]),
        (pods, &Value::Null)
    );
    expect(run(&["restart", "--stale"]), 0, &["has the live config"]);
    assert_eq!(app.pod().readings().unwrap(), ["2"]);
    expect(run(&["resume", &app.reference()]), 0, &["is resumed"]);
    app.expect_rollouts(0);

    next_second();
    let since = jiff::Timestamp::now().strftime("%FT%TZ").to_string();
    app.set("a", "3");
    app.expect_rollouts(1);
    app.annotate("reroll/suspend", "true");
    app.kubectl(&["rollout", "undo", &app.reference()], &[]);
    crate::harness::until("the undo shows", || {
        let found = actions(&app, &["configmap/config", "--since", &since]);
        crate::harness::ensure(found.starts_with("rollout undo"), found)
    });
    assert!(actions(&app, &[]).starts_with("deploy restart rollout undo"));
    assert_eq!(actions(&app, &["configmap/conf"]), "");
    expect(run(&["history", &app.reference()]), 0, &["by a person or a deploy tool"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_stale_are_restarted_until_one_fails_and_not_while_nobody_can_tell() {
    let controller = Own::installed(json!({}));
    let app = controller.spec().annotate("reroll/action", "report").crashing_after(0).breakable().deploy();
    let labels = json!({"app": "next"});
    let next = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}});
    controller.spec().named("next").annotate("reroll/action", "report").workload(next).install_beside(&app);
    let restart = || controller.reroll(&["restart", "--stale", "-n", &app.name, "--max-rollouts", "1"]);
    expect(controller.reroll(&["status", "-n", &app.name, "--wait"]), 0, &[]);
    controller.while_down(|| expect(restart(), 1, &["is not restarted: cannot tell", "is down"]));
    app.set("a", "2");
    expect(controller.reroll(&["restart", "-n", &app.name, "deployment/app", "deployment/next"]), 0, &[]);
    expect(restart(), 0, &["No workload is stale"]);
    expect(controller.reroll(&["status", "-n", &app.name, "--wait"]), 0, &[]);
    app.set("a", "fatal");
    expect(restart(), 1, &["deployment/app in", "keeps exiting", "stopped there, with 1 of 2 left"]);
    assert_eq!(app.get("deployment/next")["metadata"]["generation"], 2);
}

in_shapes!(evictions_are_in_the_history_and_a_restart_evicts_too: statefulset_env_controller);
fn evictions_are_in_the_history_and_a_restart_evicts_too(spec: Spec) {
    let app = spec.replicas(2).annotate("reroll/action", "evict").annotate("reroll/settle", "0s").deploy();
    app.set("a", "2");
    app.expect_running("2");
    assert_eq!(actions(&app, &["configmap/config"]), "eviction");
    expect(reroll(&["history", "-n", &app.name, "statefulset/app"]), 0, &["configmap/config changed: a", "Evicting"]);
    let pods = uids(&app);
    expect(
        reroll(&["restart", "-n", &app.name, "statefulset/app", "--wait"]),
        0,
        &["pod/app-0 is evicted", "pod/app-1"],
    );
    assert!(uids(&app).iter().all(|uid| !pods.contains(uid)) && app.live()["metadata"]["generation"] == 1);
}
