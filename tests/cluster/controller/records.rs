//! Records that are lost, refused, slow, large or of an earlier format.

use super::{Own, deploy_together, uids};
use crate::harness::{
    App, Controller, Namespace, Spec, Value, Webhook, config_map, ensure, items, json, next_second, text, until,
};

#[track_caller]
fn hold_an_edit(app: &App) {
    app.annotate("reroll/suspend", "true");
    app.set("a", "2");
    app.pod().expect_hold("suspended");
}

#[track_caller]
fn expect_delivery_on_release(app: &App) {
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[track_caller]
fn wait_until_saved(controller: &Own) {
    until("nothing is unsaved", || {
        ensure(controller.metrics()?.sum("reroll_controller_unsaved_records") == Some(0.0), "something is")
    });
}

fn delete_the_records(controller: &Own) {
    controller.home.kubectl(&["delete", "configmaps", "--selector=reroll/state"], &[]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn deleted_records_are_written_again_and_lose_no_held_edit() {
    let controller = Own::installed(json!({}));
    let [held, untouched] = [controller.spec(), controller.spec()].map(Spec::prepare);
    deploy_together(&[&held, &untouched]);
    hold_an_edit(&held);
    wait_until_saved(&controller);
    delete_the_records(&controller);
    until("the record is back", || controller.record_of(&format!("{}/configmap/config", held.name)));

    controller.while_down(|| delete_the_records(&controller));
    assert!(controller.log().unwrap().contains("were lost"));
    expect_delivery_on_release(&held);
    untouched.expect_rollouts(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn records_that_a_quota_refuses_are_reported_and_lose_no_held_edit() {
    let controller = Own::installed(json!({}));
    let spec = json!({"hard": {"configmaps": 0}});
    controller
        .home
        .apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": spec}));
    let app = controller.spec().deploy();
    hold_an_edit(&app);
    app.expect_event("SidecarFault", &["cannot store its record"]);
    controller.while_down(|| assert_eq!(controller.records(), Vec::<Value>::new()));
    expect_delivery_on_release(&app);

    controller.home.delete("resourcequota/none");
    until("the record is stored", || controller.record_of(&format!("{}/configmap/config", app.name)));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_record_of_more_than_a_megabyte_is_stored_in_parts_and_keeps_a_held_removal() {
    let controller = Own::installed(json!({}));
    let mut data: Value = (0..6500).map(|number| (format!("key-{number}"), "")).collect();
    (data["a"], data["b"]) = ("2".into(), "1".into());
    let spec = Spec::shaped("deployment").served_by(&controller).source(config_map("config", &data));
    let app = spec.annotate("reroll/suspend", "true").deploy();
    app.unset("b");
    app.pod().expect_hold("suspended");
    wait_until_saved(&controller);
    assert!(controller.records().iter().any(|it| it["data"]["part"].is_string()));

    controller.while_down(|| ());
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    assert_eq!(app.last_change()["keys"], json!(["configmap/config:b"]));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_record_whose_write_hangs_is_stored_later_and_the_next_leader_does_not_roll_again() {
    let controller = Own::installed(json!({}));
    let app = controller.spec().annotate("reroll/debounce", "0s").deploy();
    wait_until_saved(&controller);
    let _hanging = Webhook::hanging(&controller.home, "UPDATE", "configmaps");
    app.unset("b");
    app.expect_rollouts(1);
    wait_until_saved(&controller);
    let record = controller.record_of(&format!("{}/configmap/config", app.name)).unwrap();
    assert_eq!(items(&record["source"]["history"]["readings"]).len(), 2, "{record}");
    controller.while_down(|| ());
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn records_of_format_1_are_migrated_with_their_held_edit() {
    let controller = Own::installed(json!({}));
    let [held, untouched] = [controller.spec(), controller.spec()].map(Spec::prepare);
    deploy_together(&[&held, &untouched]);
    hold_an_edit(&held);
    untouched.set("other", "2");
    untouched.settle();
    controller.while_down(|| {
        let key = controller.records()[0]["data"]["key"].take();
        let records = [&held, &untouched].map(|app| controller.record_of(&format!("{}/configmap/config", app.name)));
        delete_the_records(&controller);
        for (number, mut record) in records.into_iter().map(Result::unwrap).enumerate() {
            let history = record["source"]["history"].as_object_mut().unwrap();
            history.remove("first_version");
            history["gaps"] = json!([]);
            let data = json!({"format": "1", "key": key, "record": record.to_string()});
            let mut stored = config_map(&format!("reroll-state-{number}"), &data);
            stored["metadata"]["labels"] = json!({"reroll/state": "reroll"});
            controller.home.apply(&stored);
        }
        let note = json!({"reroll/attended": jiff::Timestamp::now().to_string()});
        controller.home.patch("lease/reroll-leader", &json!({"metadata": {"annotations": note}}));
    });
    until("only format 2 is left", || {
        let records = controller.records();
        ensure(records.iter().all(|it| text(&it["data"]["format"]) == "2"), format!("{} are stored", records.len()))
    });
    controller.while_down(|| ());
    expect_delivery_on_release(&held);
    assert_eq!(held.last_change()["keys"], json!(["configmap/config:a"]));
    untouched.expect_rollouts(0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_revert_while_nobody_leads_keeps_the_healthy_pods() {
    let controller = Own::installed(json!({}));
    let app = controller.spec().breakable().replicas(2).deploy();
    let healthy = uids(&app);
    app.set("a", "broken");
    until("a new pod runs the bad config", || {
        ensure(
            app.pods().iter().any(|pod| pod.start_is_past() && pod.readings() == Ok(vec!["broken".into()])),
            "none does",
        )
    });
    controller.while_down(|| app.set("a", "1"));
    app.expect_event("RolloutReverted", &[]);
    app.settle();
    assert_eq!(uids(&app), healthy);
}

in_shapes!(an_edit_of_a_refused_source_is_delivered_once_it_is_allowed: deployment_env_controller);
fn an_edit_of_a_refused_source_is_delivered_once_it_is_allowed(spec: Spec) {
    let there = Namespace::new();
    Controller::of_this_test().unwrap().serve(&there);
    there.apply(&config_map("shared", &json!({"a": "1"})));
    next_second();
    let app = spec.annotate("reroll/watch", &format!("config; {}/configmap/shared", there.name)).deploy();
    app.expect_event("AccessDenied", &["reroll/allow-namespaces"]);
    there.patch("configmap/shared", &json!({"data": {"a": "2"}}));
    there.kubectl(&["annotate", "configmap/shared", &format!("reroll/allow-namespaces={}", app.name)], &[]);
    app.expect_rollouts(1);
}

in_shapes!(an_edit_from_before_the_annotation_restarts_nothing: deployment_env_controller);
fn an_edit_from_before_the_annotation_restarts_nothing(spec: Spec) {
    let app = spec.unannotated().prepare();
    app.install();
    app.ready();
    app.set("other", "2");
    app.annotate("reroll/auto", "true");
    app.expect_rollouts(0);
    assert_eq!(app.pod().config_status().unwrap()["doubt"]["editedUnserved"]["source"], "configmap/config");
}
