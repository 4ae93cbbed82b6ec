//! Pods keep their baseline file through an upgrade of the sidecar's image, so 0.1.0's must open for ever.

use super::*;
use crate::policy::form::Form;

const RELEASED: &str = include_str!("../../../tests/data/baseline-v1.json");

#[test]
fn a_version_1_baseline_still_knows_what_the_pod_started_with() {
    let reopened = || Sidecar::new(Fixture::new(&QUICK), serde_json::from_str(RELEASED).unwrap());
    assert_eq!(reopened().see("1", 50, 600, Some(Time::EPOCH)).stale_since(), None);
    assert_eq!(reopened().see("3", 50, 600, Some(Time::EPOCH)).stale_since(), Some(at(10)));
}

#[test]
fn an_upgrade_keeps_the_reload_that_the_first_release_recorded_for_the_whole_pod() {
    let mut stored: serde_json::Value = serde_json::from_str(RELEASED).unwrap();
    stored["baseline"]["reloaded"] = json!({"from": at(20), "to": at(21)});
    let fixture = Fixture { env: false, ..Fixture::new(&[&QUICK[..], &HTTP[..]].concat()) };
    let mut upgraded = Sidecar::new(fixture, serde_json::from_value(stored).unwrap());
    let step = upgraded.see("2", 10, 600, Some(Time::EPOCH));
    assert_eq!((step.stale_since(), step.orders), (None, vec![]));
    assert!(matches!(command(&upgraded.edit("3", 700)), Some(Command::Reload(..))));
}

#[test]
fn an_upgrade_casts_no_new_doubt_on_a_start_that_0_1_0_accepted() {
    // The edit came at second 10. The container started at second 30, and nothing shows when it was prepared.
    let is_stale = |stored: &str| {
        let fixture = Fixture::new(&QUICK);
        let mut reconciler =
            SidecarReconciler::new(serde_json::from_str(stored).unwrap(), &PROFILES, Form::Sidecar, Duration::MAX);
        let pod = fixture.pod(at(0), Some(at(30)), false);
        for observation in [pod, Fixture::origin(Digest::default()), fixture.workload(1, 1, Digest::default())] {
            reconciler.observe(observation, at(600));
        }
        Sidecar { reconciler, fixture }.see("2", 10, 600, Some(Time::EPOCH)).stale_since().is_some()
    };
    let released = RELEASED;
    let starts = r#""starts": {"containers": {}, "preparations": [], "is_migrating": false}, "salt""#;
    assert_eq!([is_stale(released), is_stale(&released.replacen(r#""salt""#, starts, 1))], [false, true]);
}

#[test]
fn an_upgrade_does_not_make_a_second_container_stale_for_what_the_first_release_let_pass() {
    // The edit came at second 10, and `app` restarted onto it. `other` has run since second 3.
    let is_stale = |was_pending: bool| {
        let mut memory: Memory = serde_json::from_str(RELEASED).unwrap();
        memory.pending.take_if(|_| !was_pending);
        let fixture = Fixture::new(&QUICK);
        let Observation::Pod(Some(mut pod)) = fixture.pod(at(0), Some(at(30)), false) else { unreachable!() };
        pod.spec.containers.push(serde_json::from_value(json!({"name": "other"})).unwrap());
        pod.status.container_statuses.push(ContainerStatus::running("other", at(3)));
        let Observation::Workload(name, Some(mut workload)) = fixture.workload(1, 1, Digest::default()) else {
            unreachable!()
        };
        workload.spec.template.template.spec = pod.spec.clone();
        let mut reconciler = SidecarReconciler::new(memory, &PROFILES, Form::Sidecar, Duration::MAX);
        let workload = Observation::Workload(name, Some(workload));
        for observation in [Observation::Pod(Some(pod)), Fixture::origin(Digest::default()), workload] {
            reconciler.observe(observation, at(600));
        }
        Sidecar { reconciler, fixture }.see("2", 10, 600, Some(Time::EPOCH)).stale_since().is_some()
    };
    assert_eq!([is_stale(false), is_stale(true)], [false, true]);
}
