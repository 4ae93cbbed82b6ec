//! Reading the API server's audit log, whose clock is this machine's.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::harness::{Namespace, Value, text, until};

pub fn time(entry: &Value, field: &str) -> Timestamp {
    text(&entry[field]).parse().unwrap()
}

/// What the service accounts of `client` have asked since. A watch is logged twice, and counted once.
pub fn requests_since(client: &Namespace, since: Timestamp) -> Vec<Value> {
    let (mut requests, mut seen) = (client.requests(), BTreeSet::new());
    requests.retain(|it| time(it, "requestReceivedTimestamp") >= since && seen.insert(text(&it["auditID"]).to_owned()));
    requests
}

pub fn writes_a_workload(entry: &Value) -> bool {
    ["patch", "update"].contains(&text(&entry["verb"])) && entry["objectRef"]["resource"] == "deployments"
}

pub fn succeeded(entry: &Value) -> bool {
    entry["responseStatus"]["code"].as_u64().is_some_and(|code| code < 300)
}

/// Waits until `client` has written the workload in `namespace`, and gives the time at which the server finished.
pub fn next_write(client: &Namespace, namespace: &str, since: Timestamp) -> Timestamp {
    let is_it = |it: &&Value| writes_a_workload(it) && succeeded(it) && it["objectRef"]["namespace"] == namespace;
    until("the workload is written", || {
        requests_since(client, since).iter().find(is_it).map(|it| time(it, "stageTimestamp")).ok_or("it is not".into())
    })
}
