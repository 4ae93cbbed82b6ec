//! The values in manifests/argocd/helm, against the real chart.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

use super::{
    ArgoCd, CONTROLLER, HEALTH, component,
    installs::{MANIFESTS, holder, named, run_hook, upstream},
    is_workload, stand_in,
};
use crate::{
    admission::other_account,
    harness::{Namespace, Value, items, json, programs, text},
};

/// The argo-cd chart, less the subchart that it would have to download.
struct Chart(TempDir);

impl Chart {
    fn new() -> Self {
        let source =
            Path::new(&upstream("ARGO_HELM_SOURCE", "a checkout of argoproj/argo-helm")).join("charts/argo-cd");
        let chart = Self(tempfile::tempdir().unwrap());
        programs::stdout(Command::new("cp").arg("-r").arg(source.join(".")).arg(chart.0.path()), "");
        let mut about = programs::from_yaml(&fs::read_to_string(source.join("Chart.yaml")).unwrap());
        about[0]["dependencies"] = json!([]);
        fs::write(chart.0.path().join("Chart.yaml"), programs::to_yaml(&about)).unwrap();
        chart
    }

    /// With the user's values, and then ours joined with theirs, as the docs say.
    fn render(&self, namespace: &str, values: &Value) -> Vec<Value> {
        let own = tempfile::NamedTempFile::new().unwrap();
        fs::write(&own, values.to_string()).unwrap();
        let joined = programs::stdout(
            Command::new("helm").args(["template", &format!("{MANIFESTS}/helm"), "-f"]).arg(own.path()),
            "",
        );
        let mut helm = Command::new("helm");
        helm.args(["template", "cd"]).arg(self.0.path()).args(["-n", namespace, "--set=crds.install=false", "-f"]);
        programs::from_yaml(&programs::stdout(helm.arg(own.path()).args(["-f", "-"]), &joined))
    }
}

#[test]
#[ignore = "needs the argo-cd chart's source"]
fn upstream_the_values_join_the_users_own_and_give_what_inject_gives() {
    let values = json!({
        "reroll": {"image": "mine:1"},
        "dex": {"enabled": false},
        "controller": {"initContainers": [{"name": "own", "image": "own"}], "volumes": [{"name": "own", "emptyDir": {}}]},
        "extraObjects": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "own"}}],
    });
    let rendered = Chart::new().render("ns", &values);
    let pod = &named(&rendered, "StatefulSet", "cd-argocd-application-controller")["spec"]["template"]["spec"];
    let names = |list: &str, field: &str| items(&pod[list]).iter().map(|item| text(&item[field])).collect::<Vec<_>>();
    assert_eq!(names("initContainers", "image"), ["mine:1", "own"]);
    assert_eq!(names("volumes", "name")[..3], ["reroll-state", "reroll-token", "own"]);
    assert_eq!(named(&rendered, "ConfigMap", "own")["apiVersion"], "v1");
    assert!(!rendered.iter().any(|object| text(&object["metadata"]["name"]).contains("dex")));
    for role in programs::inject(&rendered, &[]).iter().filter(|object| text(&object["kind"]).starts_with("Role")) {
        assert!(rendered.contains(role), "{role}");
    }
}

#[test]
#[ignore = "needs the argo-cd chart's source"]
fn upstream_the_charts_presync_hook_fails_only_for_a_fatal_setting() {
    let hook = |configs: Value| {
        run_hook(&Chart::new().render("ns", &json!({"reroll": {"presync": true}, "configs": configs})))
    };
    assert_eq!(hook(json!({})), Ok(()));
    assert_eq!(hook(json!({"rbac": {"create": false}})), Ok(()));
    for (section, key) in [("cm", "resource.exclusions"), ("params", "controller.log.level"), ("rbac", "policy.csv")] {
        assert!(hook(json!({section: {key: "- kinds: ["}})).unwrap_err().contains(key), "{key}");
    }
}

#[test]
#[ignore = "needs the argo-cd chart's source"]
fn upstream_native_an_upgrade_that_keeps_the_charts_checksum_gets_no_second_restart() {
    let (chart, namespace) = (Chart::new(), Namespace::new());
    let before = chart.render(&namespace.name, &json!({}));
    let mut after = chart.render(&namespace.name, &json!({"configs": {"cm": {HEALTH: "return {}"}}}));
    let argo_cd = ArgoCd::start(namespace, before);
    // The debounce must outlast the gap between the ConfigMap and the workloads, which a busy machine stretches.
    for workload in argo_cd.workloads.values() {
        argo_cd.namespace.patch(workload, &json!({"metadata": {"annotations": {"reroll/debounce": "5m"}}}));
    }
    argo_cd.settle();
    let old_pods = argo_cd.namespace.pods();
    argo_cd.expect_restarts(&[], || {
        argo_cd.namespace.apply(named(&after, "ConfigMap", "argocd-cm"));
        for workload in after.iter_mut().filter(|object| is_workload(object) && component(object) != "redis") {
            stand_in(workload);
            argo_cd.namespace.apply(workload);
        }
    });
    let kept = argo_cd.namespace.pods().into_iter().filter(|pod| old_pods.iter().any(|old| old.uid() == pod.uid()));
    assert_eq!(kept.count(), 3, "the chart restarts the controller, the server and repo-server");
}

#[test]
#[ignore = "needs the argo-cd chart's source"]
fn upstream_native_with_argocd_cm_outside_the_chart_reroll_alone_decides() {
    let (chart, namespace) = (Chart::new(), Namespace::new());
    namespace.apply(named(&chart.render(&namespace.name, &json!({})), "ConfigMap", "argocd-cm"));
    let external = programs::from_yaml(&fs::read_to_string(format!("{MANIFESTS}/helm/external-cm.yaml")).unwrap());
    let rendered = chart.render(&namespace.name, &external[0]);
    assert!(!programs::to_yaml(&rendered).contains("checksum/cm:"));
    let argo_cd = ArgoCd::start(namespace, rendered);
    let repo_server = &argo_cd.workloads["repo-server"];
    holder(&argo_cd.namespace, repo_server).expect_refused(&argo_cd.namespace.path(repo_server), &other_account());
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set("configmap/argocd-cm", HEALTH, Some("return {}")));
}
