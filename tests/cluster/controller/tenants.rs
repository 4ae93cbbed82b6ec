//! An account that has rights only in its own namespace.

use crate::{
    harness::{Folder, Spec, ensure, text, until},
    status::{expect, kubeconfig, reroll},
};

in_shapes!(whoever_may_view_a_namespace_gets_its_status: deployment_env_controller);
fn whoever_may_view_a_namespace_gets_its_status(spec: Spec) {
    let app = spec.annotate("reroll/suspend", "true").deploy();
    let (folder, account) = (Folder::new(), format!("--serviceaccount={}:app", app.name));
    app.kubectl(&["create", "rolebinding", "view", "--clusterrole=view", &account], &[]);
    let config = kubeconfig(&folder, &app.name, &app.token());
    let run = |command: &[&str]| reroll(&[command, &["--kubeconfig", &config, "--context", "app"]].concat());
    until("its status is there", || {
        let (_, printed) = run(&["status"]);
        ensure(printed.contains(": current") && printed.contains("controller   reroll-shared/"), printed)
    });

    app.set("a", "2");
    expect(run(&["status", "--wait"]), 1, &["held (suspended)", "configmap/config changed: a"]);
    expect(run(&["restart", "deployment/app"]), 1, &["you may not patch deployment/app"]);
    app.annotate("reroll/suspend", None);
    app.set("a", "3");
    expect(run(&["status", "--wait"]), 0, &[": current"]);
    assert_eq!(app.pod().readings().unwrap(), ["3"]);
    expect(run(&["history"]), 0, &["reroll, for configmap/config:a"]);

    expect(run(&["history", "-A"]), 2, &["you may not list deployments"]);

    let lease = app.get("lease/reroll-status");
    let status: serde_json::Value = text(&lease["metadata"]["annotations"]["reroll/status"]).parse().unwrap();
    assert_eq!(status["served"]["namespaces"], serde_json::json!([app.name]));
    assert_eq!(status["workloads"].as_object().unwrap().len(), 1);
}
