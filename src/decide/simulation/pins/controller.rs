//! The leader and the webhook of the simulated cluster: their I/O, around the real decisions.

use std::{collections::BTreeMap, time::Duration};

use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::world::{ConfigMap, SOURCE, World, label_of};
use crate::{
    argocd::profile::PROFILES,
    decide::{
        admission::{self, EarlierCopy, NewCopy, live_content, marks_for_a_new_copy, sealed},
        baseline::timeline::Sighting,
        fleet::{
            CopyTarget, CopyWrite, Fleet, FleetSettings, ObjectKind, WorkloadKey,
            records::{Checkpoint, Shard},
            source_cache::{Arrived, SourceContent},
        },
        hold::Hold,
        input::ObservedSource,
        output::Command,
    },
    model::{
        clock::Time,
        notice::Reason,
        pin::{self, CopyNote, Sealer},
        pod::Pod,
        snapshot::{Entry, Snapshot},
        source::Source,
    },
    policy::{audience::Audience, containers::Reach, defaults::Defaults, form::ScopeRules, pinning::Pinning},
    workload::{Workload, WorkloadKind},
};

const SEALER: Sealer<'_> = Sealer { key: "salt", namespace: "shop" };

pub struct Controller {
    pub leader: Option<Fleet>,
    pub webhook_answers: bool,
    rules: ScopeRules,
    installed: Time,
    stored: BTreeMap<Shard, String>,
    checkpoint: Checkpoint,
    /// What it has done and said since the test last looked. A rollout comes with the values that the pods had then.
    pub rollouts: Vec<Vec<Option<i32>>>,
    pub reasons: Vec<Reason>,
    pub hold: Option<Hold>,
}

impl Controller {
    pub fn new(pins: bool, installed: Time) -> Self {
        let rules = ScopeRules { pinning: Pinning::of_flags(pins, false), ..ScopeRules::default() };
        let (leader, stored, checkpoint, rollouts, reasons, hold) = Default::default();
        Self { leader, webhook_answers: true, rules, installed, stored, checkpoint, rollouts, reasons, hold }
    }
}

fn read<T: DeserializeOwned>(json: &Value) -> T {
    T::deserialize(json).unwrap()
}

fn snapshot(data: &BTreeMap<String, String>) -> Snapshot {
    data.iter().map(|(key, value)| (key, Entry::of(value.as_bytes(), false))).collect()
}

fn observed(ConfigMap { data, note, version, created, edited }: &ConfigMap) -> ObservedSource {
    let (keys, edited, created) = (Some(snapshot(data)), Some(*edited), Some(*created));
    let sighting = Sighting { keys, version: version.to_string(), edited, created, blind_since: None };
    ObservedSource { sighting, note: note.clone().map(Box::new), ..ObservedSource::default() }
}

impl World {
    pub fn lead(&mut self) {
        let Controller { rules, installed, stored, checkpoint, .. } = &self.controller;
        let settings = FleetSettings {
            salt: SEALER.key.into(),
            profiles: &PROFILES,
            scope: rules.clone(),
            progress_deadline: Duration::from_mins(10),
            max_rollouts: None,
            installed: *installed,
        };
        let mut leader = Fleet::standby(settings, None);
        leader.take_over(checkpoint.clone(), self.now);
        for content in stored.values() {
            leader.restore(serde_json::from_str(content).unwrap(), self.now);
        }
        self.controller.leader = Some(leader);
        self.show_the_workload();
        for name in self.pods.keys().cloned().collect::<Vec<_>>() {
            self.show_a_pod(&name, false);
        }
    }

    pub fn show_the_workload(&mut self) {
        let Some(leader) = &mut self.controller.leader else { return };
        leader.observe_workload(WorkloadKind::StatefulSet, read(&self.workload), self.now);
    }

    pub fn show_a_pod(&mut self, name: &str, is_watched: bool) {
        let Some(leader) = &mut self.controller.leader else { return };
        leader.observe_pod(read(&self.pods[name].json), is_watched, self.now);
    }

    pub fn show_a_deleted_pod(&mut self, name: &str) {
        let Some(leader) = &mut self.controller.leader else { return };
        leader.forget(ObjectKind::Pod, "shop", name, name);
    }

    pub fn show_a_config_map(&mut self, name: &str, is_watched: bool) {
        let Some(leader) = &mut self.controller.leader else { return };
        let live = self.config_maps.get(name).map(observed);
        let digest = |_: &_| live.clone();
        let content = live.as_ref().map(|_| SourceContent { audience: Audience::default(), keys: 2, digest: &digest });
        let arrived = Arrived { as_of: self.version, is_watched, content };
        leader.observe_source(&Source::config_map(name).in_namespace("shop"), &arrived, self.now);
    }

    /// Lets the leader do all that is due.
    pub fn work(&mut self) {
        assert!((0..100).any(|_| !self.work_once()), "the leader never comes to rest");
        let Controller { leader: Some(leader), stored, checkpoint, .. } = &mut self.controller else { return };
        for shard in leader.shards.unsaved().collect::<Vec<_>>() {
            stored.insert(shard, json!(leader.content(shard)).to_string());
            leader.shards.note_stored(shard, leader.shards.unsaved_change(shard).unwrap());
        }
        *checkpoint = leader.shards.checkpoint();
    }

