//! What a pipeline needs: folders, an empty side, Markdown and `--fail-on`.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{Install, REROLL, auto, auto_with, programs, run, to_yaml};

/// The exit code, standard output and standard error.
fn result(old: &str, new: &str, flags: &[&str]) -> (i32, String, String) {
    let output = run(old, new, flags);
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    (output.status.code().unwrap(), stdout, stderr)
}

fn edited(install: &Install) -> String {
    let mut new = install.clone();
    new.set("b", "2");
    new.injected()
}

#[test]
fn each_side_can_be_a_folder() {
    let root = tempfile::tempdir().unwrap();
    for (side, value) in [("old", "1"), ("new", "2")] {
        let mut install = auto();
        install.set("b", value);
        fs::create_dir_all(root.path().join(side).join("config")).unwrap();
        fs::write(root.path().join(side).join("app.yaml"), to_yaml(&[install.workload])).unwrap();
        fs::write(root.path().join(side).join("config/files.json"), install.files.to_string()).unwrap();
    }
    fs::create_dir(root.path().join("empty")).unwrap();
    let plan = |words: &[&str]| programs::stdout(Command::new(REROLL).current_dir(&root).arg("plan").args(words), "");
    assert_eq!(plan(&["old", "new"]), "Workloads: 1 unaffected.\n");
    assert!(plan(&["-R", "old", "new"]).starts_with("deployment/app restarts\n  configmap/files: b\n"));
    assert!(plan(&["empty", "new"]).starts_with("deployment/app is new\n"));

    fs::copy(root.path().join("old/config/files.json"), root.path().join("new/other.json")).unwrap();
    let refused = programs::run(Command::new(REROLL).current_dir(&root).args(["plan", "-R", "old", "new"]), "");
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("configmap/files is also in new/config/files.json"));
}

#[test]
fn an_empty_side_is_a_new_or_removed_application_and_gets_a_warning() {
    let app = auto().injected();
    for empty in ["", "---\n# Source: nothing\n", "kind: List\nitems: []\n"] {
        let (code, plan, warning) = result(empty, &app, &[]);
        assert_eq!((code, &*plan), (0, "deployment/app is new\n\nWorkloads: 1 new, 0 unaffected.\n"));
        assert!(warning.starts_with("warning: the old manifests are empty"), "{warning}");
    }
    let plan: Value = serde_json::from_str(&result(&app, "", &["-o", "json"]).1).unwrap();
    assert_eq!((&plan["empty"], &plan["workloads"][0]["outcome"]), (&json!("new"), &json!("removed")));
    assert!(result(&app, "", &["-o", "markdown"]).1.contains("> **Warning:** the new manifests are empty"));
    assert_eq!(result("", "", &[]).0, 2);
}

#[test]
fn fail_on_fails_only_for_the_outcomes_that_it_names_and_still_prints_the_plan() {
    let (usual, suspended) = (auto(), auto_with("reroll/suspend", "true"));
    let (code, plan, error) = result(&suspended.injected(), &edited(&suspended), &["--fail-on", "held"]);
    assert!(code == 1 && plan.starts_with("deployment/app is held (suspended)"), "{plan}");
    assert_eq!(error, "error: deployment/app has an outcome that --fail-on names\n");
    assert_eq!(result(&suspended.injected(), &edited(&suspended), &[]).0, 0);
    for (outcomes, code) in [("held", 0), ("held,restart", 1), ("hold", 2)] {
        assert_eq!(result(&usual.injected(), &edited(&usual), &["--fail-on", outcomes]).0, code, "{outcomes}");
    }
}

#[test]
fn markdown_has_the_summary_and_a_list() {
    let expected = "### reroll plan\n\nWorkloads: 1 restarted by reroll, 0 unaffected.\n\n\
                    - `deployment/app` **restarts**\n  - `secret/creds: password`\n";
    assert_eq!(auto().plan_with(&["-o", "markdown"], Install::new_password), expected);
}

#[test]
fn a_name_stays_text_in_markdown() {
    let mut install = auto();
    install.workload["metadata"]["name"] = "a` @all\n# <b>".into();
    let comment = result("", &install.raw(), &["-o", "markdown"]).1;
    assert!(comment.ends_with("\n- `deployment/a' @all # <b>` **is new**\n"), "{comment}");
}

#[test]
fn a_long_plan_fits_a_comment_and_shows_what_is_held_first() {
    let held = auto_with("reroll/suspend", "true");
    let named = |number: usize| {
        let mut workload = auto().workload;
        workload["metadata"]["name"] = format!("{}-{number}", "a".repeat(240)).into();
        workload
    };
    let new = format!("{}---\n{}", edited(&held), to_yaml(&(0..300).map(named).collect::<Vec<_>>()));
    let comment = result(&held.injected(), &new, &["-o", "markdown"]).1;
    let items: Vec<&str> = comment.lines().filter(|line| line.starts_with("- ")).collect();
    assert!(comment.len() < 65_536 && items[0] == "- `deployment/app` **is held (suspended)**", "{}", items[0]);
    assert!(comment.contains(&format!("\n{} more did not fit", 301 - items.len())));
}

#[test]
fn a_new_mistake_in_a_cluster_secret_or_a_notification_is_shown_in_every_format() {
    let clusters = include_str!("../data/argo-cd-6423.yaml").replace("'insecure'", "'canary'");
    let both = format!("{clusters}---\n{}", include_str!("../data/argo-cd-17773.yaml"));
    let plan = |old: &str, format: &str| {
        let (code, stdout, stderr) = result(old, &both, &["-o", format]);
        assert!(code == 0 && !(stderr + &stdout).contains("canary"), "{stdout}");
        stdout
    };
    let keys = |old: &str| {
        let plan: Value = serde_json::from_str(&plan(old, "json")).unwrap();
        plan["findings"].as_array().into_iter().flatten().map(|found| found["key"].clone()).collect::<Value>()
    };
    assert_eq!(keys(""), json!(["config", "config", "service.slack", "subscriptions", "trigger.on-done"]));
    assert_eq!(keys(&clusters), json!(["service.slack", "subscriptions", "trigger.on-done"]));
    assert_eq!(keys(&both), json!([]));
    assert!(plan("", "text").starts_with("<stdin>:16: warning: secret/cluster-one: config: it is not valid JSON\n"));
    let item = "\n- **warning** `secret/cluster-one: config: it is not valid JSON`\n  - `effect: ";
    assert!(plan("", "markdown").contains(item));
}
