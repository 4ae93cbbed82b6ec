//! A test's own namespace: its objects, its Events, its share of the audit log, and the dump when the test fails.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::process::Command;
use std::sync::{Condvar, Mutex};
use std::thread;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::manifest::{items, reference, text};
use super::{Controller, Pod, api, ensure, programs, until};

/// Who is using the cluster.
struct Tenants {
    count: usize,
    exclusive: bool,
}

static TENANTS: Mutex<Tenants> = Mutex::new(Tenants { count: 0, exclusive: false });
static TENANT_LEFT: Condvar = Condvar::new();

struct AuditLog {
    reader: BufReader<File>,
    line: String,
    entries: Vec<Value>,
}

pub struct Namespace {
    pub name: String,
    audit: Mutex<AuditLog>,
    cluster_wide: Mutex<Vec<String>>,
}

impl Namespace {
    /// Comes with the service account `app`.
    pub fn new() -> Self {
        Self::create(false)
    }

    /// Waits until no other test has a namespace, and keeps them out meanwhile.
    pub fn alone() -> Self {
        Self::create(true)
    }

    fn create(exclusive: bool) -> Self {
        let mut log = File::open(api::cluster_dir().join("audit.log")).unwrap();
        let must_wait = |tenants: &mut Tenants| tenants.exclusive || (exclusive && tenants.count > 0);
        let mut tenants = TENANT_LEFT.wait_while(TENANTS.lock().unwrap(), must_wait).unwrap();
        *tenants = Tenants { count: tenants.count + 1, exclusive };
        drop(tenants);

        log.seek(SeekFrom::End(0)).unwrap();
        let audit = Mutex::new(AuditLog { reader: BufReader::new(log), line: String::new(), entries: Vec::new() });
        let namespace = Self { name: unique_name(), audit, cluster_wide: Mutex::default() };
        api::post("/api/v1/namespaces", &json!({"metadata": {"name": namespace.name}}));
        namespace.apply(&json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "app"}}));
        until("pods can mount the cluster's CA", || api::try_get(&namespace.path("configmap/kube-root-ca.crt")));
        namespace
    }

    /// `object` is `kind/name` or `kind`, here and below.
    pub fn path(&self, object: &str) -> String {
        api::path(&self.name, object)
    }

    #[track_caller]
    pub fn get(&self, object: &str) -> Value {
        api::get(&self.path(object))
    }

    /// Server-side apply. A cluster-wide object is deleted when the test ends.
    #[track_caller]
    pub fn apply(&self, object: &Value) -> Value {
        let path = api::path(object["metadata"]["namespace"].as_str().unwrap_or(&self.name), &reference(object));
        self.clean_up_later(object);
        api::apply(&path, object)
    }

    /// For an object that a program will create. Only a cluster-wide one needs it.
    pub fn clean_up_later(&self, object: &Value) {
        if api::is_cluster_wide(&reference(object)) {
            self.cluster_wide.lock().unwrap().push(self.path(&reference(object)));
        }
    }

    /// Whether RBAC allows the service account this verb. `object` is written as for `kubectl auth can-i`.
    pub fn allows(&self, account: &str, verb: &str, object: &[&str]) -> bool {
        let user = format!("--as=system:serviceaccount:{}:{account}", self.name);
        let answer = programs::run(self.kubectl_command(&["auth", "can-i", &user, verb]).args(object), "").stdout;
        assert!(answer.starts_with(b"yes") || answer.starts_with(b"no"), "{}", String::from_utf8_lossy(&answer));
        answer.starts_with(b"yes")
    }

    /// The name of each pod that was evicted, and when.
    pub fn evictions(&self) -> Vec<(String, Timestamp)> {
        let is_one = |it: &&Value| it["objectRef"]["subresource"] == "eviction" && it["responseStatus"]["code"] == 201;
        let describe = |it: &Value| {
            (text(&it["objectRef"]["name"]).to_owned(), text(&it["requestReceivedTimestamp"]).parse().unwrap())
        };
        self.requests().iter().filter(is_one).map(describe).collect()
    }

    #[track_caller]
    pub fn patch(&self, object: &str, patch: &Value) -> Value {
        api::try_patch(&self.path(object), patch).unwrap()
    }

    #[track_caller]
    pub fn delete(&self, object: &str) {
        api::try_delete(&self.path(object)).unwrap();
    }

    /// A new token for the service account `app`.
    pub fn token(&self) -> String {
        text(&api::post(&self.path("serviceaccount/app/token"), &json!({"spec": {}}))["status"]["token"]).to_owned()
    }

    pub fn kubectl_command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("kubectl");
        command.args(["--namespace", &self.name]).args(arguments);
        command.env("KUBECACHEDIR", api::cluster_dir().join("kubectl-cache"));
        command
    }

    /// Runs kubectl with `objects` on its standard input.
    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str], objects: &[Value]) -> String {
        programs::stdout(&mut self.kubectl_command(arguments), &programs::to_yaml(objects))
    }

    /// The pods that are not terminating.
    pub fn pods(&self) -> Vec<Pod> {
        let pods = self.get("pod");
        let live = items(&pods["items"]).iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        live.cloned().map(Pod).collect()
    }

    /// reroll's Events with this reason, so far.
    pub fn events(&self, reason: &str) -> Vec<Value> {
        items(&api::get(&format!("{}?fieldSelector=source%3Dreroll,reason%3D{reason}", self.path("event")))["items"])
            .to_vec()
    }

    /// Waits for an Event whose message holds all of `words`.
    #[track_caller]
    pub fn expect_event(&self, reason: &str, words: &[&str]) -> Value {
        until(&format!("a {reason} Event mentions {words:?}"), || {
            let events = self.events(reason);
            let found = events.iter().find(|event| words.iter().all(|word| text(&event["message"]).contains(word)));
            let messages: Vec<_> = events.iter().map(|event| text(&event["message"])).collect();
            found.cloned().ok_or(format!("there are only {messages:?}"))
        })
    }

    /// Waits for the Event, and checks that no other has its reason.
    #[track_caller]
    pub fn expect_one_event(&self, reason: &str, words: &[&str]) -> Value {
        let event = self.expect_event(reason, words);
        let occurrences: u64 = self.events(reason).iter().map(|event| event["count"].as_u64().unwrap_or(1)).sum();
        assert_eq!(occurrences, 1, "occurrences of {reason}");
        event
    }

    /// The audit log's entries for this namespace's service accounts, and for its controller's requests in it.
    pub fn requests(&self) -> Vec<Value> {
        let account_in = |namespace: &str| format!(r#""username":"system:serviceaccount:{namespace}:"#);
        let (user, here) = (account_in(&self.name), format!(r#""namespace":"{}""#, self.name));
        let controller = Controller::serving(&self.name).map(|controller| account_in(&controller.home));
        let AuditLog { reader, line, entries } = &mut *self.audit.lock().unwrap();
        // A line that is still being written stays in `line` until the next call.
        while reader.read_line(line).unwrap() > 0 && line.ends_with('\n') {
            if line.contains(&user) || controller.as_ref().is_some_and(|it| line.contains(it) && line.contains(&here)) {
                entries.push(serde_json::from_str(line).unwrap());
            }
            line.clear();
        }
        entries.clone()
    }

    pub fn rollouts(&self) -> usize {
        self.rollout_times().len()
    }

    /// When each successful workload patch by a service account arrived.
    pub fn rollout_times(&self) -> Vec<Timestamp> {
        let is_rollout = |entry: &&Value| {
            entry["verb"] == "patch"
                && (entry["objectRef"]["apiGroup"] == "apps" || entry["objectRef"]["resource"] == "rollouts")
                && entry["responseStatus"]["code"] == 200
                && !text(&entry["requestURI"]).contains("dryRun")
        };
        let arrival = |entry: &Value| text(&entry["requestReceivedTimestamp"]).parse().unwrap();
        self.requests().iter().filter(is_rollout).map(arrival).collect()
    }

    #[track_caller]
    pub fn wait_for_rollouts(&self, least: usize) {
        until(&format!("rollout {least} starts"), || {
            let rollouts = self.rollouts();
            ensure(rollouts >= least, format!("{rollouts} so far"))
        });
    }

    /// Runs during a panic, so nothing here may panic again.
    fn dump(&self) {
        eprintln!("--- namespace {}", self.name);
        let list = |kind| api::try_get(&self.path(kind)).unwrap_or_default();
        for event in items(&list("event")["items"]) {
            let (reason, message) = (text(&event["reason"]), text(&event["message"]));
            if !["Scheduled", "Pulled", "Created", "Started"].contains(&reason) {
                let (time, object) = (text(&event["lastTimestamp"]), text(&event["involvedObject"]["name"]));
                eprintln!("{time} {object} {reason}: {message}");
            }
        }
        for pod in items(&list("pod")["items"]) {
            Pod(pod.clone()).dump();
        }
        if let Some(controller) = Controller::serving(&self.name) {
            controller.dump(&self.name);
        }
    }
}

impl Drop for Namespace {
    /// Stops the pods. The namespace itself stays, since deleting one costs more CPU than most tests do.
    fn drop(&mut self) {
        if thread::panicking() {
            self.dump();
        }
        let workloads =
            ["deployment", "statefulset", "daemonset", "replicaset", "job", "pod"].map(|kind| self.path(kind));
        for path in self.cluster_wide.get_mut().unwrap().iter().chain(&workloads) {
            if let Err(error) = api::try_delete(path) {
                eprintln!("cannot clean up: {error}");
            }
        }
        let mut tenants = TENANTS.lock().unwrap();
        *tenants = Tenants { count: tenants.count - 1, exclusive: false };
        TENANT_LEFT.notify_all();
    }
}

/// The start of the test's name, and a suffix that lets a kept cluster run the test again.
fn unique_name() -> String {
    let test = thread::current().name().unwrap_or("test").replace("::", "-").replace('_', "-").to_lowercase();
    format!("{test:.40}-{:08x}", fastrand::u32(..))
}
