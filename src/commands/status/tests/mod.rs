mod advice;
mod failing;
mod fleet;
mod targets;

use serde_json::{Value, json};

use super::{
    ReadFailure,
    gather::{self, WorkloadFacts},
    objects::{LiveWorkload, WorkloadEvent, sidecar_port},
    report::{ConfigState, Report},
    text,
};
use crate::{
    decide::{
        hold::Hold,
        status::{ConfigStatus, Doubt, ObjectStatus},
    },
    model::{clock::Time, pod::Pod, source::Source},
    workload::WorkloadKind,
};

pub fn current() -> ConfigStatus {
    ConfigStatus { version: "1.0.0".into(), is_assessed: true, ..ConfigStatus::default() }
}

/// `None` if nothing holds the change.
pub fn stale(hold: impl Into<Option<Hold>>) -> ConfigStatus {
    ConfigStatus { stale_since: Some(at(9000)), hold: hold.into(), ..current() }
}

fn at(seconds: i64) -> Time {
    Time(jiff::Timestamp::from_second(seconds).unwrap())
}

fn deployment(annotations: &Value, containers: &[&str]) -> LiveWorkload {
    let containers: Vec<Value> = containers.iter().map(|name| json!({"name": name, "image": "i"})).collect();
    let change = r#"{"time":"2030-01-02T03:04:05.6Z","keys":["configmap/config:a"]}"#;
    let template = json!({
        "metadata": {"annotations": {"reroll/last-change": change}},
        "spec": {"serviceAccountName": "robot", "containers": containers},
    });
    let metadata = json!({"name": "app", "namespace": "ns", "annotations": annotations});
    LiveWorkload::read(WorkloadKind::Deployment, json!({"metadata": metadata, "spec": {"template": template}})).unwrap()
}

fn watching() -> LiveWorkload {
    deployment(&json!({"reroll/watch": "config: a, b.*; secret/creds"}), &["app", "reroll"])
}

fn pod(value: Value) -> Pod {
    serde_json::from_value(value).unwrap()
}

/// One pod for each status, or for each reason that there is none.
fn facts(statuses: &[Result<ConfigStatus, &str>]) -> WorkloadFacts {
    let asked = |(index, status): (usize, &Result<_, &str>)| {
        (format!("p{index}"), status.clone().map_err(ReadFailure::passing))
    };
    WorkloadFacts {
        workload: watching(),
        pods: Ok(Vec::new()),
        sidecars: statuses.iter().enumerate().map(asked).collect(),
        events: Ok(Vec::new()),
        missing_permissions: Ok(Vec::new()),
        last_job: Ok(None),
        templates: Vec::new(),
    }
}

fn event(severity: &str, reason: &str, seconds: i64, message: &str) -> WorkloadEvent {
    event_with(&json!({}), severity, reason, seconds, message)
}

fn hold_event(hold: &str, seconds: i64, message: &str) -> WorkloadEvent {
    event_with(&json!({"reroll/hold": hold}), "Normal", "ChangeDeferred", seconds, message)
}

fn event_with(annotations: &Value, severity: &str, reason: &str, seconds: i64, message: &str) -> WorkloadEvent {
    let component = if reason == "FailedCreate" { "statefulset-controller" } else { "reroll" };
    let event = json!({
        "metadata": {"annotations": annotations}, "source": {"component": component},
        "type": severity, "reason": reason, "message": message, "lastTimestamp": at(seconds),
    });
    serde_json::from_value(event).unwrap()
}

#[track_caller]
#[expect(clippy::needless_pass_by_value, reason = "each caller makes the facts in the call")]
fn expect(facts: WorkloadFacts, state: ConfigState, words: &[&str]) -> String {
    let report = Report::new(&facts, &[], at(10_000));
    let text = text::render_report(&report);
    assert_eq!(report.state, state, "{text}");
    assert!(words.iter().all(|word| text.contains(word)), "{text}");
    text
}

#[test]
fn a_healthy_workload_shows_its_keys_and_its_last_change() {
    let expected = "\
deployment/app in ns: current
  watches      configmap/config: b.*, a
               secret/creds: *
  action       rollout
  last change  2030-01-02T03:04:05Z, for configmap/config:a
  pods         4 current: p0, p1, p2, and 1 more
  sidecar      version 1.0.0
  permissions  serviceaccount/robot has all that the sidecar needs
";
    assert_eq!(expect(facts(&vec![Ok(current()); 4]), ConfigState::Current, &[]), expected);
}

