//! The API server itself is killed. Tests start in the order of their names, so this comes last, and it runs alone.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::harness::{Spec, api, ensure, until};

/// The cluster starts it again.
fn kill_api_server() {
    let recorded = || fs::read_to_string(api::cluster_dir().join("apiserver.pid")).unwrap();
    let killed = recorded();
    kill_process(Pid::from_raw(killed.trim().parse().unwrap()).unwrap(), Signal::KILL).unwrap();
    until("the API server is back", || {
        ensure(recorded() != killed, "it has not been started")?;
        api::send("GET", "/readyz", "text/plain", None)
    });
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_change_before_an_outage_and_one_after_it_each_roll_once() {
    let app = Spec::shaped("deployment_env_volume").alone().replicas(2).annotate("reroll/debounce", "2s").deploy();
    app.set("a", "2");
    kill_api_server();
    app.expect_rollouts(1);

    // After an outage the kubelet's own cache can be far behind, and would give new pods the old `env`. docs/rule.md lists
    // that among what reroll can miss. So the rollout waits until a mounted file shows that the kubelet has caught up.
    app.annotate("reroll/suspend", "true");
    let pods = app.settle();
    kill_api_server();
    app.set("a", "3");
    pods[0].refresh_volumes_until("app", "3");
    app.annotate("reroll/suspend", None);
    app.expect_rollouts(2);
    app.expect_running("3");
}
