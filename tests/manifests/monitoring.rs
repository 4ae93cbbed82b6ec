//! What can be checked of manifests/monitoring without a cluster. tests/cluster/monitoring.rs runs the queries.

use std::{fs, process::Command};

use serde_json::Value;

use crate::{
    added, in_repository,
    programs::{from_yaml, stdout},
    read, to_yaml,
};

#[test]
#[ignore = "needs promtool: run scripts/test"]
fn the_alerts_are_valid_and_fire_when_they_should() {
    let folder = tempfile::tempdir().unwrap();
    let rules = from_yaml(&read("manifests/monitoring/alerts.yaml")).remove(0)["spec"].take();
    fs::write(folder.path().join("rules.yaml"), to_yaml(&[rules])).unwrap();
    fs::write(folder.path().join("test.yaml"), read("tests/manifests/alerts-test.yaml")).unwrap();
    let promtool = |arguments| stdout(Command::new("promtool").args(arguments).current_dir(&folder), "");
    assert!(promtool(["check", "rules", "rules.yaml"]).contains("8 rules found"));
    assert!(promtool(["test", "rules", "test.yaml"]).contains("SUCCESS"));
}

#[test]
fn the_pod_monitor_and_the_network_policy_name_the_sidecars_port() {
    let example = from_yaml(&read("manifests/example/injected.yaml"));
    let port = &added(example.last().unwrap(), "initContainers")[0]["ports"][0];
    let monitor = from_yaml(&read("manifests/monitoring/pod-monitor.yaml")).remove(0);
    let policy = from_yaml(&read("manifests/argocd/metrics-network-policy.yaml")).remove(0);
    assert_eq!(monitor["spec"]["podMetricsEndpoints"][0]["port"], port["name"]);
    assert_eq!(policy["spec"]["ingress"][0]["ports"][0]["port"], port["containerPort"]);
}

#[test]
#[ignore = "needs kustomize: run scripts/test"]
fn the_dashboard_ships_in_a_config_map_that_grafanas_sidecar_finds() {
    let built = stdout(Command::new("kustomize").arg("build").arg(in_repository("manifests/monitoring")), "");
    let config_map = from_yaml(&built).into_iter().find(|object| object["kind"] == "ConfigMap").unwrap();
    // With a hash in the name, each upgrade would leave a second copy of the dashboard behind.
    assert_eq!(config_map["metadata"]["name"], "reroll-dashboard");
    assert_eq!(config_map["metadata"]["labels"]["grafana_dashboard"], "1");
    assert_eq!(config_map["data"]["reroll.json"], read("manifests/monitoring/dashboard.json"));
}

#[test]
fn every_panel_follows_the_chosen_data_source_and_namespaces() {
    let dashboard: Value = serde_json::from_str(&read("manifests/monitoring/dashboard.json")).unwrap();
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    assert_eq!(variables.iter().map(|variable| &variable["name"]).collect::<Vec<_>>(), ["datasource", "namespace"]);
    for panel in dashboard["panels"].as_array().unwrap() {
        assert_eq!(panel["datasource"]["uid"], "$datasource", "{}", panel["title"]);
        for target in panel["targets"].as_array().unwrap() {
            let query = target["expr"].as_str().unwrap();
            let filters = query.matches(r#"{namespace=~"$namespace""#).count();
            assert_eq!(filters, query.matches("reroll_").count(), "{query}");
        }
    }
}