#[test]
fn each_container_that_gets_config_is_shown_with_its_action() {
    let with_process = |process: &str| {
        let annotations = json!({
            "reroll/auto": "true", "reroll/action": "signal", "reroll/process": process,
            "reroll/containers": "shipper: {action: none}",
        });
        let mut workload = deployment(&annotations, &["nginx", "worker", "shipper", "idle", "reroll"]).json;
        let spec = &mut workload["spec"]["template"]["spec"];
        spec["volumes"] = json!([{"name": "config", "configMap": {"name": "config"}}]);
        for index in 0..3 {
            spec["containers"][index]["volumeMounts"] = json!([{"name": "config", "mountPath": "/config"}]);
        }
        WorkloadFacts {
            workload: LiveWorkload::read(WorkloadKind::Deployment, workload).unwrap(),
            ..facts(&[Ok(current())])
        }
    };
    let lines =
        ["container nginx: signal (SIGHUP to nginx)\n", "container worker: rollout\n", "container shipper: none\n"];
    let text = expect(with_process("nginx"), ConfigState::Current, &lines);
    assert!(!text.contains("idle") && !text.contains("Warning"), "{text}");
    let mut posting = with_process("nginx");
    let annotations = &mut posting.workload.object.metadata.annotations;
    annotations.remove("reroll/process");
    annotations.extend([("reroll/action".into(), "http".into()), ("reroll/url".into(), "http://localhost".into())]);
    expect(posting, ConfigState::Current, &["does not show which of the containers nginx, worker listens on port 80"]);
}

#[test]
fn a_hold_takes_its_detail_from_the_event_that_names_it() {
    let events = vec![hold_event("suspended", 9001, "a changed."), hold_event("window", 9002, "Not reroll/suspend.")];
    let facts = WorkloadFacts { events: Ok(events), ..facts(&[Ok(current()), Ok(stale(Hold::Suspended))]) };
    let text = expect(
        facts,
        ConfigState::Held,
        &["1 held (suspended) since 1970-01-01T02:30:00Z: p1", "a changed", "1 current"],
    );
    assert!(!text.contains("Not reroll/suspend"), "{text}");
}

#[test]
fn an_event_that_names_no_hold_explains_one_only_if_it_is_about_its_cause() {
    let events = vec![event("Normal", "ChangeDeferred", 9001, "a waits"), event("Warning", "SourceMissing", 9001, "b")];
    let facts =
        WorkloadFacts { events: Ok(events), ..facts(&[Ok(stale(Hold::Suspended)), Ok(stale(Hold::SourceMissing))]) };
    let details: Vec<_> =
        Report::new(&facts, &[], at(10_000)).pods.into_iter().filter_map(|pods| pods.detail).collect();
    assert_eq!(details, ["the workload, its namespace or the cluster is suspended", "b"]);
}

#[test]
fn an_event_about_an_earlier_change_does_not_explain_this_hold() {
    let events = Ok(vec![hold_event("suspended", 8000, "old changed")]);
    let text = expect(
        WorkloadFacts { events, ..facts(&[Ok(stale(Hold::Suspended))]) },
        ConfigState::Held,
        &["or the cluster is suspended"],
    );
    assert!(!text.contains("old changed"), "{text}");
}

#[test]
fn a_pod_that_cannot_be_asked_is_unknown_and_events_stand_in() {
    let events = Ok(vec![event("Normal", "ChangeDeferred", 9001, "a is held")]);
    let facts = WorkloadFacts { events, ..facts(&[Ok(current()), Err("no route")]) };
    expect(facts, ConfigState::Unknown, &["1 unknown: p1", "no route", "ChangeDeferred: a is held"]);
}

#[test]
fn no_pod_counts_as_current_without_evidence() {
    let with = |name: &str, heard: Option<Time>, is_refused: bool| {
        let objects = [(name.to_owned(), ObjectStatus { version: None, heard, is_refused })].into();
        facts(&[Ok(ConfigStatus { objects, ..current() })])
    };
    expect(with("secret/creds", None, false), ConfigState::Unknown, &["not been able to read secret/creds"]);
    expect(with("pod", Some(at(1)), false), ConfigState::Unknown, &["lost touch", "NetworkPolicy"]);
    expect(with("secret/creds", Some(at(1)), false), ConfigState::Unknown, &["can no longer read secret/creds"]);
    expect(
        with("secret/creds", Some(at(10_000)), true),
        ConfigState::Broken,
        &["1 unknown", "cannot read secret/creds"],
    );
    expect(facts(&[Ok(ConfigStatus::default())]), ConfigState::Unknown, &["has yet to read"]);
    let doubt = Some(Doubt::EditedUnserved { source: Source::secret("creds"), edited: at(60) });
    let words = ["secret/creds was edited at 1970-01-01T00:01:00Z"];
    expect(facts(&[Ok(ConfigStatus { doubt, ..current() })]), ConfigState::Unknown, &words);
}

