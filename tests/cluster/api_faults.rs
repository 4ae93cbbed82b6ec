//! The API server misbehaves, or is out of reach. No change may be lost, and none doubled.

use std::time::{Duration, Instant};

use crate::harness::{App, Fault, Proxy, Seen, Spec, Webhook, config_map, ensure, json, text, until};

fn behind_a_proxy() -> (Proxy, App) {
    let proxy = Proxy::start();
    let app = Spec::new().via(&proxy).deploy();
    (proxy, app)
}

/// Breaks the ConfigMap's watch, and every attempt to renew it.
fn break_source_watch(proxy: &Proxy, fault: Fault) {
    proxy.fail(fault, |request| request.reads("configmaps"));
    proxy.cut();
}

fn gaps(requests: &[Seen]) -> Vec<Duration> {
    requests.windows(2).map(|pair| pair[1].at - pair[0].at).collect()
}

fn backs_off_and_converges_after(fault: Fault) {
    let (proxy, app) = behind_a_proxy();
    break_source_watch(&proxy, fault);
    app.set("a", "2");
    let gaps = gaps(&proxy.expect_faults(6));
    // A fixed pause of one second, which is what kube's watcher falls into, stays below this.
    assert!(gaps.iter().any(|gap| *gap > Duration::from_millis(1500)), "the pauses were {gaps:?}");
    proxy.heal();
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn server_errors_are_retried_with_backoff() {
    backs_off_and_converges_after(Fault::Status(503));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_forbidden_watch_is_retried_with_backoff() {
    backs_off_and_converges_after(Fault::Status(403));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn dropped_connections_are_retried_with_backoff() {
    backs_off_and_converges_after(Fault::HangUp);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn retry_after_is_honoured() {
    let (proxy, app) = behind_a_proxy();
    break_source_watch(&proxy, Fault::Status(429));
    app.set("a", "2");
    let gaps = gaps(&proxy.expect_faults(3));
    assert!(gaps.iter().all(|gap| gap.as_secs() >= Proxy::RETRY_AFTER_SECONDS), "the pauses were {gaps:?}");
    proxy.heal();
    app.expect_rollouts(1);
}

/// With no watch ever accepted, only a new list can bring the change.
fn lists_again_after(fault: Fault) {
    let (proxy, app) = behind_a_proxy();
    proxy.fail(fault, |request| request.reads("configmaps") && request.is_watch());
    proxy.cut();
    proxy.expect_faults(1);
    app.set("a", "2");
    app.wait_for_rollouts(1);
    proxy.heal();
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_watch_refused_with_410_is_followed_by_a_list() {
    lists_again_after(Fault::Status(410));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_watch_that_expires_in_its_stream_is_followed_by_a_list() {
    lists_again_after(Fault::Expired);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_delete_that_only_a_list_shows_is_noticed() {
    let (proxy, app) = behind_a_proxy();
    proxy.fail(Fault::Expired, |request| request.reads("configmaps") && request.is_watch());
    proxy.cut();
    app.delete("configmap/config");
    app.expect_event("SourceMissing", &["config"]);
    proxy.heal();
    app.apply(&config_map("config", &json!({"a": "2"})));
    app.expect_rollouts(1);
}

fn rolls_once_though_the_patch_meets(fault: Fault, times: usize) {
    let (proxy, app) = behind_a_proxy();
    proxy.fail_times(times, fault, Seen::is_rollout);
    app.set("a", "2");
    proxy.expect_faults(times);
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_patch_whose_reply_is_lost_is_not_doubled() {
    rolls_once_though_the_patch_meets(Fault::LoseReply, 1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_patch_that_meets_server_errors_is_retried() {
    rolls_once_though_the_patch_meets(Fault::Status(500), 3);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_patch_that_is_never_answered_is_given_up_and_retried() {
    rolls_once_though_the_patch_meets(Fault::Silence, 1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rollout_outwaits_a_webhook_that_hangs_and_fails_open() {
    let app = Spec::new().deploy();
    let webhook = Webhook::hanging(&app, "UPDATE", "deployments");
    app.set("a", "2");
    app.wait_for_rollouts(1);
    assert!(webhook.calls() > 0, "the patch did not meet the webhook");
    drop(webhook);
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_pod_patch_and_an_event_outwait_webhooks_that_hang_and_fail_open() {
    let app = Spec::shaped("deployment_volume").signalled().annotate("reroll/fast-sync", "true").deploy();
    let webhooks = [Webhook::hanging(&app, "UPDATE", "pods"), Webhook::hanging(&app, "CREATE", "events")];
    until("the pod is patched", || {
        // If the kubelet happens to bring an edit by itself, no patch is needed for it.
        app.set("a", &app.pod().readings()?.len().to_string().repeat(2));
        ensure(app.pod().0["metadata"]["annotations"]["reroll/sync"].is_string(), "it is not")
    });
    app.expect_event("Reloaded", &[]);
    assert!(webhooks.iter().all(|webhook| webhook.calls() > 0), "a write did not meet its webhook");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_list_that_is_never_answered_is_given_up_and_retried() {
    let proxy = Proxy::start();
    proxy.fail_times(1, Fault::Silence, |request| request.reads("configmaps"));
    let app = Spec::new().via(&proxy).deploy();
    proxy.expect_faults(1);
    app.set("a", "2");
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_connection_that_goes_silent_is_noticed_within_90_seconds() {
    let (proxy, app) = behind_a_proxy();
    proxy.freeze();
    let frozen = Instant::now();
    app.set("a", "2");
    let noticed = until("the sidecar asks again", || {
        proxy.seen().into_iter().find(|request| request.at > frozen).ok_or("it has not".into())
    });
    assert!(noticed.at - frozen < Duration::from_secs(90), "it took {:?}", noticed.at - frozen);
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_no_api_server_the_application_starts_and_the_sidecar_recovers() {
    let proxy = Proxy::start();
    proxy.fail(Fault::Silence, |_| true);
    let app = Spec::new().via(&proxy).annotate("reroll/suspend", "true").prepare();
    app.install();
    app.expect_running("1");
    app.set("a", "2");
    proxy.heal();
    expect_recovery(&app);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn with_no_rbac_the_application_starts_and_the_sidecar_recovers() {
    let app = Spec::new().annotate("reroll/suspend", "true").prepare();
    app.apply_all(&app.sources);
    app.apply(&app.workload);
    app.expect_running("1");
    app.set("a", "2");
    app.apply_all(&app.rbac);
    expect_recovery(&app);
}

/// The suspension keeps the first pod around for a look at its restarts.
fn expect_recovery(app: &App) {
    app.expect_stale();
    assert_eq!(app.pod().restarts("reroll"), 0);
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_forbidden_source_is_named_and_the_others_keep_working() {
    let app = Spec::new().source(config_map("extra", &json!({}))).deploy();
    app.annotate("reroll/watch", "config: a; extra");
    let event = app.expect_event("AccessDenied", &["configmap/extra"]);
    assert!(text(&event["message"]).contains("resourceNames"), "{event}");
    app.set("a", "2");
    app.expect_running("2");
    assert_eq!(app.rollouts(), 1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rotated_token_is_picked_up() {
    let proxy = Proxy::start();
    let app = Spec::new().via(&proxy).prepare();
    let old = app.token();
    proxy.set_token(&old);
    app.install();
    app.settle();

    let new = app.token();
    assert_ne!(new, old);
    proxy.set_token(&new);
    proxy.fail(Fault::Status(401), move |request| request.token == old);
    proxy.cut();
    app.set("a", "2");
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_idle_sidecar_only_renews_its_watches() {
    let (proxy, app) = behind_a_proxy();
    app.expect_event("Watching", &[]);
    let idle_from = proxy.seen().len();
    until("a watch is renewed", || ensure(proxy.seen().len() > idle_from, "none is"));
    let since: Vec<_> = proxy.seen().split_off(idle_from);
    assert!(since.iter().all(Seen::is_watch), "{:?}", since.iter().map(|it| &it.uri).collect::<Vec<_>>());
}
