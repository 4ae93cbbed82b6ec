//! A Role that no longer covers the annotations.

use serde_json::{Value, json};

use crate::injected::{Injected, NO_FINDINGS, app};

fn auto() -> Injected {
    Injected::annotated(&json!({"reroll/auto": "true"}))
}

fn with_a_new_source() -> Injected {
    auto().with("reroll/watch", "secret/tls")
}

fn lacks(severity: &str, permissions: &str) -> String {
    format!("{severity}: the Role app-reroll does not let the service account app {permissions}")
}

/// A role named `other` that may read every Secret, and its binding.
fn other_role(kind: &str, subject: &Value) -> [Value; 2] {
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "verbs": ["*"]});
    let reference = json!({"kind": kind, "name": "other"});
    [
        json!({"kind": kind, "metadata": {"name": "other"}, "rules": [rule]}),
        json!({"kind": "RoleBinding", "metadata": {"name": "other"}, "roleRef": reference, "subjects": [subject]}),
    ]
}

#[test]
fn a_source_added_after_inject_is_an_error_until_inject_runs_again() {
    let edited = with_a_new_source();
    assert_eq!(edited.findings(), [lacks("error", "get, list, watch secrets/tls")]);
    assert_eq!(Injected::of(&edited.0).findings(), NO_FINDINGS);
}

#[test]
fn a_prefix_or_suffix_applied_after_inject_is_an_error() {
    for (prefix, suffix) in [("prod-", ""), ("", "-v2")] {
        let (mut renamed, role) = (auto(), format!("{prefix}app-reroll{suffix}"));
        renamed.object("Deployment")["metadata"]["name"] = format!("{prefix}app{suffix}").into();
        renamed.object("Role")["metadata"]["name"] = json!(role);
        renamed.object("RoleBinding")["roleRef"]["name"] = json!(role);
        let expected = lacks("error", &format!("get, list, watch, patch deployments/{prefix}app{suffix}"));
        assert_eq!(renamed.findings(), [expected.replace("app-reroll", &role)]);
    }
}

#[test]
fn settings_that_need_more_permissions_are_errors() {
    let reporting = Injected::annotated(&json!({"reroll/auto": "true", "reroll/action": "report"}));
    assert_eq!(reporting.with("reroll/action", "rollout").findings(), [lacks("error", "patch deployments/app")]);
    let grouped = auto().with("reroll/group", "shop").findings();
    assert!(grouped[0].starts_with("error") && grouped[0].ends_with("leases/reroll-group-shop"), "{grouped:?}");
}

#[test]
fn a_binding_for_another_account_grants_nothing() {
    let mut moved = auto();
    moved.pod()["serviceAccountName"] = "next".into();
    let findings = moved.findings();
    assert!(
        findings[0].starts_with("error: the Role app-reroll does not let the service account next get"),
        "{findings:?}"
    );
}

#[test]
fn other_roles_of_the_account_count() {
    let account = json!({"kind": "ServiceAccount", "name": "app"});
    let everyone = json!({"kind": "Group", "name": "system:serviceaccounts"});
    let stranger = json!({"kind": "ServiceAccount", "name": "stranger"});
    for (kind, subject, errors) in [("Role", &account, 0), ("ClusterRole", &everyone, 0), ("Role", &stranger, 1)] {
        let mut install = with_a_new_source();
        install.0.extend(other_role(kind, subject));
        assert_eq!(install.findings().len(), errors, "{kind} for {subject}");
    }
    let mut unseen = with_a_new_source();
    let [_, binding] = other_role("ClusterRole", &account);
    unseen.0.push(binding);
    assert_eq!(unseen.findings(), [lacks("note", "get, list, watch secrets/tls")]);
}

#[test]
fn a_role_of_another_namespace_does_not_count() {
    let mut install = with_a_new_source();
    install.0.iter_mut().for_each(|object| object["metadata"]["namespace"] = "shop".into());
    for mut object in other_role("Role", &json!({"kind": "ServiceAccount", "name": "app"})) {
        object["metadata"]["namespace"] = "elsewhere".into();
        install.0.push(object);
    }
    assert_eq!(install.findings(), [lacks("error", "get, list, watch secrets/tls")]);
}

#[test]
fn a_role_that_is_not_in_the_input_is_not_judged() {
    for absent in ["Role", "RoleBinding"] {
        let mut part = with_a_new_source();
        part.0.retain(|object| object["kind"] != absent);
        assert_eq!(part.findings(), NO_FINDINGS);
    }
}

#[test]
fn a_source_added_to_a_sidecar_for_paths_alone_is_an_error() {
    let paths = json!({"reroll/watch": "/certs", "reroll/action": "signal", "reroll/process": "app"});
    let findings = Injected::annotated(&paths).with("reroll/watch", "/certs; files").findings();
    let cause = "the annotations watch configmap/files, but the sidecar was injected for paths alone, and has no Role";
    assert_eq!(findings, [format!("error: {cause}")]);
}

#[test]
fn the_roles_of_the_first_release_get_only_notes_for_what_profiles_have_gained() {
    for profile in ["argocd-server", "argocd-application-controller"] {
        let mut released = Injected::of(&[app(&json!({"reroll/profile": profile}))]);
        let rules = released.object("Role")["rules"].as_array_mut().unwrap();
        rules.retain(|rule| rule["resources"] != json!(["leases"]) && rule["resources"] != json!(["applications"]));
        for names in rules.iter_mut().filter_map(|rule| rule.get_mut("resourceNames")?.as_array_mut()) {
            names.retain(|name| name != "argocd-rbac-cm" && name != "argocd-server-tls");
        }
        let findings = released.findings();
        assert!(findings.len() == 1 && findings[0].starts_with("note: the Role"), "{profile}: {findings:?}");
    }
}
