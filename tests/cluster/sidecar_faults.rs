//! The sidecar dies, loses its state, or is set up wrongly.

use std::fs;
use std::path::Path;

use crate::harness::{Spec, Value, json};

in_shapes!(a_change_while_the_sidecar_is_down_rolls_once_it_is_back);
fn a_change_while_the_sidecar_is_down_rolls_once_it_is_back(spec: Spec) {
    let app = spec.deploy();
    app.pod().crash("reroll", || app.set("a", "2"));
    app.expect_rollouts(1);
    app.expect_running("2");
}

fn lose(baseline: &Path) {
    fs::remove_file(baseline).unwrap();
}

fn cut_short(baseline: &Path) {
    let content = fs::read(baseline).unwrap();
    fs::write(baseline, &content[..content.len() / 2]).unwrap();
}

fn make_later_version(baseline: &Path) {
    let mut content: Value = serde_json::from_slice(&fs::read(baseline).unwrap()).unwrap();
    assert_eq!(content["version"], 1);
    content["version"] = 99.into();
    fs::write(baseline, content.to_string()).unwrap();
}

/// With no baseline to go by, only an edit since the pod began is a reason to roll.
fn is_unsure_after(damage: fn(&Path)) {
    let app = Spec::new().deploy();
    let pod = app.pod();
    pod.crash("reroll", || damage(&pod.baseline_file()));
    app.expect_rollouts(0);
    assert_eq!(app.pod().restarts("reroll"), 1);

    pod.crash("reroll", || {
        damage(&pod.baseline_file());
        app.set("a", "2");
    });
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_lost_baseline_rolls_only_after_an_edit() {
    is_unsure_after(lose);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_truncated_baseline_rolls_only_after_an_edit() {
    is_unsure_after(cut_short);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_baseline_of_a_later_version_rolls_only_after_an_edit() {
    is_unsure_after(make_later_version);
}

fn stays_ready_and_reports(spec: Spec, mistake: &str) {
    let app = spec.prepare();
    app.install();
    app.expect_event("SidecarFault", &[mistake]);
    assert_eq!(app.ready()[0].restarts("reroll"), 0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_unknown_flag_is_reported_and_the_pod_stays_ready() {
    stays_ready_and_reports(Spec::new().sidecar(json!({"args": ["run", "--no-such-flag"]})), "--no-such-flag");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_bad_value_in_the_environment_is_reported_and_the_pod_stays_ready() {
    stays_ready_and_reports(Spec::new().sidecar_env("REROLL_METRICS_PORT", "eighty"), "eighty");
}
