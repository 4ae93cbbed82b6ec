//! A canary in a Secret must show nowhere, not even as a plain hash.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use sha2::{Digest, Sha256};

use crate::harness::{App, Fault, Folder, Pod, Proxy, Seen, Spec, json, secret};

const CANARIES: [&str; 2] = ["canary-before-7f3a91c2", "canary-after-5be04d68"];

fn disguises(canary: &str) -> Vec<String> {
    let hash = Sha256::digest(canary);
    let as_list = |bytes: &[u8]| format!("{:?}", &bytes[..8]).trim_matches(['[', ']']).to_owned();
    vec![
        canary.to_owned(),
        STANDARD_NO_PAD.encode(canary),
        as_list(canary.as_bytes()),
        // A shortened hash still lets one test guesses.
        hex::encode(&hash[..6]),
        STANDARD_NO_PAD.encode(&hash[..9]),
        URL_SAFE_NO_PAD.encode(&hash[..9]),
        as_list(&hash),
    ]
}

#[track_caller]
fn assert_nothing_leaked(app: &App, pod: &Pod) {
    let places = [
        ("the log", pod.logs("reroll").unwrap()),
        ("the metrics", pod.http_get(pod.metrics_port(), "/metrics").unwrap()),
        ("the baseline", fs::read_to_string(pod.baseline_file()).unwrap()),
        ("the Events", app.get("event").to_string()),
        ("the workload", app.live().to_string()),
        ("the pods", app.get("pod").to_string()),
    ];
    for (place, content) in places {
        assert!(!content.is_empty(), "{place} is empty, which proves nothing");
        for disguise in CANARIES.into_iter().flat_map(disguises) {
            assert!(!content.contains(&disguise), "{disguise} is in {place}:\n{content}");
        }
    }
}

fn with_canary(spec: Spec) -> Spec {
    spec.source(secret("creds", &json!({"a": CANARIES[0]})))
        .annotate("reroll/watch", "secret/creds")
        .sidecar_env("REROLL_LOG_LEVEL", "trace")
}

fn changes_without_a_leak(spec: Spec, new_value: &str) {
    let proxy = Proxy::start();
    let app = with_canary(spec).via(&proxy).deploy();
    // A refused patch keeps the first pod alive to be searched, and takes the error path too.
    proxy.fail(Fault::Status(500), Seen::is_rollout);
    app.patch("secret/creds", &json!({"stringData": {"a": new_value}}));
    proxy.expect_faults(2);
    assert_nothing_leaked(&app, &app.pod());
    proxy.heal();
    app.expect_rollouts(1);
    assert_nothing_leaked(&app, &app.pod());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_secret_in_the_environment_does_not_leak() {
    let spec = Spec::shaped("deployment").container(json!({"envFrom": [{"secretRef": {"name": "creds"}}]}));
    changes_without_a_leak(spec, CANARIES[1]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_mounted_secret_does_not_leak() {
    let spec =
        Spec::shaped("deployment").mount("/config", &json!({"name": "creds", "secret": {"secretName": "creds"}}));
    changes_without_a_leak(spec.sidecar_env("REROLL_LOG_FORMAT", "json"), CANARIES[1]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_secret_that_is_not_the_yaml_it_should_be_does_not_leak() {
    let spec = Spec::shaped("deployment").annotate("reroll/yaml", "secret/creds");
    changes_without_a_leak(spec, &format!("key: *{}", CANARIES[1]));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_reply_that_cannot_be_decoded_does_not_leak() {
    let proxy = Proxy::start();
    let app = with_canary(Spec::shaped("deployment")).via(&proxy).deploy();
    let encoded = STANDARD_NO_PAD.encode(CANARIES[0]);
    // A decoder likes to quote the string that it found in place of a map.
    let mistyped = json!({"metadata": {"name": "creds", "resourceVersion": "1"}, "data": encoded});
    let watch_reply = format!("{}\n", json!({"type": "MODIFIED", "object": mistyped}));
    let list_reply = json!({"metadata": {"resourceVersion": "1"}, "items": [mistyped]}).to_string();
    let is_list = |request: &Seen| request.reads("secrets") && !request.is_watch();
    let is_watch = |request: &Seen| request.reads("secrets") && request.is_watch();
    proxy.fail_times(1, Fault::Reply(watch_reply), is_watch);
    proxy.fail_times(1, Fault::Expired, is_watch);
    proxy.fail_times(1, Fault::Reply(list_reply), is_list);
    proxy.fail_times(1, Fault::Reply(format!(r#"{{"items": [{{"data": {{"a": "{encoded}""#)), is_list);
    proxy.cut();
    proxy.expect_faults(4);

    app.patch("secret/creds", &json!({"metadata": {"labels": {"barrier": "passed"}}}));
    app.expect_rollouts(0);
    assert_nothing_leaked(&app, &app.pod());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_watched_file_counts_as_secret() {
    let folder = Folder::new();
    folder.write("key", CANARIES[0]);
    let app = with_canary(Spec::new()).folder(&folder).annotate("reroll/watch", "config; /data/key").deploy();
    assert_nothing_leaked(&app, &app.pod());
    folder.replace("key", CANARIES[1]);
    app.expect_rollouts(1);
    assert_nothing_leaked(&app, &app.pod());
}
