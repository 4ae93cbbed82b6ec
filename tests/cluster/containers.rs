//! Pods with several containers. A reload counts only for the container that it reaches.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{APPLICATION, App, Folder, Pod, Spec, config_map, ensure, json, secret, until};

/// The container `app` mounts `config`. Every container runs as one user, whom the sidecar may signal.
fn reloadable() -> Spec {
    Spec::shaped("deployment_volume")
        .auto()
        .annotate("reroll/fast-sync", "true")
        .pod(json!({"securityContext": {"runAsUser": 1000}}))
}

fn signalling_ash(spec: Spec) -> Spec {
    spec.annotate("reroll/action", "signal").annotate("reroll/process", "ash")
}

/// Adds the container `web`: an nginx on port 8080 that mounts the ConfigMap `web`.
/// It accepts a request unless one of `refusals` applies.
fn with_web_server(spec: Spec, refusals: &str) -> Spec {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path /tmp/{it};"));
    let conf = format!(
        "daemon off; pid /tmp/nginx.pid; events {{}}
         http {{ access_log /dev/stdout; {} server {{ listen 8080; {refusals} return 200; }} }}",
        temporary.concat()
    );
    let command = ["nginx", "-e", "stderr", "-c", "/config/nginx.conf"];
    spec.another_container("web", "sh")
        .source(config_map("web", &json!({"a": "1", "nginx.conf": conf})))
        .pod(json!({"containers": [{"name": "web", "image": "nginx:test", "command": command}]}))
}

