//! Which rollouts count as failing. The time is always 10,000 s, and the progress deadline 600 s.

use super::*;
use crate::{
    commands::status::rollout::{
        FailureReason::{self, CannotCreate, CannotStart, Crashing, NeverReady, Stalled},
        LiveRollout,
    },
    workload::WorkloadKind::{DaemonSet, Deployment, StatefulSet},
};

pub const NOW: i64 = 10_000;

/// A workload that wants two pods and has two, of which `updated` have the revision `new`. It was last written at 1 s.
pub fn workload(kind: WorkloadKind, updated: u32) -> Value {
    let mut workload = json!({
        "kind": kind.kind(),
        "metadata": {
            "name": "app", "namespace": "ns", "generation": 2, "annotations": {"reroll/watch": "config"},
            "managedFields": [{"time": at(1)}],
        },
        "spec": {"replicas": 2, "template": {"spec": {"containers": [{"name": "app"}, {"name": "reroll"}]}}},
        "status": {"observedGeneration": 2, "replicas": 2, "updatedReplicas": updated, "updateRevision": "new"},
    });
    if kind == DaemonSet {
        workload["spec"]["replicas"].take();
        workload["status"] = json!({
            "observedGeneration": 2, "desiredNumberScheduled": 2, "currentNumberScheduled": 2,
            "updatedNumberScheduled": updated,
        });
    }
    workload
}

/// A pod that has never been Ready. `container` is the status of its only container.
pub fn unready(revision: &str, created: i64, mut container: Value) -> Value {
    container["name"] = "app".into();
    let ready = json!({"type": "Ready", "status": "False", "lastTransitionTime": at(created), "message": "probe"});
    json!({
        "metadata": {"name": revision, "creationTimestamp": at(created), "labels": {"controller-revision-hash": revision}},
        "status": {"conditions": [ready], "containerStatuses": [container]},
    })
}

pub fn waiting(reason: &str) -> Value {
    let mut status = json!({"state": {"waiting": {"reason": reason}}});
    if reason == "CrashLoopBackOff" {
        (status["restartCount"], status["lastState"]) = (1.into(), json!({"terminated": {"exitCode": 1}}));
    }
    status
}

pub fn live(workload: &Value) -> LiveWorkload {
    let kind = WorkloadKind::of("apps/v1", workload["kind"].as_str().unwrap()).unwrap();
    LiveWorkload::read(kind, workload.clone()).unwrap()
}

fn reasons(workload: &Value, pods: &[Value], events: &[WorkloadEvent]) -> Vec<FailureReason> {
    let pods: Vec<Pod> = pods.iter().cloned().map(pod).collect();
    let failures = LiveRollout {
        workload: &live(workload),
        pods: &pods,
        events,
        templates: &[],
        is_reported_stalled: false,
        now: at(NOW),
    }
    .failures();
    failures.iter().map(|failure| failure.reason).collect()
}

#[test]
fn a_new_pod_fails_only_once_it_shows_an_error_or_passes_the_deadline() {
    let exit =
        |ran: i64| json!({"terminated": {"exitCode": 1, "startedAt": at(NOW - 50 - ran), "finishedAt": at(NOW - 50)}});
    let restarted = |count: u32, ago: i64, last_ran: i64| json!({"restartCount": count, "state": {"running": {"startedAt": at(NOW - ago)}}, "lastState": exit(last_ran)});
    let cases = [
        (60, waiting("ContainerCreating"), None),
        (599, restarted(0, 500, 0), None),
        (600, restarted(0, 500, 0), Some(NeverReady)),
        (60, waiting("CreateContainerConfigError"), Some(CannotStart)),
        (60, waiting("ImagePullBackOff"), Some(CannotStart)),
        (60, waiting("CrashLoopBackOff"), Some(Crashing)),
        (60, json!({"restartCount": 0, "state": exit(1)}), None),
        (60, json!({"restartCount": 1, "state": exit(1)}), Some(Crashing)),
        (60, json!({"restartCount": 5, "state": exit(3600)}), None),
        (60, restarted(1, 1, 5), None),
        (60, restarted(2, 1, 5), Some(Crashing)),
        (60, restarted(2, 30, 5), None),
        (60, restarted(5, 1, 3600), None),
    ];
    for kind in WorkloadKind::BUILT_IN {
        for (age, container, expected) in &cases {
            let pods = [unready("new", NOW - age, container.clone())];
            assert_eq!(reasons(&workload(kind, 2), &pods, &[]), expected.as_slice(), "{kind}, {age} s: {container}");
        }
    }
}

#[test]
fn an_init_container_fails_its_pod_unless_it_has_completed() {
    for (exit_code, expected) in [(1, &[Crashing][..]), (0, &[])] {
        let mut pod = unready("new", NOW - 60, waiting("PodInitializing"));
        let state = json!({"terminated": {"exitCode": exit_code}});
        pod["status"]["initContainerStatuses"] = json!([{"name": "init", "restartCount": 3, "state": state}]);
        assert_eq!(reasons(&workload(Deployment, 2), &[pod], &[]), expected);
    }
}

#[test]
fn a_pod_that_came_up_and_turned_unready_much_later_is_not_a_failing_rollout() {
    let mut pod = unready("new", 1, json!({}));
    pod["status"]["conditions"][0]["lastTransitionTime"] = json!(at(5000));
    assert_eq!(reasons(&workload(DaemonSet, 2), &[pod], &[]), []);
}

