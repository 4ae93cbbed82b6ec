//! Pods whose owner reroll cannot roll, or that have none.

use crate::harness::{Spec, ensure, json, until};

in_shapes!(a_reload_works_under_any_owner: pod_volume, replicaset_volume);
fn a_reload_works_under_any_owner(spec: Spec) {
    let app = spec.signalled().annotate("reroll/fast-sync", "true").deploy();
    app.set("a", "2");
    app.expect_running("2");
    assert_eq!(app.expect_one_event("Reloaded", &["config"])["involvedObject"]["kind"], "Pod");
}

in_shapes!(a_rollout_that_cannot_be_had_gives_one_event:
    pod_env, replicaset_env, pod_env_controller, replicaset_env_controller,
);
fn a_rollout_that_cannot_be_had_gives_one_event(spec: Spec) {
    let app = spec.deploy();
    app.set("a", "2");
    app.expect_event("RolloutBlocked", &[]);
    app.expect_no_rollout_beyond(0);
    let about = if app.rbac.is_empty() { &app.workload["kind"] } else { &json!("Pod") };
    assert_eq!(app.expect_one_event("RolloutBlocked", &[])["involvedObject"]["kind"], *about);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_job_with_a_native_sidecar_is_reloaded_and_still_finishes() {
    let ends_at_reload = json!({"command": ["ash", "-c", "trap 'exit 0' HUP; sleep 600 & wait; exit 1"]});
    let spec = Spec::shaped("job_volume_native").pod(json!({"restartPolicy": "Never"})).container(ends_at_reload);
    let app = spec.signalled().annotate("reroll/fast-sync", "true").deploy();
    app.set("a", "2");
    until("the Job succeeds", || {
        let status = &app.live()["status"];
        ensure(status["succeeded"] == 1, status.to_string())
    });
}