#[track_caller]
fn expect_accepted_requests(pod: &Pod, count: usize) {
    until(&format!("web has accepted {count} requests"), || {
        let log = pod.logs("web")?;
        ensure(log.matches(r#"/reload HTTP/1.1" 200"#).count() == count, log)
    });
}

/// A container, and the ConfigMap that it mounts.
type Consumer = (&'static str, &'static str);

fn only_the_signalled_container_is_spared_a_rollout(app: &App, signalled: Consumer, other: Consumer) {
    let pod = app.pod();
    app.set_in(signalled.1, "a", "2");
    pod.expect_readings(signalled.0, &["1", "2"]);
    app.expect_rollouts(0);

    app.set_in(other.1, "a", "2");
    app.expect_rollouts(1);
    app.pod().expect_readings(other.0, &["2"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_container_that_the_signal_does_not_reach_gets_a_rollout() {
    let app = signalling_ash(reloadable()).another_container("second", "sh").deploy();
    only_the_signalled_container_is_spared_a_rollout(&app, ("app", "config"), ("second", "second"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_signalled_container_is_found_though_the_manifest_does_not_show_it() {
    let scripts = Folder::new();
    scripts.write("application", APPLICATION);
    scripts.write("start-app", "exec /bin/sh /data/application");
    scripts.write("start-second", "exec /bin/ash /data/application");
    let started_by_script = |name: &str| {
        let mount = json!({"name": "data", "mountPath": "/data"});
        json!({"name": name, "command": ["sh", format!("/data/start-{name}")], "volumeMounts": [mount]})
    };
    let app = signalling_ash(reloadable())
        .folder(&scripts)
        .another_container("second", "sh")
        .pod(json!({"containers": [started_by_script("app"), started_by_script("second")]}))
        .deploy();
    only_the_signalled_container_is_spared_a_rollout(&app, ("second", "second"), ("app", "config"));
}

const ACTIONS: &str = r#"
app: {action: signal, process: ash}
twin: {action: signal, process: ash}
web: {action: http, url: "http://localhost:8080/reload", method: PUT, tokenFile: /etc/web/token}
shipper: {action: none}
"#;

/// `web` takes only a PUT with its token, and none at all while `switches` has a file `refuse`.
fn with_an_action_for_each_container(switches: &Folder) -> Spec {
    let refusals = r#"if ($request_method != PUT) { return 405; }
        if ($http_authorization != "Bearer open-sesame") { return 401; }
        if (-f /switches/refuse) { return 500; }"#;
    let mounts = json!([{"name": "token", "mountPath": "/etc/web"}, {"name": "switches", "mountPath": "/switches"}]);
    with_web_server(reloadable(), refusals)
        .another_container("twin", "ash")
        .another_container("shipper", "ash")
        .source(secret("token", &json!({"token": "open-sesame\n"})))
        .pod(json!({
            "volumes": [{"name": "token", "secret": {"secretName": "token"}}, switches.volume("switches")],
            "containers": [{"name": "web", "volumeMounts": mounts}],
        }))
        .annotate("reroll/containers", ACTIONS)
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn each_container_gets_its_own_action_for_its_own_config() {
    let switches = Folder::new();
    let app = with_an_action_for_each_container(&switches).deploy();
    let pod = app.pod();

    app.set_in("shipper", "a", "2");
    app.set_in("twin", "a", "2");
    pod.expect_readings("twin", &["1", "2"]);
    app.expect_rollouts(0);
    pod.expect_readings("app", &["1"]);
    expect_accepted_requests(&pod, 0);

    app.set_in("web", "a", "2");
    expect_accepted_requests(&pod, 1);
    app.expect_rollouts(0);

    // A reload that keeps failing holds up no other container.
    switches.write("refuse", "");
    app.set_in("web", "a", "3");
    app.expect_event("ReloadFailed", &["500"]);
    app.set("a", "2");
    pod.expect_readings("app", &["1", "2"]);
    app.expect_stale();

    fs::remove_file(switches.path().join("refuse")).unwrap();
    expect_accepted_requests(&pod, 2);
    app.expect_rollouts(0);
    pod.expect_readings("app", &["1", "2"]);
    pod.expect_readings("twin", &["1", "2"]);
    pod.expect_readings("shipper", &["1"]);
}

fn posting_to_web() -> Spec {
    with_web_server(reloadable(), "")
        .annotate("reroll/action", "http")
        .annotate("reroll/url", "http://localhost:8080/reload")
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_request_counts_for_the_container_that_declares_its_port() {
    let app =
        posting_to_web().pod(json!({"containers": [{"name": "web", "ports": [{"containerPort": 8080}]}]})).deploy();
    app.set_in("web", "a", "2");
    expect_accepted_requests(&app.pod(), 1);
    app.expect_rollouts(0);

    app.set("a", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
    assert!(app.events("AnnotationInvalid").is_empty());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_container_that_a_request_cannot_be_shown_to_reach_gets_a_rollout() {
    let app = posting_to_web().annotate("reroll/min-interval", "1h").deploy();
    app.set("a", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
    app.expect_event("RolloutTriggered", &["declare the URL's port", "reroll/containers"]);

    // While the rollout is held, the request is still sent.
    app.set_in("web", "a", "2");
    expect_accepted_requests(&app.pod(), 1);
    app.pod().expect_hold("min_interval");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_change_that_gets_a_rollout_is_not_reloaded_into_the_old_pod() {
    let from_env = json!({"envFrom": [{"configMapRef": {"name": "config"}}]});
    let app = signalling_ash(reloadable()).container(from_env).breakable().deploy();
    let old = app.pod();
    app.set("a", "broken");
    app.wait_for_rollouts(1);
    old.refresh_volumes_until("app", "broken");
    app.expect_no_rollout_for_a_while(1);
    old.expect_hold("old_template");
    assert_eq!(old.readings().unwrap(), ["1"]);
    assert!(app.events("Reloaded").is_empty());
}

/// Nothing in the pod spec gives `app` the watched keys, so it stands for a program that reads them through the API.
/// The container `helper` has them by `envFrom`.
fn with_helper(script: &str) -> Spec {
    Spec::shaped("deployment").pod(json!({"containers": [{
        "name": "helper",
        "image": "busybox:test",
        "command": ["sh", "-c", script],
        "envFrom": [{"configMapRef": {"name": "config"}}],
    }]}))
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_watched_key_is_rolled_out_though_another_container_restarted_onto_it() {
    let app = with_helper(APPLICATION).annotate("reroll/suspend", "true").deploy();
    app.set("a", "2");
    // The restart must be so much later that the helper has clearly got the new value.
    sleep(Duration::from_secs(4));
    let pod = app.pod();
    pod.crash("helper", || ());
    pod.expect_readings("helper", &["2"]);
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_watched_key_is_rolled_out_though_another_container_that_has_it_is_down() {
    let app = with_helper("exit 1").prepare();
    app.install();
    until("the application runs, and the helper is down", || {
        let pod = app.pod();
        let has_failed_twice = pod.status("helper")["restartCount"].as_u64() >= Some(1);
        let is_down = has_failed_twice && pod.started_at("helper").is_none();
        ensure(is_down && pod.started_at("app").is_some() && pod.start_is_past(), pod.0["status"].to_string())
    });
    app.set("a", "2");
    app.wait_for_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_default_signal_spares_a_listed_container_that_runs_the_same_program() {
    let spec = signalling_ash(reloadable()).another_container("twin", "ash");
    let app = spec.annotate("reroll/containers", "twin: {action: none}").deploy();
    app.set("a", "2");
    app.pod().expect_readings("app", &["1", "2"]);
    app.expect_rollouts(0);
    assert_eq!(app.pod().readings_of("twin").unwrap(), ["1"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn removing_a_reload_from_the_settings_restarts_nothing_for_what_it_delivered() {
    let app = reloadable()
        .annotate("reroll/watch", "config: a")
        .another_container("other", "sh")
        .annotate("reroll/containers", "app: {action: signal, process: ash}")
        .deploy();
    app.set("a", "2");
    app.pod().expect_readings("app", &["1", "2"]);
    app.expect_rollouts(0);
    app.annotate("reroll/containers", None);
    app.expect_rollouts(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_signalled_program_that_starts_late_is_not_reloaded_for_another_containers_change() {
    let folder = Folder::new();
    folder.write("application", APPLICATION);
    folder.write("start", "until [ -f /data/go ]; do sleep 1; done; exec /bin/ash /data/application");
    let spec = signalling_ash(reloadable()).folder(&folder).container(json!({"command": ["sh", "/data/start"]}));
    let app = spec.another_container("second", "sh").deploy();
    app.set_in("second", "a", "2");
    app.expect_stale();
    folder.write("go", "");
    app.expect_rollouts(1);
    assert!(app.events("Reloaded").is_empty());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_file_that_two_projected_sources_have_is_reloaded_whichever_provides_it() {
    let sources = json!([{"configMap": {"name": "defaults"}}, {"configMap": {"name": "config"}}]);
    let spec = Spec::shaped("deployment").auto().annotate("reroll/fast-sync", "true").signalled();
    let app = spec
        .source(config_map("defaults", &json!({"a": "0"})))
        .mount("/config", &json!({"name": "config", "projected": {"sources": sources}}))
        .deploy();
    app.set("a", "2");
    app.pod().expect_readings("app", &["1", "2"]);
    app.unset("a");
    app.pod().expect_readings("app", &["1", "2", "0"]);
    app.expect_rollouts(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_nest_of_aliases_in_the_annotation_is_refused_and_the_sidecar_lives() {
    let app = Spec::new().deploy();
    let nest = format!("a: &a [{}]\nb: [{}]", ["1"; 1000].join(","), ["*a"; 1000].join(","));
    app.annotate("reroll/containers", nest.as_str());
    app.expect_event("AnnotationInvalid", &["reroll/containers", "expected a mapping"]);
    assert_eq!(app.pod().restarts("reroll"), 0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_container_that_is_added_along_with_its_action_is_no_mistake() {
    let app = Spec::shaped("statefulset_volume").deploy();
    let shipper = json!({"containers": [{"name": "shipper", "image": "busybox:test"}]});
    let annotations = json!({"reroll/containers": "shipper: {action: none}"});
    let patch = json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": shipper}}});
    app.kubectl(&["patch", "statefulset/app", "-p", &patch.to_string()], &[]);
    app.expect_event("Watching", &["none for shipper"]);
    assert!(app.events("AnnotationInvalid").is_empty());
}
