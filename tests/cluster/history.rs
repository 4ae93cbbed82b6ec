//! `reroll history`, on the revisions that real controllers keep.

use std::process::Command;

use jiff::Timestamp;

use crate::harness::{App, Folder, Spec, Value, api, ensure, items, json, next_second, programs, secret, text, until};

fn command(app: &App) -> Command {
    let mut command = Command::new(programs::REROLL);
    command.args(["history", "-n", &app.name]);
    command
}

/// Waits until the history has exactly these revisions and causes, such as `2 reroll`. Returns its rollouts.
#[track_caller]
fn expect_history(app: &App, expected: &[&str]) -> Vec<Value> {
    until(&format!("the history is {expected:?}"), || {
        let printed = programs::stdout(command(app).args(["-o", "json", &app.reference()]), "");
        let rollouts = items(&serde_json::from_str::<Value>(&printed).unwrap()["rollouts"]).to_vec();
        let found: Vec<_> = rollouts.iter().map(|it| format!("{} {}", it["revision"], text(&it["cause"]))).collect();
        ensure(found == expected, printed).map(|()| rollouts)
    })
}

#[track_caller]
fn expect_text(app: &App, phrases: &[&str]) -> String {
    let printed = programs::stdout(command(app).arg(app.reference()), "");
    println!("{printed}");
    for phrase in phrases {
        assert!(printed.contains(phrase), "{phrase:?} is missing");
    }
    printed
}

fn edit_as(app: &App, manager: &str, value: &str) {
    let patch = json!({"data": {"a": value}}).to_string();
    app.kubectl(&["patch", "configmap/config", "--field-manager", manager, "-p", &patch], &[]);
}

fn time(value: &Value) -> i64 {
    text(value).parse::<Timestamp>().unwrap().as_second()
}

fn settings(app: &App) -> Value {
    let mut annotations = app.live()["metadata"]["annotations"].take();
    annotations.as_object_mut().unwrap().retain(|name, _| name.starts_with("reroll/"));
    annotations
}

/// Undoes to the rollout's revision, and checks that this does to the settings just what the history said.
#[track_caller]
fn undo_to(app: &App, rollout: &Value) {
    let mut expected = settings(app);
    for change in rollout["undo"].as_array().unwrap() {
        let name = text(&change["setting"]);
        if change["effect"] == "erases" {
            expected.as_object_mut().unwrap().remove(name).unwrap();
        } else {
            expected[name] = change["value"].clone();
        }
    }
    app.kubectl(&["rollout", "undo", &app.reference(), &format!("--to-revision={}", rollout["revision"])], &[]);
    assert_eq!(settings(app), expected);
}

