//! A cluster of 10,000 Deployments and 50,000 Pods. Each tool runs by itself, as a plain process.

use std::{
    path::Path,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use jiff::Timestamp;

use crate::{
    Options,
    harness::{Value, api, config_map, ensure, items, json, programs, text, until_within},
    in_parallel,
    process::Process,
    table::{Line, Outcome},
};

const REPLICAS: usize = 5;
const PER_NAMESPACE: usize = 100;
const HOME: &str = "large-home";
const PATIENCE: Duration = Duration::from_mins(5);
const METHOD: &str = "The Deployments are in namespaces of 100. Each has Reloader's annotation, a ConfigMap of ten keys, a \
    ReplicaSet and five Pods with no node. The row writes them all, with their statuses, while the cluster's \
    controller manager and scheduler are paused. A start is over once the process has used under a tenth of a core for \
    2 s. For a change of leader, the leader gets the signal, a ConfigMap is edited at once, and the clock stops at the \
    patch, with no debounce. Each figure is one sample.";

/// The controller manager and the scheduler of this throwaway cluster, which would take an hour over so many Pods.
struct Paused;

impl Paused {
    fn signal(name: &str) {
        let ids = programs::stdout(Command::new("pgrep").args(["-x", "kube-controller|kube-scheduler"]), "");
        programs::stdout(Command::new("kill").arg(name).args(ids.lines()), "");
    }
}

impl Drop for Paused {
    fn drop(&mut self) {
        Self::signal("-CONT");
    }
}

struct Tool(Child);

impl Tool {
    fn start(program: &Path, arguments: &[&str]) -> Self {
        Self(Command::new(program).args(arguments).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    /// The seconds until it is at rest, its seconds of CPU, and its peak memory in MiB.
    fn cost_to_start(&self) -> (f64, f64, f64) {
        let (process, began) = (Process::with_id(self.0.id()), Instant::now());
        sleep(Duration::from_secs(1));
        loop {
            let (before, elapsed) = (process.cpu_milliseconds(), began.elapsed());
            sleep(Duration::from_secs(2));
            if process.cpu_milliseconds() - before < 200.0 {
                return (elapsed.as_secs_f64(), before / 1000.0, process.memory().peak);
            }
            assert!(elapsed < PATIENCE, "it does not come to rest");
        }
    }
}

impl Drop for Tool {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

fn place(number: usize) -> (String, String) {
    (format!("large-{}", number / PER_NAMESPACE), format!("app-{number}"))
}

fn owned_by(kind: &str, owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true}])
}

fn create_the_workload(number: usize) {
    let (namespace, name) = place(number);
    let create = |kind: &str, object: Value, status: Value| {
        let created = api::post(&api::path(&namespace, kind), &object);
        let path = api::path(&namespace, &format!("{kind}/{}/status", text(&created["metadata"]["name"])));
        api::try_patch(&path, &json!({"status": status})).unwrap()
    };
    let keys = (0..10).map(|key| (format!("KEY_{key}"), "x".repeat(100))).collect();
    api::post(&api::path(&namespace, "configmap"), &config_map(&name, &keys));
    let container = json!({"name": "app", "image": "busybox:test", "envFrom": [{"configMapRef": {"name": name}}]});
    let pod = json!({"schedulerName": "none", "containers": [container]});
    let spec = |labels: &Value| json!({"replicas": REPLICAS, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let mut counts = json!({"observedGeneration": 1, "replicas": REPLICAS, "readyReplicas": REPLICAS, "availableReplicas": REPLICAS});
    let of_the_replica_set = counts.clone();
    counts["updatedReplicas"] = REPLICAS.into();
    let metadata =
        json!({"name": name, "annotations": {"reloader.stakater.com/auto": "true", "reroll/debounce": "0s"}});
    let deployment = create("deployment", json!({"metadata": metadata, "spec": spec(&json!({"app": name}))}), counts);
    let labels = json!({"app": name, "pod-template-hash": "one"});
    let metadata = json!({"name": format!("{name}-one"), "labels": labels, "ownerReferences": owned_by("Deployment", &deployment)});
    let replica_set = create("replicaset", json!({"metadata": metadata, "spec": spec(&labels)}), of_the_replica_set);
    // Later than the second of the ConfigMap's creation.
    let state = json!({"running": {"startedAt": format!("{:.0}", Timestamp::now() + Duration::from_secs(2))}});
    let container = json!({"name": "app", "image": "busybox:test", "imageID": "", "ready": true, "restartCount": 0, "state": state});
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]});
    for replica in 0..REPLICAS {
        let metadata = json!({"name": format!("{name}-one-{replica}"), "labels": labels, "ownerReferences": owned_by("ReplicaSet", &replica_set)});
        create("pod", json!({"metadata": metadata, "spec": pod}), status.clone());
    }
}

