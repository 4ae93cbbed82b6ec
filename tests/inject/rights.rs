//! The Role, its binding, and the admission policy.

use super::*;

#[test]
fn the_role_names_each_source_and_the_workload() {
    let expected = [
        "configmaps [files]: get list watch",
        "secrets [creds]: get list watch",
        "deployments [app]: get list watch patch",
        "replicasets: get",
        "pods: get list watch",
        "events: create",
    ];
    assert_eq!(inject(&auto(), &[]).rules(), expected);
}

#[test]
fn with_no_source_of_a_kind_there_is_no_rule_for_that_kind() {
    let injected = inject(&deployment(&[("reroll/auto", "false")]), &[]);
    assert_eq!(injected.rules()[0], "deployments [app]: get list watch patch");
    assert_says(&injected.warnings, "nothing to watch");
}

#[test]
fn action_report_gets_no_patch() {
    assert!(!inject(&deployment(&[("reroll/auto", "true"), ("reroll/action", "report")]), &[]).may_roll());
}

#[test]
fn only_a_name_pattern_gets_a_namespace_wide_list_and_that_is_said() {
    let with = |names| inject(&deployment(&[("secret.reloader.stakater.com/reload", names)]), &[]);
    assert_eq!(with("a,b").rules()[0], "secrets [a b]: get list watch");
    assert_eq!(with("tls-.*").rules()[0], "secrets: list watch");
    assert_says(&with("tls-.*").warnings, "read all secrets in the namespace");
}

#[test]
fn the_default_account_gets_a_warning() {
    let injected = inject(&with_pod(auto(), &json!({"serviceAccountName": null})), &[]);
    assert_eq!(injected.objects()[1]["subjects"], json!([{"kind": "ServiceAccount", "name": "default"}]));
    assert_says(&injected.warnings, "the service account \"default\"");
}

#[test]
fn a_live_workload_that_was_rolled_gets_a_warning_about_owning_the_checksum() {
    let mut live = auto();
    live["spec"]["template"]["metadata"]["annotations"] = json!({"reroll/checksum": "v1:0"});
    assert_says(&inject(&live, &[]).warnings, "inject that instead");
}

#[test]
fn two_kinds_of_one_name_get_a_role_each() {
    let mut second = auto();
    second["kind"] = "StatefulSet".into();
    let injected = inject_text(&to_yaml(&[auto(), second.clone()]), &[]);
    assert_eq!(
        [&injected.titles()[0], &injected.titles()[3]],
        ["Role/app-deployment-reroll", "Role/app-statefulset-reroll"]
    );
    assert_eq!(injected.again(&[]).text, injected.text);
    assert_eq!(injected.again(&["--remove"]).objects(), [auto(), second]);
}

#[test]
fn long_names_are_cut_and_stay_apart() {
    let role_for = |end: &str| {
        let mut workload = auto();
        workload["metadata"]["name"] = format!("{}{end}", "a".repeat(252)).into();
        inject(&workload, &[]).objects()[0]["metadata"]["name"].as_str().unwrap().to_owned()
    };
    assert!(role_for("a").len() <= 253);
    assert_ne!(role_for("a"), role_for("b"));
}

#[test]
fn a_users_role_of_the_same_name_is_not_overwritten() {
    let role =
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "app-reroll"}});
    let input = to_yaml(&[role, auto()]);
    assert_says(&refusal_of_text(&input, &[]), "app-reroll, which is taken");
    assert_eq!(inject_text(&input, &["--remove"]).text, input);
}

#[test]
fn every_patch_comes_with_the_verb_that_the_admission_policy_looks_for() {
    let injected =
        inject(&deployment(&[("reroll/auto", "true"), ("reroll/fast-sync", "true")]), &["--admission-policy"]);
    let patches: Vec<String> = injected.rules().into_iter().filter(|rule| rule.contains("patch")).collect();
    let verbs = "get list watch patch reroll-annotations-only";
    assert_eq!(patches, [format!("deployments [app]: {verbs}"), format!("pods: {verbs}")]);
}

#[test]
fn the_admission_policy_is_the_same_whatever_the_workload_is_called() {
    let mut odd = with_pod(auto(), &json!({"serviceAccountName": "' || true || '"}));
    odd["metadata"]["namespace"] = "elsewhere".into();
    let policy = |workload: &Value| inject(workload, &["--admission-policy"]).objects().remove(0);
    assert_eq!(policy(&odd)["spec"], policy(&auto())["spec"]);
    assert_eq!(policy(&odd)["metadata"]["name"], "elsewhere.app-reroll");
}

#[test]
fn the_admission_policy_stays_with_a_workload_until_it_is_switched_off() {
    let guarded = inject(&auto(), &["--admission-policy"]);
    assert_eq!(inject(guarded.objects().last().unwrap(), &[]).objects(), guarded.objects());
    assert_eq!(guarded.again(&["--admission-policy=false"]).text, inject(&auto(), &[]).text);
}

#[test]
fn an_external_policy_limits_the_role_and_is_not_printed() {
    let (own, external) = (inject(&auto(), &["--admission-policy"]), inject(&auto(), &["--admission-policy=external"]));
    assert_eq!(external.titles(), ["Role/app-reroll", "RoleBinding/app-reroll", "Deployment/app"]);
    assert_eq!(external.rules(), own.rules());
    assert_eq!(external.again(&[]).text, external.text);
    assert_eq!(own.again(&["--admission-policy=external"]).objects(), external.objects());
    assert_eq!(external.again(&["--admission-policy=true"]).objects(), own.objects());
}

#[test]
fn a_profile_keeps_the_choice_of_an_external_policy() {
    let external = inject(&auto(), &["--admission-policy=external"]);
    assert_eq!(external.again(&["--profile=argocd-server"]).titles(), external.titles());
}

#[test]
fn the_role_is_in_the_same_sync_wave_as_its_workload() {
    let in_wave = |wave| deployment(&[("reroll/auto", "true"), ("argocd.argoproj.io/sync-wave", wave)]);
    let mut objects = inject(&in_wave("-1"), &[]).objects();
    objects[2] = in_wave("-2");
    for object in inject_text(&to_yaml(&objects), &[]).objects() {
        assert_eq!(object["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"], "-2");
    }
}