in_both_forms!(a_deployments_history_tells_each_cause_and_foretells_what_an_undo_does);
fn a_deployments_history_tells_each_cause_and_foretells_what_an_undo_does() {
    let app = Spec::new().annotate("reroll/suspend", "true").deploy();
    app.annotate("reroll/suspend", None);
    let before = Timestamp::now().as_second();
    edit_as(&app, "helm", "2");
    app.expect_rollouts(1);
    let rerolled = &expect_history(&app, &["1 created", "2 reroll"])[1];
    assert_eq!((&rerolled["keys"], &rerolled["managers"]), (&json!(["configmap/config:a"]), &json!(["helm"])));
    assert!((before..=Timestamp::now().as_second()).contains(&time(&rerolled["time"])));

    // Both of these inherit reroll's annotation.
    app.kubectl(&["rollout", "restart", &app.reference()], &[]);
    expect_history(&app, &["1 created", "2 reroll", "3 restart"]);
    let annotations =
        json!({"kubernetes.io/change-cause": "Release 2", "reroll/debounce": "2s", "reroll/ignore": "config: b"});
    let container = json!({"name": "app", "image": "nginx:test", "env": [{"name": "PASSWORD", "value": "hunter2"}]});
    let release =
        json!({"metadata": {"annotations": annotations}, "spec": {"template": {"spec": {"containers": [container]}}}});
    app.kubectl(&["patch", &app.reference(), "-p", &release.to_string()], &[]);
    let rollouts = expect_history(&app, &["1 created", "2 reroll", "3 restart", "4 template"]);
    let printed = expect_text(
        &app,
        &[
            "reroll, for configmap/config:a\n",
            "written by helm\n",
            "kubectl rollout restart, or reroll restart\n",
            "changed: env of app, image of app to nginx:test\n",
            "change-cause: Release 2\n",
            "undo to revision 1 would\n  change reroll/debounce to \"1s\"\n  erase reroll/ignore\n  \
             bring back reroll/suspend: \"true\"\n",
            "undo to revision 2 or 3 would\n",
        ],
    );
    assert!(!format!("{printed}{rollouts:?}").contains("hunter2"));

    undo_to(&app, &rollouts[0]);
    assert_eq!(settings(&app)["reroll/suspend"], "true");
    let rollouts = expect_history(&app, &["1 created", "2 reroll", "3 restart", "4 template", "5 rollback"]);
    assert_eq!((&rollouts[4]["backTo"], &rollouts[0]["undo"]), (&json!(1), &Value::Null));
    assert!(time(&rollouts[4]["notAfter"]) >= time(&rollouts[3]["time"]));
    undo_to(&app, &rollouts[1]);
    app.settle();
    expect_text(&app, &["template of revision 1, by a person", "template of revision 2, by a person"]);

    // What is left is the current ReplicaSet, with both its numbers.
    app.patch_spec(&json!({"revisionHistoryLimit": 0}));
    expect_history(&app, &["2 reroll", "6 rollback"]);
    expect_text(&app, &["probably reroll, for", "no record of 4 of the rollouts (revisionHistoryLimit is 0)"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_event_and_the_history_name_who_wrote_the_changed_keys() {
    let app = Spec::new()
        .source(secret("login", &json!({"password": "old"})))
        .container(json!({"env": [{"name": "P", "valueFrom": {"secretKeyRef": {"name": "login", "key": "password"}}}]}))
        .auto()
        .annotate("reroll/ignore", "config: other")
        .deploy();

    // The last to write the ConfigMap is not the one who changed the key.
    app.pod().pause("reroll", || {
        edit_as(&app, "helm", "2");
        next_second();
        app.kubectl(&["patch", "configmap/config", "--field-manager=later", "-p", r#"{"data": {"other": "2"}}"#], &[]);
    });
    app.expect_event("RolloutTriggered", &["configmap/config changed: a (written by helm). "]);
    app.expect_rollouts(1);

    // With server-side apply, the manager owns the key under `stringData`, a field that no stored Secret has.
    let rotated = secret("login", &json!({"password": "hunter2"}));
    app.kubectl(&["apply", "--server-side", "--force-conflicts", "--field-manager=vault", "-f-"], &[rotated]);
    app.expect_event("RolloutTriggered", &["secret/login changed: password (written by vault). "]);
    app.expect_rollouts(2);

    // The harness gives the API server no name, and a key that is gone has no manager.
    app.patch("configmap/config", &json!({"data": {"a": "3", "b": null}}));
    app.expect_event("RolloutTriggered", &["configmap/config changed: a, b. "]);

    let rollouts = expect_history(&app, &["1 created", "2 reroll", "3 reroll", "4 reroll"]);
    let managers: Value = rollouts.iter().map(|rollout| rollout["managers"].clone()).collect();
    assert_eq!(managers, json!([[], ["helm"], ["vault"], []]));
    let printed = expect_text(&app, &["reroll, for secret/login:password\n", "written by vault\n"]);
    assert!(!printed.contains("hunter2"));
}

in_shapes!(controller_revisions_show_an_undo_with_its_time: statefulset_env, daemonset_env, statefulset_env_controller);
fn controller_revisions_show_an_undo_with_its_time(spec: Spec) {
    let app = spec.annotate("reroll/suspend", "true").deploy();
    app.annotate("reroll/suspend", None);
    edit_as(&app, "helm", "2");
    app.expect_rollouts(1);
    let rollouts = expect_history(&app, &["1 created", "2 reroll"]);
    assert_eq!(rollouts[1]["managers"], json!(["helm"]));

    // The revision has a copy of reroll/suspend, but kubectl does not restore it for these kinds.
    next_second();
    undo_to(&app, &rollouts[0]);
    let rollouts = expect_history(&app, &["1 created", "2 reroll", "3 rollback"]);
    assert!(time(&rollouts[2]["time"]) > time(&rollouts[1]["time"]));
    assert!(!expect_text(&app, &["back to the template of revision 1, by a person"]).contains("Warning"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_reload_is_listed_a_namesakes_revisions_are_not_and_errors_name_their_cause() {
    let app = Spec::shaped("deployment_volume").signalled().annotate("reroll/fast-sync", "true").deploy();
    app.set("a", "2");
    app.expect_event("Reloaded", &[]);
    // A finalizer keeps the garbage collector from removing this ReplicaSet of an earlier deployment/app.
    let mut leftover = app.get("replicaset")["items"][0].take();
    leftover["metadata"]["ownerReferences"][0]["uid"] = "earlier".into();
    leftover["spec"]["replicas"] = 0.into();
    let metadata = json!({
        "name": "app-leftover",
        "labels": leftover["metadata"]["labels"],
        "annotations": {"deployment.kubernetes.io/revision": "2"},
        "ownerReferences": leftover["metadata"]["ownerReferences"],
        "finalizers": ["example.com/keep"],
    });
    api::post(&app.path("replicaset"), &json!({"metadata": metadata, "spec": leftover["spec"]}));
    expect_history(&app, &["1 created"]);
    expect_text(&app, &["configmap/config changed: a", "Reloaded in place"]);
    app.patch("replicaset/app-leftover", &json!({"metadata": {"finalizers": null}}));

    // The sidecar's account may get its workload, but may not list revisions.
    let mut kubeconfig = programs::from_yaml(&app.kubectl(&["config", "view", "--flatten"], &[])).remove(0);
    kubeconfig["users"] = json!([{"name": "app", "user": {"token": app.token()}}]);
    kubeconfig["contexts"] =
        json!([{"name": "app", "context": {"cluster": kubeconfig["clusters"][0]["name"], "user": "app"}}]);
    let folder = Folder::new();
    folder.write("kubeconfig", &kubeconfig.to_string());
    for (arguments, cause) in [
        (&["deploy/app", "--kubeconfig=kubeconfig", "--context=app"][..], "you may not list replicasets in namespace"),
        (&["deploy/absent"], r#""absent" not found"#),
        (&["app"], "is not KIND/NAME"),
        (&["deploy/app?watch=1"], "is not a Kubernetes name"),
    ] {
        let output = programs::run(command(&app).args(arguments).current_dir(folder.path()), "");
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && error.contains(cause), "{arguments:?}: {error}");
    }
}

in_both_forms!(a_reverted_config_shows_as_a_rollout_and_a_rollback);
fn a_reverted_config_shows_as_a_rollout_and_a_rollback() {
    let probe = json!({"exec": {"command": ["sh", "-c", "[ $a = 1 ]"]}, "periodSeconds": 2});
    let app = Spec::new().container(json!({"readinessProbe": probe})).deploy();
    edit_as(&app, "helm", "broken");
    until("the new pod has the broken config", || {
        let is_broken = |pod: &crate::harness::Pod| pod.readings().is_ok_and(|readings| readings == ["broken"]);
        ensure(app.pods().iter().any(is_broken), "none has")
    });
    edit_as(&app, "helm", "1");
    app.expect_event("RolloutReverted", &[]);
    expect_history(&app, &["1 created", "2 reroll", "3 rollback"]);
    expect_text(&app, &["back to the template of revision 1, by reroll's own revert\n"]);
}
