//! A deployed application: what a test does to it, and the barriers that tell when reroll has had its say.

use std::ops::Deref;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::manifest::{is_observed, items, reference, text};
use super::pod::judged_in;
use super::{Namespace, Pod, api, ensure, next_second, until};

pub struct App {
    pub namespace: Namespace,
    pub sources: Vec<Value>,
    /// All that `inject` wrote besides the workload.
    pub rbac: Vec<Value>,
    pub workload: Value,
    pub(super) plain: bool,
}

impl Deref for App {
    type Target = Namespace;

    fn deref(&self) -> &Namespace {
        &self.namespace
    }
}

impl App {
    /// Applies everything, and does not wait.
    #[track_caller]
    pub fn install(&self) {
        self.apply_all(&self.sources);
        self.apply_all(&self.rbac);
        self.let_edits_age();
        self.apply(&self.workload);
    }

    #[track_caller]
    pub fn apply_all(&self, objects: &[Value]) {
        for object in objects {
            self.apply(object);
        }
    }

    /// A plain sidecar cannot tell whether an edit in the second of its pod's creation came before the pod.
    pub fn let_edits_age(&self) {
        if self.plain {
            next_second();
        }
    }

    /// Such as `deployment/app`.
    pub fn reference(&self) -> String {
        reference(&self.workload)
    }

    pub fn live(&self) -> Value {
        self.get(&self.reference())
    }

    /// Sets a key of the ConfigMap `config`.
    #[track_caller]
    pub fn set(&self, key: &str, value: &str) {
        self.set_in("config", key, value);
    }

    #[track_caller]
    pub fn set_in(&self, config_map: &str, key: &str, value: &str) {
        self.patch(&format!("configmap/{config_map}"), &json!({"data": {key: value}}));
    }

    /// Takes from the Role the permission to read `plural`, such as `configmaps`. Open watches go on.
    /// Applying `rbac` again gives it back.
    #[track_caller]
    pub fn deny_reading(&self, plural: &str) {
        let mut role = self.rbac.iter().find(|object| object["kind"] == "Role").unwrap().clone();
        let rules = role["rules"].as_array_mut().unwrap();
        for rule in rules.iter_mut().filter(|rule| items(&rule["resources"]).contains(&plural.into())) {
            rule["verbs"].as_array_mut().unwrap().retain(|verb| verb == "patch");
        }
        rules.retain(|rule| !items(&rule["verbs"]).is_empty());
        self.apply(&role);
    }

    #[track_caller]
    pub fn unset(&self, key: &str) {
        self.patch("configmap/config", &json!({"data": {key: null}}));
    }

