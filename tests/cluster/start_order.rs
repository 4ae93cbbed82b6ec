//! The sidecar's `postStart` hook holds the application until this run of the sidecar has its baseline.

use std::time::{Duration, Instant};

use crate::harness::{App, Spec, ensure, json, until};

/// The hook gives up after 8 s, and start times are in whole seconds.
const SECONDS_IF_HELD_TO_THE_END: i64 = 7;

fn seconds_held(app: &App) -> i64 {
    let pod = app.ready().remove(0);
    pod.started_at("app").unwrap() - pod.started_at("reroll").unwrap()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_leftover_ready_file_does_not_get_the_application_past_a_native_sidecar() {
    // This sidecar never finds the API server, so it never has a baseline.
    let mut app = Spec::shaped("deployment_env_native").sidecar_env("KUBERNETES_SERVICE_PORT", "none").prepare();
    let earlier_run = json!({
        "name": "earlier-run",
        "image": "busybox:test",
        "command": ["touch", "/state/ready"],
        "volumeMounts": [{"name": "reroll-state", "mountPath": "/state"}],
    });
    app.workload["spec"]["template"]["spec"]["initContainers"].as_array_mut().unwrap().insert(0, earlier_run);
    app.install();
    let held = seconds_held(&app);
    assert!(held >= SECONDS_IF_HELD_TO_THE_END, "held for {held} s");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_hook_of_a_native_sidecar_with_a_baseline_returns_before_its_deadline() {
    let app = Spec::shaped("deployment_env_native").deploy();
    let pod = app.pod();
    // A busy machine can make any one try slow, but only a broken hook makes them all run to the deadline.
    until("the hook returns early", || {
        let began = Instant::now();
        app.kubectl(&["exec", pod.name(), "-c", "reroll", "--", "/reroll", "wait"], &[]);
        ensure(began.elapsed() < Duration::from_secs(8), "it ran to its deadline")
    });
}
