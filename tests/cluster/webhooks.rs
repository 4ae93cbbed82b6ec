//! An admission webhook adds to the pod what the workload's template does not have.

use crate::harness::{Spec, Webhook, config_map, json, secret, text};

in_shapes!(variables_that_a_webhook_adds_need_no_permission: deployment, statefulset, daemonset);
fn variables_that_a_webhook_adds_need_no_permission(spec: Spec) {
    let app = spec
        .auto()
        .source(config_map("tracing", &json!({"ENDPOINT": "1"})))
        .source(config_map("own", &json!({"OWN": "1"})))
        .source(secret("licence", &json!({"key": "1"})))
        .container(json!({"envFrom": [{"configMapRef": {"name": "own"}}], "env": [{"name": "MODE", "value": "test"}]}))
        .prepare();
    let licence = json!({"name": "LICENCE", "valueFrom": {"secretKeyRef": {"name": "licence", "key": "key"}}});
    let additions = json!([
        {"op": "add", "path": "/spec/containers/0/envFrom/0", "value": {"configMapRef": {"name": "tracing"}}},
        {"op": "add", "path": "/spec/containers/0/env/0", "value": licence},
    ]);
    let _webhook = Webhook::patching(&app, "CREATE", "pods", additions);
    app.install();
    let pod = &app.ready()[0];
    assert_eq!(text(&pod.0["spec"]["containers"][0]["env"][0]["name"]), "LICENCE");

    app.set_in("own", "OWN", "2");
    app.wait_for_rollouts(1);
    app.ready();
    let denials = app.events("AccessDenied");
    assert!(denials.is_empty(), "{denials:?}");
    app.expect_rollouts(1);
}
