//! Replicas of real nginx reload in turn, and stop at the first failure.

use jiff::Timestamp;

use crate::harness::{App, Pod, Spec, Value, api, config_map, ensure, json, nginx, nginx_conf, text, until};

const LEASE: &str = "lease/reroll-deployment-app";
/// Valid for nginx, and wrong.
const BROKEN: &str = "return 500;";

fn replicas_of_nginx(count: u32, settle: &str) -> Spec {
    let probe = json!({"httpGet": {"port": 8080}, "periodSeconds": 1, "failureThreshold": 1, "timeoutSeconds": 10});
    nginx("return 200 one;")
        .container(json!({"readinessProbe": probe}))
        .annotate("reroll/action", "signal")
        .annotate("reroll/process", "nginx")
        .annotate("reroll/max-parallel", "1")
        .annotate("reroll/settle", settle)
        .replicas(count)
}

fn serve(app: &App, server: &str) {
    app.set("b", &nginx_conf(server));
}

fn serves(pod: &Pod, page: &str) -> bool {
    pod.http_get(8080, "/").is_ok_and(|body| body.contains(page))
}

#[track_caller]
fn expect_all_to_serve(pods: impl Fn() -> Vec<Pod>, page: &str) {
    until(&format!("every pod serves {page}"), || {
        pods().iter().try_for_each(|pod| ensure(serves(pod, page), format!("{} does not", pod.name())))
    });
}

/// When nginx itself last saw a SIGHUP.
fn last_reload(app: &App, pod: &Pod) -> Timestamp {
    let log = format!("{}/log?container=app&timestamps=true", app.path(&format!("pod/{}", pod.name())));
    let log = api::send("GET", &log, "text/plain", None).unwrap();
    let line = log.lines().rfind(|line| line.contains("(SIGHUP) received")).expect("it was not reloaded");
    line.split(' ').next().unwrap().parse().unwrap()
}

fn holder(app: &App) -> Result<Value, String> {
    Ok(api::try_get(&app.path(LEASE))?["spec"]["holderIdentity"].clone())
}

/// Waits until a pod has a turn and has reloaded. Returns it, and the other pods.
#[track_caller]
fn holder_and_rest(app: &App, page: &str) -> (Pod, Vec<Pod>) {
    holder_and_rest_of(app, |pod| serves(pod, page))
}

#[track_caller]
fn holder_and_rest_of(app: &App, is_awaited: impl Fn(&Pod) -> bool) -> (Pod, Vec<Pod>) {
    until("a pod has reloaded in its turn", || {
        let holder = holder(app)?;
        let (mut it, rest): (Vec<_>, _) =
            app.pods().into_iter().partition(|pod| holder == format!("pod/{}", pod.name()));
        Ok((it.pop().filter(&is_awaited).ok_or(format!("the holder is {holder}"))?, rest))
    })
}

