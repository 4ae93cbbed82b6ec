//! Argo Rollouts, in both forms: with a stand-in for their controller, and with the real one.

use std::process::Command;

use crate::harness::{
    App, ArgoRollouts, Namespace, Spec, Value, budget, ensure, is_observed, json, programs, text, until,
};

type Driver = fn(&Namespace) -> ArgoRollouts;

/// Makes four tests of `fn $test(spec: Spec, driver: Driver)`.
macro_rules! under_each_driver {
    ($test:ident) => {
        mod $test {
            under_each_driver!($test, stand_in: sidecar "rollout_env", controller "rollout_env_controller");
            under_each_driver!($test, real:
                upstream_rollouts_sidecar "rollout_env", upstream_rollouts_controller "rollout_env_controller");
        }
    };
    ($test:ident: real) => {
        mod $test {
            under_each_driver!($test, real:
                upstream_rollouts_sidecar "rollout_env", upstream_rollouts_controller "rollout_env_controller");
        }
    };
    ($test:ident, $driver:ident: $($name:ident $shape:literal),+) => {
        $(
            #[test]
            #[ignore = "needs a cluster: run scripts/test"]
            fn $name() {
                super::$test(crate::harness::Spec::shaped($shape), crate::harness::ArgoRollouts::$driver);
            }
        )+
    };
}

/// Its canary has one pod, and waits for a person.
fn with_a_canary(spec: Spec) -> Spec {
    spec.replicas(2).workload(json!({"strategy": {"canary": {"steps": [{"setWeight": 50}, {"pause": {}}]}}}))
}

fn deploy(spec: Spec, driver: Driver) -> (ArgoRollouts, App) {
    let app = spec.prepare();
    let running = driver(&app);
    app.install();
    app.settle();
    (running, app)
}

/// As `kubectl argo rollouts` does it.
fn order(app: &App, field: &str) {
    app.patch("rollout/app/status", &json!({"status": {field: true}}));
}

/// Waits until a Ready canary pod runs `value`, beside a stable pod that runs 1.
#[track_caller]
fn expect_a_canary(app: &App, value: &str) {
    until(&format!("a canary runs a={value}"), || {
        let ready = app.pods().into_iter().filter(|pod| pod.is_ready() && pod.start_is_past());
        let values: Vec<String> = ready.flat_map(|pod| pod.readings().unwrap_or_default()).collect();
        ensure(values.contains(&value.to_owned()) && values.contains(&"1".to_owned()), format!("{values:?}"))
    });
}

fn reroll(app: &App, arguments: &[&str]) -> String {
    programs::stdout(Command::new(programs::REROLL).args(arguments).args(["-n", &app.name, "rollout/app"]), "")
}

under_each_driver!(a_change_goes_through_the_canary_and_an_abort_is_not_fought);
fn a_change_goes_through_the_canary_and_an_abort_is_not_fought(spec: Spec, driver: Driver) {
    let (_running, app) = deploy(with_a_canary(spec), driver);
    app.set("other", "2");
    app.expect_rollouts(0);
    app.set("a", "2");
    expect_a_canary(&app, "2");
    assert_eq!(app.expect_one_event("RolloutTriggered", &["config"])["involvedObject"]["kind"], "Rollout");

    // A stable pod that is made now starts with the new config. The one that stayed is stale.
    order(&app, "abort");
    app.expect_event("RolloutBlocked", &["abort"]);
    app.expect_no_rollout_beyond(1);
    assert_eq!(app.live()["status"]["abort"], true);

    app.set("a", "3");
    app.wait_for_rollouts(2);
    until("the Rollout has a new canary", || {
        let live = app.live();
        ensure(is_observed(&live) && live["status"]["abort"] != true, live["status"].to_string())
    });
    order(&app, "promoteFull");
    assert!(reroll(&app, &["status", "--wait", "--timeout=150s"]).contains(": current"));
    app.expect_running("3");
    app.expect_rollouts(2);
}

under_each_driver!(a_restart_leaves_the_template_alone_and_skips_the_canary);
fn a_restart_leaves_the_template_alone_and_skips_the_canary(spec: Spec, driver: Driver) {
    let (_running, app) = deploy(with_a_canary(spec).annotate("reroll/action", "restart"), driver);
    let template = app.live()["spec"]["template"].take();
    app.set("a", "2");
    app.expect_running("2");
    app.expect_rollouts(1);

    app.annotate("reloader.stakater.com/rollout-strategy", "restart");
    app.annotate("reroll/action", None);
    app.set("a", "3");
    app.expect_running("3");
    app.expect_rollouts(2);
    assert_eq!(app.live()["spec"]["template"], template);
}

under_each_driver!(a_workload_ref_is_rolled_through_the_deployment_that_has_its_template);
fn a_workload_ref_is_rolled_through_the_deployment_that_has_its_template(spec: Spec, driver: Driver) {
    let spec = spec.workload(json!({"strategy": {"canary": {}}})).with_a_workload_ref();
    let (_running, app) = deploy(spec, driver);
    app.set("a", "2");
    app.expect_running("2");
    app.expect_rollouts(1);
    assert!(app.get("deployment/lender")["spec"]["template"]["metadata"]["annotations"]["reroll/checksum"].is_string());
    assert!(app.live()["spec"]["template"]["metadata"]["annotations"].is_null());
    assert!(reroll(&app, &["status"]).contains(": current"));
}

