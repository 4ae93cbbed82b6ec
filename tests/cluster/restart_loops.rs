//! The guard against restart loops stops loops, and only loops.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::harness::{App, Spec, ensure, json, text, until, until_within};

/// An application whose last rollout was just now, at this place in a streak.
fn after_a_streak_of(streak: u32) -> App {
    let last_change = json!({"time": Timestamp::now().to_string(), "streak": streak}).to_string();
    let annotations = json!({"reroll/checksum": "v1:0", "reroll/last-change": last_change});
    Spec::new().workload(json!({"template": {"metadata": {"annotations": annotations}}})).deploy()
}

fn set_with_kubectl(app: &App, value: &str) {
    app.kubectl(&["patch", "configmap/config", "-p", &json!({"data": {"a": value}}).to_string()], &[]);
}

in_both_forms!(a_new_value_from_a_deploy_tool_does_not_wait_and_one_that_comes_back_counts);
fn a_new_value_from_a_deploy_tool_does_not_wait_and_one_that_comes_back_counts() {
    let app = after_a_streak_of(12);
    for (round, (value, streak)) in [("2", 1), ("3", 1), ("2", 2)].into_iter().enumerate() {
        set_with_kubectl(&app, value);
        app.expect_rollouts(round + 1);
        assert_eq!(app.last_change()["streak"], streak);
    }
    assert!(app.events("RestartLoop").is_empty());
}

in_both_forms!(a_value_that_flips_waits_until_the_time_that_was_announced);
fn a_value_that_flips_waits_until_the_time_that_was_announced() {
    // The ninth waits 160 s, which is the first wait to outlast the two minutes after a start.
    let app = after_a_streak_of(8);
    app.set("a", "2");
    let event = app.expect_event("RestartLoop", &["in quick succession"]);
    let (_, time) = text(&event["message"]).split_once("until ").unwrap();
    let announced: Timestamp = time.split_once(". ").unwrap().0.parse().unwrap();
    let (mut values, mut flipped) = (["1", "2"].into_iter().cycle(), Instant::now());
    until_within(Duration::from_mins(4), "the rollout starts", || {
        if flipped.elapsed() > Duration::from_secs(5) {
            app.set("a", values.next().unwrap());
            flipped = Instant::now();
        }
        ensure(app.rollouts() > 0, "it has not")
    });
    assert!(app.rollout_times()[0] >= announced, "{:?} is before {announced}", app.rollout_times());
    assert_eq!(app.last_change()["streak"], 9);
    app.expect_one_event("RestartLoop", &["in quick succession"]);
}

in_both_forms!(config_rewritten_at_every_start_backs_off_and_is_never_dropped);
fn config_rewritten_at_every_start_backs_off_and_is_never_dropped() {
    let app = Spec::new().annotate("reroll/watch", "config: a, started-by").annotate("reroll/debounce", "0s").deploy();
    // The test stands in for the application: it writes once for each pod that starts.
    let mut writers = Vec::new();
    until("the loop has slowed down", || {
        for pod in app.pods().iter().filter(|pod| pod.is_ready()) {
            if !writers.iter().any(|name| name == pod.name()) {
                app.patch("configmap/config", &json!({"data": {"started-by": pod.name(), "a": pod.name()}}));
                writers.push(pod.name().to_owned());
            }
        }
        ensure(app.rollouts() >= 6, format!("{} rollouts so far", app.rollouts()))
    });
    app.expect_event("RestartLoop", &["started-by"]);
    app.expect_running(writers.last().unwrap());

    // The fourth, fifth and sixth wait 5, 10 and 20 s; the next, at 40 and 80 s, leave no room for nine in two minutes.
    let times = app.rollout_times();
    for (index, least) in [(3, 5), (4, 10), (5, 20)] {
        let gap = times[index].duration_since(times[index - 1]).unsigned_abs();
        // `reroll/last-change` has whole seconds, and is written a moment before the patch arrives.
        assert!(gap >= Duration::from_secs(least - 2), "rollout {} came after {gap:?}", index + 1);
    }
}
