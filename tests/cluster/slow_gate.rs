//! argocd-cm is edited while an earlier version is still being checked.

use std::fs;

use rustix::process::{Pid, Signal, kill_process, test_kill_process};

use crate::harness::{Spec, config_map, ensure, json, until};

const HEALTH: &str = "resource.customizations.health.example.com_Widget";
const EXCLUSIONS: &str = "resource.exclusions";

fn child_of(parent: Pid) -> Option<Pid> {
    let line = format!("\nPPid:\t{}\n", parent.as_raw_nonzero());
    let is_child = |pid: &i32| fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|it| it.contains(&line));
    let mut pids = fs::read_dir("/proc").unwrap().flatten().filter_map(|it| it.file_name().to_str()?.parse().ok());
    Pid::from_raw(pids.find(is_child)?)
}

fn bytes_read_by(process: Pid) -> Option<usize> {
    let counters = fs::read_to_string(format!("/proc/{}/io", process.as_raw_nonzero())).ok()?;
    counters.lines().find_map(|line| line.strip_prefix("rchar: "))?.parse().ok()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_fatal_edit_during_a_slow_check_of_a_clean_version_is_held() {
    let mut source = config_map("argocd-cm", &json!({}));
    source["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "argocd"});
    let app = Spec::shaped("deployment")
        .without_annotation("reroll/watch")
        .annotate("reroll/profile", "argocd-application-controller")
        .source(source)
        .with_cpu()
        .deploy();
    let sidecar = app.pod().pid("reroll");

    // Lua takes seconds to compile this. Stopping the child makes the check as slow on any machine.
    let slow = format!("return a{}", " or a".repeat(190_000));
    app.patch("configmap/argocd-cm", &json!({"data": {HEALTH: slow}}));
    let child = until("the child has read the slow value", || {
        let child = child_of(sidecar).ok_or("there is no child")?;
        ensure(bytes_read_by(child) > Some(slow.len()), "it has not").map(|()| child)
    });
    kill_process(child, Signal::STOP).unwrap();
    // This version is large too, so that an outdated verdict would have time to start a rollout while it is read.
    let quick = format!("return {{}} -- {}", "x".repeat(900_000));
    app.patch("configmap/argocd-cm", &json!({"data": {HEALTH: quick, EXCLUSIONS: "- kinds: [Lease"}}));

    app.expect_event("ConfigInvalid", &[EXCLUSIONS]);
    until("the first child is gone", || ensure(test_kill_process(child).is_err(), "it is not"));
    app.expect_no_rollout_beyond(0);
    assert!(app.events("ConfigSuspect").is_empty(), "the outdated check ran until it timed out");

    app.patch("configmap/argocd-cm", &json!({"data": {EXCLUSIONS: null}}));
    app.expect_rollouts(1);
}
