//! Argo CD's installs with the sidecar, and with busybox standing in for Argo CD's programs.

mod gate;
mod helm;
mod installs;
mod kustomize;
mod refresh;
mod restarts;
mod secrets;

use std::{collections::BTreeMap, fs, path::Path};

use crate::harness::{
    Controller, Namespace, Pod, Value, ensure, items, json, judged_in, programs, secret, text, until,
};

const UPSTREAM: &str = "namespace-install.yaml";
const CHART: &str = "chart-rendered.yaml";

const CONTROLLER: &str = "application-controller";
const HEALTH: &str = "resource.customizations.health.example.com_Widget";

fn stock(file: &str) -> Vec<Value> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/argocd").join(file);
    programs::from_yaml(&fs::read_to_string(path).unwrap())
}

/// A small install of our own, with the application controller and the server. It needs no `../shared`.
fn small_install() -> Vec<Value> {
    programs::from_yaml(include_str!("../../data/argocd-small.yaml"))
}

fn is_workload(object: &Value) -> bool {
    object["kind"] == "Deployment" || object["kind"] == "StatefulSet"
}

fn component(object: &Value) -> &str {
    text(&object["metadata"]["labels"]["app.kubernetes.io/component"])
}

/// Keeps what each container consumes, and has it do nothing.
fn stand_in(workload: &mut Value) {
    workload["metadata"]["annotations"]["reroll/debounce"] = "1s".into();
    workload["metadata"]["annotations"]["reroll/min-interval"] = "0s".into();
    let pod = &mut workload["spec"]["template"]["spec"];
    pod["terminationGracePeriodSeconds"] = 1.into();
    pod["securityContext"]["runAsUser"] = 999.into();
    for (list, script) in [("initContainers", "true"), ("containers", "trap exit TERM; sleep 365d & wait")] {
        let containers = pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for container in containers.filter(|container| container["name"] != "reroll") {
            let fields = container.as_object_mut().unwrap();
            fields.retain(|name, _| !name.ends_with("Probe") && name != "args" && name != "imagePullPolicy");
            fields.insert("image".into(), "busybox:test".into());
            fields.insert("command".into(), json!(["sh", "-c", script]));
        }
    }
}

struct ArgoCd {
    namespace: Namespace,
    /// The injected workloads, by component.
    workloads: BTreeMap<String, String>,
}

impl ArgoCd {
    /// A stock install through `inject --profile argocd`, after `change`.
    fn install(file: &str, change: impl FnOnce(&mut Vec<Value>)) -> Self {
        let mut objects = stock(file);
        change(&mut objects);
        Self::inject_and_start(objects)
    }

    /// One component of the small install, started with this key in argocd-cm.
    fn alone(wanted: &str, key: &str, value: &str) -> Self {
        let mut objects = small_install();
        objects.retain(|object| !is_workload(object) || component(object) == wanted);
        let argocd_cm = objects.iter_mut().find(|object| object["metadata"]["name"] == "argocd-cm").unwrap();
        argocd_cm["data"][key] = value.into();
        Self::inject_and_start(objects)
    }

    fn inject_and_start(mut objects: Vec<Value>) -> Self {
        let namespace = Namespace::new();
        for object in &mut objects {
            object["metadata"]["namespace"] = namespace.name.as_str().into();
        }
        match Controller::of_this_test() {
            Some(controller) => {
                controller.serve(&namespace);
                for workload in objects.iter_mut().filter(|it| is_workload(it) && component(it) != "redis") {
                    workload["metadata"]["annotations"]["reroll/profile"] = "argocd".into();
                }
            }
            None => objects = programs::inject(&objects, &programs::argocd_flags()),
        }
        Self::start(namespace, objects)
    }