    fn work_once(&mut self) -> bool {
        let Some(leader) = &mut self.controller.leader else { return false };
        let unread = leader.next_unread();
        if !unread.is_empty() {
            for source in unread {
                self.show_a_config_map(&source.name, false);
            }
            return true;
        }
        let Some(key) = leader.next(|_| true, self.now) else {
            leader.note_survey(true, self.now);
            return false;
        };
        let Some(result) = leader.reconcile(&key, self.now).filter(|result| !result.is_waiting) else { return true };
        self.controller.hold = result.summary.hold;
        for notice in result.notices.iter().filter(|notice| notice.reason != Reason::Watching) {
            self.controller.reasons.push(notice.reason);
            self.note(&notice.message);
        }
        for write in result.copy_writes {
            self.controller.leader.as_mut().unwrap().finish_a_copy(&key, &write.copy, Ok(()), self.now);
            self.write_a_copy(write);
        }
        for order in result.orders {
            self.perform(&key, &order.command);
        }
        true
    }

    fn perform(&mut self, key: &WorkloadKey, command: &Command) {
        let mut template = self.template().clone();
        let annotations = template["metadata"]["annotations"].as_object_mut().unwrap();
        match command {
            Command::Roll(patch) => {
                annotations.extend(patch.annotations().into_iter().map(|(name, value)| (name, value.into())));
                let revision = label_of(self.template());
                let current = self.pods.values().filter(|pod| pod.revision == revision);
                let values = current.map(|pod| self.value_in(pod.config_map(), "a").filter(|_| pod.is_pinned()));
                self.controller.rollouts.push(values.collect());
            }
            Command::Revert(reversal) => {
                for (name, value) in &reversal.annotations {
                    annotations.remove(*name);
                    annotations.extend(value.clone().map(|value| ((*name).to_owned(), value.into())));
                }
            }
            other => panic!("{other:?}"),
        }
        annotations.sort_keys();
        self.controller.leader.as_mut().unwrap().finish(key, &command.job(), Ok(Reach::Unknown), self.now);
        self.set_template(template, false);
    }

    fn write_a_copy(&mut self, CopyWrite { copy, target, keys, mut note, .. }: CopyWrite) {
        let mut data = self.config_maps[SOURCE].data.clone();
        if let Some(keys) = keys {
            let live = std::mem::replace(&mut data, self.config_maps[&copy.name].data.clone());
            data.extend(live.into_iter().filter(|(key, _)| keys.contains(key)));
        }
        if let CopyTarget::New(origin) = target {
            let template = self.revisions.iter().find(|template| label_of(template) == origin.name).unwrap();
            note.marks = pin::restart_marks(&read(&template["metadata"]["annotations"]));
        }
        self.store_a_copy(&copy, data, note);
    }

    fn store_a_copy(&mut self, copy: &Source, data: BTreeMap<String, String>, note: CopyNote) {
        self.note(&format!("{copy} gets {data:?}, and refuses {:?}", note.refuses));
        let note = SEALER.seal(copy, note, &snapshot(&data));
        self.store(&copy.name, data, Some(note));
    }

    /// The webhook.
    pub fn admit(&mut self, json: &mut Value) {
        let (pod, workload): (Pod, Workload) = (read(json), read(&self.workload));
        let form = self.controller.rules.form_in("shop");
        let policy = admission::policy_for(&pod.spec, &workload, &Defaults::default(), form, &PROFILES).policy;
        let pinned = policy.pinned_sources((&workload).into());
        let Some(source) = pinned.first().filter(|_| self.controller.webhook_answers) else { return };
        let copy = pin::copy_of(source, "app", pod.revision().unwrap());
        let origin = json!({"metadata": json["metadata"], "spec": {"template": json}});
        let live = observed(&self.config_maps[SOURCE]);
        let marks = marks_for_a_new_copy(source, &read(&origin), &workload);
        if let Some(marks) = marks.filter(|_| !self.config_maps.contains_key(&copy.name)) {
            live_content(source, &live, &policy).unwrap();
            let new = NewCopy { source, live: &live, marks: &marks, policy: &policy, sealer: SEALER };
            let earlier = |(name, it): (&String, &ConfigMap)| {
                Some(EarlierCopy { copy: Source::config_map(name), note: it.note.clone()?, created: it.created })
            };
            let earlier: Vec<_> = self.config_maps.iter().filter_map(earlier).collect();
            let kept = new.fallback(&earlier).filter(|it| new.takes(it, &observed(&self.config_maps[&it.name])));
            let from = self.config_maps[kept.map_or(SOURCE, |kept| &kept.name)].clone();
            let note = new.note(&snapshot(&from.data), from.note.as_ref());
            self.store_a_copy(&copy, from.data, note);
        }
        let held = self.config_maps.get(&copy.name).map(observed).unwrap_or_default();
        let copies = sealed(&copy, &held, SEALER).map(|(note, _)| (copy.clone(), note.id.clone()));
        for operation in admission::patch(pod, true, &copies.into_iter().collect()) {
            let (parent, field) = operation["path"].as_str().unwrap().rsplit_once('/').unwrap();
            json.pointer_mut(parent).unwrap()[field.replace("~1", "/")] = operation["value"].clone();
        }
    }
}
