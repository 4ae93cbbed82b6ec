//! The sidecar's connection to the API server, with TLS and HTTP/2 as in any cluster.

use crate::harness::{App, Relay, Spec, config_map, ensure, json, text, until};

/// The `timeoutSeconds` of each watch so far.
fn watch_lifetimes(app: &App) -> Vec<u32> {
    let lifetime = |uri: &str| uri.split("timeoutSeconds=").nth(1)?.split('&').next()?.parse().ok();
    let watches = app.requests().into_iter().filter(|request| request["verb"] == "watch");
    watches.map(|watch| lifetime(text(&watch["requestURI"])).unwrap()).collect()
}

#[track_caller]
fn expect_connections(relay: &Relay, count: usize) {
    until(&format!("{count} connections are open"), || ensure(relay.open() == count, format!("{} are", relay.open())));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn all_watches_share_one_connection_and_its_death_is_noticed_long_before_they_would_end() {
    let relay = Relay::start();
    // Some clusters set this in every container. Nothing listens there.
    let app = Spec::new().relayed(&relay).sidecar_env("HTTPS_PROXY", "http://127.0.0.1:9").deploy();
    assert_eq!(relay.accepted(), 1);
    let lifetimes = watch_lifetimes(&app);
    assert!(lifetimes.len() >= 3 && lifetimes.iter().all(|seconds| *seconds >= 360), "{lifetimes:?}");

    relay.freeze();
    app.set("a", "2");
    until("the sidecar connects again", || ensure(relay.accepted() > 1, "it has not"));
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_quiet_watch_stays_open_and_is_not_reported_as_silent() {
    let relay = Relay::start();
    let app = Spec::new().relayed(&relay).deploy();
    let pod = app.pod();
    let oldest_contact = || {
        let metrics = pod.metrics().unwrap().0.into_iter();
        let contacts = metrics.filter(|(series, _)| series.starts_with("reroll_watch_last_contact_seconds"));
        contacts.map(|(_, time)| time).reduce(f64::min).unwrap()
    };
    let (first, watches) = (oldest_contact(), watch_lifetimes(&app).len());
    until("every watch has been in touch again", || ensure(oldest_contact() > first + 30.0, "some has not"));
    assert_eq!((relay.accepted(), watch_lifetimes(&app).len()), (1, watches));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn more_watches_than_one_connection_may_carry_all_work() {
    let relay = Relay::start();
    let names: Vec<String> = (1..128).map(|number| format!("source-{number}")).collect();
    let spec =
        Spec::new().relayed(&relay).with_cpu().annotate("reroll/watch", &format!("config, {}", names.join(", ")));
    let app = names.iter().fold(spec, |spec, name| spec.source(config_map(name, &json!({})))).deploy();
    expect_connections(&relay, 3);
    app.set_in("source-99", "key", "new");
    app.wait_for_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn without_http2_each_watch_has_a_connection_and_is_renewed_soon() {
    let relay = Relay::start();
    let app = Spec::new().relayed(&relay).sidecar_env("DISABLE_HTTP2", "true").deploy();
    let lifetimes = watch_lifetimes(&app);
    assert!(relay.open() >= 3 && lifetimes.iter().all(|seconds| *seconds <= 75), "{lifetimes:?}");
    app.set("a", "2");
    app.expect_rollouts(1);
}
