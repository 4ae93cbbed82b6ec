//! `reroll check`, from its input to its output and exit code.
#![cfg(test)]

mod clusters;
#[path = "../common/mod.rs"]
mod common;
mod github;
mod injected;
mod many_files;
mod notifications;
mod permissions;
mod signals;
mod unrendered;
mod watched_keys;

use common::{Run, reroll};
use serde_json::{Value, json};

/// Its data starts on line 7.
fn argocd_cm(data: &str) -> String {
    let head = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: argocd-cm\n";
    format!("{head}  labels: {{app.kubernetes.io/part-of: argocd}}\ndata:\n{data}")
}

/// Its own annotations are on line 5, and its template's on line 9.
fn deployment(own: &str, template: &str, sidecar: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {{{own}}}
spec:
  template:
    metadata:
      annotations: {{{template}}}
    spec:
      initContainers: [{{name: {sidecar}}}]
      containers: [{{name: web, envFrom: [{{configMapRef: {{name: web}}}}]}}]
"
    )
}

fn check(input: &str) -> Run {
    reroll(&["check", "-"], input)
}

/// The exit code without and with `--strict`.
fn codes(input: &str) -> [i32; 2] {
    [check(input), reroll(&["check", "--strict", "-"], input)].map(|run| run.code.unwrap())
}

/// Each finding as `line severity key`.
fn findings(input: &str) -> Vec<String> {
    let output: Value = serde_json::from_str(&reroll(&["check", "--format", "json", "-"], input).stdout).unwrap();
    let brief = |found: &Value| format!("{} {} {}", found["line"], found["severity"], found["key"]).replace('"', "");
    output["findings"].as_array().unwrap().iter().map(brief).collect()
}

/// Asserts that the input has one finding for each of `expected`, which is how its `severity key: cause` starts.
#[track_caller]
fn assert_causes(input: &str, expected: &[&str]) {
    let run = reroll(&["check", "--format", "json", "-"], input);
    assert!(!(run.stdout.clone() + &run.stderr).contains("canary"), "a value is printed: {run:?}");
    let output: Value = serde_json::from_str(&run.stdout).unwrap();
    let brief =
        |found: &Value| ["severity", "key", "cause"].map(|field| found[field].as_str().unwrap_or("-").to_owned());
    let found = output["findings"].as_array().unwrap().iter().map(brief);
    let found: Vec<String> = found.map(|[severity, key, cause]| format!("{severity} {key}: {cause}")).collect();
    let matches = found.len() == expected.len() && found.iter().zip(expected).all(|(it, start)| it.starts_with(start));
    assert!(matches, "{input}\nfound {found:#?}\nexpected {expected:#?}");
}

#[test]
fn a_finding_gives_file_line_key_effect_and_fix() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("cm.yaml");
    std::fs::write(&path, argocd_cm("  resource.exclusions: |\n    - kinds: [A]\n    - kinds: B\n")).unwrap();
    let run = reroll(&["check", path.to_str().unwrap()], "");
    let expected = ":9: error: configmap/argocd-cm: resource.exclusions: kinds must be a list, but is a string
  effect: an application controller that restarts now fails at start-up
  fix: start each item with a dash and a space
checked 1 argocd-cm and 0 annotated workloads: 1 error, 0 warnings, 0 notes
";
    assert_eq!((run.code, run.stdout), (Some(1), format!("{}{expected}", path.display())));
}

#[test]
fn json_output_holds_the_same_facts() {
    let run = reroll(&["check", "--format", "json", "-"], argocd_cm("  resource.respectRBAC: Strict\n"));
    let finding = json!({
        "file": "<stdin>", "line": 7, "severity": "error", "object": "configmap/argocd-cm",
        "key": "resource.respectRBAC", "cause": "unknown mode \"Strict\"", "fix": "write \"strict\"",
        "effect": "an application controller that restarts now can build no cluster cache, and syncs nothing",
    });
    let checked = json!({"argocdCm": 1, "otherSources": 0, "validatedSources": 0, "workloads": 0});
    let expected = json!({"findings": [finding], "errors": 1, "warnings": 0, "notes": 0, "checked": checked});
    assert_eq!(serde_json::from_str::<Value>(&run.stdout).unwrap(), expected);
}

#[test]
fn a_misspelt_field_is_a_warning_and_a_whole_pod_spec_a_note() {
    let key = "resource.customizations.knownTypeFields.example.com_Runner";
    let noted = argocd_cm(&format!("  {key}: |\n    - field: spec.template.spec\n      type: core/v1/PodSpec\n"));
    let warned = format!("{noted}    - fields: spec.template.spec\n      type: core/v1/EnvVar\n");
    assert_eq!(findings(&warned), [format!("9 note {key}"), format!("10 warning {key}")]);
    assert_eq!((codes(&noted), codes(&warned)), ([0, 0], [0, 1]));
}

