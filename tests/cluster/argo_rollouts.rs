//! Argo Rollouts, in both forms: with a stand-in for their controller, and with the real one.

use std::process::Command;

use crate::harness::{App, ArgoRollouts, Namespace, Spec, ensure, is_observed, json, programs, until};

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

under_each_driver!(a_workload_ref_is_rolled_through_the_deployment_that_lends_its_template);
fn a_workload_ref_is_rolled_through_the_deployment_that_lends_its_template(spec: Spec, driver: Driver) {
    let spec = spec.workload(json!({"strategy": {"canary": {}}})).with_a_lent_template();
    let (_running, app) = deploy(spec, driver);
    app.set("a", "2");
    app.expect_running("2");
    app.expect_rollouts(1);
    assert!(app.get("deployment/lender")["spec"]["template"]["metadata"]["annotations"]["reroll/checksum"].is_string());
    assert!(app.live()["spec"]["template"]["metadata"]["annotations"].is_null());
    assert!(reroll(&app, &["status"]).contains(": current"));
}