/// Waits for the Warning. Returns the pod that it names, and the other pods once they are halted.
#[track_caller]
fn failed_and_rest(app: &App, words: &[&str]) -> (Pod, Vec<Pod>) {
    let event = app.expect_event("ReloadFailed", words);
    let is_named = |pod: &Pod| text(&event["message"]).contains(&format!("pod/{} ", pod.name()));
    let (mut failed, rest): (Vec<_>, Vec<_>) = app.pods().into_iter().partition(is_named);
    for pod in &rest {
        pod.expect_hold("halted");
    }
    (failed.pop().expect("the Event names no pod"), rest)
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn replicas_reload_one_after_another_and_the_lease_goes_with_the_workload() {
    let app = replicas_of_nginx(3, "3s").deploy();
    let generation = app.live()["metadata"]["generation"].clone();
    serve(&app, "return 200 two;");
    expect_all_to_serve(|| app.pods(), "two");
    let mut times: Vec<Timestamp> = app.pods().iter().map(|pod| last_reload(&app, pod)).collect();
    times.sort();
    // The log is written a little after the signal, and later for some than for others.
    assert!(times.windows(2).all(|pair| pair[1].duration_since(pair[0]).as_millis() > 2500), "{times:?}");
    app.expect_one_event("Reloaded", &["config changed: b", "take turns"]);
    app.pods()[0].expect_metric("reroll_last_reload_seconds", |time| time > 1e9);

    until("the last turn ends", || ensure(holder(&app)?.is_null(), "it goes on"));
    assert_eq!(app.live()["metadata"]["generation"], generation);
    app.delete(&app.reference());
    until("the Lease is gone", || ensure(holder(&app).is_err_and(|error| error.starts_with("404")), "it is there"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_no_setting_and_a_default_probe_one_replica_tries_a_config_before_all_the_others() {
    let spec = nginx("return 200 one;").container(json!({"readinessProbe": {"httpGet": {"port": 8080}}}));
    let app = spec.annotate("reroll/action", "signal").annotate("reroll/process", "nginx").replicas(3).deploy();
    serve(&app, BROKEN);
    let (failed, rest) = failed_and_rest(&app, &["config changed: b", "it is not Ready"]);
    assert!(rest.iter().all(|pod| serves(pod, "one") && pod.is_ready()));

    serve(&app, "return 200 two;");
    expect_all_to_serve(|| app.pods(), "two");
    assert!(rest.iter().all(|pod| last_reload(&app, pod).duration_since(last_reload(&app, &failed)).as_secs() >= 30));
    // The first turn and its retry are the only ones.
    let record: Value = serde_json::from_str(text(&app.get(LEASE)["metadata"]["annotations"]["reroll/turns"])).unwrap();
    assert_eq!(record["taken"], 2);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_a_hundred_percent_all_replicas_reload_at_once_and_need_no_lease() {
    let app = replicas_of_nginx(2, "10m").annotate("reroll/max-parallel", "100%").deploy();
    serve(&app, "return 200 two;");
    expect_all_to_serve(|| app.pods(), "two");
    assert!(app.requests().iter().all(|request| request["objectRef"]["resource"] != "leases"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_signal_that_is_meant_to_end_the_program_fails_no_turn() {
    let spec = Spec::shaped("deployment_volume").signalled().annotate("reroll/signal", "TERM");
    let app = spec.annotate("reroll/fast-sync", "true").replicas(2).deploy();
    app.set("a", "2");
    app.expect_running("2");
    assert_eq!(app.events("ReloadFailed"), [Value::Null; 0]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_share_of_the_replicas_reloads_at_once() {
    let app = replicas_of_nginx(4, "10m").annotate("reroll/max-parallel", "50%").deploy();
    serve(&app, "return 200 two;");
    let waiting = until("two pods have reloaded", || {
        let waiting: Vec<Pod> = app.pods().into_iter().filter(|pod| serves(pod, "one")).collect();
        ensure(waiting.len() <= 2, "fewer have").map(|()| waiting)
    });
    for pod in &waiting {
        pod.expect_hold("turn");
    }
    assert_eq!(waiting.iter().filter(|pod| serves(pod, "one")).count(), 2);
    app.annotate("reroll/settle", "1s");
    expect_all_to_serve(|| app.pods(), "two");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_wrong_config_costs_one_replica_and_the_fix_goes_there_first() {
    let app = replicas_of_nginx(3, "10s").deploy();
    serve(&app, BROKEN);
    let (failed, rest) = failed_and_rest(&app, &["config changed: b", "it is not Ready", "keep the old config"]);
    assert!(rest.iter().all(|pod| serves(pod, "one") && pod.is_ready()));
    rest[0].expect_metric("reroll_turn_failed", |failed| failed > 0.0);

    app.annotate("reroll/settle", "2s");
    serve(&app, "return 200 two;");
    expect_all_to_serve(|| app.pods(), "two");
    assert!(rest.iter().all(|pod| last_reload(&app, pod) > last_reload(&app, &failed)));
    assert!(rest.iter().all(|pod| !pod.logs("app").unwrap().contains("\" 500 ")));
    app.expect_one_event("ReloadFailed", &[failed.name()]);
    rest[0].expect_metric("reroll_turn_failed", |failed| failed == 0.0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_refused_reload_halts_the_others_until_the_edit_is_reverted() {
    let server = "location / { return 200 one; } location /reload { if (-f /config/c) { return 500; } return 200; }";
    let app = replicas_of_nginx(3, "1s")
        .source(config_map("config", &json!({"b": nginx_conf(server)})))
        .without_annotation("reroll/process")
        .annotate("reroll/action", "http")
        .annotate("reroll/url", "http://127.0.0.1:8080/reload")
        .deploy();
    app.set("c", "wrong");
    let (failed, rest) = failed_and_rest(&app, &["config changed: c", "500"]);
    app.unset("c");
    app.settle();
    until("the turn ends", || ensure(holder(&app)?.is_null(), "it goes on"));
    assert!(rest.iter().all(|pod| !pod.logs("app").unwrap().contains("POST /reload")));
    app.expect_one_event("ReloadFailed", &[failed.name()]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn deleting_the_failed_pod_costs_no_second_replica_and_does_not_block_the_fix() {
    let app = replicas_of_nginx(2, "10s").deploy();
    serve(&app, BROKEN);
    let (failed, rest) = failed_and_rest(&app, &["it is not Ready"]);
    app.annotate("reroll/settle", "1s");
    app.delete(&format!("pod/{}", failed.name()));
    app.expect_event("ReloadFailed", &["it started with that config"]);
    assert!(serves(&rest[0], "one"));

    let (replacement, _) = holder_and_rest_of(&app, |_| true);
    serve(&app, "return 503;");
    until("the replacement has tried the edit", || ensure(replacement.logs("app")?.contains("\" 503 "), "it has not"));
    rest[0].expect_hold("halted");
    assert!(serves(&rest[0], "one"));
    serve(&app, "return 200 two;");
    expect_all_to_serve(|| app.pods(), "two");
    app.settle();
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn scaling_the_failed_pod_away_costs_no_second_replica() {
    let app = replicas_of_nginx(2, "10s").deploy();
    serve(&app, BROKEN);
    let (_, rest) = failed_and_rest(&app, &["it is not Ready"]);
    app.annotate("reroll/settle", "1s");
    app.scale(1);
    // No condition shows that the failed pod has been silent for long enough to lose its turn.
    std::thread::sleep(std::time::Duration::from_secs(36));
    assert!(serves(&rest[0], "one"));
    serve(&app, "return 200 two;");
    expect_all_to_serve(|| app.pods(), "two");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_holder_that_is_cut_off_loses_its_turn_and_no_change() {
    let app = replicas_of_nginx(2, "10m").deploy();
    serve(&app, "return 200 two;");
    let (holder, rest) = holder_and_rest(&app, "two");
    holder.pause("reroll", || {
        app.annotate("reroll/settle", "1s");
        serve(&app, "return 200 three;");
        expect_all_to_serve(|| rest.clone(), "three");
    });
    expect_all_to_serve(|| app.pods(), "three");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_holder_that_is_killed_deleted_or_scaled_away_lets_the_next_go() {
    let app = replicas_of_nginx(4, "10m").deploy();
    serve(&app, "return 200 two;");
    let (scaled_away, _) = holder_and_rest(&app, "two");
    let cheapest = json!({"metadata": {"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}}});
    app.patch(&format!("pod/{}", scaled_away.name()), &cheapest);
    app.scale(3);
    until("that pod is gone", || ensure(app.pods().iter().all(|pod| pod.uid() != scaled_away.uid()), "it is not"));

    let (deleted, _) = holder_and_rest(&app, "two");
    app.delete(&format!("pod/{}", deleted.name()));
    let (killed, rest) = holder_and_rest(&app, "two");
    assert!(rest.iter().any(|pod| serves(pod, "one")));
    killed.crash("reroll", || app.annotate("reroll/settle", "1s"));
    expect_all_to_serve(|| app.pods(), "two");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn without_the_right_to_the_lease_the_change_waits_and_the_event_names_the_rule() {
    let app = replicas_of_nginx(1, "1s").prepare();
    let mut role = app.rbac.iter().find(|object| object["kind"] == "Role").unwrap().clone();
    for rule in role["rules"].as_array_mut().unwrap().iter_mut().filter(|rule| rule["resources"] == json!(["leases"])) {
        rule["verbs"].as_array_mut().unwrap().retain(|verb| verb != "create");
    }
    app.install();
    app.settle();
    app.apply(&role);
    serve(&app, "return 200 two;");
    app.expect_event("AccessDenied", &["leases", "create"]);
    app.pod().expect_hold("turn");
    app.apply_all(&app.rbac);
    expect_all_to_serve(|| app.pods(), "two");
}
