//! Pods that lose their owner, or get a new one.

use crate::harness::{App, Spec, ensure, items, json, programs, until};

fn orphan(app: &App) {
    app.kubectl(&["delete", &app.reference(), "--cascade=orphan"], &[]);
}

/// Creates the workload again as `name`, with the permissions that `inject` gives it under that name.
fn adopt(app: &mut App, name: &str) {
    app.workload["metadata"]["name"] = name.into();
    if !app.rbac.is_empty() {
        let mut rbac = programs::inject(std::slice::from_ref(&app.workload), &[]);
        rbac.retain(|object| object["kind"] != app.workload["kind"]);
        app.apply_all(&rbac);
    }
    app.apply(&app.workload);
}

fn follows_the_new_owner(app: &mut App, name: &str) {
    let pod = until("the orphan has started", || {
        let pod = app.pod();
        ensure(pod.is_ready() && pod.start_is_past(), "it has not").map(|()| pod)
    });
    adopt(app, name);
    app.expect_rollouts(0);
    assert_eq!(app.pod().uid(), pod.uid());

    app.set("a", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
}

/// The Deployment is gone, and its ReplicaSet has made a new pod.
fn with_a_pod_born_an_orphan() -> App {
    let app = Spec::new().deploy();
    orphan(&app);
    app.delete("pod");
    app
}

in_both_forms!(a_pod_that_starts_as_an_orphan_follows_the_deployment_that_adopts_it);
fn a_pod_that_starts_as_an_orphan_follows_the_deployment_that_adopts_it() {
    follows_the_new_owner(&mut with_a_pod_born_an_orphan(), "app");
}

in_both_forms!(a_pod_that_starts_as_an_orphan_follows_a_deployment_of_another_name);
fn a_pod_that_starts_as_an_orphan_follows_a_deployment_of_another_name() {
    follows_the_new_owner(&mut with_a_pod_born_an_orphan(), "renamed");
}

in_shapes!(a_sidecar_that_restarts_in_an_orphan_follows_the_new_owner: statefulset_env);
fn a_sidecar_that_restarts_in_an_orphan_follows_the_new_owner(spec: Spec) {
    let mut app = spec.deploy();
    orphan(&app);
    app.pod().crash("reroll", || ());
    follows_the_new_owner(&mut app, "app");
}

in_shapes!(a_running_sidecar_follows_each_new_owner: deployment_env, statefulset_env, deployment_env_controller);
fn a_running_sidecar_follows_each_new_owner(spec: Spec) {
    let mut app = spec.deploy();
    // A StatefulSet adopts only pods that bear its name.
    let names = if app.workload["kind"] == "StatefulSet" { ["app", "app"] } else { ["second", "third"] };
    let pod = app.pod();
    orphan(&app);
    adopt(&mut app, names[0]);
    app.expect_rollouts(0);
    assert_eq!(app.pod().uid(), pod.uid());

    // An edit that finds no owner waits for the next.
    orphan(&app);
    app.set("a", "2");
    adopt(&mut app, names[1]);
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_shapes!(a_stale_pod_that_is_relabelled_out_of_its_workload_does_nothing:
    deployment_env, daemonset_env, deployment_env_controller,
);
fn a_stale_pod_that_is_relabelled_out_of_its_workload_does_nothing(spec: Spec) {
    let app = spec.annotate("reroll/suspend", "true").deploy();
    let pod = app.pod();
    app.set("a", "2");
    app.expect_stale();
    app.patch(&format!("pod/{}", pod.name()), &json!({"metadata": {"labels": {"app": "set-aside"}}}));
    until("the pod is released and replaced", || {
        let is_released = items(&pod.refreshed().0["metadata"]["ownerReferences"]).is_empty();
        let is_replaced = app.pods().iter().any(|other| other.uid() != pod.uid() && other.is_ready());
        ensure(is_released && is_replaced, "it is not")
    });
    app.annotate("reroll/suspend", None);
    app.expect_no_rollout_beyond(0);
}