#[test]
fn what_the_api_server_would_refuse_is_an_error() {
    let input = argocd_cm("  exec.enabled: true\n  resource.customizations.health.*: ''\n  empty:\n");
    assert_eq!(findings(&input), ["7 error exec.enabled", "8 error resource.customizations.health.*"]);
    assert_eq!(findings(&deployment("reroll/auto: true", "", "reroll")), ["5 error reroll/auto"]);
}

#[test]
fn a_repeated_key_and_objects_that_run_together_are_warned_of() {
    assert_eq!(findings(&argocd_cm("  help.chatText: a\n  help.chatText: b\n")), ["8 warning help.chatText"]);
    assert_eq!(findings(&argocd_cm("").repeat(2)), ["8 warning kind"]);
}

#[test]
fn argocd_cm_is_found_in_a_json_list_and_needs_its_label() {
    let list = json!({"kind": "List", "items": [{"kind": "ConfigMap", "metadata": {"name": "argocd-cm"}}]});
    assert_eq!(findings(&format!("{list:#}")), ["6 error metadata.labels"]);
}

#[test]
fn argo_cds_keys_under_another_name_are_warned_of() {
    let input = argocd_cm("  resource.exclusions: '['\n").replace("name: argocd-cm", "name: argo-cm");
    assert_eq!(findings(&input)[0], "4 warning name");
}

#[test]
fn chart_values_are_read_as_the_chart_renders_them() {
    let values = "configs:\n  cm:\n    create: true\n    annotations: {a: b}\n    resource.exclusions: ~\n    \
                  resource.customizations.useOpenLibs.Pod: true\n    resource.customizations.useOpenLibs.Node: ''\n";
    assert_eq!(codes(values), [0, 0]);
    assert_eq!(findings(&format!("{values}    resource.respectRBAC:\n")), ["8 error resource.respectRBAC"]);
    let unquoted = format!("{values}    resource.inclusions:\n    - kinds: [Pod]\n");
    assert_eq!(findings(&unquoted), ["8 error resource.inclusions"]);
    assert!(check(&unquoted).stdout.contains("put a | after the colon"));
    assert_eq!(findings(&unquoted.replace("create: true", "create: false")), ["3 note create"]);
}

#[test]
fn chart_values_are_found_under_a_subchart_and_in_a_release() {
    let values = "{configs: {cm: {resource.respectRBAC: true}}}";
    for input in [
        format!("argo-cd: {values}"),
        format!("{{kind: HelmRelease, spec: {{values: {values}}}}}"),
        format!("{{kind: Application, spec: {{source: {{helm: {{valuesObject: {values}}}}}}}}}"),
    ] {
        assert_eq!(findings(&input), ["1 error resource.respectRBAC"], "{input}");
    }
}

#[test]
fn a_bad_annotation_is_an_error_at_its_own_line() {
    let input = deployment("reroll/wacth: web", "reroll/debounce: soon", "reroll");
    assert_eq!(findings(&input), ["5 error reroll/wacth", "9 error reroll/debounce"]);
    assert!(check(&input).stdout.contains("reroll/watch"));
}

#[test]
fn the_annotations_of_a_patch_with_no_containers_are_checked() {
    let patch = "kind: Deployment\nmetadata:\n  name: web\n  annotations:\n    reroll/debounce: soon\n";
    assert_eq!(findings(patch), ["5 error reroll/debounce", "5 warning reroll/debounce"]);
}

#[test]
fn a_profile_on_a_job_goes_by_the_labels_of_its_pods_as_it_does_for_inject() {
    let job = deployment("", "reroll/profile: argocd, reroll/action: report", "reroll")
        .replace("Deployment", "Job")
        .replace("    metadata:\n", "    metadata:\n      labels: {app.kubernetes.io/component: server}\n");
    assert_eq!(codes(&job), [0, 0], "{}", check(&job).stdout);
}

#[test]
fn an_annotated_workload_needs_the_sidecar() {
    for name in ["reroll/auto", "reloader.stakater.com/auto", "wave.pusher.com/update-on-config-change"] {
        let annotation = format!("{name}: 'true'");
        assert_eq!(findings(&deployment(&annotation, "", "other")), [format!("5 warning {name}")]);
        assert_eq!(codes(&deployment(&annotation, "", "reroll")), [0, 0]);
    }
    assert_eq!(codes(&deployment("reloader.stakater.com/auto: 'false'", "", "other")), [0, 0]);
}

