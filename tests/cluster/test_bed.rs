//! The cluster and the harness themselves. If these fail, the other tests' verdicts mean little.

use std::io::{Read, Write};

use crate::harness::{App, Fault, Proxy, Seen, Spec, ensure, http, json, until};

in_shapes!(an_application_reports_what_it_read: deployment_env, statefulset_volume, daemonset_env);
fn an_application_reports_what_it_read(spec: Spec) {
    let app = spec.without_sidecar().prepare();
    app.install();
    app.expect_running("1");
    let pod = app.pod();
    pod.crash("app", || {
        app.set("a", "2");
        pod.refresh_volumes();
    });
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn memory_limits_are_enforced() {
    let greedy = json!({"command": ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"],
        "resources": {"limits": {"memory": "32Mi"}}});
    let app = Spec::shaped("pod").without_sidecar().pod(json!({"restartPolicy": "Never"})).container(greedy).prepare();
    app.install();
    let code = until("it ends", || {
        app.pod().status("app")["state"]["terminated"]["exitCode"].as_u64().ok_or("it has not".into())
    });
    assert_eq!(code, 137);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_patch_through_the_proxy_counts_only_if_it_reaches_the_api_server() {
    let (proxy, app) = (Proxy::start(), Spec::new().without_sidecar().replicas(0).prepare());
    app.install();
    app.kubectl(&["create", "role", "app", "--verb=patch", "--resource=deployments"], &[]);
    app.kubectl(&["create", "rolebinding", "app", "--role=app", &format!("--serviceaccount={}:app", app.name)], &[]);
    proxy.fail_times(1, Fault::Status(503), Seen::is_rollout);
    proxy.fail_times(1, Fault::LoseReply, Seen::is_rollout);

    assert!(patch_through(&proxy, &app).starts_with("HTTP/1.1 503"));
    assert_eq!(patch_through(&proxy, &app), "");
    assert!(patch_through(&proxy, &app).starts_with("HTTP/1.1 200"));
    app.wait_for_rollouts(2);
    assert_eq!(app.rollouts(), 2);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_pod_reaches_the_proxy_and_loses_its_connection_when_it_is_cut() {
    let proxy = Proxy::start();
    proxy.fail(Fault::Silence, |_| true);
    let script = format!("wget -q http://{}/version; echo a=cut; sleep 600", proxy.address);
    let app = Spec::new().without_sidecar().container(json!({"command": ["sh", "-c", script]})).prepare();
    app.install();
    proxy.expect_faults(1);
    let pod = app.ready().remove(0);
    assert!(pod.readings().unwrap().is_empty());
    proxy.cut();
    until("wget ends", || ensure(pod.readings()? == ["cut"], "it has not"));
}

fn patch_through(proxy: &Proxy, app: &App) -> String {
    let (path, token) = (app.path(&app.reference()), app.token());
    let request = format!(
        "PATCH {path} HTTP/1.1\r\nHost: proxy\r\nConnection: close\r\nAuthorization: Bearer {token}\r\n\
         Content-Type: application/merge-patch+json\r\nContent-Length: 2\r\n\r\n{{}}"
    );
    let (mut stream, mut reply) = (http::connect(proxy.address).unwrap(), String::new());
    stream.write_all(request.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}
