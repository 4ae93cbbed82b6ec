//! Edits that land close to a container's start.

use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use rustix::process::{Signal, kill_process};

use crate::harness::{App, Pod, Proxy, Spec, Value, api, ensure, items, json, text, until};

/// Like `until`, for a moment that passes quickly.
#[track_caller]
fn as_soon_as<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(150), "waited too long until {what}");
        sleep(Duration::from_millis(50));
    }
}

/// The runtime takes 5 s to create each container. The suspension keeps the pod around for a look at what it read.
fn on_a_slow_runtime() -> Spec {
    let class = api::try_get("/apis/node.k8s.io/v1/runtimeclasses/slow");
    class.expect("the cluster has no slow runtime: start a new one with scripts/one-node");
    Spec::shaped("deployment_env_native").pod(json!({"runtimeClassName": "slow"})).annotate("reroll/suspend", "true")
}

/// The kubelet reports `Created` once it has resolved the environment, and before the runtime starts the container.
fn edit_during_creation(app: &App, nth_start: u64) {
    let created = format!("{}?fieldSelector=reason%3DCreated", app.path("event"));
    as_soon_as("the kubelet has resolved the environment", || {
        let events = api::get(&created);
        let is_of_app = |event: &&Value| event["involvedObject"]["fieldPath"] == "spec.containers{app}";
        let event = items(&events["items"]).iter().find(is_of_app)?;
        (event["count"].as_u64()? >= nth_start).then_some(())
    });
    app.set("a", "2");
}

fn expect_a_rollout_for_the_missed_edit(app: &App) {
    app.expect_running("1");
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(1);
    app.expect_running("2");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_edit_while_a_slow_runtime_creates_the_container_is_rolled_out_native() {
    let app = on_a_slow_runtime().prepare();
    app.install();
    edit_during_creation(&app, 1);
    expect_a_rollout_for_the_missed_edit(&app);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_edit_while_a_slow_runtime_restarts_the_container_is_rolled_out_native() {
    let app = on_a_slow_runtime().deploy();
    kill_process(app.pod().pid("app"), Signal::KILL).unwrap();
    edit_during_creation(&app, 2);
    until("the container is back", || ensure(app.pod().restarts("app") == 1, "it is not"));
    expect_a_rollout_for_the_missed_edit(&app);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_edit_while_the_container_waits_in_its_back_off_rolls_nothing() {
    let app = Spec::new().deploy();
    let pod = app.pod();
    // The kubelet restarts a container at once the first time, and at least 10 s after its end the second time.
    pod.crash("app", || ());
    app.settle();
    let pid = pod.refreshed().pid("app");
    let killed = Timestamp::now();
    kill_process(pid, Signal::KILL).unwrap();
    until("the container is down", || ensure(pod.refreshed().started_at("app").is_none(), "it is not"));

    let edit_at = killed + SignedDuration::from_secs(6);
    sleep(Timestamp::now().duration_until(edit_at).try_into().unwrap_or_default());
    app.set("a", "2");
    app.expect_running("2");
    app.expect_rollouts(0);
    assert_eq!(app.pod().uid(), pod.uid());
}

/// Whether the pod's sidecar has judged this very version of the pod, or a later one.
fn sidecar_has_seen(pod: &Pod) -> bool {
    let version: u64 = text(&pod.0["metadata"]["resourceVersion"]).parse().unwrap();
    pod.judged().is_ok_and(|judged| judged.get("pod") >= Some(&version))
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn an_edit_that_is_undone_just_after_the_status_showed_the_start_rolls_nothing_native() {
    // The edit's own time misleads only if it is no later than the second of the start. A server that is a little
    // behind makes sure of that, however busy the machine is.
    let proxy = Proxy::with_clock_ahead_by(SignedDuration::from_secs(-5));
    let app = Spec::shaped("deployment_env_native").annotate("reroll/debounce", "3s").via(&proxy).prepare();
    app.install();
    let pod = as_soon_as("the container runs", || app.pods().pop().filter(|pod| pod.started_at("app").is_some()));
    as_soon_as("the sidecar has seen that", || sidecar_has_seen(&pod).then_some(()));
    app.set("a", "2");
    app.set("a", "1");
    app.expect_rollouts(0);
}
