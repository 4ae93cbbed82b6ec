//! `reroll status` behind a proxy, and where traffic is dropped.

use std::process::Command;

use super::{expect, kubeconfig, run, status};
use crate::harness::{Folder, Namespace, Relay, Spec, Value, api, programs, until};

const NOTHING_LISTENS: &str = "http://127.0.0.1:9";

fn status_with(namespace: &Namespace, variables: &[(&str, &str)], more: &[&str]) -> (i32, String) {
    let mut command = Command::new(programs::REROLL);
    for name in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
        command.env_remove(name);
    }
    run(command.args(["status", "-n", &namespace.name]).args(more).envs(variables.iter().copied()))
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_proxy_is_used_or_left_out_as_kubectl_does() {
    let (namespace, proxy) = (Namespace::new(), Relay::start());
    expect(status_with(&namespace, &[("HTTPS_PROXY", NOTHING_LISTENS)], &[]), 2, &["connection"]);
    expect(status_with(&namespace, &[("HTTPS_PROXY", NOTHING_LISTENS), ("no_proxy", "a,10.96.0.0/12,")], &[]), 0, &[]);
    let (_, refused) = status_with(&namespace, &[("HTTPS_PROXY", "ftp://me:canary@127.0.0.1:9")], &[]);
    assert!(!refused.contains("canary"), "{refused}");

    expect(status_with(&namespace, &[("https_proxy", &format!("me:p%40ss@{}", proxy.address))], &[]), 0, &[]);
    let head = proxy.tunnels().remove(0);
    assert!(
        head.starts_with(&format!("CONNECT {}:443", api::NODE_IP)) && head.contains("Basic bWU6cEBzcw=="),
        "{head}"
    );

    // A proxy in the kubeconfig wins over both variables. This account may read nothing, so an answer is all there is.
    let folder = Folder::new();
    let path = kubeconfig(&folder, &namespace.name, &namespace.token());
    let mut config: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    config["clusters"][0]["cluster"]["proxy-url"] = format!("http://{}", proxy.address).into();
    folder.write("kubeconfig", &config.to_string());
    let (before, flags) = (proxy.accepted(), ["--kubeconfig", &path, "--context", "app"]);
    expect(
        status_with(&namespace, &[("HTTPS_PROXY", NOTHING_LISTENS), ("NO_PROXY", "*")], &flags),
        2,
        &["you may not"],
    );
    assert!(proxy.accepted() > before);
}

/// The test cluster enforces no network policy. What stands in for one answers nothing, as dropped packets do.
#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn dropped_traffic_in_either_direction_names_the_likely_cause() {
    let relay = Relay::start();
    relay.block(true);
    let app = Spec::new().relayed(&relay).prepare();
    app.install();
    let example =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/network-policy.yaml")).unwrap();
    app.kubectl(&["apply", "--validate=strict", "-f", "-"], &programs::from_yaml(&example));
    let pod = app.ready().remove(0);
    expect(status(&["-n", &app.name]), 0, &["unknown", "NetworkPolicy", "its way to the API server"]);
    until("the log has the hint", || pod.logs("reroll")?.find("NetworkPolicies").ok_or("it has not".into()));

    relay.block(false);
    app.settle();
    pod.pause("reroll", || expect(status(&["-n", &app.name]), 0, &["unknown", "NetworkPolicy", "metrics port"]));
}
