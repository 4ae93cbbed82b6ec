//! An installed Argo CD: its settings, its pods, and the barrier that tells when reroll has had its say.

use std::fs;
use std::ops::Deref;
use std::thread;
use std::time::Duration;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::super::manifest::reference;
use super::super::{Namespace, Pod, api, ensure, items, secret, text, until_within};
use super::Repository;
use super::manifests::{component, is_workload};
use super::services::Service;

/// Argo CD's programs are slow to start when several installs share few cores.
pub(super) const DEADLINE: Duration = Duration::from_mins(5);

pub struct RealArgoCd {
    pub namespace: Namespace,
    pub other_namespace: Option<Namespace>,
    pub repository: Repository,
    /// The install as it is applied, with the workloads last.
    pub objects: Vec<Value>,
    pub(super) _services: Vec<Service>,
}

impl Deref for RealArgoCd {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl RealArgoCd {
    pub const IN_CLUSTER: &str = "https://kubernetes.default.svc";

    #[track_caller]
    pub fn apply_all(&self, objects: &[Value]) {
        for object in objects {
            let other = self.other_namespace.as_ref().filter(|other| object["metadata"]["namespace"] == *other.name);
            other.unwrap_or(&self.namespace).apply(object);
        }
    }

    /// Sets a key of `configmap/NAME` or `secret/NAME`, or removes it given `None`.
    #[track_caller]
    pub fn set(&self, source: &str, key: &str, value: Option<&str>) {
        let field = if source.starts_with("secret/") && value.is_some() { "stringData" } else { "data" };
        self.patch(source, &json!({field: {key: value}}));
    }

    /// Such as `statefulset/argocd-application-controller`.
    #[track_caller]
    pub fn workload(&self, wanted: &str) -> String {
        reference(self.workloads().find(|workload| component(workload) == wanted).expect("the component is installed"))
    }

    /// Sets an annotation on a component's workload, or removes it given `None`.
    #[track_caller]
    pub fn annotate(&self, component: &str, name: &str, value: Option<&str>) {
        self.patch(&self.workload(component), &json!({"metadata": {"annotations": {name: value}}}));
    }

    /// A component's pods that are not terminating, by name.
    pub fn pods_of(&self, component: &str) -> Vec<Pod> {
        let mut pods = self.pods();
        pods.retain(|pod| belongs_to(&pod.0, component));
        pods
    }

    /// Waits until the component has exactly one pod.
    #[track_caller]
    pub fn pod(&self, component: &str) -> Pod {
        until_within(DEADLINE, &format!("{component} has one pod"), || match self.pods_of(component).as_slice() {
            [pod] => Ok(pod.clone()),
            pods => Err(format!("it has {}", pods.len())),
        })
    }

    /// How often the component's pod template has become a new one, whoever changed it.
    pub fn restarts(&self, component: &str) -> usize {
        let kind =
            if self.workload(component).starts_with("statefulset") { "controllerrevision" } else { "replicaset" };
        items(&self.get(kind)["items"]).iter().filter(|revision| belongs_to(revision, component)).count() - 1
    }

    /// Waits for that many restarts since the install, settles, and checks that there were no more.
    #[track_caller]
    pub fn expect_restarts(&self, component: &str, count: usize) {
        until_within(DEADLINE, &format!("{component} has restarted {count} times"), || {
            ensure(self.restarts(component) >= count, "it has not")
        });
        self.settle();
        assert_eq!(self.restarts(component), count, "restarts of {component}");
    }

    /// Waits until every workload is rolled out and Ready, and each sidecar has judged all that it watches and is not
    /// stale.
    #[track_caller]
    pub fn settle(&self) {
        until_within(DEADLINE, "Argo CD settles", || {
            let pods = self.pods();
            self.workloads().try_for_each(|workload| self.settled(workload, &pods))
        });
    }

    /// Registers this same cluster under a second address, for that shard alone. Gives the address, for an
    /// Application's `spec.destination.server`.
    pub fn cluster_of_shard(&self, shard: u32) -> String {
        let server = format!("https://{}", api::NODE_IP);
        let token = api::post(&self.path("serviceaccount/argocd-application-controller/token"), &json!({"spec": {}}));
        let authority = BASE64_STANDARD.encode(fs::read(api::cluster_dir().join("ca.crt")).unwrap());
        let config = json!({"bearerToken": token["status"]["token"], "tlsClientConfig": {"caData": authority}});
        let fields =
            json!({"name": "second", "server": server, "shard": shard.to_string(), "config": config.to_string()});
        let mut cluster = secret("second-cluster", &fields);
        cluster["metadata"]["labels"] = json!({"argocd.argoproj.io/secret-type": "cluster"});
        self.apply(&cluster);
        server
    }

    fn workloads(&self) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(|object| is_workload(object))
    }

    fn settled(&self, workload: &Value, pods: &[Pod]) -> Result<(), String> {
        let name = reference(workload);
        let live = api::try_get(&self.path(&name))?;
        let (status, wanted) = (&live["status"], live["spec"]["replicas"].as_u64().unwrap_or(1));
        let has_all = |count| status[count].as_u64().unwrap_or(0) == wanted;
        let is_complete = ["replicas", "updatedReplicas", "readyReplicas"].into_iter().all(has_all);
        let is_current = status["observedGeneration"] == live["metadata"]["generation"];
        ensure(is_complete && is_current, format!("{name}: {status}"))?;

        let own: Vec<_> = pods.iter().filter(|pod| belongs_to(&pod.0, component(workload))).collect();
        ensure(own.len() as u64 == wanted, format!("{name} has {} pods", own.len()))?;
        for pod in own {
            ensure(pod.is_ready() && pod.start_is_past(), format!("{} is starting", pod.name()))?;
            if !pod.status("reroll").is_null() {
                self.sidecar_is_content(&name, pod)?;
            }
        }
        Ok(())
    }

    fn sidecar_is_content(&self, workload: &str, pod: &Pod) -> Result<(), String> {
        let status = self.status_once_judged(workload, pod)?;
        ensure(status["staleSince"].is_null(), format!("{} is stale", pod.name()))
    }
}

/// Upstream's pods, and so the revisions of their templates, have only this label.
fn belongs_to(object: &Value, component: &str) -> bool {
    text(&object["metadata"]["labels"]["app.kubernetes.io/name"]).strip_prefix("argocd-") == Some(component)
}

impl Drop for RealArgoCd {
    /// Every controller caches the whole cluster, so what is left here would slow down later installs.
    fn drop(&mut self) {
        for namespace in [&self.namespace].into_iter().chain(&self.other_namespace) {
            if thread::panicking() {
                let applications = api::try_get(&namespace.path("application")).unwrap_or_default();
                for application in items(&applications["items"]).iter().take(5) {
                    eprintln!("--- Application {}: {}", application["metadata"]["name"], application["status"]);
                }
            }
            for kind in ["application", "widget"] {
                if let Err(error) = api::try_delete(&namespace.path(kind)) {
                    eprintln!("cannot clean up: {error}");
                }
            }
        }
    }
}
