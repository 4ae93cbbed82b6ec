//! The Role, its binding, and the admission policy.

use super::*;

#[test]
fn the_role_names_each_source_and_the_workload() {
    let expected = [
        "configmaps [files]: get list watch",
        "secrets [creds]: get list watch",
        "deployments [app]: get list watch",
        "replicasets: get",
        "pods: get list watch",
        "events: create",
        "deployments [app]: patch reroll-annotations-only",
    ];
    assert_eq!(inject(&auto(), &[]).rules(), expected);
}

#[test]
fn with_no_source_of_a_kind_there_is_no_rule_for_that_kind() {
    let injected = inject(&deployment(&[("reroll/auto", "false")]), &[]);
    assert_eq!(injected.rules()[0], "deployments [app]: get list watch");
    assert_says(&injected.warnings, "nothing to watch");
}

#[test]
fn action_report_gets_no_patch() {
    assert!(!inject(&deployment(&[("reroll/auto", "true"), ("reroll/action", "report")]), &[]).may_roll());
}

#[test]
fn only_a_name_pattern_gets_a_namespace_wide_list_and_that_is_said() {
    let with =
        |names| inject(&deployment(&[("secret.reloader.stakater.com/reload", names)]), &["--service-account=keep"]);
    assert_eq!(with("a,b").rules()[0], "secrets [a b]: get list watch");
    assert_eq!(with("tls-.*").rules()[0], "secrets: list watch");
    assert_says(&with("tls-.*").warnings, "read all secrets in the namespace");
}

#[test]
fn a_statefulset_may_evict_its_own_pods_with_room_to_grow() {
    let evictable = |spec: Value| {
        let mut workload = auto();
        workload["kind"] = "StatefulSet".into();
        workload["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        let role = inject(&workload, &[]).object("Role");
        let found = role["rules"].as_array().unwrap().iter().find(|rule| rule["resources"] == json!(["pods/eviction"]));
        let pods = found.unwrap()["resourceNames"].as_array().unwrap();
        json!([pods[0], pods.last()])
    };
    assert_eq!(evictable(json!({})), json!(["app-0", "app-9"]));
    assert_eq!(evictable(json!({"replicas": 8, "ordinals": {"start": 5}})), json!(["app-5", "app-20"]));
    assert_eq!(evictable(json!({"replicas": u32::MAX})), json!(["app-0", "app-1999"]));
}

#[test]
fn what_reroll_wrote_on_a_live_workload_is_left_out_if_its_manifest_would_later_remove_it() {
    let keeps_the_checksum = |last_applied: Option<String>| {
        let mut live = auto();
        if let Some(manifest) = last_applied {
            live["metadata"]["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = manifest.into();
        }
        live["spec"]["template"]["metadata"]["annotations"] = json!({"reroll/checksum": "v1:0"});
        inject(&live, &[]).object("Deployment")["spec"]["template"].to_string().contains("reroll/checksum")
    };
    let last_applied = [Some(auto().to_string()), None, Some(r#"{"reroll/checksum":"v1:1"}"#.to_owned())];
    assert_eq!(last_applied.map(keeps_the_checksum), [false, true, true]);
}

#[test]
fn two_kinds_of_one_name_get_a_role_each() {
    let mut second = auto();
    second["kind"] = "StatefulSet".into();
    let injected = inject_text(&to_yaml(&[auto(), second.clone()]), &[]);
    assert_eq!(
        [&injected.titles()[2], &injected.titles()[7]],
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
        inject(&workload, &[]).object("ClusterRole")["metadata"]["name"].as_str().unwrap().to_owned()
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
    let patches = |flags| -> Vec<String> {
        let rules = inject(&deployment(&[("reroll/auto", "true"), ("reroll/fast-sync", "true")]), flags).rules();
        rules.into_iter().filter(|rule| rule.contains("patch")).collect()
    };
    let both = |verbs: &str| [format!("deployments [app]: {verbs}"), format!("pods: {verbs}")];
    assert_eq!(patches(&[]), both("patch reroll-annotations-only"));
    assert_eq!(patches(&["--admission-policy=external"]), both("get list watch patch reroll-annotations-only"));
    assert_eq!(patches(&["--admission-policy=false"]), both("get list watch patch"));
}

#[test]
fn two_installs_share_a_policy_only_if_they_share_every_cluster_role() {
    let cluster_wide = |others: &[Value], flags| -> Vec<String> {
        let titles = inject_text(&to_yaml(&[&[auto()], others].concat()), flags).titles();
        titles
            .into_iter()
            .filter(|it| it.starts_with("ClusterRole/") || it.starts_with("ValidatingAdmissionPolicy/"))
            .collect()
    };
    let mut other = auto();
    other["metadata"]["name"] = "other".into();
    let (alone, with_another) = (cluster_wide(&[], &[]), cluster_wide(&[other], &[]));
    assert!(alone[0] != with_another[0] && alone[1] == with_another[1], "{alone:?} {with_another:?}");
    let in_shop = ["ValidatingAdmissionPolicy/shop.app-reroll", "ClusterRole/shop.app-reroll"];
    assert_eq!(cluster_wide(&[], &["-n", "first", "--namespace=shop"]), in_shop);

    let renamed = inject(&auto(), &[]).again(&["-n", "shop"]);
    assert_eq!(sorted(renamed.objects()), sorted(inject(&auto(), &["-n", "shop"]).objects()));
}

#[test]
fn what_the_last_release_wrote_is_brought_up_to_date_and_can_be_removed() {
    let released = include_str!("../data/injected-0.2.0.yaml");
    let (again, original) = (inject_text(released, &[]), inject_text(released, &["--remove"]));
    assert_eq!(original.kinds(), ["Deployment"]);
    assert_eq!(sorted(again.objects()), sorted(original.again(&["--image=reroll:0.2.0"]).objects()));
    assert_eq!(again.pod()["serviceAccountName"], "app-reroll");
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
fn the_choice_of_an_admission_policy_stays_until_a_flag_changes_it() {
    let modes = ["true", "external", "false"].map(|mode| format!("--admission-policy={mode}"));
    for mode in &modes {
        let injected = inject(&auto(), &[mode]);
        assert_eq!(injected.again(&[]).text, injected.text);
        assert_eq!(injected.kinds().len(), if *mode == modes[0] { GENERATED.len() + 1 } else { 3 });
        for other in &modes {
            assert_eq!(injected.again(&[other]).objects(), inject(&auto(), &[other]).objects(), "{mode} {other}");
        }
    }
    assert_eq!(inject(&auto(), &[]).text, inject(&auto(), &["--admission-policy"]).text);
}

#[test]
fn a_profile_keeps_the_choice_of_an_external_policy() {
    let external = inject(&auto(), &["--admission-policy=external"]);
    assert_eq!(external.again(&["--profile=argocd-server"]).titles(), external.titles());
}

#[test]
fn the_role_is_in_the_sync_wave_of_its_workload_and_patch_in_that_of_the_policy() {
    let in_wave = |wave| deployment(&[("reroll/auto", "true"), ("argocd.argoproj.io/sync-wave", wave)]);
    let mut objects = inject(&in_wave("-1"), &[]).objects();
    objects[GENERATED.len()] = in_wave("-2");
    let wave = |object: &Value| object["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].clone();
    let waves: Value = inject_text(&to_yaml(&objects), &[]).objects().iter().map(wave).collect();
    assert_eq!(waves, json!([null, null, "-2", "-2", null, null, "-2"]));
}
