//! The procedures in docs/operations.md.

use std::process::Command;

use crate::harness::{App, Pod, Spec, Value, ensure, items, programs, text, until};

/// `kubectl get OBJECTS -o yaml | reroll inject FLAGS | kubectl replace -f -`
fn reinject(app: &App, flags: &[&str]) {
    until("the workload is replaced before its status changes again", || {
        let live = app.kubectl(&["get", &app.reference(), "-o", "yaml"], &[]);
        let injected =
            programs::from_yaml(&programs::stdout(Command::new(programs::REROLL).arg("inject").args(flags), &live));
        let replaced = programs::run(&mut app.kubectl_command(&["replace", "-f", "-"]), &programs::to_yaml(&injected));
        ensure(replaced.status.success(), String::from_utf8_lossy(&replaced.stderr))
    });
}

fn rolled_once(spec: Spec) -> App {
    let app = spec.deploy();
    app.set("a", "2");
    app.expect_rollouts(1);
    app
}

fn revisions(app: &App) -> usize {
    items(&app.get("replicaset")["items"]).len()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_upgrade_is_one_restart_and_the_new_sidecar_adds_none() {
    let app = rolled_once(Spec::new());
    let (before, last_change) = (revisions(&app), app.last_change());
    reinject(&app, &["--image", "reroll:debug"]);
    assert!(app.settle()[0].0["spec"].to_string().contains("reroll:debug"));
    assert_eq!((revisions(&app), app.rollouts(), app.last_change()), (before + 1, 1, last_change));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn removal_is_one_restart_and_leaves_only_the_users_settings() {
    let app = rolled_once(Spec::shaped("deployment_volume"));
    let before = revisions(&app);
    reinject(&app, &["--remove"]);
    app.kubectl(&["delete", "role,rolebinding", "-l", "reroll/injected"], &[]);
    app.expect_running("2");
    let template = app.live()["spec"]["template"].to_string();
    assert!(!template.contains("reroll"), "{template}");
    assert_eq!(
        (revisions(&app), app.kubectl(&["get", "role,rolebinding", "-o", "name"], &[])),
        (before + 1, String::new())
    );
}

/// Returns the name of the pod that cannot start.
fn break_the_image(app: &App) -> String {
    reinject(app, &["--image", "localhost:9/absent"]);
    until("a pod cannot pull it", || {
        let cannot_pull = |pod: &&Pod| text(&pod.status("reroll")["state"]["waiting"]["reason"]).contains("Pull");
        app.pods().iter().find(cannot_pull).map(|pod| pod.name().to_owned()).ok_or("none so far".into())
    })
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_deployment_keeps_its_old_pod_while_the_image_cannot_be_pulled() {
    let app = Spec::new().deploy();
    let old = app.pod();
    break_the_image(&app);
    assert!(old.refreshed().is_ready());
    app.kubectl(&["rollout", "undo", &app.reference()], &[]);
    assert_eq!(app.settle()[0].uid(), old.uid());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_statefulset_whose_image_cannot_be_pulled_is_freed_by_an_undo_and_a_delete() {
    let app = Spec::shaped("statefulset_env").deploy();
    let stuck = break_the_image(&app);
    app.kubectl(&["rollout", "undo", &app.reference()], &[]);
    until("the undo is observed", || {
        let live = app.live();
        ensure(live["status"]["observedGeneration"] == live["metadata"]["generation"], "not yet")
    });
    app.kubectl(&["delete", "pod", &stuck], &[]);
    app.expect_rollouts(0);
    app.expect_running("1");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn applying_an_injected_live_workload_and_then_its_manifest_restarts_nothing() {
    let app = Spec::shaped("deployment_env_native").prepare();
    let apply = |objects: &[Value]| app.kubectl(&["apply", "-f", "-"], objects);
    let manifests = [&app.sources[..], &app.rbac, std::slice::from_ref(&app.workload)].concat();
    apply(&manifests);
    app.settle();
    app.set("a", "2");
    app.expect_rollouts(1);
    let template = app.live()["spec"]["template"].take();

    let mut live = app.live();
    live["metadata"].as_object_mut().unwrap().retain(|name, _| name != "resourceVersion" && name != "managedFields");
    apply(&programs::inject(&[live], &[]));
    apply(std::slice::from_ref(&app.workload));
    assert_eq!(app.live()["spec"]["template"], template);
}
