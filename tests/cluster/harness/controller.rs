//! reroll's controller, installed from its chart into a namespace of its own under restricted Pod Security.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex};

use serde_json::{Value, json};

use super::manifest::{items, merge, text};
use super::tools::Helm;
use super::{Metrics, Namespace, Pod, api, ensure, programs, until};

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/controller/chart");
/// Unless a test gives it another scope, a controller serves the namespaces in which this label names its own.
const SERVED_BY: &str = "test/controller";
const PORT: u16 = 9736;

static SHARED: LazyLock<Controller> = LazyLock::new(|| Controller::shared("reroll-shared", json!({})));
static PINNING: LazyLock<Controller> = LazyLock::new(|| {
    Controller::shared("reroll-pinning", json!({"pin": true, "replicas": 2, "permissions": {"pinSecrets": true}}))
});
static BY_NAMESPACE: Mutex<BTreeMap<String, Controller>> = Mutex::new(BTreeMap::new());

thread_local! {
    static USES_THE_SHARED_ONE: Cell<bool> = const { Cell::new(false) };
}

#[derive(Clone)]
pub struct Controller {
    /// Its own namespace.
    pub home: String,
    last_leader: Arc<Mutex<Option<Pod>>>,
}

impl Controller {
    fn shared(home: &str, mut values: Value) -> Self {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}});
        api::apply(&format!("/api/v1/namespaces/{home}"), &namespace);
        let controller = Self::at(home);
        // A kept cluster may have got a new image since the last run.
        merge(&mut values, json!({"podAnnotations": {"test/run": fastrand::u32(..).to_string()}}));
        controller.install(values);
        controller
    }

    /// The one that tests share, of those that pin.
    pub fn pinning() -> Self {
        PINNING.clone()
    }

    /// From now on, what this test deploys gets no sidecar, and is served by the controller that tests share.
    pub fn use_the_shared_one() {
        USES_THE_SHARED_ONE.set(true);
    }

    pub fn of_this_test() -> Option<Self> {
        USES_THE_SHARED_ONE.get().then(|| SHARED.clone())
    }

    pub fn serving(namespace: &str) -> Option<Self> {
        BY_NAMESPACE.lock().unwrap().get(namespace).cloned()
    }

    /// Installs nothing yet.
    pub fn at(home: &str) -> Self {
        Self { home: home.to_owned(), last_leader: Arc::default() }
    }

    /// Installs or upgrades the release, and waits until it is rolled out and has a leader.
    #[track_caller]
    pub fn install(&self, values: Value) {
        let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
        api::try_patch(&format!("/api/v1/namespaces/{}", self.home), &restricted).unwrap();
        let mut all = json!({
            "image": programs::image(),
            "replicas": 1,
            "scope": {"namespaceSelector": format!("{SERVED_BY}={}", self.home)},
            // It serves many tests at once, on a busy machine.
            "resources": {"requests": {"cpu": if values["pin"] == true { "250m" } else { "100m" }}},
        });
        merge(&mut all, values);
        self.helm(&["upgrade", "--install", "reroll", CHART, "--values=-"], &all.to_string());
        self.wait_for_a_leader();
    }

    #[track_caller]
    pub fn helm(&self, arguments: &[&str], input: &str) {
        programs::stdout(Helm::without_the_plugin().command(arguments).args(["--namespace", &self.home]), input);
    }

    pub fn serve(&self, namespace: &Namespace) {
        let label = json!({"metadata": {"labels": {SERVED_BY: self.home}}});
        namespace.patch(&format!("namespace/{}", namespace.name), &label);
        BY_NAMESPACE.lock().unwrap().insert(namespace.name.clone(), self.clone());
    }

    /// Those that are terminating too.
    pub fn pods(&self) -> Vec<Pod> {
        let pods = api::try_get(&api::path(&self.home, "pod")).unwrap_or_default();
        items(&pods["items"]).iter().cloned().map(Pod).collect()
    }

    #[track_caller]
    pub fn wait_for_a_leader(&self) -> Pod {
        until("the controller is rolled out and has a leader", || {
            let deployment = api::try_get(&api::path(&self.home, "deployment/reroll"))?;
            let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
            let is_observed = status["observedGeneration"] == deployment["metadata"]["generation"];
            let is_complete = status["updatedReplicas"] == *wanted && *wanted == self.pods().len();
            ensure(is_observed && is_complete, status.to_string())?;
            if !self.page("/scope")?.contains(r#""pinning":"off""#) {
                ensure(self.pods().iter().all(Pod::is_ready), "its webhook has not every endpoint")?;
            }
            self.leader()
        })
    }

    /// Stops every replica while `meanwhile` runs.
    #[track_caller]
    pub fn while_down(&self, meanwhile: impl FnOnce()) {
        let deployment = api::path(&self.home, "deployment/reroll");
        let replicas = api::get(&deployment)["spec"]["replicas"].take();
        api::try_patch(&deployment, &json!({"spec": {"replicas": 0}})).unwrap();
        until("the controller has stopped", || ensure(self.pods().is_empty(), "it has not"));
        meanwhile();
        api::try_patch(&deployment, &json!({"spec": {"replicas": replicas}})).unwrap();
        self.wait_for_a_leader();
    }

    pub fn leader(&self) -> Result<Pod, String> {
        let lease = api::try_get(&api::path(&self.home, "lease/reroll-leader"))?;
        let holder = lease["spec"]["holderIdentity"].as_str().ok_or("no replica leads")?;
        api::try_get(&api::path(&self.home, &format!("pod/{holder}"))).map(Pod)
    }

    /// One of the leader's pages.
    pub fn page(&self, path: &str) -> Result<String, String> {
        let known = self.last_leader.lock().unwrap().clone();
        let leader = known.map_or_else(|| self.leader(), Ok)?;
        let page = leader.http_get(PORT, path);
        *self.last_leader.lock().unwrap() = page.is_ok().then_some(leader);
        page
    }

    pub fn metrics(&self) -> Result<Metrics, String> {
        self.leader()?.metrics()
    }

    pub fn log(&self) -> Result<String, String> {
        self.leader()?.logs("controller")
    }

    /// The ConfigMaps in which it keeps its records.
    pub fn records(&self) -> Vec<Value> {
        items(&api::get(&format!("{}?labelSelector=reroll/state", api::path(&self.home, "configmap")))["items"])
            .to_vec()
    }

    /// The stored record of a source such as `NAMESPACE/configmap/NAME`, if its shard is in one piece.
    pub fn record_of(&self, source: &str) -> Result<Value, String> {
        let shards = self.records().into_iter().filter_map(|it| text(&it["data"]["records"]).parse::<Value>().ok());
        let mut records = shards.flat_map(|shard| items(&shard["records"]).to_vec());
        records.find(|record| record["source"]["name"] == source).ok_or(format!("{source} has no record"))
    }

    /// Runs during a panic.
    pub(super) fn dump(&self, namespace: &str) {
        for pod in self.pods() {
            eprintln!("--- controller {}: {}", pod.name(), text(&pod.0["status"]["phase"]));
            let log = pod.logs("controller").unwrap_or_default();
            log.lines().filter(|line| line.contains(namespace)).for_each(|line| eprintln!("  {line}"));
        }
    }
}
