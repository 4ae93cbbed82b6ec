//! The capped child in which the sidecar lints argocd-cm.
#![cfg(test)]

mod common;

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

#[test]
fn a_megabyte_of_ordinary_exclusions_fits_the_cap() {
    let item = "- apiGroups:\n  - widgets.example.com\n  kinds:\n  - WidgetReport\n  clusters:\n  - \"*\"\n";
    let run = common::reroll(&["lint-worker"], request("resource.exclusions", &item.repeat(1_000_000 / item.len())));
    assert_eq!(answers(&run), [json!([])]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_value_that_needs_more_memory_than_the_cap_ends_the_child() {
    let run = common::reroll(&["lint-worker"], request("resource.exclusions", &format!("[{}]", "a,".repeat(500_000))));
    assert_eq!((run.code, answers(&run)), (None, vec![]));
}
