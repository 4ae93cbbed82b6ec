//! Reloading in place, by signal and by HTTP.

use std::process::Command;

use crate::harness::{App, Folder, Pod, Spec, config_map, ensure, json, nginx, nginx_conf, programs, text, until};

fn with_fast_sync(spec: Spec) -> Spec {
    spec.annotate("reroll/fast-sync", "true")
}

#[track_caller]
fn expect_page(pod: &Pod, port: u16, path: &str, words: &str) {
    until(&format!("{path} shows {words}"), || {
        let page = pod.http_get(port, path)?;
        ensure(page.contains(words), page)
    });
}

#[track_caller]
fn expect_no_restart(app: &App, pod: &Pod) {
    app.expect_rollouts(0);
    assert_eq!((app.pod().uid(), app.pod().restarts("app")), (pod.uid(), 0));
}

in_shapes!(every_replica_is_signalled_once_and_only_onto_new_files: deployment_volume, statefulset_volume_plain);
fn every_replica_is_signalled_once_and_only_onto_new_files(spec: Spec) {
    let app = spec.signalled().replicas(2).deploy();
    app.set("a", "2");
    // A hasty sidecar would signal while the files are still old.
    app.expect_no_rollout_beyond(0);
    app.pods().iter().for_each(Pod::refresh_volumes);
    app.expect_running("2");
    app.expect_rollouts(0);
    for pod in app.pods() {
        assert_eq!(pod.readings().unwrap(), ["1", "2"]);
        assert_eq!(pod.metrics().unwrap().sum("reroll_reloads_total"), Some(1.0));
    }
    app.expect_event("Reloaded", &["config"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn fast_sync_touches_the_sidecars_own_pod() {
    let app = with_fast_sync(Spec::shaped("deployment_volume").signalled()).deploy();
    // Now and then a sync of the kubelet's own brings the files first, and no touch is needed.
    let is_touched_for = |value: &str| {
        app.set("a", value);
        app.expect_running(value);
        !text(&app.pod().0["metadata"]["annotations"]["reroll/sync"]).is_empty()
    };
    assert!(["2", "3", "4"].into_iter().any(is_touched_for));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_key_in_the_environment_gets_a_rollout_instead() {
    let app = Spec::new().signalled().deploy();
    app.set("a", "2");
    app.expect_rollouts(1);
    app.expect_one_event("RolloutTriggered", &["env"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_key_mounted_by_sub_path_gets_a_rollout_instead() {
    let mount = json!({"volumeMounts": [{"name": "config", "mountPath": "/config/a", "subPath": "a"}]});
    let app = Spec::shaped("deployment_volume").signalled().container(mount).deploy();
    app.set("a", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
    app.expect_one_event("RolloutTriggered", &["subPath"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_process_that_is_not_there_gives_reload_failed() {
    let app =
        with_fast_sync(Spec::shaped("deployment_volume").signalled()).annotate("reroll/process", "absent").deploy();
    app.set("a", "2");
    app.expect_event("ReloadFailed", &["absent"]);
    app.expect_stale();
    app.annotate("reroll/process", "ash");
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_go_program_is_not_signalled_while_it_starts_even_after_a_slow_entrypoint() {
    let folder = Folder::new();
    folder.write("cert", "1");
    // The process is 20 s old when the program starts, and the program has its handler 10 s later.
    let command = ["sh", "-c", "sleep 20; exec late-handler /data/cert"];
    let app = Spec::shaped("deployment")
        .folder(&folder)
        .container(json!({"image": "late-handler:test", "command": command}))
        .signalled()
        .annotate("reroll/process", "late-handler")
        .annotate("reroll/watch", "/data/cert")
        .prepare();
    app.install();
    app.expect_running("1");
    folder.replace("cert", "2");
    app.expect_running("2");
    let pod = app.pod();
    assert_eq!(pod.restarts("app"), 0);
    assert_eq!(pod.readings().unwrap(), ["1", "2"]);
    let log = pod.logs("reroll").unwrap();
    assert!(!log.contains("ReloadFailed"), "{log}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn nginx_is_reloaded_by_a_signal_to_its_master_alone() {
    let app = nginx("return 200 one;").annotate("reroll/action", "signal").annotate("reroll/process", "nginx").deploy();
    let pod = app.pod();
    expect_page(&pod, 8080, "/", "one");
    app.set("b", &nginx_conf("return 200 two;"));
    expect_page(&pod, 8080, "/", "two");
    app.expect_one_event("Reloaded", &["config"]);
    expect_no_restart(&app, &pod);
    // Workers log a SIGHUP too, if they get one.
    assert_eq!(pod.logs("app").unwrap().matches("(SIGHUP) received").count(), 1);
}

fn posting_to(spec: Spec, url: &str) -> Spec {
    spec.annotate("reroll/action", "http").annotate("reroll/url", url)
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_redirect_is_not_followed() {
    let server = "location /reload { return 307 /elsewhere; } location /elsewhere { return 200; }";
    let app = posting_to(nginx(server), "http://127.0.0.1:8080/reload").deploy();
    app.set("a", "2");
    app.expect_event("ReloadFailed", &["307"]);
    let log = app.pod().logs("app").unwrap();
    assert!(log.contains("POST /reload") && !log.contains("/elsewhere"), "{log}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn https_reaches_a_program_whose_certificate_is_for_another_name() {
    let folder = Folder::new();
    let mut openssl = Command::new("openssl");
    openssl.args(["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=app.example", "-keyout", "-"]);
    folder.write("tls.pem", &programs::stdout(&mut openssl, ""));
    let server = "listen 8443 ssl; ssl_certificate /data/tls.pem; ssl_certificate_key /data/tls.pem; return 200;";
    let app = posting_to(nginx(server).folder(&folder), "https://localhost:8443/reload").deploy();
    let pod = app.pod();
    app.set("a", "2");
    app.expect_one_event("Reloaded", &["https://localhost:8443/reload"]);
    until("nginx has logged the request", || {
        let log = pod.logs("app")?;
        ensure(log.contains(r#""POST /reload HTTP/1.1" 200"#), log)
    });
    expect_no_restart(&app, &pod);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_reload_waits_until_the_program_is_listening() {
    let late = "until [ -e /tmp/go ]; do sleep 1; done; exec nginx -e stderr -c /config/b";
    let spec = nginx("return 200;").container(json!({"command": ["sh", "-c", late]}));
    let app = posting_to(spec, "http://localhost:8080/reload").deploy();
    let pod = app.pod();
    app.set("a", "2");
    pod.refresh_volumes_until("app", "2");
    until("the reload is due", || {
        let status = pod.config_status()?;
        ensure(status["staleSince"].is_string() && status["hold"].is_null(), status.to_string())
    });
    app.kubectl(&["exec", pod.name(), "-c", "app", "--", "touch", "/tmp/go"], &[]);
    app.expect_event("Reloaded", &[]);
    expect_no_restart(&app, &pod);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn prometheus_is_reloaded_over_http_and_a_config_it_refuses_stays_stale() {
    let config = |interval| format!("global: {{scrape_interval: {interval}}}");
    let spec = with_fast_sync(Spec::shaped("deployment_volume"))
        .source(config_map("config", &json!({"a": config("11s")})))
        .container(json!({
            "image": "prometheus:test",
            "command": ["prometheus", "--config.file=/config/a", "--storage.tsdb.path=/tmp", "--web.enable-lifecycle"],
        }));
    let app = posting_to(spec, "http://127.0.0.1:9090/-/reload").deploy();
    let pod = app.pod();
    let expect_interval = |interval| expect_page(&pod, 9090, "/api/v1/status/config", interval);
    expect_interval("11s");

    app.set("a", &config("22s"));
    expect_interval("22s");
    app.expect_one_event("Reloaded", &["config"]);

    app.set("a", &config("often"));
    app.expect_event("ReloadFailed", &["500"]);
    app.expect_stale();
    expect_interval("22s");

    app.set("a", &config("33s"));
    expect_interval("33s");
    expect_no_restart(&app, &pod);
}
