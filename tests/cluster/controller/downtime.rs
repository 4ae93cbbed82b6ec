//! Starting, stopping and losing the controller.

use jiff::Timestamp;
use rustix::process::{Signal, kill_process};

use super::{Own, deploy_together, start, uids};
use crate::harness::{App, Namespace, Pod, Spec, ensure, json, next_second, secret, text, tools::Helm, until};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn replacing_reloader_and_then_restarting_and_upgrading_the_controller_restart_no_pod() {
    let left_by_reloader = json!({"env": [{"name": "STAKATER_CONFIG_CONFIGMAP", "value": "0123abcd"}]});
    let app =
        start(Spec::new().unannotated().annotate("reloader.stakater.com/auto", "true").container(left_by_reloader));
    app.set("other", "edited before reroll came");
    let (pods, workload) = (uids(&app), app.live());

    let controller = Own::new();
    controller.serve(&app);
    next_second();
    controller.install(json!({}));
    app.expect_rollouts(0);
    controller.while_down(|| ());
    app.expect_rollouts(0);
    controller.install(json!({"logFormat": "json"}));
    app.expect_rollouts(0);
    assert_eq!((uids(&app), app.live()), (pods, workload));
    let writes = app.requests().into_iter().filter(|it| !["get", "list", "watch"].contains(&text(&it["verb"])));
    let is_a_report = |target: serde_json::Value| target["resource"] == "events" || target["name"] == "reroll-status";
    assert!(writes.map(|it| it["objectRef"].clone()).all(is_a_report));
    app.expect_one_event("Watching", &["config"]);

    app.set("a", "2");
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn what_changed_while_it_was_down_gives_one_rollout_and_no_value_is_stored() {
    const CANARY: &str = "canary-0c5d1e7a";
    let controller = Own::installed(json!({"logLevel": "trace"}));
    let with_a_secret = controller.spec().source(secret("creds", &json!({"a": CANARY})));
    let [edited, removed, unwatched] =
        [with_a_secret.annotate("reroll/watch", "secret/creds"), controller.spec(), controller.spec()]
            .map(Spec::prepare);
    let apps = [&edited, &removed, &unwatched];
    deploy_together(&apps);

    controller.while_down(|| {
        for round in 0..2 {
            edited.patch("secret/creds", &json!({"stringData": {"a": format!("{CANARY}-{round}")}}));
        }
        removed.unset("b");
        unwatched.set("other", "2");
    });
    edited.expect_rollouts(1);
    removed.expect_rollouts(1);
    unwatched.expect_rollouts(0);
    assert_eq!(removed.last_change()["keys"], json!(["configmap/config:b"]));

    let records = json!(controller.records()).to_string();
    assert!(records.contains("creds"), "{records}");
    let digest_of_a = |app: &App| {
        let own = controller.record_of(&format!("{}/configmap/config", app.name)).unwrap();
        own["source"]["history"]["readings"][0]["keys"]["a"]["bytes"].as_str().unwrap().to_owned()
    };
    assert_ne!(digest_of_a(&removed), digest_of_a(&unwatched), "the same value in two sources");
    let disguises =
        [CANARY.to_owned(), format!("{CANARY}-1")].into_iter().flat_map(|it| crate::secrecy::disguises(&it));
    let places = [records, controller.log().unwrap(), edited.get("event").to_string(), edited.live().to_string()];
    for disguise in disguises {
        assert!(!places.iter().any(|place| place.contains(&disguise)), "{disguise}");
    }
}

#[track_caller]
fn wait_until_a_removal_can_be_told(created: Timestamp) {
    let is_old = || Timestamp::now().duration_since(created).as_secs() > 10;
    until("a removal cannot be mistaken for the ConfigMap's creation", || ensure(is_old(), "it can"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn killing_the_leader_loses_and_doubles_nothing() {
    let controller = Own::installed(json!({"replicas": 2}));
    let [waiting, rolling, unseen] = [controller.spec(), controller.spec(), controller.spec()].map(Spec::prepare);
    let unserved = start(Spec::new().unannotated());
    let created = Timestamp::now();
    controller.serve(&unserved);
    deploy_together(&[&waiting, &rolling, &unseen]);
    let apps = [&waiting, &rolling, &unseen, &unserved];
    waiting.annotate("reroll/suspend", "true");
    waiting.set("a", "2");
    waiting.expect_event("ChangeDeferred", &[]);
    rolling.patch_spec(&json!({"minReadySeconds": 300}));
    rolling.set("a", "2");
    rolling.expect_event("RolloutTriggered", &[]);

    until("the standby is ready", || ensure(controller.pods().iter().all(Pod::is_ready), "it is not"));
    let lists_of_pods = || {
        let requests = controller.home.requests();
        requests.iter().filter(|it| it["verb"] == "list" && it["objectRef"]["resource"] == "pods").count()
    };
    let listed = lists_of_pods();
    wait_until_a_removal_can_be_told(created);
    // Frozen, it can neither resign nor come back under the same name.
    let leader = controller.leader().unwrap();
    let pid = leader.pid("controller");
    kill_process(pid, Signal::STOP).unwrap();
    unseen.set("a", "2");
    unserved.annotate("reroll/watch", "config");
    unserved.unset("b");
    until("the other replica leads", || ensure(controller.leader()?.uid() != leader.uid(), "it does not"));
    unseen.wait_for_rollouts(1);
    assert_eq!(lists_of_pods(), listed, "the standby did not know the cluster");
    waiting.annotate("reroll/suspend", None);
    // It wakes up believing that it leads.
    kill_process(pid, Signal::CONT).unwrap();
    leader.expect_metric("reroll_controller_leader", |leads| leads == 0.0);

    // A leader that is killed between a patch and its Event loses that Event.
    for app in apps {
        app.expect_event("RolloutTriggered", &[]);
    }
    controller.leader().unwrap().crash("controller", || ());
    rolling.patch_spec(&json!({"minReadySeconds": 0}));
    for app in apps {
        app.expect_rollouts(1);
        app.expect_running(if app.name == unserved.name { "1" } else { "2" });
        app.expect_one_event("RolloutTriggered", &[]);
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_leader_that_is_back_at_once_leaves_the_lease_to_the_standby_that_saw_a_removal() {
    let app = start(Spec::new().unannotated());
    let created = Timestamp::now();
    let controller = Own::installed(json!({"replicas": 2}));
    controller.serve(&app);
    until("the standby is ready", || ensure(controller.pods().iter().all(Pod::is_ready), "it is not"));
    wait_until_a_removal_can_be_told(created);
    let leader = controller.leader().unwrap();
    let pid = leader.pid("controller");
    kill_process(pid, Signal::STOP).unwrap();
    app.annotate("reroll/watch", "config");
    app.unset("b");
    kill_process(pid, Signal::KILL).unwrap();
    app.wait_for_rollouts(1);
    assert_ne!(controller.leader().unwrap().uid(), leader.uid());
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_held_change_outlives_the_deletion_of_the_key_and_the_records() {
    let controller = Own::installed(json!({}));
    let app = controller.spec().annotate("reroll/suspend", "true").deploy();
    app.kubectl(&["patch", "configmap/config", "-p", r#"{"data": {"a": "2"}}"#], &[]);
    app.expect_event("ChangeDeferred", &[]);
    controller.home.delete("secret/reroll-key");
    until("it starts anew", || ensure(controller.log()?.contains("records were deleted"), "it does not"));
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_new_leader_knows_whether_a_helm_release_has_succeeded_or_was_rolled_back() {
    let (controller, namespace) = (Own::installed(json!({})), Namespace::new());
    controller.serve(&namespace);
    let release = |values: &str, flags: &[&str]| {
        let chart = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/hooked-chart");
        let arguments = ["upgrade", "--install", "r", chart, "--set", values, "--namespace", &namespace.name];
        Helm::without_the_plugin().command(&arguments).args(flags).output().unwrap().status.success()
    };
    let hold = || {
        let pods: Vec<_> = namespace.pods().into_iter().filter(|pod| pod.name().starts_with("app-")).collect();
        let [pod] = pods.as_slice() else { return Err(format!("there are {} pods", pods.len())) };
        ensure(pod.is_ready() && pod.start_is_past(), "it is starting")?;
        Ok(namespace.status_once_judged("deployment/app", pod)?["hold"].take())
    };
    assert!(release("code=1,conf=1,wait=0", &[]));
    until("it is served", hold);
    controller.while_down(|| assert!(release("code=1,conf=2,wait=0", &[])));
    namespace.wait_for_rollouts(1);
    until("it is current", || ensure(hold()?.is_null(), "it is held"));

    let failing = ["--rollback-on-failure", "--timeout=5s"];
    controller.while_down(|| assert!(!release("code=2,conf=3,wait=600", &failing)));
    until("the old code is kept from the failed release's value", || ensure(hold()? == "release", "it is not"));
    namespace.expect_event("ChangeDeferred", &["hook of a release"]);
    assert_eq!((hold(), namespace.rollouts()), (Ok(json!("release")), 1));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_new_install_does_not_wait_for_the_lease_of_a_pod_that_is_gone() {
    let controller = Own::installed(json!({}));
    controller.helm(&["uninstall", "reroll"], "");
    until("its pod is gone", || ensure(controller.pods().is_empty(), "it is not"));
    // The old leader may have resigned in time.
    controller.home.patch("lease/reroll-leader", &json!({"spec": {"holderIdentity": "reroll-gone"}}));
    controller.install(json!({}));
    let log = controller.log().unwrap();
    assert!(log.contains("pod/reroll-gone"), "{log}");
}
