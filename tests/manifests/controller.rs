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

fn render(values: &[&str]) -> Vec<Value> {
    from_yaml(&stdout(&mut template(values), ""))
}

fn the<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("there is no {kind}"))
}

fn pod_of(objects: &[Value]) -> &Value {
    &the(objects, "Deployment")["spec"]["template"]["spec"]
}

fn role_of(objects: &[Value]) -> String {
    the(objects, "ClusterRole")["rules"].to_string()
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
            role_of(&objects).contains(resource)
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
        "enabled=null,nameOverride=null,fullnameOverride=null,commonLabels=null,dryRun=null,defaults=null",
        "serviceAccount=null,rbac=null,serviceMonitor=null,alerts=null,dashboard=null,networkPolicy=null",
        "podSecurityContext=null,securityContext=null,topologySpreadConstraints=null,extraArgs=null",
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

#[test]
fn the_chart_has_the_current_alerts_and_dashboard() {
    let notice = "# Written by tests/manifests from manifests/monitoring. Do not edit.\n";
    for (file, copy) in [("alerts.yaml", "alerts.yaml"), ("dashboard.json", "dashboard.yaml")] {
        let content = from_yaml(&read(&format!("manifests/monitoring/{file}"))).remove(0);
        assert_current(&format!("controller/chart/{copy}"), &format!("{notice}{content}\n"));
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn an_image_is_given_whole_or_in_parts() {
    let cases = [
        ("image=a.example:5000/b/c:1@sha256:0f", "a.example:5000/b/c:1@sha256:0f"),
        ("image=b/c", "b/c"),
        ("image.tag=v2", "reroll:v2"),
        ("image.registry=a.example,image.repository=b/c,image.digest=sha256:0f", "a.example/b/c:dev@sha256:0f"),
        ("image=localhost/c:1,global.imageRegistry=b.example/cache", "b.example/cache/c:1"),
        ("image=b/c:1,global.imageRegistry=b.example", "b.example/b/c:1"),
    ];
    for (values, image) in cases {
        assert_eq!(pod_of(&render(&[values]))["containers"][0]["image"], image);
    }
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn it_works_as_a_subchart() {
    let parent = tempfile::tempdir().unwrap();
    std::fs::create_dir(parent.path().join("charts")).unwrap();
    std::os::unix::fs::symlink(in_repository("manifests/controller/chart"), parent.path().join("charts/reroll"))
        .unwrap();
    std::fs::write(parent.path().join("Chart.yaml"), "{apiVersion: v2, name: platform, version: 1.0.0}").unwrap();
    let render = |values: &str| {
        let mut helm = Command::new("helm");
        from_yaml(&stdout(
            helm.args(["template", "base", "--set=reroll.pin=true", "--set", values]).arg(parent.path()),
            "",
        ))
    };
    let objects = render("global.imagePullSecrets={a},reroll.imagePullSecrets[0].name=b");
    assert_eq!(pod_of(&objects)["imagePullSecrets"], json!([{"name": "a"}, {"name": "b"}]));
    assert_eq!(the(&objects, "Deployment")["metadata"]["name"], "base-reroll");
    assert_eq!(the(&render("reroll.nameOverride=x"), "Deployment")["metadata"]["name"], "base-x");
    assert_eq!(pod_of(&render("reroll.fullnameOverride=x"))["containers"][0]["args"][1], "--name=x");
    let all = ["podMonitor", "serviceMonitor", "alerts", "dashboard", "networkPolicy"]
        .map(|it| format!("reroll.{it}.enabled=true"));
    assert!(render(&format!("reroll.enabled=false,{}", all.join(","))).iter().all(Value::is_null));
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_platforms_own_account_role_and_labels_are_used_everywhere() {
    let objects = render(&[
        "pin=true,commonLabels.team=a,serviceAccount.create=false,serviceAccount.name=theirs",
        "rbac.existingClusterRole=their-role,securityContext.readOnlyRootFilesystem=false,podSecurityContext.fsGroup=1",
        "serviceMonitor.enabled=true,alerts.enabled=true,dashboard.enabled=true,networkPolicy.enabled=true",
        "topologySpreadConstraints[0].topologyKey=zone,extraArgs={--x},defaults.debounce=9s",
    ]);
    assert!(objects.iter().all(|object| object["metadata"]["labels"]["team"] == "a"));
    assert!(!kinds(&objects).contains(&"ServiceAccount"));
    for object in &objects {
        assert!(object["subjects"].is_null() || object["subjects"][0]["name"] == "theirs", "{object}");
        let condition = object["spec"]["matchConditions"][0]["expression"].as_str();
        assert!(condition.is_none_or(|condition| condition.ends_with(":theirs'")), "{object}");
        assert!(!object["spec"]["selector"].to_string().contains("team"), "{object}");
    }
    assert!(
        objects.iter().any(|it| it["roleRef"]["name"] == "their-role")
            && !json!(objects).to_string().contains("pods/eviction")
    );
    let (pod, container) = (pod_of(&objects), &pod_of(&objects)["containers"][0]);
    assert_eq!([&pod["serviceAccountName"], &pod["securityContext"]["runAsNonRoot"]], [&json!("theirs"), &json!(true)]);
    assert_eq!(container["securityContext"]["readOnlyRootFilesystem"], false);
    assert_eq!(pod["topologySpreadConstraints"][0]["labelSelector"], the(&objects, "Deployment")["spec"]["selector"]);
    assert!([r#""--x""#, "--default=debounce=9s"].iter().all(|flag| container["args"].to_string().contains(flag)));
    assert_eq!(
        the(&objects, "PrometheusRule")["spec"],
        from_yaml(&read("manifests/monitoring/alerts.yaml"))[0]["spec"]
    );
    let dashboard = the(&objects, "ConfigMap")["data"]["reroll.json"].as_str().unwrap().parse::<Value>().unwrap();
    assert_eq!(dashboard, read("manifests/monitoring/dashboard.json").parse::<Value>().unwrap());
    assert!(!kinds(&render(&["pin=true,rbac.create=false"])).iter().any(|kind| kind.contains("Role")));
}

#[test]
#[ignore = "needs helm: run scripts/test"]
fn a_dry_run_may_write_only_events_and_leases() {
    let objects = render(&["dryRun=true,pin=true,permissions.jobs=true"]);
    let only_reads = |rule: &&Value| {
        rule["verbs"].as_array().unwrap().iter().all(|it| ["get", "list", "watch"].contains(&it.as_str().unwrap()))
    };
    let rules = the(&objects, "ClusterRole")["rules"].as_array().unwrap().iter();
    let written: Vec<_> = rules.filter(|rule| !only_reads(rule)).map(|rule| &rule["resources"]).collect();
    assert_eq!(json!(written), json!([["events"], ["leases"]]));
    assert!(!kinds(&objects).contains(&"MutatingWebhookConfiguration"));
}
