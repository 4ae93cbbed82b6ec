//! Holding a change back: suspension, windows, the minimum interval, backoff, and action `report`.

use jiff::{Timestamp, ToSpan};

use crate::harness::{App, Spec, text};

fn expect_held(app: &App) {
    app.pod().expect_metric("reroll_held", |held| held > 0.0);
    app.expect_stale();
}

fn last_rollout_time(app: &App) -> Timestamp {
    text(&app.last_change()["time"]).parse().unwrap()
}

/// `HH:MM` in Tokyo, which has no clock changes and which the image has no zone file for.
fn in_tokyo(time: Timestamp) -> String {
    time.in_tz("Asia/Tokyo").unwrap().strftime("%H:%M").to_string()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_suspended_change_is_announced_once_and_survives_a_sidecar_restart() {
    let app = Spec::new().replicas(2).annotate("reroll/suspend", "true").deploy();
    app.set("a", "2");
    app.expect_event("ChangeDeferred", &["reroll/suspend"]);
    for pod in app.pods() {
        pod.crash("reroll", || ());
        pod.expect_metric("reroll_held", |held| held > 0.0);
    }
    app.expect_one_event("ChangeDeferred", &[]);
    assert_eq!(app.rollouts(), 0);

    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_change_waits_for_its_window_in_the_named_zone() {
    let now = Timestamp::now();
    let window = |from, to| format!("Mon-Sun {}-{} Asia/Tokyo", in_tokyo(from), in_tokyo(to));
    let app = Spec::new().annotate("reroll/window", &window(now + 2.hours(), now + 3.hours())).deploy();
    app.set("a", "2");
    app.expect_one_event("ChangeDeferred", &["until"]);
    expect_held(&app);
    assert_eq!(app.rollouts(), 0);

    // 23 hours long, so nearly always across midnight. It opens by the clock, not by this edit.
    let opening = Timestamp::from_second((Timestamp::now().as_second() + 70) / 60 * 60).unwrap();
    app.annotate("reroll/window", window(opening, opening - 1.hour()).as_str());
    app.expect_rollouts(1);
    assert!(last_rollout_time(&app) >= opening);
}

in_both_forms!(the_minimum_interval_delays_the_second_rollout);
fn the_minimum_interval_delays_the_second_rollout() {
    let app = Spec::new().annotate("reroll/min-interval", "1h").deploy();
    app.set("a", "2");
    app.expect_rollouts(1);
    let first = last_rollout_time(&app);

    app.set("a", "3");
    app.expect_one_event("ChangeDeferred", &["until"]);
    expect_held(&app);
    app.annotate("reroll/min-interval", "30s");
    app.expect_rollouts(2);
    assert!(last_rollout_time(&app) >= first + 30.seconds());
}

in_both_forms!(action_report_only_tells);
fn action_report_only_tells() {
    let app = Spec::new().annotate("reroll/action", "report").deploy();
    app.set("a", "2");
    app.expect_one_event("ChangeDetected", &["config"]);
    app.expect_running("1");
    assert!(!app.requests().iter().any(|it| it["verb"] == "patch" && it["objectRef"]["apiGroup"] == "apps"));
}

in_both_forms!(a_container_that_restarted_onto_an_undone_change_is_rolled);
fn a_container_that_restarted_onto_an_undone_change_is_rolled() {
    let app = Spec::new().annotate("reroll/suspend", "true").deploy();
    app.set("a", "2");
    expect_held(&app);
    app.pod().crash("app", || ());
    app.expect_running("2");
    app.set("a", "1");
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    app.expect_running("1");
}
