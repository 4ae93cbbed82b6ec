//! One watch is down while the others work. What is held stays held, and what is stale stays stale.

use crate::harness::{App, Fault, Proxy, Spec, Value, ensure, text, until};

#[derive(Clone, Copy)]
enum Outage {
    /// The Role no longer lets the sidecar read the workload.
    Denied,
    /// All connections drop, and every watch but the workload's comes back.
    Broken,
    /// The workload's watch stays open, and carries nothing.
    Frozen,
}

fn start_outage(outage: Outage, app: &App, proxy: &Proxy) {
    let plural = match text(&app.workload["kind"]) {
        "StatefulSet" => "statefulsets",
        "DaemonSet" => "daemonsets",
        _ => "deployments",
    };
    match outage {
        Outage::Denied => {
            app.deny_reading(plural);
            until_denied(app, proxy, plural);
        }
        Outage::Broken => {
            proxy.fail(Fault::Status(503), move |request| request.reads(plural));
            proxy.cut();
            proxy.expect_faults(1);
        }
        Outage::Frozen => proxy.freeze_watch_of(plural),
    }
}

/// A watch that is open goes on without its permission, so this cuts it.
fn until_denied(app: &App, proxy: &Proxy, plural: &str) {
    let is_denial = |entry: &Value| entry["objectRef"]["resource"] == plural && entry["responseStatus"]["code"] == 403;
    proxy.cut();
    until("the sidecar is denied", || ensure(app.requests().iter().any(is_denial), "it is not"));
}

/// A shape with a volume is reloaded, and one without is rolled.
fn is_held_by_a_suspension_during(outage: Outage, spec: Spec) {
    let proxy = Proxy::start();
    let reloads = spec.has_volumes();
    let app = if reloads { spec.signalled() } else { spec }.via(&proxy).deploy();
    let pod = app.pod();
    start_outage(outage, &app, &proxy);

    app.annotate("reroll/suspend", "true");
    app.set("a", "2");
    if reloads {
        pod.refresh_volumes_until("app", "2");
    }
    app.expect_no_rollout_for_a_while(0);
    assert_eq!(pod.readings().unwrap(), ["1"]);
    pod.expect_metric("reroll_stale", |stale| stale > 0.0);

    app.apply_all(&app.rbac);
    proxy.heal();
    proxy.cut();
    app.expect_event("ChangeDeferred", &["reroll/suspend"]);
    app.annotate("reroll/suspend", None);
    app.expect_running("2");
    app.expect_rollouts(usize::from(!reloads));
}

in_shapes!(a_suspension_holds_while_the_workload_is_denied: statefulset_env, deployment_volume);
fn a_suspension_holds_while_the_workload_is_denied(spec: Spec) {
    is_held_by_a_suspension_during(Outage::Denied, spec);
}

in_shapes!(a_suspension_holds_while_the_workloads_watch_is_broken: daemonset_env, statefulset_volume);
fn a_suspension_holds_while_the_workloads_watch_is_broken(spec: Spec) {
    is_held_by_a_suspension_during(Outage::Broken, spec);
}

in_shapes!(a_suspension_holds_while_the_workloads_watch_is_frozen: statefulset_env, daemonset_env, deployment_volume);
fn a_suspension_holds_while_the_workloads_watch_is_frozen(spec: Spec) {
    is_held_by_a_suspension_during(Outage::Frozen, spec);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_held_change_stays_stale_while_its_source_is_denied() {
    let proxy = Proxy::start();
    let app = Spec::new().annotate("reroll/suspend", "true").via(&proxy).deploy();
    let pod = app.pod();
    let assert_stale_once_denied = || {
        pod.expect_metric("reroll_failures_total", |failures| failures > 0.0);
        app.expect_no_rollout_for_a_while(0);
        assert_eq!(pod.metrics().unwrap().sum("reroll_stale"), Some(1.0));
    };
    app.set("a", "2");
    app.expect_stale();

    app.deny_reading("configmaps");
    until_denied(&app, &proxy, "configmaps");
    app.expect_event("AccessDenied", &["configmap/config"]);
    assert_stale_once_denied();
    pod.crash("reroll", || ());
    assert_stale_once_denied();

    app.apply_all(&app.rbac);
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    app.expect_running("2");
}
