//! A controller that runs beside another reloader, and only tells.

use super::{Own, uids};
use crate::{
    harness::{ensure, json, until},
    status::expect,
};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn it_tells_what_it_would_do_and_then_delivers_only_what_is_left() {
    let controller = Own::installed(json!({"dryRun": true}));
    let restarted = controller.spec().annotate("reroll/debounce", "5s").deploy();
    let missed = controller.spec().deploy();
    for app in [&restarted, &missed] {
        app.set("a", "2");
    }
    // As Reloader does it, within the second of the edit.
    let hash = json!([{"name": "app", "env": [{"name": "STAKATER_CONFIG_CONFIGMAP", "value": "2"}]}]);
    let patch = json!({"spec": {"template": {"spec": {"containers": hash}}}}).to_string();
    restarted.kubectl(&["patch", "deployment/app", "-p", &patch], &[]);
    for app in [&restarted, &missed] {
        app.expect_one_event("ChangeDetected", &["configmap/config changed: a", "would restart the pods now"]);
        let series = format!(
            r#"dry_run_changes_total{{namespace="{}",workload="deployment/app",outcome="rollout"}} 1"#,
            app.name
        );
        until("it is counted", || ensure(controller.page("/metrics")?.contains(&series), "it is not"));
        assert_eq!(app.rollouts(), 0);
    }
    expect(controller.reroll(&["status", "-n", &missed.name]), 0, &["dry run", "held (dry_run)"]);
    restarted.expect_running("2");
    let pods = uids(&restarted);

    controller.install(json!({"dryRun": false}));
    missed.expect_rollouts(1);
    missed.expect_running("2");
    restarted.expect_rollouts(0);
    assert_eq!(uids(&restarted), pods);
}
