//! Pods that come and go, and edits that land while they do.

use crate::harness::{Folder, Spec, ensure, json, until};

in_both_forms!(a_native_install_in_one_apply_rolls_nothing);
fn a_native_install_in_one_apply_rolls_nothing() {
    let app = Spec::shaped("deployment_env_native").prepare();
    app.kubectl(&["apply", "-f", "-"], &[vec![app.workload.clone()], app.rbac.clone(), app.sources.clone()].concat());
    app.expect_rollouts(0);
}

in_shapes!(a_deleted_pod_rolls_nothing + daemonset_env_controller);
fn a_deleted_pod_rolls_nothing(spec: Spec) {
    let app = spec.deploy();
    let first = app.pod();
    app.delete("pod");
    app.expect_rollouts(0);
    assert_ne!(app.pod().uid(), first.uid());
}

in_shapes!(scaling_rolls_nothing_even_after_an_edit_at_zero:
    deployment_env, deployment_volume_plain, statefulset_volume, deployment_env_controller,
);
fn scaling_rolls_nothing_even_after_an_edit_at_zero(spec: Spec) {
    let app = spec.deploy();
    app.scale(2);
    app.expect_rollouts(0);

    app.scale(0);
    app.settle();
    app.set("a", "2");
    app.let_edits_age();
    app.scale(1);
    app.expect_rollouts(0);
    app.expect_running("2");
}

in_shapes!(an_edit_and_a_deletion_of_the_only_pod_roll_nothing + deployment_env_controller);
fn an_edit_and_a_deletion_of_the_only_pod_roll_nothing(spec: Spec) {
    let app = spec.annotate("reroll/debounce", "5s").deploy();
    app.set("a", "2");
    app.let_edits_age();
    app.delete("pod");
    app.expect_rollouts(0);
    app.expect_running("2");
}

in_shapes!(edits_while_the_only_pod_restarts_end_with_the_last:
    deployment_env, deployment_volume_plain, statefulset_volume, daemonset_env_plain, deployment_env_controller,
);
fn edits_while_the_only_pod_restarts_end_with_the_last(spec: Spec) {
    let app = spec.deploy();
    let first = app.pod();
    app.delete("pod");
    let mut value = 1;
    until("the next pod has started", || {
        value += 1;
        app.set("a", &value.to_string());
        ensure(app.pods().iter().any(|pod| pod.uid() != first.uid() && pod.started_at("app").is_some()), "it has not")
    });
    app.expect_running(&value.to_string());
    app.settle();
}

/// Adds an init container that reads `config`, or not, and then waits for `/gate/open`.
fn with_slow_init(spec: Spec, gate: &Folder, reads_config: bool) -> Spec {
    let sources = if reads_config { json!([{"configMapRef": {"name": "config"}}]) } else { json!([]) };
    spec.pod(json!({"volumes": [gate.volume("gate")], "initContainers": [{
        "name": "slow",
        "image": "busybox:test",
        "command": ["sh", "-c", "echo init=$a; until [ -e /gate/open ]; do sleep 1; done"],
        "envFrom": sources,
        "volumeMounts": [{"name": "gate", "mountPath": "/gate"}],
    }]}))
}

in_shapes!(an_edit_during_a_slow_init_container_reaches_the_application + deployment_volume_controller);
fn an_edit_during_a_slow_init_container_reaches_the_application(spec: Spec) {
    let gate = Folder::new();
    let app = with_slow_init(spec, &gate, false).prepare();
    app.install();
    until("the init container runs", || app.pod().started_at("slow").ok_or("it does not".into()));
    app.set("a", "2");
    gate.write("open", "");
    app.expect_running("2");
    app.settle();
}

in_shapes!(an_init_container_that_read_the_old_value_is_run_again: deployment_env_native, deployment_env_controller);
fn an_init_container_that_read_the_old_value_is_run_again(spec: Spec) {
    let gate = Folder::new();
    let app = with_slow_init(spec, &gate, true).prepare();
    app.install();
    until("the init container has read a=1", || ensure(app.pod().logs("slow")? == "init=1\n", "it has not"));
    app.set("a", "2");
    gate.write("open", "");
    app.expect_rollouts(1);
    assert_eq!(app.pod().logs("slow").unwrap(), "init=2\n");
}

in_shapes!(a_required_source_created_after_the_pod_rolls_nothing:
    deployment_env_native, statefulset_volume_native, deployment_env_controller,
);
fn a_required_source_created_after_the_pod_rolls_nothing(spec: Spec) {
    let app = spec.prepare();
    app.apply_all(&app.rbac);
    app.apply(&app.workload);
    until("the kubelet misses the source", || {
        ensure(app.get("event").to_string().contains(r#"configmap \"config\" not found"#), "it has not said so")
    });
    app.apply_all(&app.sources);
    app.expect_rollouts(0);
    app.expect_running("1");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn sigterm_ends_the_sidecar_cleanly() {
    let app = Spec::new().deploy();
    let pod = app.pod();
    rustix::process::kill_process(pod.pid("reroll"), rustix::process::Signal::TERM).unwrap();
    let code = until("the sidecar has ended", || {
        pod.refreshed().status("reroll")["lastState"]["terminated"]["exitCode"].as_i64().ok_or("it has not".into())
    });
    assert_eq!(code, 0);
}

in_shapes!(a_late_source_rolls_nothing_for_keys_that_the_pod_does_not_name: deployment_native, deployment_controller);
fn a_late_source_rolls_nothing_for_keys_that_the_pod_does_not_name(spec: Spec) {
    let only_a = json!({"env": [{"name": "a", "valueFrom": {"configMapKeyRef": {"name": "config", "key": "a"}}}]});
    let app = spec.container(only_a).prepare();
    app.apply_all(&app.rbac);
    app.apply(&app.workload);
    app.expect_event("Watching", &[]);
    app.apply_all(&app.sources);
    app.expect_rollouts(0);
}
