//! The capped child in which reroll lints argocd-cm.
#![cfg(test)]

mod common;

use std::{
    io::{Seek, Write},
    process::Command,
};

use serde_json::{Value, json};

fn request(key: &str, value: &str) -> String {
    let header = json!({"key": key, "context": {"has_url": true, "may_open_libs": true}, "length": value.len()});
    format!("{header}\n{value}")
}

fn answers(run: &common::Run) -> Vec<Value> {
    let lines = run.stdout.strip_prefix("ready\n").unwrap().lines();
    lines.map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_key_gets_its_answer_also_after_a_deep_one() {
    let requests = [
        request("resource.customizations.health.Pod", &format!("return {}", "(".repeat(500_000))),
        request("resource.exclusions", "- kinds: [Pod]\n"),
        request("resource.respectRBAC", "yes"),
    ];
    let run = common::reroll(&["lint-worker"], requests.concat());
    let severities: Vec<Value> = answers(&run).iter().map(|findings| findings[0]["severity"].clone()).collect();
    assert_eq!(severities, [json!("warning"), Value::Null, json!("error")]);
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
}

/// The sidecar and the child must fit in 16 MiB together, so an ordinary value may use only a part of the cap.
#[test]
#[cfg(target_os = "linux")]
fn a_megabyte_of_list_items_is_checked_in_four_mebibytes() {
    for (key, item) in [
        ("resource.exclusions", "- apiGroups: [g000001.example.com]\n  kinds: [Kind]\n  clusters: ['*']\n"),
        ("resource.customizations.knownTypeFields.Pod", "- {field: spec.size, type: core/Quantity}\n"),
    ] {
        let count = 1_000_000 / item.len();
        let mut input = tempfile::tempfile().unwrap();
        input.write_all(request(key, &(item.repeat(count) + "- wrong\n")).as_bytes()).unwrap();
        input.rewind().unwrap();
        let script = r#"ulimit -d 4096; exec "$0" lint-worker"#;
        let output =
            Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_reroll")]).stdin(input).output().unwrap();
        assert!(output.status.success(), "{key}: {}", output.status);
        let findings: Value = serde_json::from_slice(output.stdout.strip_prefix(b"ready\n").unwrap()).unwrap();
        assert_eq!(findings.as_array().unwrap().len(), 1, "{findings}");
        assert_eq!(findings[0]["line"], count * item.lines().count() + 1);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_value_that_needs_more_memory_than_the_cap_ends_the_child() {
    let run =
        common::reroll(&["lint-worker"], request("resource.exclusions", &format!("[[{}]]", "a,".repeat(500_000))));
    assert_eq!((run.code, answers(&run)), (None, vec![]));
}