#[test]
fn annotations_that_can_have_no_effect_are_warned_of() {
    let auto = deployment("", "reroll/auto: 'true'", "reroll");
    let reloaders = deployment("reloader.stakater.com/auto: 'true'", "", "other");
    for (input, cause) in [
        (reloaders.replace("Deployment", "Job"), "cannot roll this kind"),
        (deployment("reroll/debounce: 1s", "", "reroll"), "nothing to watch"),
        (auto.replace("Deployment", "Job"), "can be rolled"),
        ("{kind: Service, metadata: {annotations: {reroll/auto: 'true'}}}".to_owned(), "no pod template"),
    ] {
        assert!(check(&input).stdout.contains(cause), "{input}");
        assert_eq!(codes(&input), [0, 1]);
    }
}

#[test]
fn a_setting_on_a_job_itself_is_an_error_as_it_is_for_inject() {
    let job = deployment("reroll/auto: 'true'", "", "reroll").replace("Deployment", "Job");
    assert!(check(&job).stdout.contains("move it to the pod template"));
    assert_eq!((codes(&job), reroll(&["inject"], &job).code), ([1, 1], Some(1)));
}

#[test]
fn a_misspelt_kind_is_refused_and_not_passed_over() {
    let misspelt = argocd_cm("  url: x\n").replace("ConfigMap", "configmap");
    assert!(check(&misspelt).stderr.contains("write ConfigMap"));
    assert_eq!(codes(&misspelt), [2, 2]);
    assert!(check(&misspelt.replace("configmap", "ＣonfigMap")).stderr.contains("use only ASCII letters"));
}

#[test]
fn input_with_nothing_to_check_does_not_pass_in_silence() {
    assert!(check("kind: Service\n").stdout.contains("nothing was checked"));
    assert_eq!(codes("kind: Service\n"), [0, 1]);
    assert_eq!((codes(""), codes("---\n# none\n")), ([2, 2], [2, 2]));
}

#[test]
fn unreadable_input_exits_with_two_and_prints_no_findings() {
    let run = check(&format!("{}---\na: [!!str, b]\n", argocd_cm("  resource.respectRBAC: x\n")));
    assert_eq!((run.code, run.stdout.as_str()), (Some(2), ""));
    assert!(run.stderr.starts_with("error: <stdin>:9: ") && run.stderr.lines().count() == 1, "{}", run.stderr);
    assert_eq!(reroll(&["check", "no-such-file.yaml"], "").code, Some(2));
}

#[test]
#[ignore = "reads ../shared"]
fn shared_stock_installs_pass_strictly() {
    for name in ["namespace-install.yaml", "chart-rendered.yaml"] {
        let run =
            reroll(&["check", "--strict", &format!("{}/../shared/argocd/{name}", env!("CARGO_MANIFEST_DIR"))], "");
        let expected =
            "checked 1 argocd-cm, 8 other Argo CD sources and 0 annotated workloads: 0 errors, 0 warnings, 0 notes\n";
        assert_eq!((run.code, run.stdout.as_str()), (Some(0), expected), "{name}");
    }
}

#[test]
fn with_the_controller_a_missing_sidecar_is_fine_and_a_setting_that_needs_one_is_not() {
    let check =
        |annotations: &str| reroll(&["check", "--controller", "--strict", "-"], deployment(annotations, "", "setup"));
    assert_eq!(check("reroll/auto: 'true'").code, Some(0));
    for annotations in ["reroll/watch: /etc/certs", "reroll/auto: 'true', reroll/action: signal, reroll/process: web"] {
        let run = check(annotations);
        assert!(run.code == Some(1) && run.stdout.contains("needs the sidecar"), "{run:?}");
    }
}

#[test]
fn a_cron_job_that_asks_for_jobs_needs_the_controller() {
    let cron_job = "apiVersion: batch/v1
kind: CronJob
metadata: {name: sync, annotations: {reloader.stakater.com/auto: 'true'}}
spec: {jobTemplate: {spec: {template: {spec: {containers: [{name: job, image: job, envFrom: [{secretRef: {name: s}}]}]}}}}}
";
    assert!(check(cron_job).stdout.contains("only the controller starts a Job"));
    let with_the_controller = reroll(&["check", "--strict", "--controller", "-"], cron_job);
    assert_eq!(with_the_controller.code, Some(0), "{}", with_the_controller.stdout);
}
