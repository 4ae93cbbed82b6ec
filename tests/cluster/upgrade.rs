//! A newer sidecar under the Role that an earlier release wrote.

use std::process::Command;

use crate::harness::{Spec, Value, ensure, json, programs, until};

/// What release 0.1.0 granted a Deployment that only reloads in place. It has no `patch`.
fn released_rules(config_maps: &[&str]) -> Value {
    let read = ["get", "list", "watch"];
    json!([
        {"apiGroups": [""], "resources": ["configmaps"], "resourceNames": config_maps, "verbs": read},
        {"apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": ["app"], "verbs": read},
        {"apiGroups": ["apps"], "resources": ["replicasets"], "verbs": ["get"]},
        {"apiGroups": [""], "resources": ["pods"], "verbs": read},
        {"apiGroups": [""], "resources": ["events"], "verbs": ["create"]},
    ])
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn without_permission_to_roll_the_reload_still_happens_and_the_rest_is_reported() {
    let mut app = Spec::shaped("deployment_volume")
        .auto()
        .signalled()
        .another_container("second", "sh")
        .pod(json!({"securityContext": {"runAsUser": 1000}}))
        .prepare();
    let role = app.rbac.iter_mut().find(|object| object["kind"] == "Role").unwrap();
    role["rules"] = released_rules(&["config", "second"]);
    app.install();
    let pod = &app.settle()[0];

    app.set_in("second", "a", "2");
    app.set("a", "2");
    pod.refresh_volumes_until("app", "2");
    pod.expect_readings("app", &["1", "2"]);
    app.expect_event("AccessDenied", &["patch"]);
    app.expect_no_rollout_beyond(0);
    app.expect_stale();
    pod.expect_readings("app", &["1", "2"]);
    pod.expect_readings("second", &["1"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn without_a_lease_in_the_role_the_replicas_reload_at_once_and_take_turns_once_they_have_it() {
    let app = Spec::shaped("deployment_volume").signalled().annotate("reroll/settle", "10m").replicas(2).prepare();
    let mut role = app.rbac.iter().find(|object| object["kind"] == "Role").unwrap().clone();
    role["rules"] = released_rules(&["config"]);
    app.apply_all(&[&app.sources[..], &app.rbac, &[role, app.workload.clone()]].concat());
    let pods = app.settle();
    let set = |value: &str| {
        app.set("a", value);
        for pod in &pods {
            pod.refresh_volumes_until("app", value);
        }
    };
    set("2");
    app.expect_running("2");
    app.expect_one_event("AccessDenied", &["All replicas reloaded at once", "lease/reroll-deployment-app"]);
    let status = programs::stdout(Command::new(programs::REROLL).args(["status", "-n", &app.name]), "");
    assert!(status.contains(": current"), "{status}");

    app.apply_all(&app.rbac);
    set("3");
    let waiting = until("one replica has reloaded", || {
        let waiting: Vec<_> = pods.iter().filter(|pod| pod.readings().unwrap() == ["1", "2"]).collect();
        ensure(waiting.len() == 1, format!("{} have not", waiting.len())).map(|()| waiting[0])
    });
    waiting.expect_hold("turn");
}
