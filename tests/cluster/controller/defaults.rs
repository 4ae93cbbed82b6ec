//! Settings that a workload inherits from its Namespace and from the chart.

use super::{Own, expect_unserved, start};
use crate::{
    harness::{App, Spec, json},
    status::expect,
};

fn annotate_the_namespace(app: &App, name: &str, value: &str) {
    app.patch(&format!("namespace/{}", app.name), &json!({"metadata": {"annotations": {name: value}}}));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_workload_wins_over_its_namespace_and_that_over_the_chart() {
    let defaults = json!({"action": "report", "debounce": "1s", "min-interval": "1h", "used-keys-only": true});
    let controller = Own::installed(json!({"defaults": defaults}));
    let key = json!({"name": "a", "valueFrom": {"configMapKeyRef": {"name": "config", "key": "a"}}});
    let app = start(Spec::shaped("deployment").unannotated().container(json!({"env": [key]})));
    controller.serve(&app);
    annotate_the_namespace(&app, "reroll/min-interval", "0s");
    expect_unserved(&controller, &app, &app.pod());

    app.annotate("reloader.stakater.com/auto", "true");
    app.annotate("reroll/action", "rollout");
    app.settle();
    let origins = [
        "action: rollout, from the workload",
        "min-interval: 0s, from the namespace",
        "debounce: 1s, from the cluster",
    ];
    expect(controller.reroll(&["status", "-n", &app.name]), 0, &origins);
    app.set("other", "2");
    app.expect_rollouts(0);
    app.set("a", "2");
    app.expect_rollouts(1);

    app.annotate("reloader.stakater.com/auto", None);
    app.annotate("reroll/action", None);
    expect_unserved(&controller, &app, &app.pod());
    annotate_the_namespace(&app, "reroll/auto", "true");
    app.settle();
    app.set("a", "3");
    app.expect_event("ChangeDetected", &["configmap/config changed: a"]);
    annotate_the_namespace(&app, "reroll/window", "soon");
    app.expect_event("AnnotationInvalid", &["reroll/window", "set for the namespace"]);
}
