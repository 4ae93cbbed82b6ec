//! `reroll audit`, with nothing installed.

use super::start;
use crate::{
    harness::{App, Folder, Spec, Value, items, json, next_second, secret},
    status::{expect, kubeconfig, reroll},
};

fn audit(app: &App, more: &[&str]) -> Value {
    let (_, printed) = reroll(&[&["audit", "-n", &app.name, "-o", "json"], more].concat());
    serde_json::from_str(&printed).expect(&printed)
}

in_shapes!(it_finds_the_pods_that_started_before_an_edit: deployment_env, statefulset_volume);
fn it_finds_the_pods_that_started_before_an_edit(spec: Spec) {
    let app = start(spec.unannotated());
    expect(reroll(&["suspend", "-n", &app.name, &app.reference()]), 1, &["holds nothing"]);
    expect(reroll(&["resume", "-n", &app.name, &app.reference()]), 0, &[]);
    let before = audit(&app, &[]);
    assert_eq!([&before["maybeStale"], &before["served"]], [&json!([]); 2], "{before:#}");
    assert_eq!(before["withoutAReloader"][0]["sources"], json!(["configmap/config"]));

    app.patch("configmap/config", &json!({"metadata": {"labels": {"no": "edit"}}}));
    next_second();
    app.set("a", "2");
    app.annotate("reloader.stakater.com/auto", "true");
    app.annotate("reloader.stakater.com/match", "true");
    let after = audit(&app, &[]);
    let stale = &after["maybeStale"][0];
    assert_eq!(
        [&stale["pods"], &stale["source"]],
        [&json!([app.pod().name()]), &json!("configmap/config")],
        "{after:#}"
    );
    assert_eq!([&after["served"][0]["workload"], &after["unsupported"][0]["workload"]], [&json!(app.reference()); 2]);
    expect(
        reroll(&["audit", "-n", &app.name]),
        0,
        &["may be running old config: 1\n", app.pod().name(), "helm install"],
    );

    // As Reloader does it, within the second of the edit.
    next_second();
    app.set("a", "3");
    app.patch_spec(
        &json!({"template": {"metadata": {"annotations": {"reloader.stakater.com/last-reloaded-from": "3"}}}}),
    );
    app.expect_running("3");
    assert_eq!(audit(&app, &[])["maybeStale"], json!([]));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_only_reads_and_says_what_it_may_not() {
    let key = json!({"name": "S", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}});
    let app = start(
        Spec::new().unannotated().source(secret("db", &json!({"password": "x"}))).container(json!({"env": [key]})),
    );
    next_second();
    app.patch("secret/db", &json!({"stringData": {"password": "hunter2"}}));
    let found = audit(&app, &[]);
    assert!(found["maybeStale"][0]["source"] == "secret/db" && !found.to_string().contains("hunter2"), "{found:#}");

    let (folder, account) = (Folder::new(), format!("--serviceaccount={}:app", app.name));
    let config = kubeconfig(&folder, &app.name, &app.token());
    let as_the_account = ["--kubeconfig", &config, "--context", "app"];
    expect(reroll(&[&["audit"], &as_the_account[..]].concat()), 2, &["you may not list deployments"]);
    app.kubectl(&["create", "rolebinding", "view", "--clusterrole=view", &account], &[]);
    crate::harness::until("it may view", || crate::harness::ensure(app.allows("app", "list", &["pods"]), "not yet"));
    let found = audit(&app, &as_the_account);
    assert!(
        items(&found["unread"]).contains(&json!(format!("you may not list secrets in namespace {}", app.name))),
        "{found:#}"
    );
    assert!(
        app.requests()
            .iter()
            .all(|request| request["verb"] == "list" || request["objectRef"]["resource"] == "selfsubjectaccessreviews")
    );
}
