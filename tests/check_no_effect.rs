//! `reroll check` on settings that Argo CD or its chart accepts, and that then do nothing.
#![cfg(test)]

mod common;

use std::path::{Path, PathBuf};

use common::reroll;
use serde_json::{Value, json};

const LABEL: &str = "labels: {app.kubernetes.io/part-of: argocd}";

fn case(name: &str) -> String {
    std::fs::read_to_string(format!("{}/tests/data/{name}.yaml", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Each finding as `line severity key: cause; fix`.
fn findings(input: &str) -> Vec<String> {
    let run = reroll(&["check", "--format", "json", "-"], input);
    let output: Value = serde_json::from_str(&run.stdout).expect(&run.stderr);
    let brief = |found: &Value| {
        let [severity, key, cause, fix] =
            ["severity", "key", "cause", "fix"].map(|name| found[name].as_str().unwrap_or_default());
        format!("{} {severity} {key}: {cause}; {fix}", found["line"])
    };
    output["findings"].as_array().unwrap().iter().map(brief).collect()
}

/// Asserts that the findings are as many as `expected`, and that each has its words. A `*` stands for any text.
#[track_caller]
fn assert_findings(input: &str, expected: &[&str]) {
    let found = findings(input);
    let fits = |(finding, words): (&String, &&str)| wildmatch::WildMatch::new(&format!("*{words}*")).matches(finding);
    assert!(found.len() == expected.len() && found.iter().zip(expected).all(fits), "{input}\n{found:#?}");
}

/// An argocd-cm in the namespace `argocd`. The text is on line 7.
fn referring(key: &str, text: &str) -> String {
    let head = format!("kind: ConfigMap\nmetadata: {{name: argocd-cm, namespace: argocd, {LABEL}}}\n");
    let first = if key == "dex.config" { "connectors: []" } else { "name: Staff" };
    format!("{head}data:\n  url: https://cd.example.com\n  {key}: |\n    {first}\n    clientSecret: {text}\n")
}

fn secret(metadata: &str, data: &str) -> String {
    format!("---\nkind: Secret\nmetadata: {{{metadata}}}\nstringData: {{{data}}}\n")
}

#[test]
fn a_duration_with_an_unknown_unit_is_a_warning_and_days_are_accepted() {
    let input = case("argocd-durations");
    assert_findings(&input, &["8 warning timeout.reconciliation: \"45sec\" is not a duration"]);
    let codes = [reroll(&["check", "-"], &input).code, reroll(&["check", "--strict", "-"], &input).code];
    assert_eq!(codes, [Some(0), Some(1)]);
}

#[test]
fn a_kind_without_its_group_and_an_unescaped_slash_are_warnings() {
    assert_findings(&case("argocd-never-matches"), &["8 warning *apps_StatefulSet", "11 warning *example.com~1owner"]);
}

#[test]
fn a_key_under_the_wrong_value_of_the_chart_is_sent_to_the_right_one() {
    let expected = ["4 warning server.insecure*configs.params", "6 warning timeout.reconciliation*configs.cm"];
    assert_findings(&case("argocd-swapped-values"), &expected);
}

#[test]
fn a_key_is_misplaced_in_any_source_of_the_install() {
    for (kind, name) in [
        ("ConfigMap", "argocd-cmd-params-cm"),
        ("ConfigMap", "argocd-rbac-cm"),
        ("ConfigMap", "argocd-notifications-cm"),
        ("Secret", "argocd-secret"),
        ("Secret", "argocd-notifications-secret"),
    ] {
        let input = format!("kind: {kind}\nmetadata: {{name: {name}}}\ndata:\n  exec.enabled: dHJ1ZQ==\n");
        assert_findings(&input, &[&format!("4 warning exec.enabled: the key belongs in argocd-cm, not in {name}")]);
    }
}

#[test]
fn a_value_that_the_chart_does_not_read_is_a_warning() {
    for (values, expected) in [
        ("server: {config: {exec.enabled: 'true'}}", "config: *configs.cm"),
        ("server: {rbacConfig: {policy.default: a}}", "rbacConfig: *configs.rbac"),
        ("argo-cd: {controller: {logLevel: debug}}", "logLevel: *global.logging.level"),
        ("repoServer: {extraVolumes: [{name: a}]}", "extraVolumes: *use volumes"),
        ("applicationSet: {enabled: false}", "enabled: *replicas"),
        ("configs: {cm: {}, param: {a: b}}", "param: *write \"params\""),
        ("configs: {cm: {}, exec.enabled: true}", "exec.enabled: *under configs.cm"),
        ("configs: {cm: {}, secret: {dex.github.clientSecret: a}}", "under configs.secret.extra"),
        ("repoServer: {reposerver.parallelism.limit: 2}", "under configs.params"),
        ("configs: {params: {server: {insecure: true}}}", "server: *\"server.insecure\""),
        ("{kind: Application, spec: {source: {chart: argo-cd, helm: {valuesObject: {server: {insecure: true}}}}}}", ""),
    ] {
        assert_findings(values, &[&format!("1 warning *{expected}")]);
    }
}

#[test]
fn chart_values_that_do_what_they_say_give_no_finding() {
    for values in [
        "applicationSet: {enabled: true, extraVolumes: [{name: a}]}\ndex: {logLevel: debug}\nserver: {config: {}}",
        "configs: {cm: {exec.enabled: true, admin.enabled: ~, timeout.reconciliation: 0, annotations: {a: b}}}",
    ] {
        assert_findings(values, &[]);
    }
}

#[test]
fn the_values_of_other_charts_and_of_old_versions_are_left_alone() {
    let release = |chart: &str| {
        let values = "{repoServer: {replicas: 1}, server: {config: {url: a}}}";
        format!("{{kind: HelmRelease, spec: {{chart: {{spec: {{chart: argo-cd, {chart}}}}}, values: {values}}}}}")
    };
    assert_findings(&release("version: 9.x"), &["does not read server.config"]);
    for input in [
        release("version: 5.46.7"),
        release("sourceRef: {name: bitnami}"),
        "server: {config: {port: 1}, extraEnv: [a]}".to_owned(),
    ] {
        assert_findings(&input, &["found no"]);
    }
}

#[test]
fn a_reference_to_a_secret_without_the_label_is_a_warning() {
    let input = case("argocd-unlabelled-secret");
    assert_findings(&input, &["13 warning oidc.config: *staff-sso, which lacks the label"]);
    assert_findings(&input.replace("name: staff-sso", &format!("name: staff-sso\n  {LABEL}")), &[]);
}

#[test]
fn a_reference_that_the_input_shows_to_fail_is_reported_without_its_text() {
    let cluster = LABEL.replace('}', ", argocd.argoproj.io/secret-type: cluster}");
    for (text, metadata, data, expected) in [
        ("$sso:hunter2", format!("name: sso, namespace: web, {LABEL}"), "hunter2: a", "warning *namespace \"web\""),
        ("$sso:hunter2", format!("name: sso, {cluster}"), "hunter2: a, server: b", "warning *declares a cluster"),
        ("$sso:hunter2", format!("name: sso, {LABEL}"), "key: hunter2", "warning *the Secret sso lacks"),
        ("$sso.hunter2", "name: argocd-secret".to_owned(), "key: hunter2", "warning *the Secret argocd-secret lacks"),
        ("$sso.hunter2", "name: argocd-secret".to_owned(), "", "note *the Secret argocd-secret lacks"),
    ] {
        for key in ["oidc.config", "dex.config"] {
            let input = referring(key, text) + &secret(&metadata, data);
            assert_findings(&input, &[&format!("7 {expected}")]);
            assert!(!reroll(&["check", "-"], &input).stdout.contains("hunter2"));
        }
    }
}

#[test]
fn a_reference_that_may_resolve_gives_no_finding() {
    let oidc = referring("oidc.config", "$sso:key");
    let labelled = format!("name: sso, {LABEL}");
    for input in [
        oidc.clone(),
        oidc.clone() + &secret("name: sso, namespace: web", "key: a") + &secret(&labelled, "key: a"),
        oidc.clone() + &secret(&labelled, "other: a") + &secret("name: sso", "key: a"),
        oidc + &secret("name: sso", "other: a") + "---\n{kind: ExternalSecret, metadata: {name: sso}}",
        referring("oidc.config", "$key") + &secret("name: argocd-secret", "key: a"),
        referring("dex.config", "$FROM_THE_ENVIRONMENT") + &secret("name: argocd-secret", "key: a"),
        secret("name: argocd-secret", "webhook.github.secret: $password"),
    ] {
        assert_findings(&input, &[]);
    }
}

#[test]
fn references_are_followed_in_webhook_secrets_and_in_the_charts_values() {
    let webhook = secret("name: argocd-secret", "webhook.github.secret: '$hook:key'") + &secret("name: hook", "key: a");
    assert_findings(&webhook, &["4 warning webhook.github.secret: *lacks the label"]);

    let values = json!({
        "configs": {
            "cm": {"oidc.config": "clientID: $sso.clientId\nclientSecret: $sso:key"},
            "secret": {"extra": {"sso.clientID": "a"}},
        },
        "extraObjects": [{"kind": "Secret", "metadata": {"name": "sso"}}],
    });
    assert_findings(&values.to_string(), &["the key \"sso.clientID\"", "lacks the label"]);
}

fn chart_folder() -> PathBuf {
    Path::new(&std::env::var_os("ARGO_HELM_SOURCE").unwrap()).join("charts/argo-cd")
}

#[test]
#[ignore = "needs a checkout of argo-helm in ARGO_HELM_SOURCE"]
fn upstream_values_of_the_chart_pass_strictly() {
    let chart = chart_folder();
    let tested = std::fs::read_dir(chart.join("ci")).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = tested.chain([chart.join("values.yaml")]).map(|path| path.display().to_string()).collect();
    assert!(files.len() > 10);
    let args: Vec<&str> = ["check", "--strict"].into_iter().chain(files.iter().map(String::as_str)).collect();
    let run = reroll(&args, "");
    assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
}

#[test]
#[ignore = "needs a checkout of Argo CD in ARGOCD_SOURCE"]
fn upstream_documented_settings_give_no_false_finding() {
    let manual = Path::new(&std::env::var_os("ARGOCD_SOURCE").unwrap()).join("docs/operator-manual");
    let example = |name: &str| std::fs::read_to_string(manual.join(name)).unwrap();
    assert_findings(&example("argocd-cm.yaml"), &[]);
    assert_findings(&example("argocd-rbac-cm.yaml"), &[]);
    assert_findings(&example("../../notifications_catalog/install.yaml"), &[]);
    // The manual's "180" has no unit, and the controller reads this key with `ParseDurationFromEnv`.
    let ignored = "warning controller.repo.error.grace.period.seconds: *not a duration";
    assert_findings(&example("argocd-cmd-params-cm.yaml"), &[ignored]);
}
