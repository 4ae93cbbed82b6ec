//! A pod that reaches the API server only through a proxy, which a webhook adds as an ordinary container.

use crate::harness::{Folder, Spec, Value, Webhook, api, ensure, json, next_second, until};

const PORT: &str = "15001";

/// Forwards a local port to the API server. Like a mesh's proxy, it has a hook that holds the next container until
/// it is ready. Here that is when the file `go` appears.
fn stand_in_proxy() -> Value {
    let forward = format!("nc -ll -p {PORT} -e nc $KUBERNETES_SERVICE_HOST $KUBERNETES_SERVICE_PORT");
    let is_ready = format!("[ -e /gate/go ] && netstat -ltn | grep -q :{PORT}");
    json!({
        "name": "proxy",
        "image": "busybox:test",
        "command": ["sh", "-c", format!("trap exit TERM; {forward} & wait")],
        "lifecycle": {"postStart": {"exec": {"command": ["sh", "-c", format!("until {is_ready}; do sleep 0.2; done")]}}},
        "volumeMounts": [{"name": "gate", "mountPath": "/gate"}],
    })
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_mesh_form_has_its_baseline_before_the_application_starts_unlike_a_native_sidecar() {
    let gate = Folder::new();
    let spec = Spec::shaped("deployment_env_native").pod(json!({"volumes": [gate.volume("gate")]}));
    let mut app = spec.inject_flag("--sidecar=mesh").prepare();
    let sidecar_env = app.workload["spec"]["template"]["spec"]["containers"][0]["env"].as_array_mut().unwrap();
    sidecar_env.push(json!({"name": "KUBERNETES_SERVICE_HOST", "value": "127.0.0.1"}));
    sidecar_env.push(json!({"name": "KUBERNETES_SERVICE_PORT", "value": PORT}));
    let addition = json!([{"op": "add", "path": "/spec/containers/0", "value": stand_in_proxy()}]);
    let _webhook = Webhook::patching(&app, "CREATE", "pods", addition);
    app.install();

    // A sidecar that had missed the start could not tell whether the application got this edit, and would roll.
    let pod = app.pod();
    next_second();
    app.set("a", "2");
    next_second();
    gate.write("go", "");
    app.expect_running("2");
    app.expect_rollouts(0);

    // The hook runs to its deadline only if the sidecar cannot reach the API server.
    let log = pod.logs("reroll").unwrap();
    assert!(!log.contains("cannot watch"), "{log}");
    assert_eq!(app.kubectl(&["logs", pod.name()], &[]).trim(), "a=2");

    app.unset("b");
    app.wait_for_rollouts(1);
    until("the pod is replaced", || {
        ensure(api::try_get(&app.path(&format!("pod/{}", pod.name()))).is_err(), "it is not")
    });
    app.expect_rollouts(1);
}
