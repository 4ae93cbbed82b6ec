//! Large and many sources, under the memory limit that `inject` sets. `scripts/bench sources` gives the figures.

use crate::harness::{App, Spec, Value, config_map, ensure, json, text, until};

fn names(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("source-{number}")).collect()
}

/// Also watches the default `config`. The suspension keeps the first pod, so that its restarts can be counted.
fn watching(names: &[String], data: &Value) -> Spec {
    let watch = format!("config; {}", names.join("; "));
    let spec = Spec::new().annotate("reroll/watch", &watch).annotate("reroll/suspend", "true");
    names.iter().fold(spec, |spec, name| spec.source(config_map(name, data)))
}

fn edit(app: &App, names: &[String], data: &Value) {
    for name in names {
        app.patch(&format!("configmap/{name}"), &json!({"data": data}));
    }
}

/// A test's namespace stays, and these would burden the cluster.
fn delete(app: &App, names: &[String]) {
    for name in names {
        app.delete(&format!("configmap/{name}"));
    }
}

fn ten_thousand_keys() -> Value {
    (0..10_000).map(|number| (format!("key-{number:05}"), "0")).collect()
}

/// Those of `names` that the sidecar has digests of.
fn followed(app: &App, names: &[String]) -> Result<Vec<String>, String> {
    let judged = app.pod().judged()?;
    let is_judged = |name: &&String| judged.contains_key(&format!("configmap/{name}"));
    Ok(names.iter().filter(is_judged).cloned().collect())
}

#[track_caller]
fn expect_stale_and_never_killed(app: &App, names: &[String]) {
    let pod = app.pod();
    assert_eq!(pod.restarts("reroll"), 0, "{}", pod.status("reroll"));
    app.expect_stale();
    assert_eq!(followed(app, names).unwrap(), names);
    let pod = pod.refreshed();
    assert_eq!(pod.restarts("reroll"), 0, "{}", pod.status("reroll"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn many_large_sources_can_be_edited_in_turn_and_all_at_once() {
    let names = names(64);
    let app = watching(&names, &json!({"text": "small"})).deploy();
    edit(&app, &names, &json!({"text": "1".repeat(900_000)}));
    expect_stale_and_never_killed(&app, &names);

    app.pod().pause("reroll", || {
        // Go writes each `<` as six bytes of JSON.
        edit(&app, &names[..4], &json!({"text": "<".repeat(1_000_000)}));
        edit(&app, &names[4..], &json!({"text": "2".repeat(900_000)}));
    });
    expect_stale_and_never_killed(&app, &names);
    delete(&app, &names);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn four_sources_of_ten_thousand_keys_can_be_edited_twice() {
    let names = names(4);
    let app = watching(&names, &ten_thousand_keys()).deploy();
    for value in ["1", "2"] {
        // One key is enough for a whole new set of digests, and costs the API server far less than all.
        edit(&app, &names, &json!({"key-00000": value}));
        expect_stale_and_never_killed(&app, &names);
    }
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    delete(&app, &names);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn sources_past_the_limit_on_keys_are_refused_until_they_fit_and_the_others_keep_working() {
    let names = names(12);
    let app = watching(&names, &ten_thousand_keys()).prepare();
    app.install();
    app.expect_running("1");
    let is_refused = |name: &String, events: &[Value]| {
        let mut messages = events.iter().map(|event| text(&event["message"]));
        messages.any(|message| message.contains(&format!("configmap/{name}:")) && message.contains("50000 keys"))
    };
    let (refused, accepted): (Vec<_>, Vec<_>) = until("five sources are followed, and seven refused", || {
        let events = app.events("AccessDenied");
        let (refused, accepted): (Vec<_>, Vec<_>) = names.iter().cloned().partition(|name| is_refused(name, &events));
        ensure(refused.len() == 7, format!("{refused:?} are refused")).map(|()| (refused, accepted))
    });
    app.set("a", "2");
    expect_stale_and_never_killed(&app, &accepted);

    for name in &accepted[..2] {
        app.apply(&config_map(name, &json!({"one": "key"})));
    }
    until("two more sources are followed", || {
        let taken_up = followed(&app, &refused)?;
        ensure(taken_up.len() == 2, format!("{taken_up:?} are"))
    });
    assert_eq!(app.pod().restarts("reroll"), 0);
    app.annotate("reroll/suspend", None);
    app.expect_running("2");
    delete(&app, &names);
}
