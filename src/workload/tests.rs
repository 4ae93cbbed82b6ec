use serde_json::{Value, json};

use super::*;

const NOW: &str = "2026-01-10T00:00:00Z";

/// A promoted Rollout of two replicas, with those fields changed.
fn rollout(spec: &Value, status: &Value) -> Workload {
    let mut object = json!({
        "metadata": {"name": "app", "generation": 3},
        "spec": {"replicas": 2},
        "status": {
            "observedGeneration": "3", "currentPodHash": "b", "stableRS": "b", "canary": {}, "blueGreen": {},
            "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2,
        },
    });
    for (part, fields) in [("spec", spec), ("status", status)] {
        object[part].as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    }
    Workload::deserialize(object).unwrap().of_kind(WorkloadKind::Rollout)
}

#[test]
fn a_rollouts_progress_is_read_as_argo_reads_it() {
    let analysis = |status: &str| json!({"name": "run", "status": status});
    let (earlier, next_week) = ("2026-01-09T00:00:00Z", "2026-01-17T00:00:00Z");
    let timed_out = json!([{"type": "Progressing", "reason": "ProgressDeadlineExceeded"}]);
    let cases = [
        (json!({}), json!({}), Progress::Complete),
        (json!({}), json!({"observedGeneration": "2"}), Progress::Unobserved),
        // The old pods stay for a scale-down delay.
        (json!({}), json!({"replicas": 4, "availableReplicas": 4}), Progress::Complete),
        // At `setWeight: 100`, with steps to come.
        (json!({}), json!({"stableRS": "a"}), Progress::Progressing),
        (json!({}), json!({"stableRS": "a", "pauseConditions": [{"reason": "CanaryPauseStep"}]}), Progress::AtAGate),
        (
            json!({}),
            json!({"stableRS": "a", "canary": {"currentStepAnalysisRunStatus": analysis("Running")}}),
            Progress::AtAGate,
        ),
        (json!({}), json!({"stableRS": "a", "canary": {"currentExperiment": "trial"}}), Progress::AtAGate),
        (
            json!({}),
            json!({"stableRS": "a", "blueGreen": {"postPromotionAnalysisRunStatus": analysis("Pending")}}),
            Progress::AtAGate,
        ),
        (
            json!({}),
            json!({"stableRS": "a", "blueGreen": {"prePromotionAnalysisRunStatus": analysis("Successful")}}),
            Progress::Progressing,
        ),
        (json!({}), json!({"stableRS": "a", "abort": true, "updatedReplicas": 0}), Progress::Aborted),
        (json!({"paused": true}), json!({"stableRS": "a"}), Progress::Paused),
        (json!({}), json!({"stableRS": "a", "conditions": timed_out}), Progress::Stalled),
        (json!({"restartAt": earlier}), json!({}), Progress::Progressing),
        (json!({"restartAt": earlier}), json!({"restartedAt": earlier}), Progress::Complete),
        (json!({"restartAt": next_week}), json!({}), Progress::Complete),
    ];
    let now = Time::deserialize(json!(NOW)).unwrap();
    for (spec, status, expected) in cases {
        let workload = rollout(&spec, &status);
        assert_eq!(workload.progress(now), expected, "{spec} {status}");
        // The controller keeps it as JSON.
        let kept = Workload::deserialize(json!(workload)).unwrap().of_kind(WorkloadKind::Rollout);
        assert_eq!(kept.progress(now), expected, "{spec} {status}");
    }
}

#[test]
fn only_an_ordered_statefulset_waits_for_its_unready_pods() {
    let waits = |kind, policy: &str| {
        let workload = Workload::deserialize(json!({"spec": {"podManagementPolicy": policy}})).unwrap();
        workload.of_kind(kind).waits_for_ready_pods()
    };
    assert!(waits(WorkloadKind::StatefulSet, "OrderedReady"));
    assert!(!waits(WorkloadKind::StatefulSet, "Parallel"));
    assert!(!waits(WorkloadKind::Deployment, ""));
}
