//! A cluster with one workload, which replaces its pods as a Deployment does. Its objects are a StatefulSet's, since
//! those are the fewest.
//!
//! Each pod takes the keys `a` and `ignored` of one ConfigMap by `envFrom`. It crashes if `a` is negative.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::controller::Controller;
use crate::model::{
    clock::Time,
    digest::Digest,
    pin::{CopyNote, original_name},
};

pub const SECOND: Duration = Duration::from_secs(1);
pub const SOURCE: &str = "config";

#[derive(Clone, Default)]
pub struct ConfigMap {
    pub data: BTreeMap<String, String>,
    pub note: Option<CopyNote>,
    pub version: u64,
    pub created: Time,
    pub edited: Time,
}

pub struct SimPod {
    pub json: Value,
    pub revision: String,
    pub created: Time,
    /// Its value of `a`, from its start on.
    pub got: Option<i32>,
    pub crashes: u32,
}

impl SimPod {
    pub fn is_ready(&self) -> bool {
        self.got.is_some_and(|value| value >= 0)
    }

    pub fn config_map(&self) -> &str {
        self.json["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"].as_str().unwrap()
    }

    pub fn is_pinned(&self) -> bool {
        original_name(self.config_map()).is_some()
    }
}

pub struct World {
    pub now: Time,
    pub version: u64,
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub workload: Value,
    /// The templates in the order of their last use, so the current one is last.
    pub revisions: Vec<Value>,
    pub pods: BTreeMap<String, SimPod>,
    pub replicas: usize,
    pub recreates: bool,
    pub controller: Controller,
    pub log: Vec<String>,
}

pub fn label_of(template: &Value) -> String {
    format!("{:.8}", Digest::of(template.to_string()))
}

impl World {
    pub fn new(replicas: usize, recreates: bool, pins: bool) -> Self {
        let container = json!({"name": "app", "image": "0", "envFrom": [{"configMapRef": {"name": SOURCE}}]});
        let settings = json!({"reroll/auto": "true", "reroll/ignore": "config: ignored"});
        let workload = json!({
            "metadata": {"name": "app", "namespace": "shop", "uid": "app", "generation": 0, "annotations": settings},
            "spec": {"replicas": replicas, "podManagementPolicy": "Parallel"},
        });
        let now = Time::EPOCH + Duration::from_hours(1);
        let (config_maps, revisions, pods, log) = Default::default();
        let controller = Controller::new(pins, now);
        let mut world =
            Self { now, version: 0, config_maps, workload, revisions, pods, replicas, recreates, controller, log };
        world.edit("a", 0);
        world.edit("ignored", 0);
        world.set_template(json!({"metadata": {"annotations": {}}, "spec": {"containers": [container]}}), false);
        world.lead();
        world
    }

    pub fn note(&mut self, what: &str) {
        self.log.push(format!("{} {what}", self.now));
    }

    fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn value_in(&self, config_map: &str, key: &str) -> Option<i32> {
        self.config_maps.get(config_map)?.data.get(key)?.parse().ok()
    }

    pub fn live(&self) -> i32 {
        self.value_in(SOURCE, "a").unwrap()
    }

    pub fn edit(&mut self, key: &str, value: i32) {
        let mut source = self.config_maps.get(SOURCE).cloned().unwrap_or_default();
        source.data.insert(key.to_owned(), value.to_string());
        self.store(SOURCE, source.data, None);
    }

    pub fn store(&mut self, name: &str, data: BTreeMap<String, String>, note: Option<CopyNote>) {
        let (version, edited) = (self.next_version(), self.now.whole_second());
        let created = self.config_maps.get(name).map_or(edited, |earlier| earlier.created);
        self.config_maps.insert(name.to_owned(), ConfigMap { data, note, version, created, edited });
        self.show_a_config_map(name, true);
    }

    pub fn template(&self) -> &Value {
        &self.workload["spec"]["template"]
    }

    pub fn set_template(&mut self, template: Value, is_an_undo: bool) {
        self.revisions.retain(|earlier| *earlier != template);
        self.revisions.push(template.clone());
        self.workload["spec"]["template"] = template;
        self.workload["isUndone"] = is_an_undo.into();
        self.workload["metadata"]["generation"] =
            (self.workload["metadata"]["generation"].as_i64().unwrap() + 1).into();
        self.update_the_status();
    }

