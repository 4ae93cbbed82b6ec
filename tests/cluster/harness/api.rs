//! The API server, as its administrator, in plain JSON.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use http_body_util::BodyExt;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

/// The API server's address, which is also where pods can reach a test's own servers.
pub const NODE_IP: &str = "10.96.0.1";

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

static ADMIN: LazyLock<kube::Client> = LazyLock::new(|| client(config()));

static MINOR_VERSION: LazyLock<u32> =
    LazyLock::new(|| get("/version")["gitVersion"].as_str().unwrap().split('.').nth(1).unwrap().parse().unwrap());

/// Only `one-node exec` sets this, which keeps the tests away from a developer's real cluster.
pub fn cluster_dir() -> PathBuf {
    std::env::var_os("ONE_NODE_DIR").expect("this needs the test cluster: run scripts/test").into()
}

pub fn config() -> kube::Config {
    let file = kube::config::Kubeconfig::read_from(cluster_dir().join("kubeconfig")).unwrap();
    let options = kube::config::KubeConfigOptions::default();
    let mut config = RUNTIME.block_on(kube::Config::from_custom_kubeconfig(file, &options)).unwrap();
    config.default_retry = false;
    config
}

pub fn client(config: kube::Config) -> kube::Client {
    let _runtime = RUNTIME.enter();
    config.try_into().unwrap()
}

pub fn minor_version() -> u32 {
    *MINOR_VERSION
}

/// The reply's body. An error starts with the HTTP status, if there was one.
pub fn send(method: &str, path: &str, content_type: &str, body: Option<&Value>) -> Result<String, String> {
    let body = body.map(|body| body.to_string().into_bytes()).unwrap_or_default();
    let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
    let client = &*ADMIN;
    let exchange = async {
        let response = client.send(request.body(body.into()).unwrap()).await.map_err(|error| error.to_string())?;
        let status = response.status();
        let body = response.into_body().collect().await.map_err(|error| error.to_string())?.to_bytes();
        let body = String::from_utf8_lossy(&body).into_owned();
        if status.is_success() { Ok(body) } else { Err(format!("{status} for {method} {path}: {body}")) }
    };
    RUNTIME
        .block_on(async { tokio::time::timeout(Duration::from_mins(1), exchange).await })
        .map_err(|_| format!("no reply to {method} {path}"))?
}

fn send_json(method: &str, path: &str, content_type: &str, body: Option<&Value>) -> Result<Value, String> {
    send(method, path, content_type, body).map(|reply| serde_json::from_str(&reply).unwrap())
}

pub fn try_get(path: &str) -> Result<Value, String> {
    send_json("GET", path, "application/json", None)
}

#[track_caller]
pub fn get(path: &str) -> Value {
    try_get(path).unwrap()
}

#[track_caller]
pub fn post(path: &str, object: &Value) -> Value {
    send_json("POST", path, "application/json", Some(object)).unwrap()
}

#[track_caller]
pub fn apply(path: &str, object: &Value) -> Value {
    let path = format!("{path}?fieldManager=test&force=true");
    send_json("PATCH", &path, "application/apply-patch+yaml", Some(object)).unwrap()
}

/// A JSON merge patch: `null` removes a field.
pub fn try_patch(path: &str, change: &Value) -> Result<Value, String> {
    send_json("PATCH", path, "application/merge-patch+json", Some(change))
}

pub fn try_delete(path: &str) -> Result<Value, String> {
    send_json("DELETE", &format!("{path}?propagationPolicy=Background"), "application/json", None)
}

/// The path of `kind/name`, or of the collection for a bare `kind`. Kinds are singular and lower case.
/// `namespace/kind/name` is in another namespace.
pub fn path(namespace: &str, object: &str) -> String {
    if let [there, "configmap" | "secret", _] = object.split('/').collect::<Vec<_>>()[..] {
        return path(there, &object[there.len() + 1..]);
    }
    let (kind, name) = object.split_at(object.find('/').unwrap_or(object.len()));
    let group = match kind {
        "deployment" | "statefulset" | "daemonset" | "replicaset" | "controllerrevision" => "apis/apps/v1",
        "job" | "cronjob" => "apis/batch/v1",
        "role" | "rolebinding" | "clusterrole" | "clusterrolebinding" => "apis/rbac.authorization.k8s.io/v1",
        "application" | "applicationset" | "appproject" | "rollout" => "apis/argoproj.io/v1alpha1",
        "poddisruptionbudget" => "apis/policy/v1",
        "lease" => "apis/coordination.k8s.io/v1",
        "widget" => "apis/example.com/v1",
        "flowschema" => "apis/flowcontrol.apiserver.k8s.io/v1",
        "networkpolicy" => "apis/networking.k8s.io/v1",
        _ if kind.starts_with("validating") || kind.starts_with("mutating") => "apis/admissionregistration.k8s.io/v1",
        _ => "api/v1",
    };
    let plural = kind.strip_suffix('y').map_or_else(|| format!("{kind}s"), |stem| format!("{stem}ies"));
    if is_cluster_wide(kind) {
        format!("/{group}/{plural}{name}")
    } else {
        format!("/{group}/namespaces/{namespace}/{plural}{name}")
    }
}

pub fn is_cluster_wide(object: &str) -> bool {
    ["namespace", "cluster", "flowschema", "validating", "mutating"].iter().any(|prefix| object.starts_with(prefix))
}

/// Installs a small CRD of our own, unless the cluster has one of that name, and waits until it is served.
pub fn define(group: &str, kind: &str, has_status: bool) {
    let plural = format!("{}s", kind.to_lowercase());
    let version = json!({
        "name": "v1alpha1",
        "served": true,
        "storage": true,
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
        "subresources": has_status.then(|| json!({"status": {}})),
    });
    let names = json!({"kind": kind, "plural": plural});
    let definition = json!({
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
    });
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    if let Err(error) = send("POST", definitions, "application/json", Some(&definition)) {
        assert!(error.starts_with("409"), "{error}");
    }
    super::until(&format!("{plural} are served"), || try_get(&format!("/apis/{group}/v1alpha1/{plural}")));
}
