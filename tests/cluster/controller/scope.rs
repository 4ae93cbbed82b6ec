//! Which namespaces, workloads and sources the controller serves.

use super::{Own, expect_unserved, start};
use crate::harness::{App, Spec, Value, config_map, json, secret};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn roles_alone_serve_a_list_of_namespaces_with_no_secrets_and_no_annotations() {
    let controller = Own::new();
    let uses_a_secret = json!({"env": [{"name": "P", "valueFrom": {"secretKeyRef": {"name": "creds", "key": "a"}}}]});
    let spec = controller.spec().unannotated().source(secret("creds", &json!({"a": "1"}))).container(uses_a_secret);
    let (app, outside) = (start(spec), start(Spec::new()));
    controller.install(json!({
        "scope": {"namespaceSelector": "", "namespaces": [app.name]},
        "autoReloadAll": true,
        "permissions": {"secrets": false, "evictions": false, "leases": false, "argoRollouts": false, "argoApplications": false},
    }));
    app.settle();
    expect_unserved(&controller, &outside, &outside.pod());

    app.patch("secret/creds", &json!({"stringData": {"a": "2"}}));
    app.set("a", "2");
    app.expect_rollouts(1);
    assert_eq!(app.last_change()["keys"], json!(["configmap/config:a"]));
    assert!(app.requests().iter().all(|request| request["objectRef"]["resource"] != "secrets"));
    assert!(
        !controller.home.kubectl(&["get", "clusterrolebindings", "-o", "name"], &[]).contains(&controller.home.name)
    );

    app.annotate("reroll/watch", "secret/creds");
    app.expect_event("AccessDenied", &["secret/creds", "--no-secrets"]);
    app.annotate("reroll/watch", None);
    app.annotate("reroll/auto", "false");
    app.set("a", "3");
    app.expect_no_rollout_beyond(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn reloaders_flags_narrow_the_scope_and_a_wider_one_restarts_nothing() {
    let controller = Own::new();
    let uses_a_secret = json!({"envFrom": [{"secretRef": {"name": "creds"}}]});
    let spec =
        || controller.spec().unannotated().source(secret("creds", &json!({"p": "1"}))).container(uses_a_secret.clone());
    let (app, ignored) = (start(spec()), start(spec()));
    let edit = |app: &App, value: &str| app.patch("secret/creds", &json!({"stringData": {"p": value}}));
    let label = |value: Value| app.patch("secret/creds", &json!({"metadata": {"labels": {"reload": value}}}));
    let namespaces = format!("test/controller:{}", controller.home.name);
    controller.install(json!({
        "scope": {"namespaceSelector": namespaces, "ignoreNamespaces": [ignored.name], "resourceSelector": "reload=*"},
        "autoReloadAll": true,
        "permissions": {"configMaps": false},
    }));
    app.settle();
    let log = controller.log().unwrap();
    assert!(log.contains(&format!("except {}, for their Secrets with the labels reload", ignored.name)), "{log}");
    expect_unserved(&controller, &ignored, &ignored.pod());

    edit(&app, "2");
    label("yes".into());
    app.expect_rollouts(0);
    assert!(app.pod().config_status().unwrap()["doubt"]["editedUnserved"].is_object());
    app.set("a", "2");
    edit(&app, "3");
    app.expect_rollouts(1);
    assert_eq!(app.last_change()["keys"], json!(["secret/creds:p"]));

    label(Value::Null);
    edit(&app, "4");
    edit(&ignored, "2");
    app.set("a", "3");
    app.expect_rollouts(1);
    controller.install(json!({"autoReloadAll": true}));
    app.expect_rollouts(1);
    ignored.expect_rollouts(0);

    app.annotate("wave.pusher.com/extra-secrets", "creds");
    app.expect_event("AnnotationInvalid", &["extra-secrets", "no effect"]);
}

in_shapes!(a_namespace_is_served_for_as_long_as_it_matches_the_selector: deployment_env_controller);
fn a_namespace_is_served_for_as_long_as_it_matches_the_selector(spec: Spec) {
    let (app, controller) = (spec.deploy(), crate::harness::Controller::of_this_test().unwrap());
    app.patch(&format!("namespace/{}", app.name), &json!({"metadata": {"labels": {"test/controller": null}}}));
    expect_unserved(&controller, &app, &app.pod());
    app.set("a", "2");
    assert_eq!(app.rollouts(), 0);
    controller.serve(&app);
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_shapes!(one_tenants_bad_input_and_huge_sources_do_not_stall_another: deployment_env_controller);
fn one_tenants_bad_input_and_huge_sources_do_not_stall_another(spec: Spec) {
    let app = spec.deploy();
    let keys = |round: u32| (0..26_000).map(|key| (format!("k{key}"), round.to_string())).collect::<Value>();
    let level = |n: u32| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    let bomb = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<Vec<_>>().concat());
    let noisy = start(
        Spec::shaped("deployment")
            .source(config_map("many-1", &keys(0)))
            .source(config_map("many-2", &keys(0)))
            .source(config_map("config", &json!({"a.yaml": bomb, "b.yaml": "[".repeat(200_000)})))
            .annotate("reroll/watch", "config; many-1; many-2")
            .annotate("reroll/yaml", "config")
            .annotate("reroll/validate", "config")
            .annotate("reroll/window", "never"),
    );
    noisy.expect_event("AnnotationInvalid", &["reroll/window"]);
    noisy.expect_event("AccessDenied", &["26000 keys", "limit"]);
    app.set("a", "2");
    app.expect_rollouts(1);
    assert_eq!(app.pod().reroll_restarts(), 0);
}
