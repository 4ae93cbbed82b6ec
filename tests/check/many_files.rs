//! Folders, and the files of a repository that have nothing to check.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    argocd_cm,
    common::{Run, reroll},
    deployment,
    injected::Injected,
};

const SERVICE: &str = "apiVersion: v1\nkind: Service\nmetadata: {name: web}\n";

/// Files that a repository has beside its manifests.
const UNRELATED: [(&str, &str); 8] = [
    ("empty.yaml", ""),
    ("service.yaml", SERVICE),
    ("playbook.yml", "- hosts: all\n"),
    ("drone.yml", "kind: secret\nname: token\n"),
    ("tsconfig.json", "{\n  // a comment\n  \"strict\": true,\n}\n"),
    ("jinja.yaml", "{% if a %}\napiVersion: v1\nkind: Service\n{% endif %}\n"),
    ("chart/Chart.yaml", "apiVersion: v2\nname: chart\n"),
    (
        "chart/templates/web.yaml",
        "kind: Deployment\nmetadata:\n  annotations:\n    reroll/debounce: '{{ .Values.a }}'\n",
    ),
];

pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

fn run_on(folder: &TempDir, name: &str, words: &[&str]) -> Run {
    reroll(&[words, &[folder.path().join(name).to_str().unwrap()]].concat(), "")
}

#[test]
fn a_folder_is_its_yaml_and_json_files_and_with_r_those_below_it() {
    let web = |name: &str| deployment("reroll/auto: 'true'", "", "other").replacen("web", name, 1);
    let service = json!({"kind": "Service", "metadata": {"name": "from-json"}}).to_string();
    let files = [("b.yml", &*web("second")), ("a.yaml", &web("first")), ("c.json", &service), ("notes.md", ": [")];
    let folder = folder(&[&files[..], &[("deep/d.yaml", &web("below"))]].concat());

    assert!(run_on(&folder, "", &["check"]).stdout.contains(" 2 annotated workloads"));
    assert!(run_on(&folder, "", &["check", "-R"]).stdout.contains(" 3 annotated workloads"));

    let printed = run_on(&folder, "", &["inject", "--recursive"]).stdout;
    let places = ["first-reroll", "second-reroll", "from-json", "below-reroll"].map(|name| printed.find(name).unwrap());
    assert!(places.is_sorted(), "{printed}");
    assert!(!run_on(&folder, "", &["inject"]).stdout.contains("below"));
}

#[test]
fn a_folder_with_no_manifests_is_refused_with_the_cause() {
    let folder = folder(&[("apps/web/service.yaml", SERVICE), ("docs/notes.md", "")]);
    for (command, code) in [("check", 2), ("inject", 1)] {
        for (name, cause) in [("apps", "add -R"), ("docs", "no files that end in .yaml")] {
            let run = run_on(&folder, name, &[command]);
            assert!(run.code == Some(code) && run.stderr.contains(cause), "{run:?}");
        }
    }
}

#[test]
fn files_with_nothing_to_check_do_not_fail_a_run_over_many() {
    let folder = folder(&UNRELATED);
    let run = run_on(&folder, "", &["check", "--strict", "-R", "-o", "json"]);
    assert_eq!(run.code, Some(0), "{run:?}");
    let skipped = ["chart/templates/web.yaml", "jinja.yaml", "playbook.yml"].map(|name| folder.path().join(name));
    let report: Value = serde_json::from_str(&run.stdout).unwrap();
    assert!(skipped.iter().all(|file| report["skipped"].as_array().unwrap().contains(&json!(file))), "{report}");

    fs::write(folder.path().join("cm.yaml"), argocd_cm("  resource.respectRBAC: Strict\n")).unwrap();
    assert_eq!(run_on(&folder, "", &["check", "-R"]).code, Some(1));
}

#[test]
fn a_broken_manifest_or_an_empty_pipe_still_fails_a_run_over_many() {
    for broken in [format!("{SERVICE}spec: a: b\n"), "{\"apiVersion\": \"v1\",".to_owned()] {
        let run = run_on(&folder(&[UNRELATED[0], ("broken.yaml", &broken)]), "", &["check"]);
        assert!(run.code == Some(2) && run.stderr.contains("broken.yaml:"), "{run:?}");
    }
    assert_eq!(reroll(&["check", "--skip-unrelated", "-"], "").code, Some(2));
}

#[test]
fn the_pre_commit_hooks_pass_any_one_unrelated_file_and_fail_on_an_error() {
    let hooks: Vec<Value> = serde_yaml::from_str(include_str!("../../.pre-commit-hooks.yaml")).unwrap();
    let wrong = argocd_cm("  resource.respectRBAC: Strict\n");
    let folder = folder(&[&UNRELATED[..], &[("cm.yaml", &wrong)]].concat());
    assert_eq!(hooks.len(), 2);
    for hook in &hooks {
        let entry = hook["entry"].as_str().unwrap().strip_prefix("reroll ").unwrap();
        let words: Vec<&str> = entry.split(' ').chain(["--strict"]).collect();
        for (name, _) in UNRELATED {
            assert_eq!(run_on(&folder, name, &words).code, Some(0), "{name}");
        }
        assert_eq!(run_on(&folder, "cm.yaml", &words).code, Some(1));
    }
}

#[test]
fn a_kustomize_patch_is_checked_only_for_what_it_shows() {
    let patch = |annotations: Value| {
        let metadata = json!({"name": "web", "annotations": annotations});
        let text = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}).to_string();
        run_on(&folder(&[UNRELATED[0], ("patch.json", &text)]), "", &["check", "--strict"]).code
    };
    assert_eq!(patch(json!({"reroll/profile": "argocd"})), Some(0));
    assert_eq!(patch(json!({"reroll/auto": "true", "reroll/containers": "web: {action: none}"})), Some(0));
    assert_eq!(patch(json!({"reroll/debounce": "${DEBOUNCE}"})), Some(0));
    assert_eq!(patch(json!({"reroll/profile": "argcod"})), Some(1));
    assert_eq!(patch(json!({"reroll/debounce": "soon"})), Some(1));
}

#[test]
fn the_role_of_one_environment_does_not_cover_another() {
    let list = |mut install: Injected| {
        install.object("Deployment")["spec"]["selector"] = json!({"matchLabels": {"app": "app"}});
        json!({"kind": "List", "items": install.0}).to_string()
    };
    let right = list(Injected::annotated(&json!({"reroll/watch": "files; extra"})));
    let wrong = list(Injected::annotated(&json!({"reroll/watch": "files"})).with("reroll/watch", "files; extra"));
    for [dev, prod] in [["dev/app.json", "prod/app.json"], ["dev.json", "prod.json"]] {
        let run = run_on(&folder(&[(dev, &right), (prod, &wrong)]), "", &["check", "-R"]);
        assert!(run.stdout.contains(&format!("{prod}:1: error")) && run.stdout.contains(": 1 error,"), "{run:?}");
    }
}
