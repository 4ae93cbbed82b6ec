//! Sources in another namespace.

use crate::harness::{Controller, Namespace, Spec, Value, config_map, json, next_second, secret, text};

const ALLOW: &str = "reroll/allow-namespaces";

/// A namespace that the test's controller serves, if it has one.
fn elsewhere() -> Namespace {
    let namespace = Namespace::new();
    if let Some(controller) = Controller::of_this_test() {
        controller.serve(&namespace);
    }
    namespace
}

fn allowing(mut source: Value, namespaces: &str) -> Value {
    source["metadata"]["annotations"] = json!({ALLOW: namespaces});
    source
}

in_both_forms!(our_syntax_and_waves_watch_a_source_in_another_namespace);
fn our_syntax_and_waves_watch_a_source_in_another_namespace() {
    let there = elsewhere();
    there.apply(&allowing(config_map("flags", &json!({"on": "1", "other": "1"})), "*"));
    there.apply(&allowing(secret("creds", &json!({"token": "1"})), "*"));
    let app = Spec::new()
        .annotate("reroll/watch", &format!("config; {}/configmap/flags: on", there.name))
        .annotate("wave.pusher.com/update-on-config-change", "true")
        .annotate("wave.pusher.com/extra-secrets", &format!("{}/creds", there.name))
        .deploy();

    there.patch("configmap/flags", &json!({"data": {"other": "2"}}));
    app.expect_rollouts(0);
    there.patch("configmap/flags", &json!({"data": {"on": "2"}}));
    app.expect_rollouts(1);
    assert_eq!(app.last_change()["keys"], json!([format!("{}/configmap/flags:on", there.name)]));
    there.patch("secret/creds", &json!({"stringData": {"token": "2"}}));
    app.expect_rollouts(2);
}

in_shapes!(an_annotation_learns_nothing_of_a_secret_that_does_not_allow_it: deployment_env_controller);
fn an_annotation_learns_nothing_of_a_secret_that_does_not_allow_it(spec: Spec) {
    let (there, unserved) = (elsewhere(), Namespace::new());
    there.apply(&allowing(secret("guarded", &json!({"telltale": "1"})), "someone-else"));
    unserved.apply(&allowing(secret("open", &json!({"telltale": "1"})), "*"));
    let names = [(&there, "guarded"), (&there, "absent"), (&unserved, "open")];
    let names = names.map(|(namespace, name)| format!("{}/secret/{name}", namespace.name));
    let app = spec.annotate("reroll/watch", &format!("config; {}", names.join("; "))).prepare();
    app.install();
    app.ready();

    let answer = |name: &String| text(&app.expect_event("AccessDenied", &[name, ALLOW])["message"]).replace(name, "");
    let answers = names.each_ref().map(answer);
    assert!(answers[0] == answers[1] && answers[1] == answers[2], "{answers:?}");
    there.patch("secret/guarded", &json!({"stringData": {"telltale": "2"}}));
    next_second();
    app.set("a", "2");
    app.expect_rollouts(1);
    assert_eq!(app.last_change()["keys"], json!(["configmap/config:a"]));
    assert!(!app.get("event").to_string().contains("telltale"));
    assert!(app.pod().judged().unwrap().keys().all(|object| !object.contains("guarded")));

    there.kubectl(&["annotate", "--overwrite", "secret/guarded", &format!("{ALLOW}={}", app.name)], &[]);
    app.annotate("reroll/watch", names[0].as_str());
    app.expect_rollouts(1);
    there.patch("secret/guarded", &json!({"stringData": {"telltale": "3"}}));
    app.expect_rollouts(2);
}
