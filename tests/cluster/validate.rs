//! `reroll/validate`: a key that no longer parses holds the change.

use crate::harness::{Folder, Spec, config_map, ensure, json, secret, text, until};

in_both_forms!(a_key_that_no_longer_parses_holds_every_change_until_it_is_fixed);
fn a_key_that_no_longer_parses_holds_every_change_until_it_is_fixed() {
    let app = Spec::new()
        .source(config_map("config", &json!({"a": "1", "app.yaml": "x: 1\n"})))
        .annotate("reroll/watch", "config")
        .annotate("reroll/validate", "config: *.yaml")
        .deploy();
    app.set("app.yaml", "x: 1\ny: 2\n  z: 3\n");
    app.expect_one_event("ConfigInvalid", &["app.yaml, line 3", "not valid YAML"]);
    app.set("a", "2");
    app.expect_stale();
    app.pod().expect_hold("config_invalid");
    assert_eq!(app.rollouts(), 0);
    app.set("app.yaml", "x: 1\ny: 2\n");
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_both_forms!(a_new_pod_that_fails_on_the_broken_key_does_not_roll_the_healthy_ones);
fn a_new_pod_that_fails_on_the_broken_key_does_not_roll_the_healthy_ones() {
    let app = Spec::new()
        .breakable()
        .source(config_map("config", &json!({"a": "1", "app.json": "{}"})))
        .annotate("reroll/watch", "config")
        .annotate("reroll/validate", "config: app.json")
        .deploy();
    app.patch("configmap/config", &json!({"data": {"a": "broken", "app.json": "{"}}));
    app.scale(2);
    let new_pod = until("a pod has started with the broken key", || {
        let pod =
            app.pods().into_iter().find(|pod| pod.readings().is_ok_and(|it| it == ["broken"])).ok_or("none has")?;
        ensure(pod.started_at("app").is_some() && pod.start_is_past(), "it is starting").map(|()| pod)
    });
    app.set("b", "2");
    new_pod.expect_hold("config_invalid");
    assert_eq!(app.rollouts(), 0);
}

in_both_forms!(a_secret_is_checked_and_never_quoted);
fn a_secret_is_checked_and_never_quoted() {
    let with = |value: &str| secret("creds", &json!({"db.json": value, "db.yaml": value}));
    let app = Spec::new()
        .source(with("{}"))
        .annotate("reroll/watch", "secret/creds")
        .annotate("reroll/validate", "secret/creds")
        .deploy();
    app.apply(&with("{\n\"password\": *hunter2, @hunter2"));
    for key in ["db.json", "db.yaml"] {
        let event = app.expect_event("ConfigInvalid", &[&format!("{key}, line 2")]);
        assert!(!text(&event["message"]).contains("hunter2"), "{event}");
    }
    assert!(!app.pod().reroll_log().unwrap().contains("hunter2"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_file_that_does_not_parse_is_not_reloaded() {
    let folder = Folder::new();
    folder.write("app.json", "1");
    let app = Spec::shaped("deployment")
        .folder(&folder)
        .container(json!({"env": [{"name": "FILE", "value": "/data/app.json"}]}))
        .signalled()
        .annotate("reroll/watch", "/data")
        .annotate("reroll/validate", "/data: *.json")
        .prepare();
    app.install();
    let pod = app.ready().remove(0);
    folder.write("app.json", "[1,");
    app.expect_event("ConfigInvalid", &["app.json, line 1", "not valid JSON"]);
    pod.expect_hold("config_invalid");
    folder.write("app.json", "2");
    pod.expect_readings("app", &["1", "2"]);
}
