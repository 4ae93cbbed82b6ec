//! `reroll/action: evict`.

use super::{Own, uids};
use crate::harness::{App, Pod, Spec, Value, api, budget, ensure, items, json, until};

fn evicting(spec: Spec) -> Spec {
    spec.annotate("reroll/action", "evict").annotate("reroll/settle", "2s")
}

#[track_caller]
fn expect_pods(app: &App, expected: &[&str]) -> Vec<Pod> {
    until(&format!("the pods run {expected:?}"), || {
        let pods = app.pods();
        let mut values: Vec<String> =
            pods.iter().map(|pod| Ok(pod.readings()?.concat())).collect::<Result<_, String>>()?;
        values.sort();
        ensure(values == expected && pods.iter().all(Pod::start_is_past), format!("{values:?}")).map(|()| pods)
    })
}

in_shapes!(only_stale_pods_go_and_each_waits_for_the_last_replacement:
    replicaset_env_controller, statefulset_env_controller,
);
fn only_stale_pods_go_and_each_waits_for_the_last_replacement(spec: Spec) {
    let mut app = evicting(spec).replicas(2).annotate("reroll/debounce", "0s").prepare();
    if app.workload["kind"] == "StatefulSet" {
        app.workload["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    }
    app.install();
    let (stale, template) = (app.settle(), app.live()["spec"]["template"].take());
    // It keeps them all until a third pod has the new config.
    app.apply(&budget(&json!({"maxUnavailable": 0})));
    app.set("a", "2");
    app.expect_event("ChangeDeferred", &["PodDisruptionBudget"]);
    stale[0].expect_hold("disruption_budget");
    app.scale(3);
    expect_pods(&app, &["1", "1", "2"]);
    assert_eq!(app.evictions(), []);

    app.delete("poddisruptionbudget/app");
    expect_pods(&app, &["2", "2", "2"]);
    app.settle();
    let evicted = app.evictions();
    assert_eq!(
        evicted.iter().rev().map(|(name, _)| name.as_str()).collect::<Vec<_>>(),
        [stale[0].name(), stale[1].name()]
    );
    assert!(evicted[1].1.duration_since(evicted[0].1).as_secs() >= 2, "{evicted:?}");
    assert_eq!(app.live()["spec"]["template"], template);
    app.expect_one_event("RolloutTriggered", &["configmap/config changed: a", "Evicting"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_replacement_that_is_not_ready_stops_the_rest_and_a_fix_goes_to_it_first() {
    let controller = Own::installed(json!({"progressDeadline": "15s"}));
    let app = evicting(Spec::shaped("replicaset_env").served_by(&controller)).breakable().replicas(2).deploy();
    app.set("a", "broken");
    let pods = expect_pods(&app, &["1", "broken"]);
    let broken = pods.iter().find(|pod| pod.readings().unwrap() == ["broken"]).unwrap();
    controller.while_down(|| ());
    app.expect_event("RolloutFailed", &["have stopped", broken.name()]);
    assert_eq!(app.evictions().len(), 1);

    app.set("a", "2");
    expect_pods(&app, &["2", "2"]);
    let evicted = app.evictions();
    assert_eq!((evicted.len(), evicted[1].0.as_str()), (3, broken.name()));
}

in_shapes!(an_operators_pods_are_evicted_in_turn: pod_env_controller);
/// The test plays an operator whose object is a ConfigMap.
fn an_operators_pods_are_evicted_in_turn(spec: Spec) {
    let app = evicting(spec).prepare();
    app.apply_all(&app.sources);
    let owner = app.apply(&crate::harness::config_map("database", &json!({})));
    let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "database", "uid": owner["metadata"]["uid"], "controller": true});
    let reconcile = |value: &str| {
        until(&format!("both pods run a={value}"), || {
            let all = items(&app.get("pod")["items"]).to_vec();
            let is_up = |pod: &&Value| pod["metadata"]["deletionTimestamp"].is_null();
            assert!(all.is_empty() || all.iter().any(|pod| is_up(&pod)), "both pods are going at once");
            for name in ["db-0", "db-1"].into_iter().filter(|name| all.iter().all(|it| it["metadata"]["name"] != *name))
            {
                let mut pod = app.workload.clone();
                (pod["metadata"]["name"], pod["metadata"]["ownerReferences"]) = (name.into(), json!([owner]));
                api::post(&app.path("pod"), &pod);
            }
            let runs =
                |pod: &&Pod| pod.is_ready() && pod.start_is_past() && pod.readings().is_ok_and(|it| it == [value]);
            ensure(app.pods().iter().filter(runs).count() == 2, "they do not")
        });
    };
    reconcile("1");
    app.set("a", "2");
    reconcile("2");
    assert_eq!(app.evictions().len(), 2);
}

in_shapes!(a_pod_that_nothing_would_recreate_is_never_evicted: pod_env_controller, job_env_controller);
fn a_pod_that_nothing_would_recreate_is_never_evicted(spec: Spec) {
    let app = evicting(spec).pod(json!({"restartPolicy": "Never"})).deploy();
    let before = uids(&app);
    app.set("a", "2");
    app.expect_event("RolloutBlocked", &[]);
    app.pod().expect_hold("unrollable");
    assert_eq!((uids(&app), app.evictions()), (before, vec![]));
}

in_shapes!(the_only_pod_of_a_workload_keeps_to_the_minimum_interval: statefulset_env_controller);
fn the_only_pod_of_a_workload_keeps_to_the_minimum_interval(spec: Spec) {
    let app = evicting(spec).annotate("reroll/min-interval", "1h").deploy();
    app.set("a", "2");
    app.expect_running("2");
    app.expect_one_event("RolloutTriggered", &["Evicting"]);
    app.set("a", "3");
    app.pod().expect_hold("min_interval");
    assert_eq!(app.evictions().len(), 1);
}
