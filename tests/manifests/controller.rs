//! The controller's chart, and the plain manifests that are rendered from it.

use std::process::Command;

use serde_json::{Value, json};

use super::{
    assert_current, in_repository,
    programs::{from_yaml, run, stdout},
    read,
};

fn template(values: &[&str]) -> Command {
    let mut command = Command::new("helm");
    command.args(["template", "reroll", "--namespace=reroll", "--kube-version=1.30.0"]);
    command.arg(in_repository("manifests/controller/chart")).args(values.iter().map(|value| format!("--set={value}")));
    command
}

fn kinds(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["kind"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_plain_manifests_are_current() {
    let namespace = json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "reroll", "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
    });
    let rendered = stdout(&mut template(&[]), "");
    let rendered: String = rendered.split_inclusive('\n').filter(|line| !line.starts_with("# Source:")).collect();
    let notice = "# Written by tests/manifests from the chart beside it. Do not edit.\n";
    assert_current("controller/install.yaml", &format!("{notice}{}{rendered}", super::to_yaml(&[namespace])));
}

#[test]
fn the_chart_has_the_programs_version() {
    let chart = &from_yaml(&read("manifests/controller/chart/Chart.yaml"))[0];
    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_list_of_namespaces_needs_nothing_cluster_wide() {
    let objects = from_yaml(&stdout(
        template(&["scope.namespaces={a,true}", "podMonitor.enabled=true"])
            .arg("--set-string=scope.namespaces[1]=true"),
        "",
    ));
    assert!(objects.iter().all(|object| object["metadata"]["namespace"].is_string()), "{:?}", kinds(&objects));
    assert_eq!(kinds(&objects).iter().filter(|kind| **kind == "Role").count(), 3);
    assert!(kinds(&objects).contains(&"PodMonitor"));
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn each_permission_that_is_off_leaves_the_role() {
    let rules = [
        ("configMaps", "configmaps"),
        ("secrets", "secrets"),
        ("evictions", "pods/eviction"),
        ("leases", "leases"),
        ("argoRollouts", "rollouts"),
        ("argoApplications", "applications"),
    ];
    for (name, resource) in rules {
        let grants = |is_on: bool| {
            let objects = from_yaml(&stdout(&mut template(&[&format!("permissions.{name}={is_on}")]), ""));
            objects.iter().any(|it| it["kind"] == "ClusterRole" && it["rules"].to_string().contains(resource))
        };
        assert_eq!([grants(true), grants(false)], [true, false], "{name}");
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn an_ignored_namespace_gets_no_role() {
    let objects = from_yaml(&stdout(&mut template(&["scope.namespaces={a,b}", "scope.ignoreNamespaces={b,c}"]), ""));
    let roles = objects.iter().filter(|object| object["kind"] == "Role");
    assert_eq!(roles.map(|role| &role["metadata"]["namespace"]).collect::<Vec<_>>(), ["reroll", "a"]);
    assert!(json!(objects).to_string().contains("--namespaces-to-ignore=b,c"));
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn values_that_are_reused_from_an_earlier_release_change_nothing() {
    let absent = [
        "permissions.configMaps=null",
        "scope.ignoreNamespaces=null",
        "scope.resourceSelector=null",
        "webhook.format=null",
        "pin=null",
        "permissions.pinSecrets=null",
    ];
    assert_eq!(stdout(&mut template(&absent), ""), stdout(&mut template(&[]), ""));
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn wrong_values_are_refused_by_name() {
    let cases: [(&[&str], &str); 5] = [
        (&["maxRollout=1"], "maxRollout"),
        (&["webhook.format=slack"], "format"),
        (&["maxRollouts=-1"], "maxRollouts"),
        (&["scope.namespaces={A b}"], "namespaces"),
        (&["scope.namespaces={a}", "scope.namespaceSelector=team"], "not both"),
    ];
    for (values, word) in cases {
        let output = run(&mut template(values), "");
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(word),
            "{values:?}: {output:?}"
        );
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn the_webhook_is_called_only_for_the_namespaces_in_scope() {
    let selector = r"scope.namespaceSelector=a=b\,c!=d\, e in (f\, g)\,h notin (i)\,j\,!k\,l:m\,n=*\,o==p\,q=";
    let objects = from_yaml(&stdout(&mut template(&["pin=true", "scope.ignoreNamespaces={z}", selector]), ""));
    let webhook = &objects.iter().find(|it| it["kind"] == "MutatingWebhookConfiguration").unwrap()["webhooks"][0];
    let describe = |it: &Value| format!("{} {} {}", it["key"], it["operator"], it["values"]).replace('"', "");
    let expressions: Vec<_> =
        webhook["namespaceSelector"]["matchExpressions"].as_array().unwrap().iter().map(describe).collect();
    let expected = "kubernetes.io/metadata.name NotIn [kube-system,reroll,z]; a In [b]; c NotIn [d]; e In [f,g]; \
        h NotIn [i]; j Exists null; k DoesNotExist null; l In [m]; n Exists null; o In [p]; q In []";
    assert_eq!(expressions.join("; "), expected);
    assert!(!stdout(&mut template(&[]), "").contains("update"));
}
