//! Which service account gets the sidecar's permissions.

use super::*;

fn on_default() -> Value {
    let mut workload = auto();
    workload["spec"]["template"]["spec"].as_object_mut().unwrap().shift_remove("serviceAccountName");
    workload
}

fn account(name: &str, fields: &Value) -> Value {
    let mut account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}});
    account.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    account
}

fn subjects(injected: &Injected) -> Vec<Value> {
    let bindings = injected.objects().into_iter().filter(|object| object["kind"] == "RoleBinding");
    bindings.map(|binding| binding["subjects"][0]["name"].clone()).collect()
}

#[test]
fn a_workload_on_the_default_account_gets_its_own_and_is_told_so() {
    for workload in [on_default(), with_pod(auto(), &json!({"serviceAccountName": "default"}))] {
        let injected = inject(&workload, &[]);
        assert_eq!(injected.pod()["serviceAccountName"], "app-reroll");
        assert_eq!(subjects(&injected), ["app-reroll"; 2]);
        assert_eq!(injected.object("ServiceAccount")["automountServiceAccountToken"], false);
        assert_says(&injected.warnings, "imagePullSecrets, bindings or cloud identity");
        assert_eq!(inject(&workload, &["--service-account=own"]).warnings, "");

        let again = injected.again(&[]);
        assert_eq!((&again.text, &*again.warnings), (&injected.text, ""));
        assert_eq!(injected.again(&["--remove"]).objects(), [workload]);
    }
}

#[test]
fn staying_on_the_default_account_takes_a_flag() {
    let kept = inject(&on_default(), &["--service-account=keep"]);
    assert_eq!(subjects(&kept), ["default"; 2]);
    assert_eq!(kept.again(&[]).text, kept.text);
    assert_eq!(inject(&on_default(), &[]).again(&["--service-account=keep"]).objects(), kept.objects());
}

#[test]
fn an_account_that_the_user_names_later_takes_the_place_of_the_generated_one() {
    let mut objects = inject(&on_default(), &[]).objects();
    objects.last_mut().unwrap()["spec"]["template"]["spec"]["serviceAccountName"] = "app".into();
    assert_eq!(inject_text(&to_yaml(&objects), &[]).objects(), inject(&auto(), &[]).objects());
}

#[test]
fn the_pull_secrets_in_the_input_move_along() {
    let secrets = json!([{"name": "registry"}]);
    let injected =
        inject_text(&to_yaml(&[account("default", &json!({"imagePullSecrets": secrets})), on_default()]), &[]);
    let own = injected.objects().into_iter().rfind(|object| object["kind"] == "ServiceAccount").unwrap();
    assert_eq!((&own["metadata"]["name"], &own["imagePullSecrets"]), (&json!("app-reroll"), &secrets));
}

#[test]
fn pods_that_would_lose_a_binding_or_an_identity_are_not_moved_unasked() {
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "reader"},
        "subjects": [{"kind": "ServiceAccount", "name": "default"}],
    });
    let identity = json!({"metadata": {"name": "default", "annotations": {"eks.amazonaws.com/role-arn": "arn"}}});
    for (object, cause) in [(binding, "rolebinding/reader"), (account("default", &identity), "an annotation")] {
        let input = to_yaml(&[object, on_default()]);
        assert_says(&refusal_of_text(&input, &[]), &format!("would lose what {cause}"));
        assert_eq!(inject_text(&input, &["--service-account=own"]).pod()["serviceAccountName"], "app-reroll");
    }
}