#[test]
fn a_crashing_old_pod_counts_only_if_nothing_will_replace_it() {
    let pods = [unready("old", NOW - 60, waiting("CrashLoopBackOff")), unready("new", NOW - 5, json!({}))];
    let with = |kind, field: &str, value: Value| {
        let mut workload = workload(kind, 1);
        workload["spec"][field] = value;
        reasons(&workload, &pods, &[])
    };
    assert_eq!(with(Deployment, "paused", json!(false)), []);
    assert_eq!(with(Deployment, "paused", json!(true)), [Crashing]);
    assert_eq!(with(DaemonSet, "updateStrategy", json!({"type": "RollingUpdate"})), []);
    assert_eq!(with(DaemonSet, "updateStrategy", json!({"type": "OnDelete"})), [Crashing]);
    assert_eq!(with(StatefulSet, "podManagementPolicy", json!("Parallel")), []);
    assert_eq!(with(StatefulSet, "podManagementPolicy", json!("OrderedReady")), [Crashing]);
}

#[test]
fn a_crashing_old_pod_is_never_current() {
    let with_a_new_pod = |container: Value| {
        let pods = [unready("p0", NOW - 60, waiting("CrashLoopBackOff")), unready("p1", NOW - 5, container)];
        let (workload, pods) = (live(&workload(Deployment, 1)), Ok(pods.map(pod).into()));
        WorkloadFacts { workload, pods, ..facts(&[Ok(current()), Ok(current())]) }
    };
    expect(with_a_new_pod(waiting("CrashLoopBackOff")), ConfigState::Failing, &["2 failing: p0, p1"]);
    expect(with_a_new_pod(json!({})), ConfigState::Rolling, &["1 rolling: p0"]);
}

#[test]
fn a_pod_from_before_the_last_rollout_is_old_even_if_it_is_the_newest() {
    let mut workload = workload(Deployment, 1);
    let mut pods = [unready("new", NOW - 60, waiting("CrashLoopBackOff")), unready("old", NOW - 5, json!({}))];
    workload["spec"]["template"]["metadata"]["annotations"] = json!({"reroll/last-change": "{}"});
    pods[0]["metadata"]["annotations"] = json!({"reroll/last-change": "{}"});
    assert_eq!(reasons(&workload, &pods, &[]), [Crashing]);
}

#[test]
fn a_deployment_is_assessed_by_its_conditions_once_its_controller_has_caught_up() {
    let refused = json!({"type": "ReplicaFailure", "status": "True"});
    let stopped = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    for (condition, expected) in [(refused, CannotCreate), (stopped, Stalled)] {
        let mut workload = workload(Deployment, 0);
        workload["status"]["conditions"] = json!([condition]);
        assert_eq!(reasons(&workload, &[], &[]), [expected]);
        workload["metadata"]["generation"] = 3.into();
        workload["metadata"]["managedFields"] = json!([{"time": at(NOW - 1)}]);
        assert_eq!(reasons(&workload, &[], &[]), []);
    }
}

#[test]
fn a_change_that_the_controller_ignores_past_the_deadline_is_a_stall() {
    for kind in WorkloadKind::BUILT_IN {
        let mut workload = workload(kind, 2);
        workload["metadata"]["generation"] = 3.into();
        assert_eq!(reasons(&workload, &[], &[]), [Stalled]);
    }
}

#[test]
fn a_refused_pod_counts_until_one_is_created_but_not_while_another_is_terminating() {
    let refusal = [event("Warning", "FailedCreate", NOW - 10, "quota")];
    let created = |ago: i64| unready("new", NOW - ago, json!({}));
    let mut terminating = created(20);
    terminating["metadata"]["deletionTimestamp"] = json!(at(NOW + 10));
    for kind in [StatefulSet, DaemonSet] {
        assert_eq!(reasons(&workload(kind, 1), &[created(20)], &refusal), [CannotCreate]);
        assert_eq!(reasons(&workload(kind, 1), &[created(5)], &refusal), []);
        assert_eq!(reasons(&workload(kind, 2), &[created(20)], &refusal), []);
        assert_eq!(reasons(&workload(kind, 1), std::slice::from_ref(&terminating), &refusal), []);
    }
}

#[test]
fn an_unfinished_rollout_is_stalled_only_if_it_should_have_moved_by_now() {
    for kind in [StatefulSet, DaemonSet] {
        let with = |part: &str, field: &str, value: Value| {
            let mut workload = workload(kind, 1);
            workload[part][field] = value;
            reasons(&workload, &[], &[])
        };
        assert_eq!(with("metadata", "managedFields", json!([{"time": at(NOW - 600)}])), [Stalled]);
        assert_eq!(with("metadata", "managedFields", json!([{"time": at(1)}, {"time": at(NOW - 599)}])), []);
        assert_eq!(with("spec", "minReadySeconds", json!(NOW)), []);
        assert_eq!(with("spec", "updateStrategy", json!({"type": "OnDelete"})), []);
        assert_eq!(with("spec", "updateStrategy", json!({"rollingUpdate": {"partition": 1}})), []);
        assert_eq!(reasons(&workload(kind, 2), &[], &[]), []);
    }
}

#[test]
fn the_report_gives_the_reason_and_what_to_do() {
    let mut crashing = waiting("CrashLoopBackOff");
    crashing["lastState"] = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
    let pods = Ok(vec![pod(unready("p0", NOW - 60, crashing))]);
    let facts = WorkloadFacts { workload: live(&workload(Deployment, 1)), pods, ..facts(&[Ok(current())]) };
    let words = [
        "1 failing: p0",
        "p0: container app keeps exiting, last with code 137 (OOMKilled)",
        "kubectl -n ns logs p0 -c app --previous",
        "fix or revert it",
    ];
    expect(facts, ConfigState::Failing, &words);
}