    /// Applies an injected install, less what is not the namespace's own or has no part in restarts.
    fn start(namespace: Namespace, mut objects: Vec<Value>) -> Self {
        let kinds = ["ServiceAccount", "ConfigMap", "Secret", "Role", "RoleBinding"];
        objects.retain(|object| {
            let kind = text(&object["kind"]);
            kinds.contains(&kind)
                || object["metadata"]["labels"]["reroll/injected"] == "true"
                || (is_workload(object) && component(object) != "redis")
        });
        // Redis's init container would make it.
        namespace.apply(&secret("argocd-redis", &json!({"auth": "1"})));
        objects.sort_by_key(is_workload);
        for object in &mut objects {
            if is_workload(object) {
                stand_in(object);
            }
            namespace.apply(object);
        }
        Self::find(namespace)
    }

    fn find(namespace: Namespace) -> Self {
        let mut workloads = BTreeMap::new();
        for kind in ["deployment", "statefulset"] {
            for workload in items(&namespace.get(kind)["items"]) {
                if workload["metadata"]["annotations"]["reroll/profile"].is_string() {
                    let reference = format!("{kind}/{}", text(&workload["metadata"]["name"]));
                    workloads.insert(component(workload).to_owned(), reference);
                }
            }
        }
        let argo_cd = Self { namespace, workloads };
        argo_cd.settle();
        argo_cd
    }

    fn set(&self, source: &str, key: &str, value: Option<&str>) {
        let field = if source.starts_with("secret/") && value.is_some() { "stringData" } else { "data" };
        self.namespace.patch(source, &json!({field: {key: value}}));
    }

    /// Makes an edit, and checks that exactly these components restart for it, once each.
    #[track_caller]
    fn expect_restarts(&self, expected: &[&str], edit: impl FnOnce()) {
        let before = self.rolled().len();
        edit();
        self.namespace.wait_for_rollouts(before + expected.len());
        self.settle();
        let mut rolled = self.rolled().split_off(before);
        rolled.sort();
        assert_eq!(rolled, expected);
    }

    /// The component of each rollout so far.
    fn rolled(&self) -> Vec<String> {
        let is_rollout = |entry: &Value| {
            entry["verb"] == "patch"
                && entry["objectRef"]["apiGroup"] == "apps"
                && entry["responseStatus"]["code"] == 200
                && !text(&entry["requestURI"]).contains("dryRun")
        };
        let component = |entry: Value| {
            let name = format!("/{}", text(&entry["objectRef"]["name"]));
            self.workloads.iter().find(|(_, workload)| workload.ends_with(&name)).unwrap().0.clone()
        };
        self.namespace.requests().into_iter().filter(is_rollout).map(component).collect()
    }

    /// Waits until every component is rolled out, and its sidecar has judged the live config and is not stale.
    #[track_caller]
    fn settle(&self) {
        assert!(!self.workloads.is_empty(), "no workload has a profile");
        until("Argo CD settles", || {
            let pods = self.namespace.pods();
            self.workloads.values().try_for_each(|workload| {
                let pod = self.only_pod(workload, &pods)?;
                ensure(!self.is_stale(workload, &pod)?, format!("{} is stale", pod.name()))
            })
        });
    }

    fn only_pod(&self, workload: &str, pods: &[Pod]) -> Result<Pod, String> {
        let live = self.namespace.get(workload);
        let (status, selector) = (&live["status"], live["spec"]["selector"]["matchLabels"].as_object().unwrap());
        let complete = ["replicas", "updatedReplicas", "readyReplicas"].iter().all(|count| status[count] == 1);
        ensure(
            complete && status["observedGeneration"] == live["metadata"]["generation"],
            format!("{workload}: {status}"),
        )?;
        let selected = |pod: &&Pod| selector.iter().all(|(name, value)| pod.0["metadata"]["labels"][name] == *value);
        match pods.iter().filter(selected).collect::<Vec<_>>()[..] {
            [pod] if pod.is_ready() && pod.start_is_past() => Ok(pod.clone()),
            _ => Err(format!("{workload} has not one ready pod")),
        }
    }

    /// An error until the sidecar has caught up with the API server.
    fn is_stale(&self, workload: &str, pod: &Pod) -> Result<bool, String> {
        let status = self.namespace.status_once_judged(workload, pod)?;
        ensure(judged_in(&status).keys().any(|object| object.ends_with("-cm")), "no ConfigMap has been read")?;
        Ok(!status["staleSince"].is_null())
    }
}
