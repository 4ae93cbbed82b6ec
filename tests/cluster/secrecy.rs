//! A canary in a Secret must show nowhere, not even as a plain hash.

use std::fs;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::harness::{App, Fault, Folder, Pod, Proxy, Seen, Spec, Value, json, secret, text};

const CANARIES: [&str; 2] = ["canary-before-7f3a91c2", "canary-after-5be04d68"];

/// reroll's hash, written again here: SHA-256 over parts that each follow their length.
fn digest(parts: &[&[u8]]) -> Vec<u8> {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize().to_vec()
}

fn keyed(digest: &[u8], key: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key.as_bytes()).unwrap().chain_update(digest).finalize().into_bytes().to_vec()
}

/// The digest of all keys of `secret/creds`, when key `a` has this value.
fn digest_of_secret(value: &str) -> Vec<u8> {
    digest(&[b"a", &digest(&[value.as_bytes()])])
}

fn checksum(share: &[u8]) -> Vec<u8> {
    digest(&[b"secret/creds", share])
}

/// Each hash on the way from a value to the baseline and to the checksum, as it is without a key or with an empty one.
/// Whoever sees one of these can test guesses at the value.
fn guessable_hashes(value: &str) -> Vec<Vec<u8>> {
    let (of_value, of_secret) = (digest(&[value.as_bytes()]), digest_of_secret(value));
    vec![
        Sha256::digest(value).to_vec(),
        keyed(&of_value, ""),
        keyed(&of_secret, ""),
        checksum(&of_secret),
        checksum(&keyed(&of_secret, "")),
        of_value,
        of_secret,
    ]
}

pub fn disguises(canary: &str) -> Vec<String> {
    let as_list = |bytes: &[u8]| format!("{:?}", &bytes[..8]).trim_matches(['[', ']']).to_owned();
    let mut disguises = vec![canary.to_owned(), STANDARD_NO_PAD.encode(canary), as_list(canary.as_bytes())];
    for hash in guessable_hashes(canary) {
        // A shortened hash still lets one test guesses.
        disguises.extend([
            hex::encode(&hash[..6]),
            STANDARD_NO_PAD.encode(&hash[..9]),
            URL_SAFE_NO_PAD.encode(&hash[..9]),
            as_list(&hash),
        ]);
    }
    disguises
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

/// Checks that the pod's baseline holds `value` under its salt, and returns the salt.
#[track_caller]
fn salt_of(pod: &Pod, value: &str) -> String {
    let stored = fs::read_to_string(pod.baseline_file()).unwrap();
    let salt = text(&serde_json::from_str::<Value>(&stored).unwrap()["baseline"]["salt"]).to_owned();
    assert!(salt.len() >= 32, "the salt {salt:?} is too short for a key");
    let expected = hex::encode(keyed(&digest(&[value.as_bytes()]), &salt));
    assert!(stored.contains(&expected), "{expected} is not in the baseline:\n{stored}");
    salt
}

/// This also shows that the other tests look for the hashes that reroll really computes.
#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn each_pod_salts_its_baseline_and_the_checksum_is_keyed_with_the_secrets_uid() {
    let spec = Spec::shaped("deployment").container(json!({"envFrom": [{"secretRef": {"name": "creds"}}]}));
    let app = with_canary(spec).deploy();
    let first_salt = salt_of(&app.pod(), CANARIES[0]);
    let edited = app.patch("secret/creds", &json!({"stringData": {"a": CANARIES[1]}}));
    app.expect_rollouts(1);
    assert_ne!(salt_of(&app.pod(), CANARIES[1]), first_salt);

    let share = keyed(&digest_of_secret(CANARIES[1]), text(&edited["metadata"]["uid"]));
    let annotations = &app.pod().0["metadata"]["annotations"];
    assert_eq!(annotations["reroll/checksum"], format!("v1:{}", hex::encode(checksum(&share))));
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