/// Runs the command with which the Event's message ends.
fn follow_the_advice(event: &Value) {
    let message = text(&event["message"]);
    programs::stdout(Command::new("sh").args(["-c", &message[message.rfind("kubectl ").unwrap()..]]), "");
}

under_each_driver!(the_advice_for_a_paused_or_undone_rollout_is_a_command_that_works);
fn the_advice_for_a_paused_or_undone_rollout_is_a_command_that_works(spec: Spec, driver: Driver) {
    let (_running, app) = deploy(with_a_canary(spec), driver);
    let had_annotations = app.live()["spec"]["template"]["metadata"]["annotations"].is_object();
    app.patch_spec(&json!({"paused": true}));
    app.set("a", "2");
    follow_the_advice(&app.expect_event("RolloutBlocked", &["is paused"]));
    expect_a_canary(&app, "2");

    let undo = had_annotations.then(|| json!({"reroll/checksum": null, "reroll/last-change": null}));
    app.patch_spec(&json!({"template": {"metadata": {"annotations": undo}}}));
    follow_the_advice(&app.expect_event("RolloutBlocked", &["was undone"]));
    let annotations = app.live()["spec"]["template"]["metadata"]["annotations"].take();
    assert!(
        text(&annotations["kubectl.kubernetes.io/restartedAt"]).parse::<jiff::Timestamp>().is_ok(),
        "{annotations}"
    );
}

under_each_driver!(a_rollout_with_all_its_pods_updated_is_not_done_before_its_last_step: real);
fn a_rollout_with_all_its_pods_updated_is_not_done_before_its_last_step(spec: Spec, driver: Driver) {
    let steps = json!([{"setWeight": 100}, {"pause": {}}]);
    let spec = spec.workload(json!({"strategy": {"canary": {"steps": steps}}})).annotate("reroll/settle", "1s");
    let (_running, app) = deploy(spec, driver);
    app.set("a", "2");
    app.expect_running("2");
    until("Argo has paused", || ensure(app.live()["status"]["phase"] == "Paused", "it has not"));
    let wait = ["status", "--wait", "--timeout=5s", "-n", &app.name, "rollout/app"];
    let waited = Command::new(programs::REROLL).args(wait).output().unwrap();
    let said = String::from_utf8([waited.stdout, waited.stderr].concat()).unwrap();
    assert!(!waited.status.success() && said.contains("waits to be promoted"), "{said}");

    order(&app, "promoteFull");
    // A restart that is planned for later is no rollout in progress.
    app.patch_spec(&json!({"restartAt": "2099-01-01T00:00:00Z"}));
    assert!(reroll(&app, &["status", "--wait", "--timeout=150s"]).contains(": current"));
}

under_each_driver!(a_restart_outlasts_a_deploy_that_is_aborted: real);
fn a_restart_outlasts_a_deploy_that_is_aborted(spec: Spec, driver: Driver) {
    let (_running, app) = deploy(with_a_canary(spec).annotate("reroll/action", "restart"), driver);
    // The budget keeps Argo from carrying the restart out.
    app.apply(&budget(&json!({"minAvailable": 5})));
    app.set("a", "2");
    app.wait_for_rollouts(1);
    app.patch_spec(&json!({"template": {"metadata": {"annotations": {"deploy": "2"}}}}));
    expect_a_canary(&app, "2");
    order(&app, "abort");
    app.delete("poddisruptionbudget/app");
    until("the stable pods have the change", || {
        let values: Vec<String> = app.pods().iter().flat_map(|pod| pod.readings().unwrap_or_default()).collect();
        ensure(values == ["2", "2"] && app.live()["status"]["abort"] == true, format!("{values:?}"))
    });
    assert_eq!(app.rollouts(), 1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn upstream_rollouts_a_workload_ref_to_a_replica_set_or_a_pod_template_is_restarted() {
    for (api_version, kind) in [("apps/v1", "ReplicaSet"), ("v1", "PodTemplate")] {
        let spec = Spec::shaped("rollout_env_controller").workload(json!({"strategy": {"canary": {}}}));
        let mut app = spec.prepare();
        let (selector, template) = (app.workload["spec"]["selector"].clone(), app.workload["spec"]["template"].take());
        let mut holder = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "template"}});
        match kind {
            "ReplicaSet" => holder["spec"] = json!({"replicas": 0, "selector": selector, "template": template}),
            _ => holder["template"] = template,
        }
        app.sources.push(holder);
        app.workload["spec"].as_object_mut().unwrap().remove("template");
        app.workload["spec"]["workloadRef"] = json!({"apiVersion": api_version, "kind": kind, "name": "template"});
        let _running = ArgoRollouts::real(&app);
        app.install();
        app.settle();
        app.set("a", "2");
        app.expect_running("2");
        app.expect_rollouts(1);
    }
}
