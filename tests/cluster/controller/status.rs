//! What `reroll status` says of the workloads that the controller serves, and of those that it does not.

use super::{Own, start};
use crate::{
    harness::{App, Spec, json, next_second},
    status::expect,
};

fn ask(controller: &Own, app: &App, more: &[&str]) -> (i32, String) {
    controller.reroll(&[&["status", "-n", &app.name], more].concat())
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn status_gives_the_real_cause_and_is_no_surer_than_the_evidence() {
    let app = start(Spec::new());
    app.set("a", "2");
    next_second();
    let controller = Own::installed(json!({}));
    expect(ask(&controller, &app, &[]), 1, &[": broken", "outside the scope of the controller"]);

    controller.serve(&app);
    app.expect_rollouts(0);
    expect(ask(&controller, &app, &[]), 0, &[": unknown", "configmap/config was edited at 20"]);
    expect(ask(&controller, &app, &["--wait"]), 1, &["cannot tell", "before reroll served the workload"]);

    app.kubectl(&["delete", "pod", app.pod().name()], &[]);
    app.annotate("reroll/suspend", "true");
    app.settle();
    let (_, table) = ask(&controller, &app, &["-o", "table"]);
    let row: Vec<&str> = table.lines().last().unwrap().split_whitespace().collect();
    assert_eq!(row, ["deployment/app", "current", "1/1", "rollout", "-", "-", "-", "suspended"]);

    app.annotate("reroll/watch", "config; elsewhere/secret/none");
    app.expect_event("AccessDenied", &["elsewhere/secret/none"]);
    expect(ask(&controller, &app, &["--wait"]), 1, &["error: ", "reroll cannot read elsewhere/secret/none"]);

    controller.while_down(|| expect(ask(&controller, &app, &[]), 0, &[": unknown", "is down"]));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn status_goes_by_the_controllers_deadline() {
    let controller = Own::installed(json!({"progressDeadline": "15s"}));
    let app = Spec::shaped("daemonset_env").served_by(&controller).breakable().deploy();
    app.set("a", "broken");
    app.expect_event("RolloutFailed", &["stopped making progress"]);
    expect(ask(&controller, &app, &[]), 1, &[": failing"]);
    expect(
        ask(&controller, &app, &["--wait", "--timeout", "150s"]),
        1,
        &["error: daemonset/app", "not Ready within 15s"],
    );
}