    /// Sets an annotation on the workload, or removes it given `None`.
    #[track_caller]
    pub fn annotate<'a>(&self, name: &str, value: impl Into<Option<&'a str>>) {
        self.patch(&self.reference(), &json!({"metadata": {"annotations": {name: value.into()}}}));
    }

    /// Patches the workload's `spec`.
    #[track_caller]
    pub fn patch_spec(&self, patch: &Value) {
        self.patch(&self.reference(), &json!({"spec": patch}));
    }

    #[track_caller]
    pub fn scale(&self, replicas: u32) {
        self.patch_spec(&json!({"replicas": replicas}));
    }

    /// Waits until there is exactly one pod.
    #[track_caller]
    pub fn pod(&self) -> Pod {
        until("there is one pod", || match self.pods().as_slice() {
            [pod] => Ok(pod.clone()),
            pods => Err(format!("there are {}", pods.len())),
        })
    }

    /// Waits until the workload is rolled out and its pods are Ready. Asks nothing of the sidecars.
    #[track_caller]
    pub fn ready(&self) -> Vec<Pod> {
        until("the pods are ready", || self.rolled_out())
    }

    /// The barrier: the workload is rolled out, and every sidecar has judged all that it watches and is not stale.
    /// After it, nothing is pending, and an edit is clearly later than the pods' start.
    #[track_caller]
    pub fn settle(&self) -> Vec<Pod> {
        until("the workload settles", || self.settled())
    }

    /// Settles, with exactly `count` rollouts since the install.
    #[track_caller]
    pub fn expect_rollouts(&self, count: usize) {
        self.wait_for_rollouts(count);
        until("the workload settles", || if self.rollouts() > count { Ok(()) } else { self.settled().map(drop) });
        assert_eq!(self.rollouts(), count, "rollouts");
    }

    /// For a pod that stays stale: waits until reroll has judged all that is live, and holds the change or fails at it.
    #[track_caller]
    pub fn expect_no_rollout_beyond(&self, most: usize) {
        until("reroll has decided", || {
            self.pods().iter().try_for_each(|pod| {
                let status = match self.live_status(pod) {
                    Err(error) if error.contains("does not serve") => return Ok(()),
                    status => status?,
                };
                let is_held = status["hold"].as_str().is_some_and(|hold| hold != "debounce");
                ensure(status["staleSince"].is_null() || is_held || status["failedTries"] != 0, status.to_string())
            })
        });
        assert!(self.rollouts() <= most, "{} rollouts", self.rollouts());
    }

    /// Nothing shows that reroll has read a file, or what it makes of an API server that it cannot reach. So this gives it
    /// several of the default debounces to go wrong in.
    #[track_caller]
    pub fn expect_no_rollout_for_a_while(&self, most: usize) {
        sleep(Duration::from_secs(6));
        assert!(self.rollouts() <= most, "{} rollouts", self.rollouts());
    }

    /// Waits until every sidecar has judged all that it watches, and is stale.
    #[track_caller]
    pub fn expect_stale(&self) {
        until("every pod is stale", || {
            let pods = self.pods();
            ensure(!pods.is_empty(), "there are no pods")?;
            pods.iter().try_for_each(|pod| ensure(self.verdict(pod)?, format!("{} is not", pod.name())))
        });
    }

    /// Waits until every pod has last read `value` for key `a`.
    #[track_caller]
    pub fn expect_running(&self, value: &str) {
        until(&format!("every pod runs a={value}"), || {
            let pods = self.rolled_out()?;
            ensure(!pods.is_empty(), "there are no pods")?;
            pods.iter().try_for_each(|pod| {
                let readings = pod.readings()?;
                ensure(readings.last().is_some_and(|last| last == value), format!("{} read {readings:?}", pod.name()))
            })
        });
    }

    /// The pod template's `reroll/last-change`.
    #[track_caller]
    pub fn last_change(&self) -> Value {
        serde_json::from_str(text(&self.live()["spec"]["template"]["metadata"]["annotations"]["reroll/last-change"]))
            .expect("reroll/last-change holds JSON")
    }

    fn settled(&self) -> Result<Vec<Pod>, String> {
        let pods = self.rolled_out()?;
        for pod in &pods {
            ensure(!self.verdict(pod)?, format!("{} is stale", pod.name()))?;
        }
        Ok(pods)
    }

    fn rolled_out(&self) -> Result<Vec<Pod>, String> {
        let workload = api::try_get(&self.path(&self.reference()))?;
        let (wanted, status) = (workload["spec"]["replicas"].as_u64().unwrap_or(1), &workload["status"]);
        let counts: &[&str] = match text(&workload["kind"]) {
            "Deployment" | "StatefulSet" | "Rollout" => &["replicas", "updatedReplicas", "readyReplicas"],
            "DaemonSet" => &["updatedNumberScheduled", "numberReady"],
            _ => &[],
        };
        let observed = counts.is_empty() || is_observed(&workload);
        let complete = counts.iter().all(|count| status[count].as_u64().unwrap_or(0) == wanted);
        ensure(observed && complete, format!("the status is {status}"))?;

        let pods = self.pods();
        ensure(pods.len() as u64 == wanted, format!("there are {} pods", pods.len()))?;
        for pod in &pods {
            ensure(pod.is_ready() && pod.start_is_past(), format!("{} is starting", pod.name()))?;
        }
        Ok(pods)
    }

    /// Whether the pod is stale, once reroll has caught up with the API server.
    fn verdict(&self, pod: &Pod) -> Result<bool, String> {
        let status = self.live_status(pod)?;
        ensure(judged_in(&status).keys().any(|object| object.contains('/')), "no source has been read")?;
        Ok(!status["staleSince"].is_null())
    }

    fn live_status(&self, pod: &Pod) -> Result<Value, String> {
        self.status_once_judged(&self.reference(), pod)
    }
}

impl Namespace {
    /// The pod's status. It is an error until reroll has judged the live version of each object that it can read.
    pub fn status_once_judged(&self, workload: &str, pod: &Pod) -> Result<Value, String> {
        let status = pod.config_status()?;
        ensure(status["isAssessed"] == true, format!("{} has not been judged", pod.name()))?;
        for (object, judged) in judged_in(&status) {
            let object = match object.as_str() {
                "pod" => format!("pod/{}", pod.name()),
                "workload" => workload.to_owned(),
                _ => object,
            };
            let live: u64 = match api::try_get(&self.path(&object)) {
                Ok(live) => text(&live["metadata"]["resourceVersion"]).parse().unwrap(),
                Err(error) if error.starts_with("404") => continue,
                Err(error) => return Err(error),
            };
            ensure(judged >= live, format!("{} has judged {object} at {judged}, not {live}", pod.name()))?;
        }
        Ok(status)
    }
}
