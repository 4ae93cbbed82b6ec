//! The chart and the plain manifests, and what the controller says of settings that it cannot carry out.

use super::{expect_unserved, start};
use crate::admission::{Holder, checksum, other_account};
use crate::harness::{Controller, Namespace, Spec, api, ensure, items, json, programs, text, until};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_plain_manifests_serve_the_whole_cluster_and_leave_a_sidecars_pods_alone() {
    let home = Namespace::alone();
    let manifests = include_str!("../../../manifests/controller/install.yaml")
        .replace("namespace: \"reroll\"", &format!("namespace: {}", home.name))
        .replace("      - \"reroll\"", &format!("      - {}", home.name))
        .replace("value: \"reroll\"", &format!("value: {}", home.name))
        .replace("serviceaccount:reroll:", &format!("serviceaccount:{}:", home.name));
    let objects = programs::from_yaml(&manifests);
    objects.iter().filter(|object| object["kind"] != "Namespace").for_each(|object| drop(home.apply(object)));
    let controller = Controller::at(&home.name);

    let (plain, injected) = (Spec::new().without_sidecar(), Spec::new().named("injected"));
    let labels = json!({"app": "injected"});
    let injected =
        injected.workload(json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}));
    let app = plain.prepare_in(home);
    app.install();
    injected.install_beside(&app);
    let running = |value: &str| {
        until(&format!("both pods run a={value}"), || {
            let mut pods = app.pods();
            pods.retain(|pod| pod.status("controller").is_null());
            let runs = |pod: &crate::harness::Pod| pod.start_is_past() && pod.readings().is_ok_and(|it| it == [value]);
            ensure(pods.len() == 2 && pods.iter().all(runs), "they do not").map(|()| pods)
        })
    };
    app.expect_event("Watching", &[]);
    let with_a_sidecar = running("1").into_iter().find(|pod| !pod.status("reroll").is_null()).unwrap();
    expect_unserved(&controller, &app, &with_a_sidecar);
    app.set("a", "2");
    running("2");
    assert_eq!(app.rollouts(), 2);
}

in_shapes!(admission_limits_the_controller_to_its_own_annotations: deployment_controller);
fn admission_limits_the_controller_to_its_own_annotations(spec: Spec) {
    let app = spec.replicas(0).deploy();
    let account = api::path(&Controller::of_this_test().unwrap().home, "serviceaccount/reroll/token");
    let holder = Holder::with_token(text(&api::post(&account, &json!({"spec": {}}))["status"]["token"]));
    holder.expect_refused(&app.path("deployment/app"), &other_account());
    holder.expect_allowed(&app.path("deployment/app"), &checksum());
}

in_shapes!(a_setting_that_needs_the_sidecar_is_reported: deployment_volume_controller);
fn a_setting_that_needs_the_sidecar_is_reported(spec: Spec) {
    let app = start(spec.signalled().annotate("reroll/watch", "config; /config/a"));
    app.expect_event("AnnotationInvalid", &["reroll/action", "signal needs the sidecar"]);
    app.expect_event("AnnotationInvalid", &["/config/a", "a path needs the sidecar"]);
    app.set("a", "2");
    app.expect_event("ChangeDetected", &["config"]);
    assert_eq!(app.rollouts(), 0);

    let mut status = std::process::Command::new(programs::REROLL);
    let printed = programs::run(status.args(["status", "-n", &app.name]), "").stdout;
    assert!(String::from_utf8_lossy(&printed).contains("needs the sidecar"), "{}", String::from_utf8_lossy(&printed));

    let controller = Controller::of_this_test().unwrap();
    let series = format!(r#"reroll_stale{{namespace="{}",workload="deployment/app"}}"#, app.name);
    until("the metrics name the workload", || ensure(controller.metrics()?.0.contains_key(&series), "they do not"));
    let verdict = programs::run(
        std::process::Command::new("promtool").args(["check", "metrics"]),
        &controller.page("/metrics").unwrap(),
    );
    assert!(matches!(verdict.status.code(), Some(0 | 3)), "{}", String::from_utf8_lossy(&verdict.stderr));
    assert!(items(&app.get("role")["items"]).is_empty());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_install_that_has_waited_has_a_leader_also_after_an_uninstall() {
    let controller = super::Own::new();
    let values = format!("--set=image={},admissionPolicy=false,scope.namespaceSelector=none", programs::image());
    for _ in 0..2 {
        controller.helm(&["install", "reroll", crate::harness::controller::CHART, &values, "--wait"], "");
        let leader = controller.leader().unwrap();
        assert!(leader.0["metadata"]["deletionTimestamp"].is_null() && leader.http_get(9736, "/scope").is_ok());
        controller.helm(&["uninstall", "reroll"], "");
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_leader_renews_its_lease_at_the_priority_level_for_that() {
    let controller = super::Own::installed(json!({"flowSchema": true}));
    let labels =
        format!(r#"flow_schema="{}.reroll-controller",priority_level="leader-election""#, controller.home.name);
    let series = format!("apiserver_flowcontrol_dispatched_requests_total{{{labels}}} ");
    let dispatched = || {
        let metrics = api::send("GET", "/metrics", "text/plain", None)?;
        metrics.lines().find_map(|line| line.strip_prefix(&series)?.parse::<u32>().ok()).ok_or("none is".to_owned())
    };
    let renewed = || controller.home.get("lease/reroll-leader")["spec"]["renewTime"].take();
    let (before, last) = (until("a request is at that level", dispatched), renewed());
    until("the Lease is renewed", || ensure(renewed() != last, "not yet"));
    assert!(dispatched().unwrap() > before);
}