    pub fn update_the_status(&mut self) {
        let revision = label_of(self.template());
        let count = |counts: &dyn Fn(&SimPod) -> bool| self.pods.values().filter(|pod| counts(pod)).count();
        self.workload["status"] = json!({
            "observedGeneration": self.workload["metadata"]["generation"],
            "updateRevision": revision,
            "replicas": self.pods.len(),
            "updatedReplicas": count(&|pod| pod.revision == revision),
            "readyReplicas": count(&SimPod::is_ready),
            "availableReplicas": count(&SimPod::is_ready),
        });
        self.workload["metadata"]["resourceVersion"] = self.next_version().to_string().into();
        self.show_the_workload();
    }

    /// Returns the pod's name.
    pub fn create_a_pod(&mut self, revision: &str) -> String {
        let mut json = self.revisions.iter().find(|template| label_of(template) == revision).unwrap().clone();
        let name = format!("app-{}", self.next_version());
        let owner =
            json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "app", "uid": "app", "controller": true});
        json["metadata"] = json!({
            "name": name, "namespace": "shop", "uid": name, "creationTimestamp": self.now.whole_second(),
            "annotations": json["metadata"]["annotations"], "labels": {"controller-revision-hash": revision},
            "ownerReferences": [owner],
        });
        self.admit(&mut json);
        self.pods.insert(
            name.clone(),
            SimPod { json, revision: revision.to_owned(), created: self.now, got: None, crashes: 0 },
        );
        self.update_a_pod(&name);
        name
    }

    pub fn delete_a_pod(&mut self, name: &str) -> SimPod {
        self.show_a_deleted_pod(name);
        let pod = self.pods.remove(name).unwrap();
        self.update_the_status();
        pod
    }

    fn update_a_pod(&mut self, name: &str) {
        let (version, now) = (self.next_version(), self.now.whole_second());
        let pod = self.pods.get_mut(name).unwrap();
        let condition = |kind: &str, is_met: bool, since: Time| json!({"type": kind, "status": if is_met { "True" } else { "False" }, "lastTransitionTime": since.whole_second()});
        let exit = json!({"terminated": {"startedAt": now, "finishedAt": now, "exitCode": 1}});
        let container = match pod.got {
            None => json!({"name": "app"}),
            Some(_) if pod.is_ready() => {
                json!({"name": "app", "restartCount": pod.crashes, "state": {"running": {"startedAt": now}}})
            }
            Some(_) => json!({"name": "app", "restartCount": pod.crashes - 1, "lastState": exit}),
        };
        let ready = condition("Ready", pod.is_ready(), if pod.is_ready() { now } else { pod.created });
        pod.json["metadata"]["resourceVersion"] = version.to_string().into();
        pod.json["status"] = json!({
            "startTime": pod.created.whole_second(),
            "conditions": [condition("PodScheduled", true, pod.created), ready],
            "containerStatuses": [container],
        });
        self.show_a_pod(name, true);
        self.update_the_status();
    }

    /// One second.
    pub fn tick(&mut self) {
        self.now = self.now + SECOND;
        self.work();
        self.start_containers();
        self.roll();
        self.work();
    }

    fn start_containers(&mut self) {
        for name in self.pods.keys().cloned().collect::<Vec<_>>() {
            let pod = &self.pods[&name];
            let is_due = !pod.is_ready() && self.now >= pod.created + SECOND * (2 + 10 * pod.crashes);
            if let Some(value) = self.value_in(pod.config_map(), "a").filter(|_| is_due) {
                let pod = self.pods.get_mut(&name).unwrap();
                (pod.got, pod.crashes) = (Some(value), pod.crashes + u32::from(value < 0));
                self.update_a_pod(&name);
            }
        }
    }

    /// With one pod of surge. An old pod that is not Ready goes at once.
    fn roll(&mut self) {
        let revision = label_of(self.template());
        let ready = self.pods.values().filter(|pod| pod.is_ready()).count();
        let old = self.pods.iter().filter(|(_, pod)| pod.revision != revision);
        let may_go = |pod: &SimPod| self.recreates || ready > self.replicas || (pod.got.is_some() && !pod.is_ready());
        let old_pods = old.clone().count();
        if let Some(name) = old.filter(|(_, pod)| may_go(pod)).map(|(name, _)| name.clone()).next() {
            self.delete_a_pod(&name);
        } else if self.pods.len() - old_pods < self.replicas && self.pods.len() <= self.replicas {
            self.create_a_pod(&revision);
        }
    }
}
