//! The node's clock dates a container's start, and the API server's dates an edit. The two may differ by up to 10 s.

use std::thread::sleep;
use std::time::Duration;

use jiff::SignedDuration;

use crate::harness::{App, Fault, Proxy, Seen, Spec};

/// A way to keep the sidecar from seeing what happens meanwhile.
type Blindfold = fn(&App, &Proxy, meanwhile: &dyn Fn());

fn while_down(app: &App, _: &Proxy, meanwhile: &dyn Fn()) {
    app.pod().crash("reroll", meanwhile);
}

/// A new watch would replay each edit, so the old ones expire, and the sidecar gets only the last state.
fn while_cut_off(_: &App, proxy: &Proxy, meanwhile: &dyn Fn()) {
    proxy.fail(Fault::Expired, Seen::is_watch);
    proxy.fail(Fault::Status(503), |_| true);
    proxy.cut();
    meanwhile();
    proxy.heal();
}

/// Long enough that an edit before it is clearly earlier than a start after it.
fn pause() {
    sleep(Duration::from_secs(4));
}

fn misses_no_edit_around_a_restart(server_ahead_by_seconds: i64, unseen: Blindfold) {
    let proxy = Proxy::with_clock_ahead_by(SignedDuration::from_secs(server_ahead_by_seconds));
    let app = Spec::new().via(&proxy).deploy();
    unseen(&app, &proxy, &|| {
        pause();
        app.pod().crash("app", || ());
        app.set("a", "2");
    });
    app.expect_rollouts(1);
    app.expect_running("2");

    // The container restarts onto an edit, which is then undone.
    unseen(&app, &proxy, &|| {
        app.set("a", "3");
        pause();
        app.pod().crash("app", || ());
        app.set("a", "2");
    });
    app.expect_rollouts(2);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_server_that_is_behind_hides_no_edit_from_a_sidecar_that_was_down() {
    misses_no_edit_around_a_restart(-10, while_down);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_server_that_is_behind_hides_no_edit_from_a_sidecar_that_was_cut_off() {
    misses_no_edit_around_a_restart(-10, while_cut_off);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_server_that_is_ahead_hides_no_edit_from_a_sidecar_that_was_down() {
    misses_no_edit_around_a_restart(10, while_down);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_server_that_is_ahead_hides_no_edit_from_a_sidecar_that_was_cut_off() {
    misses_no_edit_around_a_restart(10, while_cut_off);
}
