//! Upstream's manifests, and the few changes that let them run in the test cluster.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Once;

use serde_json::{Value, json};

use super::super::{api, programs, text, until};

const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// A file in the checkout of Argo CD.
pub fn source(file: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("ARGOCD_SOURCE").expect("set ARGOCD_SOURCE to a checkout of argoproj/argo-cd"))
        .join(file)
}

pub fn is_workload(object: &Value) -> bool {
    object["kind"] == "Deployment" || object["kind"] == "StatefulSet"
}

pub fn component(object: &Value) -> &str {
    text(&object["metadata"]["labels"]["app.kubernetes.io/component"])
}

/// The objects of a file in `manifests/`, less its CRDs, which are slow to parse.
pub fn read(file: &str) -> Vec<Value> {
    let yaml = fs::read_to_string(source("manifests").join(file)).unwrap();
    let documents = yaml.split("\n---\n").filter(|document| !document.contains("\nkind: CustomResourceDefinition\n"));
    documents.flat_map(programs::from_yaml).collect()
}

/// Argo CD's CRDs and that of `Widget`. All installs share them, so they stay in the cluster.
pub fn install_crds() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let widgets = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "widgets.example.com"},
            "spec": {
                "group": "example.com",
                "scope": "Namespaced",
                "names": {"kind": "Widget", "plural": "widgets"},
                "versions": [{
                    "name": "v1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                }],
            },
        });
        api::apply(&format!("{CRDS}/widgets.example.com"), &widgets);
        for kind in ["application", "applicationset", "appproject"] {
            if !has_upstreams_crd(kind) {
                let mut kubectl = Command::new("kubectl");
                kubectl.args(["apply", "--server-side", "--force-conflicts", "-f"]);
                programs::stdout(kubectl.arg(source(&format!("manifests/crds/{kind}-crd.yaml"))), "");
            }
        }
        for kind in ["widget", "application", "applicationset", "appproject"] {
            until("the CRDs are served", || api::try_get(&api::path("default", kind)));
        }
    });
}

/// Another test may have left a stand-in of the same name.
fn has_upstreams_crd(kind: &str) -> bool {
    let crd = api::try_get(&format!("{CRDS}/{kind}s.argoproj.io")).unwrap_or_default();
    crd["metadata"]["labels"]["app.kubernetes.io/part-of"] == "argocd"
}

/// Upstream assumes one install, in the namespace `argocd`. Cluster-wide objects get names of their own.
pub fn move_to(namespace: &str, object: &mut Value) {
    let rename = |name: &mut Value| *name = format!("{}-{namespace}", text(name)).into();
    if text(&object["kind"]).starts_with("Cluster") {
        rename(&mut object["metadata"]["name"]);
    } else {
        object["metadata"]["namespace"] = namespace.into();
    }
    if object["kind"] == "ClusterRoleBinding" {
        rename(&mut object["roleRef"]["name"]);
        for subject in object["subjects"].as_array_mut().unwrap() {
            subject["namespace"] = namespace.into();
        }
    }
}

/// The cluster has no registry, and no DNS.
pub fn use_local_images_and_hosts(workload: &mut Value, host_aliases: &Value) {
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["hostAliases"] = host_aliases.clone();
    pod["dnsPolicy"] = "Default".into();
    for list in ["initContainers", "containers"] {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            container["image"] = if container["name"] == "redis" { "redis:test" } else { "argocd:test" }.into();
            container["imagePullPolicy"] = "Never".into();
        }
    }
}