#[test]
fn what_could_not_be_checked_is_said_and_not_passed() {
    let facts = WorkloadFacts {
        pods: Err(ReadFailure::lasting("x")),
        events: Err(ReadFailure::lasting("y")),
        missing_permissions: Err(ReadFailure::lasting("z")),
        ..facts(&[])
    };
    let text = expect(facts, ConfigState::Unknown, &["pods: x", "events: y", "permissions: z"]);
    assert!(!text.contains("has all"), "{text}");
}

#[test]
fn a_bad_annotation_or_a_missing_sidecar_is_broken() {
    let workload = deployment(&json!({"reroll/wach": "config"}), &["app", "reroll"]);
    expect(
        WorkloadFacts { workload, ..facts(&[Ok(current())]) },
        ConfigState::Broken,
        &["did you mean \"reroll/watch\""],
    );
    let workload = deployment(&json!({"configmap.reloader.stakater.com/reload": "flags-.*"}), &["app"]);
    expect(
        WorkloadFacts { workload, ..facts(&[]) },
        ConfigState::Broken,
        &["missing. Add it", "configmaps matching", "flags-.*"],
    );
    expect(
        WorkloadFacts { workload: deployment(&json!({}), &["app"]), ..facts(&[]) },
        ConfigState::Unwatched,
        &["nothing"],
    );
}

#[test]
fn missing_permissions_are_grouped_by_object() {
    let missing_permissions = gather::needed_permissions(&watching()).map(Vec::from_iter);
    let lines = [
        "may not get, list, watch secrets/creds\n",
        "may not get, list, patch, watch deployments/app\n",
        "may not create events\n",
    ];
    expect(WorkloadFacts { missing_permissions, ..facts(&[Ok(current())]) }, ConfigState::Broken, &lines);
}

#[test]
fn only_recent_warnings_are_shown_and_without_control_characters() {
    let events = vec![event("Warning", "RolloutFailed", 9999, "\u{1b}[2Jnew"), event("Warning", "RestartLoop", 1, "")];
    let text =
        expect(WorkloadFacts { events: Ok(events), ..facts(&[Ok(current())]) }, ConfigState::Current, &["[2Jnew"]);
    assert!(!text.contains('\u{1b}') && !text.contains("RestartLoop"), "{text}");
}

#[test]
fn a_deployment_does_not_claim_the_pods_of_one_with_a_longer_name() {
    let owned_by = |name: &str| {
        let owners = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "controller": true}]);
        pod(json!({"metadata": {"namespace": "ns", "labels": {"pod-template-hash": "5d"}, "ownerReferences": owners}}))
    };
    assert!(watching().owns(&owned_by("app-5d")));
    assert!(!watching().owns(&owned_by("app-canary-5d")));
}

#[test]
fn a_sidecar_that_cannot_start_is_not_asked_and_its_reason_is_given() {
    let waiting = json!([{"name": "reroll", "state": {"waiting": {"reason": "ErrImagePull"}}}]);
    let stuck = json!({"spec": {"initContainers": [{"name": "reroll"}]}, "status": {"podIP": "192.0.2.1", "initContainerStatuses": waiting}});
    assert_eq!(sidecar_port(&pod(stuck)), Err(ReadFailure::passing("the sidecar is not running: ErrImagePull")));
}

#[test]
fn the_metrics_port_is_the_one_that_the_sidecar_was_given() {
    let port = |args: &[&str], variable: &str| {
        let sidecar = json!({"name": "reroll", "args": args, "env": [{"name": variable, "value": "2"}]});
        sidecar_port(&pod(json!({"spec": {"containers": [sidecar]}, "status": {"podIP": "192.0.2.1"}})))
    };
    assert_eq!(port(&[], "OTHER"), Ok(9736));
    assert_eq!(port(&[], "REROLL_METRICS_PORT"), Ok(2));
    assert_eq!(port(&["run", "--metrics-port=3"], "REROLL_METRICS_PORT"), Ok(3));
    assert!(port(&["--metrics-port", "0"], "OTHER").unwrap_err().cause.contains("metrics are off"));
}

#[test]
fn what_reloader_or_wave_has_left_behind_is_named() {
    let left_behind = |annotations: Value, spec: Value| {
        let object = json!({"metadata": {"name": "app", "namespace": "ns", "annotations": annotations}, "spec": spec});
        LiveWorkload::read(WorkloadKind::Deployment, object).unwrap().left_behind().concat()
    };
    let paused_at = json!({"deployment.reloader.stakater.com/paused-at": "2026-01-01T00:00:00Z"});
    assert!(left_behind(paused_at.clone(), json!({"paused": true})).ends_with("rollout resume deployment/app"));
    assert_eq!(left_behind(paused_at, json!({})) + &left_behind(json!({}), json!({"paused": true})), "");
    let unschedulable = json!({"template": {"spec": {"schedulerName": "wave.pusher.com/invalid"}}});
    assert!(left_behind(json!({}), unschedulable).contains("schedulerName"));
}
