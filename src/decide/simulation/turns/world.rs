//! What really happens. Every workload is a StatefulSet whose one container reads key `a` of the ConfigMap `config`.

use std::{fmt::Write as _, time::Duration};

use fastrand::Rng;
use serde_json::json;

use crate::{
    decide::{
        simulation::{
            objects::template_digest,
            time::{one_of, seconds, whole_second},
        },
        turns::record::ObservedLease,
    },
    model::{
        clock::Time,
        meta::{Annotations, Owner},
        pod::{Condition, ContainerStatus, Pod},
    },
    workload::{Workload, WorkloadKind},
};

pub const SETTLE: Duration = seconds(6);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    /// One workload, of which this many replicas reload at once.
    Reloads(usize),
    /// One workload with no setting for turns.
    OneFirst,
    /// Several workloads in one group.
    Group,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quality {
    Good,
    /// The program takes it, and is not Ready a little later.
    Breaks,
    /// The program refuses to reload it, and cannot start with it.
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value(pub u64, pub Quality);

pub struct World {
    pub mode: Mode,
    pub now: Time,
    pub value: Value,
    /// The resource version and the time of the last edit.
    pub edit: (u64, Time),
    pub lease: ObservedLease,
    pub sets: Vec<Set>,
    pub story: String,
    counter: u64,
}

pub struct Set {
    pub object: Workload,
    pub members: Vec<Member>,
}

pub struct Member {
    pub object: Pod,
    /// The sidecar runs from then on, and the program a little later.
    pub scheduled: Time,
    /// What the program runs with, once it has started.
    pub value: Option<Value>,
    /// When the probe next shows the truth.
    pub probed: Time,
}

impl Member {
    pub fn uid(&self) -> &str {
        &self.object.metadata.uid
    }
}

impl World {
    pub fn new(mode: Mode, replicas: &[u32]) -> Self {
        let mut world = Self {
            mode,
            now: Time::EPOCH + seconds(1000),
            value: Value(0, Quality::Good),
            edit: (0, Time::EPOCH),
            lease: ObservedLease::default(),
            sets: Vec::new(),
            story: format!("{mode:?} {replicas:?}\n"),
            counter: 0,
        };
        for (index, replicas) in replicas.iter().enumerate() {
            world.sets.push(Set { object: workload(&format!("set{index}"), *replicas, mode), members: Vec::new() });
        }
        world
    }

    pub fn next_number(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub fn note(&mut self, what: &str) {
        writeln!(self.story, "{:8.2} {what}", self.now.since(Time::EPOCH).as_secs_f64()).unwrap();
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.sets.iter().flat_map(|set| &set.members)
    }

    pub fn set_value(&mut self, value: Value) {
        self.note(&format!("the config becomes {value:?}"));
        (self.value, self.edit) = (value, (self.next_number(), self.now));
    }

    pub fn change_the_spec(&mut self, set: usize, change: impl FnOnce(&mut Workload)) {
        let version = self.next_number();
        let workload = &mut self.sets[set].object;
        change(workload);
        workload.metadata.generation += 1;
        workload.metadata.resource_version = version.to_string();
    }

    pub fn tick(&mut self, rng: &mut Rng) {
        for set in 0..self.sets.len() {
            self.replace_pods(set, rng);
            for member in 0..self.sets[set].members.len() {
                self.run_the_program(set, member);
            }
            self.write_the_status(set);
        }
    }

    /// One old pod goes at a time. One that is not Ready goes at once, as if its operator had deleted it.
    fn replace_pods(&mut self, set: usize, rng: &mut Rng) {
        let Set { object, members } = &mut self.sets[set];
        members.truncate(object.replicas() as usize);
        let all_are_ready = members.iter().all(|member| member.object.is_ready());
        let is_old = |member: &Member| revision_of(&member.object) != object.spec.template.digest.to_string();
        if let Some(next) = members.iter().position(|it| is_old(it) && (all_are_ready || !it.object.is_ready())) {
            members.remove(next);
        }
        while self.sets[set].members.len() < self.sets[set].object.replicas() as usize {
            let name = format!("pod{}", self.next_number());
            let object = pod(&name, &self.sets[set].object, self.now);
            // Some take longer to be scheduled than a holder may be silent.
            let scheduled = self.now + one_of(rng, &[500, 1000, 1000, 3000, 45_000]);
            self.note(&format!("{name} of set{set} is created"));
            self.sets[set].members.push(Member { object, scheduled, value: None, probed: scheduled });
        }
    }

    fn run_the_program(&mut self, set: usize, member: usize) {
        let (now, version) = (self.now, self.next_number());
        let member = &mut self.sets[set].members[member];
        let before = member.object.status.clone();
        let status = &mut member.object.status;
        if member.value.is_none() && now >= member.scheduled + seconds(5) {
            (member.value, member.probed) = (Some(self.value), now + seconds(1));
            status.start_time = Some(whole_second(member.scheduled));
            status.init_container_statuses = vec![ContainerStatus::running("reroll", whole_second(member.scheduled))];
            status.container_statuses = vec![ContainerStatus::running("app", whole_second(now))];
        }
        if now >= member.probed {
            status.conditions =
                Vec::from_iter(matches!(member.value, Some(Value(_, Quality::Good))).then(Condition::ready));
        }
        if *status != before {
            member.object.metadata.resource_version = version.to_string();
        }
    }

    fn write_the_status(&mut self, set: usize) {
        let version = self.next_number();
        let Set { object, members } = &mut self.sets[set];
        let before = object.status.clone();
        let status = &mut object.status;
        let count = |test: &dyn Fn(&Pod) -> bool| members.iter().map(|it| u32::from(test(&it.object))).sum();
        status.observed_generation = object.metadata.generation;
        status.update_revision = object.spec.template.digest.to_string();
        status.replicas = count(&|_| true);
        status.ready_replicas = count(&Pod::is_ready);
        status.available_replicas = status.ready_replicas;
        status.updated_replicas = count(&|pod| revision_of(pod) == status.update_revision);
        if *status != before {
            object.metadata.resource_version = version.to_string();
        }
    }
}

pub fn revision_of(pod: &Pod) -> &str {
    &pod.metadata.labels["controller-revision-hash"]
}

fn workload(name: &str, replicas: u32, mode: Mode) -> Workload {
    let mut settings = vec![
        ("watch", "config: a".to_owned()),
        ("debounce", "1s".to_owned()),
        ("min-interval", "0s".to_owned()),
        ("settle", format!("{SETTLE:?}")),
    ];
    if mode == Mode::Group {
        settings.push(("group", "all".to_owned()));
    } else {
        settings.extend([("action", "http".to_owned()), ("url", "http://localhost/".to_owned())]);
    }
    if let Mode::Reloads(at_once) = mode {
        settings.push(("max-parallel", at_once.to_string()));
    }
    let settings: Annotations = settings.into_iter().map(|(name, value)| (format!("reroll/{name}"), value)).collect();
    let spec =
        json!({"initContainers": [{"name": "reroll", "restartPolicy": "Always"}], "containers": [{"name": "app"}]});
    let mut workload: Workload = serde_json::from_value(json!({
        "metadata": {"name": name, "uid": name, "annotations": settings},
        "spec": {"replicas": replicas, "template": {"metadata": {"labels": {"set": name}}, "spec": spec}},
    }))
    .unwrap();
    workload.spec.template.digest = template_digest(0);
    workload
}

fn pod(name: &str, workload: &Workload, now: Time) -> Pod {
    let template = workload.template().clone();
    let mut pod = Pod { metadata: template.metadata, spec: template.spec, ..Pod::default() };
    (pod.metadata.name, pod.metadata.uid) = (name.to_owned(), name.to_owned());
    pod.metadata.creation_timestamp = Some(whole_second(now));
    pod.metadata.labels.insert("controller-revision-hash".into(), workload.spec.template.digest.to_string());
    pod.metadata
        .owner_references
        .push(Owner { controller: true, ..WorkloadKind::StatefulSet.owner(&workload.metadata) });
    pod
}
