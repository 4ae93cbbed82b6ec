//! Fills a real API server with Deployments and their Pods, faster than its API would take them.
//!
//! The first workload goes through the API. The others are its stored bytes with new names and UIDs, written to etcd.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
    ops::Range,
    process::Command,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use regex::bytes::{Captures, Regex};

use crate::harness::{Value, api, config_map, http, items, json, next_second, programs, text, until};

pub const REPLICAS: usize = 5;
pub const PER_NAMESPACE: usize = 100;
/// etcd takes 128 writes in a transaction.
const WORKLOADS_AT_ONCE: usize = 12;

/// The controller manager and the scheduler of this throwaway cluster, which would take an hour over so many Pods.
pub struct Paused;

impl Paused {
    pub fn new() -> Self {
        Self::signal("-STOP");
        Self
    }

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

/// The namespace and the name. All have one length, which the stored form holds too.
pub fn place(number: usize) -> (String, String) {
    (format!("large-{:03}", number / PER_NAMESPACE), format!("app-{number:05}"))
}

fn owned_by(kind: &str, owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": true}])
}

fn create_the_first_workload() {
    let (namespace, name) = place(0);
    api::post("/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
    api::post(&api::path(&namespace, "serviceaccount"), &json!({"metadata": {"name": "default"}}));
    let create = |kind: &str, object: Value, status: Value| {
        let created = api::post(&api::path(&namespace, kind), &object);
        let path = api::path(&namespace, &format!("{kind}/{}/status", text(&created["metadata"]["name"])));
        api::try_patch(&path, &json!({"status": status})).unwrap()
    };
    let keys = (0..10).map(|key| (format!("KEY_{key}"), "x".repeat(100))).collect();
    api::post(&api::path(&namespace, "configmap"), &config_map(&name, &keys));
    next_second();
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
    // So late that no skew of a clock could put the ConfigMap's creation after it.
    let state = json!({"running": {"startedAt": format!("{:.0}", Timestamp::now() + Duration::from_secs(20))}});
    let container = json!({"name": "app", "image": "busybox:test", "imageID": "", "ready": true, "restartCount": 0, "state": state});
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [container]});
    for replica in 0..REPLICAS {
        let metadata = json!({"name": format!("{name}-one-{replica}"), "labels": labels, "ownerReferences": owned_by("ReplicaSet", &replica_set)});
        create("pod", json!({"metadata": metadata, "spec": pod}), status.clone());
    }
}

fn ask_etcd(method: &str, request: &Value) -> Value {
    let (mut etcd, body, mut reply) =
        (http::connect(([127, 0, 0, 1], 2379).into()).unwrap(), request.to_string(), String::new());
    let request = format!("POST /v3/kv/{method} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    etcd.write_all(request.as_bytes()).and_then(|()| etcd.read_to_string(&mut reply)).unwrap();
    assert_eq!(reply.split(' ').nth(1), Some("200"), "{reply}");
    reply.split_once("\r\n\r\n").unwrap().1.parse().unwrap()
}

/// The keys and the values of the first workload and its namespace.
pub struct Original(Vec<[Vec<u8>; 2]>);

impl Original {
    pub fn create() -> Self {
        create_the_first_workload();
        let (namespace, mut stored) = (place(0).0, Vec::new());
        for resource in ["namespaces", "serviceaccounts", "configmaps", "deployments", "replicasets", "pods"] {
            let [from, to] =
                ["", "0"].map(|end| BASE64_STANDARD.encode(format!("/registry/{resource}/{namespace}{end}")));
            let found = ask_etcd("range", &json!({"key": from, "range_end": to}));
            let decode = |it: &Value| ["key", "value"].map(|part| BASE64_STANDARD.decode(text(&it[part])).unwrap());
            stored.extend(items(&found["kvs"]).iter().map(decode));
        }
        Self(stored)
    }

    pub fn copy_to(&self, numbers: Range<usize>) {
        let varying = Regex::new("large-000|app-00000|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap();
        let writes_of = |number: &usize| {
            let (namespace, name) = place(*number);
            let mut new = BTreeMap::from([(b"large-000".to_vec(), namespace), (b"app-00000".to_vec(), name)]);
            let mut rewrite = |bytes: &[u8]| {
                let replace = |old: &Captures<'_>| new.entry(old[0].to_vec()).or_insert_with(random_uid).clone();
                BASE64_STANDARD.encode(varying.replace_all(bytes, replace))
            };
            // The first two are the namespace and its account.
            let wanted = self.0.iter().skip(if number.is_multiple_of(PER_NAMESPACE) { 0 } else { 2 });
            wanted
                .map(|[key, value]| json!({"requestPut": {"key": rewrite(key), "value": rewrite(value)}}))
                .collect::<Vec<_>>()
        };
        for some in numbers.clone().collect::<Vec<_>>().chunks(WORKLOADS_AT_ONCE) {
            ask_etcd("txn", &json!({"success": some.iter().flat_map(writes_of).collect::<Vec<_>>()}));
        }
        let (namespace, name) = place(numbers.end - 1);
        let last = api::path(&namespace, &format!("pod/{name}-one-{}", REPLICAS - 1));
        until("the API server's cache has them all", || api::try_get(&format!("{last}?resourceVersion=0")));
    }
}

fn random_uid() -> String {
    [8, 4, 4, 4, 12].map(|digits| (0..digits).map(|_| fastrand::digit(16)).collect::<String>()).join("-")
}
