//! Turning pinning on and off, and a webhook that is not there.

use super::{copies, drain, expect_held, is_pinned};
use crate::{
    controller::{Own, uids},
    harness::{
        Controller, Pod, Spec, api, config_map, ensure, json, programs, real_argocd::Install, tools::Helm, until,
    },
    status::report,
};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn turning_it_on_and_off_restarts_nothing_and_pods_start_without_the_webhook() {
    let controller = Own::installed(json!({}));
    let app = controller.spec().replicas(2).annotate("reroll/suspend", "true").deploy();
    let before = uids(&app);
    controller.install(json!({"pin": true}));
    until("the running revision has its copy", || ensure(copies(&app, "configmap").len() == 1, "it has not"));
    let pinned_since = jiff::Timestamp::now();
    assert_eq!(uids(&app), before);
    app.set("a", "2");
    drain(&app, &app.pods());
    expect_held(&app, "1", "suspended");

    let manifest = ["get", "manifest", "reroll", "--namespace", &controller.home.name];
    let manifest = programs::stdout(&mut Helm::without_the_plugin().command(&manifest), "");
    assert_eq!(programs::stdout(&mut controller.home.kubectl_command(&["diff", "-f", "-"]), &manifest), "");
    assert_eq!(app.kubectl(&["diff", "-f", "-"], std::slice::from_ref(&app.workload)), "");

    controller.while_down(|| {
        until("pinning has long been on", || {
            ensure(jiff::Timestamp::now().as_second() > pinned_since.as_second() + 16, "")
        });
        drain(&app, &app.pods()[..1]);
        app.ready();
    });
    let (pinned, live): (Vec<Pod>, Vec<Pod>) = app.pods().into_iter().partition(is_pinned);
    live[0].expect_readings("app", &["2"]);
    app.expect_event("PinFailed", &[live[0].name(), "webhook did not answer"]);
    assert_eq!(report(&app)["pins"][0]["unpinnedPods"], json!([live[0].name()]));

    // Without pin, the controller still goes by the copy, and not by the time at which the pod started.
    controller.install(json!({"pin": false}));
    pinned[0].expect_hold("suspended");
    controller.helm(&["uninstall", "reroll"], "");
    pinned[0].crash("app", || {});
    pinned[0].expect_readings("app", &["1"]);
    assert_eq!((copies(&app, "configmap").len(), app.rollouts()), (1, 0));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_standby_answers_while_nobody_leads_and_a_frozen_webhook_holds_no_pod_up() {
    let controller = Own::installed(json!({"pin": true}));
    let app = controller.spec().annotate("reroll/suspend", "true").deploy();
    app.set("a", "2");
    let lease = api::path(&controller.home.name, "lease/reroll-leader");
    let replica = controller.leader().unwrap();
    let usurp =
        || api::try_patch(&lease, &json!({"spec": {"holderIdentity": "other", "leaseTransitions": fastrand::u16(..)}}));
    until("it has stepped down", || usurp().and(ensure(replica.http_get(9736, "/scope").is_err(), "it leads")));
    drain(&app, &app.pods());
    app.expect_running("1");

    replica.pause("controller", || {
        drain(&app, &app.pods());
        app.expect_running("2");
    });
    controller.helm(&["uninstall", "reroll"], "");
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_real_argocd_with_pruning_and_self_heal_sees_no_drift_and_prunes_no_copy() {
    let argo_cd = Install::core().without_reroll().start();
    let app = Spec::new().served_by(&Controller::pinning()).crashing_after(0).breakable().prepare();
    let commit = |value: &str| {
        argo_cd.repository.commit_objects("shop", &[config_map("config", &json!({"a": value})), app.workload.clone()])
    };
    commit("1");
    let policy =
        json!({"destination": {"namespace": app.name}, "syncPolicy": {"automated": {"prune": true, "selfHeal": true}}});
    let application = argo_cd.application("shop", json!({"spec": policy}));
    application.expect_synced();
    app.settle();
    for (value, running, revisions) in [("2", "2", 2), ("fatal", "2", 3), ("3", "3", 4)] {
        let revision = commit(value);
        application.refresh();
        application.expect("the commit is synced", |live| {
            live["status"]["operationState"]["syncResult"]["revision"] == revision
        });
        if value == running {
            app.expect_running(running);
        } else {
            expect_held(&app, running, "rolled_back");
        }
        application.refresh();
        let live = application.expect_synced();
        assert!(!live["status"]["resources"].to_string().contains("reroll-pin"), "{live}");
        assert_eq!(copies(&app, "configmap").len(), revisions);
    }
}
