//! A newer sidecar under the Role that an earlier release wrote.

use crate::harness::{Spec, Value, json};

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