fn seconds_to_patch(number: usize) -> f64 {
    let ((namespace, name), began) = (place(number), Instant::now());
    api::try_patch(&api::path(&namespace, &format!("configmap/{name}")), &json!({"data": {"KEY_0": "edited"}}))
        .unwrap();
    until_within(PATIENCE, "the workload is patched", || {
        ensure(
            api::try_get(&api::path(&namespace, &format!("deployment/{name}")))?["metadata"]["generation"] != 1,
            "it is not",
        )
    });
    began.elapsed().as_secs_f64()
}

pub fn measure(options: &Options) -> Outcome {
    let (workloads, reroll) = (options.size(10_000, 200), options.binary());
    Paused::signal("-STOP");
    let _paused = Paused;
    for namespace in (0..workloads).step_by(PER_NAMESPACE).map(|number| place(number).0).chain([HOME.to_owned()]) {
        api::post("/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
        api::post(&api::path(&namespace, "serviceaccount"), &json!({"metadata": {"name": "default"}}));
    }
    in_parallel(&(0..workloads).collect::<Vec<_>>(), 8, |number| create_the_workload(*number));

    let began = Instant::now();
    let audit: Value = programs::stdout(Command::new(&reroll).args(["audit", "-A", "-o", "json"]), "").parse().unwrap();
    let audit_time = began.elapsed().as_secs_f64();
    assert_eq!(items(&audit["served"]).len(), workloads);

    let peers = [
        ("Reloader", &options.reloader, "--ignored-workload-types=jobs,cronjobs"),
        ("Wave", &options.wave, "--enable-webhooks=false"),
    ];
    let peers = peers.map(|(name, binary, flag)| Some((name, Tool::start(binary.as_ref()?, &[flag]).cost_to_start())));
    let beside = |say: fn((f64, f64, f64)) -> String| {
        peers.iter().flatten().map(move |(name, it)| format!("{name} {}", say(*it)))
    };
    let reloader = peers[0].map(|(_, cost)| cost);

    let replica = || Tool::start(&reroll, &["controller", "--namespace", HOME]);
    let mut leader = replica();
    let (wall, cpu, peak) = leader.cost_to_start();
    let mut lines = vec![
        Line::new(
            "Peak resident memory",
            "a third of Reloader's",
            format!("{peak:.0} MiB"),
            reloader.map(|it| peak <= it.2 / 3.0),
        )
        .beside(beside(|it| format!("{:.0} MiB", it.2))),
        Line::new("CPU to start", "5 times Reloader's", format!("{cpu:.1} s"), reloader.map(|it| cpu <= it.1 * 5.0))
            .beside(beside(|it| format!("{:.1} s", it.1))),
        Line::new("First start, until it is at rest", "", format!("{wall:.0} s"), None)
            .beside(beside(|it| format!("{:.0} s", it.0))),
        Line::new("`audit -A`", "60 s", format!("{audit_time:.0} s"), Some(audit_time < 60.0)),
    ];
    for (number, (how, signal, goal)) in
        [("a clean stop", "-TERM", 5.0), ("a crash", "-KILL", 20.0)].into_iter().enumerate()
    {
        let standby = replica();
        let (.., standby_peak) = standby.cost_to_start();
        programs::stdout(Command::new("kill").args([signal, &leader.0.id().to_string()]), "");
        let time = seconds_to_patch(workloads / 2 + number);
        let said = format!("{time:.0} s. The standby had {standby_peak:.0} MiB");
        lines.push(Line::new(
            &format!("An edit at {how} of the leader, until its patch"),
            &format!("{goal} s"),
            said,
            Some(time <= goal),
        ));
        standby.cost_to_start();
        leader = standby;
    }
    let records = items(&api::get(&api::path(HOME, "configmap"))["items"]).len();
    lines.push(Line::new("ConfigMaps that it stores", "500", records.to_string(), Some(records <= 500)));
    Outcome { lines, method: METHOD.into() }
}
