//! A container that keeps crashing: when that is reported, and when its fix is worth a rollout.

use serde_json::Value;

use super::*;
use crate::workload::WorkloadStatus;

/// The container has exited for the `crashes`th time at that second, after a run of 1 s.
fn crash(sidecar: &mut Sidecar, crashes: u32, second: u64) -> Step {
    let Observation::Pod(Some(mut pod)) = sidecar.fixture.pod(at(0), None, false) else { unreachable!() };
    let exit = json!({"terminated": {"startedAt": at(second - 1), "finishedAt": at(second), "exitCode": 1}});
    let status = json!({"name": "app", "restartCount": crashes - 1, "state": {"waiting": {}}, "lastState": exit});
    pod.status.container_statuses.push(serde_json::from_value(status).unwrap());
    sidecar.reconciler.observe(Observation::Pod(Some(pod)), at(second));
    sidecar.reconciler.step(at(second))
}

fn from_a_rollout(base: &Value) -> Sidecar {
    let change = json!({"time": at(0), "keys": ["configmap/config:a"], "base": base}).to_string();
    Sidecar::running(Fixture { stamp: Some((checksum_of("1"), change)), ..Fixture::new(&QUICK) })
}

#[test]
fn only_crashes_since_the_start_and_with_the_same_template_are_put_down_to_the_rollout() {
    let is_reported =
        |base: &Value, crashes, second| crash(&mut from_a_rollout(base), crashes, second).rollout_has_failed();
    let [same, other] = [Digest::default(), Digest::of("image")].map(|it| json!({"revision": "1", "template": it}));
    assert!(is_reported(&same, 2, 10) && is_reported(&Value::Null, 2, 10));
    assert!(is_reported(&same, 290, 86_400), "a crash loop that has lasted a day");
    assert!(!is_reported(&same, 1, 5), "many programs succeed on their second try");
    assert!(!is_reported(&same, 3, 3600), "it worked for an hour first");
    assert!(!is_reported(&other, 2, 10), "the image has changed since");
    assert!(!crash(&mut Sidecar::with(&[]), 2, 10).rollout_has_failed(), "no rollout created it");
}

#[test]
fn the_fix_for_a_long_back_off_gets_a_rollout_unless_that_would_replace_ready_pods_for_nothing() {
    let rolls = |crashes, (replicas, updated_replicas, ready_replicas)| {
        let mut sidecar = Sidecar::with(&[]);
        let Observation::Workload(name, Some(mut workload)) = sidecar.fixture.workload(1, 1, Digest::default()) else {
            unreachable!()
        };
        let status = serde_json::json!({"replicas": replicas, "updatedReplicas": updated_replicas, "readyReplicas": ready_replicas});
        workload.status = serde_json::from_value::<WorkloadStatus>(status).unwrap();
        sidecar.reconciler.observe(Observation::Workload(name, Some(workload)), at(5));
        crash(&mut sidecar, crashes, 50);
        sidecar.edit("2", 60).assessments().next().unwrap().decision.roll
    };
    let (alone, beside_old_pods, beside_healthy_siblings) = ((1, 1, 0), (4, 1, 3), (3, 3, 2));
    assert_eq!([alone, beside_old_pods, beside_healthy_siblings].map(|pods| rolls(3, pods)), [true, true, false]);
    assert!(!rolls(2, alone), "the kubelet starts it again in a moment");
}