#[test]
fn a_shared_account_may_not_hand_a_secret_to_another_workload() {
    let other = |fields: &Value| {
        let mut workload = with_pod(deployment(&[]), fields);
        workload["metadata"]["name"] = "other".into();
        workload
    };
    let stranger = other(&json!({"containers": [{"name": "other"}]}));
    let input = to_yaml(&[stranger.clone(), auto()]);
    assert_says(&refusal_of_text(&input, &[]), "deployment/other has a token of the service account app too");
    assert_eq!(subjects(&inject_text(&input, &["--service-account=keep"])), ["app"; 2]);
    let moved = inject_text(&input, &["--service-account=own"]);
    assert_eq!(subjects(&moved), ["app-reroll"; 2]);
    assert_eq!(moved.again(&["--remove"]).objects(), [stranger.clone(), auto()]);

    let tokenless = account("app", &json!({"automountServiceAccountToken": false}));
    assert_eq!(inject_text(&to_yaml(&[tokenless, stranger, auto()]), &[]).warnings, "");
    let has_the_secret = other(&json!({}));
    assert_says(&inject_text(&to_yaml(&[has_the_secret, auto()]), &[]).warnings, "gets the sidecar's permissions");
}

#[test]
fn a_name_pattern_may_not_hand_every_secret_to_the_application() {
    let workload = deployment(&[("secret.reloader.stakater.com/reload", "tls-.*")]);
    assert_says(&refusal(&workload, &[]), "would let the application read every Secret");
    let tokenless = with_pod(workload, &json!({"automountServiceAccountToken": false}));
    assert_eq!(inject(&tokenless, &[]).rules()[0], "secrets: list watch");
}

#[test]
fn a_token_counts_however_the_pod_gets_it() {
    let pattern = deployment(&[("secret.reloader.stakater.com/reload", "tls-.*")]);
    let asking = with_pod(pattern, &json!({"serviceAccountName": "default", "automountServiceAccountToken": true}));
    assert_says(&refusal(&asking, &[]), "would let the application read every Secret");

    let beside = |token: Value| {
        let volumes = json!([{"name": "token", "projected": {"sources": [{"serviceAccountToken": token}]}}]);
        let containers = json!([{"name": "other", "volumeMounts": [{"name": "token", "mountPath": "/token"}]}]);
        let mut other = with_pod(deployment(&[]), &json!({"containers": containers, "volumes": volumes}));
        other["metadata"]["name"] = "other".into();
        to_yaml(&[account("app", &json!({"automountServiceAccountToken": false})), other, auto()])
    };
    assert_says(&refusal_of_text(&beside(json!({"path": "token"})), &[]), "deployment/other has a token");
    assert_eq!(inject_text(&beside(json!({"path": "token", "audience": "vault"})), &[]).warnings, "");
}

#[test]
fn a_binding_counts_if_it_names_the_account_as_a_user() {
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": {"name": "reader"},
        "subjects": [{"kind": "User", "name": "system:serviceaccount:shop:default"}],
    });
    assert_says(&refusal_of_text(&to_yaml(&[binding, on_default()]), &[]), "would lose what rolebinding/reader");
}

#[test]
fn the_policy_takes_no_patch_from_the_application_unasked() {
    let with = |names: &[&str], verbs: &[&str]| {
        let (version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": "own"}));
        let rule = json!({"apiGroups": ["apps"], "resources": ["deployments"], "resourceNames": names, "verbs": verbs});
        let binding = json!({
            "apiVersion": version, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"kind": "Role", "name": "own"}, "subjects": [{"kind": "ServiceAccount", "name": "app"}],
        });
        to_yaml(&[
            json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": [rule]}),
            binding,
            auto(),
        ])
    };
    let narrow = with(&["app"], &["get", "patch"]);
    assert_says(&refusal_of_text(&narrow, &[]), "would limit the patch on deployments that role/own gives");
    assert_eq!(subjects(&inject_text(&narrow, &["--admission-policy=false"])), ["app"; 2]);
    for unaffected in [with(&["app"], &["patch", "update"]), with(&[], &["patch"]), with(&["other"], &["patch"])] {
        assert_eq!(inject_text(&unaffected, &[]).warnings, "");
    }
}

#[test]
fn a_users_account_of_the_same_name_is_not_taken_over() {
    let input = to_yaml(&[account("app-reroll", &json!({})), on_default()]);
    assert_says(&refusal_of_text(&input, &[]), "needs the name app-reroll, which is taken");
}
