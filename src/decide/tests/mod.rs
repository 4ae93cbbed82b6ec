//! Observations in, commands and notices out, for cases that are too slow or too exact for a real cluster.

mod component;
mod crashes;
mod dependency;
mod generated;
mod picked_up;
mod references;
mod rule_cases;
mod upgrades;

use std::time::Duration;

use serde_json::json;

use super::{
    SidecarReconciler, Step,
    baseline::timeline::Sighting,
    hold::Hold,
    input::{Access, Observation, ObservedOrigin, ObservedSource, Trouble, WatchSubject},
    memory::Memory,
    output::{Command, Failure, Job, Patch, Precondition},
    rule,
    work::ReloadReceiver,
};
use crate::{
    argocd::profile::PROFILES,
    model::{
        clock::Time,
        digest::Digest,
        finding::{Finding, Severity},
        meta::{Annotations, Owner},
        notice::Reason,
        pod::{ContainerStatus, Pod, PodSpec},
        snapshot::Snapshot,
        source::Source,
    },
    policy::{containers::Reach, form::Form},
    workload::{OriginName, RevisionKind, Workload, WorkloadKind, WorkloadName},
};

fn controller(kind: &str) -> Owner {
    Owner { api_version: "apps/v1".into(), kind: kind.into(), name: "app".into(), controller: true, ..Owner::default() }
}

pub fn source() -> Source {
    Source::config_map("config")
}

/// A Deployment whose container `app` may take the ConfigMap `config` by env or by volume.
#[derive(Clone, Default)]
pub struct Fixture {
    pub settings: Annotations,
    pub native: bool,
    pub env: bool,
    pub volume: bool,
    /// The checksum and the last change on the template.
    pub stamp: Option<(String, String)>,
}

impl Fixture {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let settings = settings.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
        Self { settings, native: true, env: true, ..Self::default() }
    }

    /// The pod's ReplicaSet, with the digest of its template.
    pub fn origin(template: Digest) -> Observation {
        let name = OriginName { kind: RevisionKind::ReplicaSet, name: "app".into() };
        let (controller, template) = (Some(controller("Deployment")), Some(template));
        Observation::Origin(ObservedOrigin {
            name,
            controller,
            template,
            unstamped: Some(Digest::default()),
            read_for: None,
        })
    }

    fn spec(&self) -> PodSpec {
        let mounts = self.volume.then(|| json!([{"name": "config", "mountPath": "/config"}]));
        let env = self.env.then(|| json!([{"configMapRef": {"name": "config"}}]));
        let (app, sidecar) = (
            json!({"name": "app", "envFrom": env, "volumeMounts": mounts}),
            json!({"name": "reroll", "restartPolicy": "Always", "volumeMounts": mounts}),
        );
        let (init, main) =
            if self.native { (json!([sidecar]), json!([app])) } else { (json!([]), json!([app, sidecar])) };
        serde_json::from_value(json!({"initContainers": init, "containers": main, "volumes": [{"name": "config", "configMap": {"name": "config"}}]})).unwrap()
    }

    fn stamps(&self) -> Annotations {
        self.stamp
            .iter()
            .flat_map(|(sum, change)| {
                [("reroll/checksum".into(), sum.clone()), ("reroll/last-change".into(), change.clone())]
            })
            .collect()
    }

    pub fn pod(&self, created: Time, started: Option<Time>, terminating: bool) -> Observation {
        let mut pod = Pod { spec: self.spec(), ..Pod::default() };
        pod.metadata.annotations = self.stamps();
        pod.metadata.creation_timestamp = Some(created);
        pod.metadata.deletion_timestamp = terminating.then_some(created);
        pod.metadata.owner_references.push(controller("ReplicaSet"));
        pod.metadata.labels.insert("pod-template-hash".into(), String::new());
        pod.status.start_time = Some(created);
        pod.status.init_container_statuses.push(ContainerStatus::running("reroll", created));
        pod.status.container_statuses.extend(started.map(|started| ContainerStatus::running("app", started)));
        Observation::Pod(Some(Box::new(pod)))
    }

    pub fn workload(&self, generation: i64, replicas: u32, template: Digest) -> Observation {
        let mut workload = Workload::default();
        workload.metadata.annotations.clone_from(&self.settings);
        workload.metadata.generation = generation;
        workload.spec.replicas = Some(replicas);
        workload.spec.template.digest = template;
        workload.spec.template.template.metadata.annotations = self.stamps();
        workload.spec.template.template.spec = self.spec();
        let name = WorkloadName { kind: WorkloadKind::Deployment, name: "app".into() };
        Observation::Workload(name, Some(Box::new(workload)))
    }
}

/// Seconds after the pod's creation.
fn at(seconds: u64) -> Time {
    Time::EPOCH + Duration::from_secs(1000 + seconds)
}

struct Sidecar {
    reconciler: SidecarReconciler,
    fixture: Fixture,
}

const QUICK: [(&str, &str); 3] =
    [("reroll/watch", "config: a"), ("reroll/debounce", "0s"), ("reroll/min-interval", "0s")];

const HTTP: [(&str, &str); 3] =
    [("reroll/action", "http"), ("reroll/url", "http://localhost/"), ("reroll/max-parallel", "100%")];

impl Sidecar {
    /// Its application starts at second 3.
    fn new(fixture: Fixture, memory: Memory) -> Self {
        let mut reconciler = SidecarReconciler::new(memory, &PROFILES, Form::Sidecar, Duration::from_mins(10));
        for observation in [
            fixture.pod(at(0), Some(at(3)), false),
            Fixture::origin(Digest::default()),
            fixture.workload(1, 1, Digest::default()),
        ] {
            reconciler.observe(observation, at(1));
        }
        Self { reconciler, fixture }
    }

    fn unread(fixture: Fixture) -> Self {
        Self::new(fixture, Memory::new("salt".into(), at(1)))
    }

    /// It read `a: 1` before the application started.
    fn running(fixture: Fixture) -> Self {
        let mut sidecar = Self::unread(fixture);
        sidecar.see("1", 0, 1, Some(Time::EPOCH));
        sidecar.reconciler.step(at(4));
        sidecar
    }

    fn with(settings: &[(&str, &str)]) -> Self {
        Self::running(Fixture::new(&[&QUICK[..], settings].concat()))
    }

    fn see(&mut self, value: &str, edited: u64, now: u64, blind_since: Option<Time>) -> Step {
        let keys = Some(Snapshot::of(&[("a", value)]));
        let sighting =
            Sighting { keys, version: edited.to_string(), edited: Some(at(edited)), created: Some(at(0)), blind_since };
        self.reconciler
            .observe(Observation::Source(source(), ObservedSource { sighting, ..ObservedSource::default() }), at(now));
        self.reconciler.step(at(now))
    }

    fn edit(&mut self, value: &str, now: u64) -> Step {
        self.see(value, now, now, None)
    }

    /// Has `patch` land, and then be undone.
    fn land_and_undo(&mut self, patch: &Patch, now: u64) -> Step {
        self.reconciler.finish(&Job::Roll, Ok(Reach::Unknown), at(now));
        self.reconciler.observe(self.fixture.workload(patch.generation + 2, 1, Digest::default()), at(now));
        self.reconciler.step(at(now))
    }
}

fn command(step: &Step) -> Option<&Command> {
    step.orders.first().map(|order| &order.command)
}

#[expect(clippy::needless_pass_by_value, reason = "it reads better around a call")]
fn patch(step: Step) -> Patch {
    if let Some(Command::Roll(patch)) = command(&step) { patch.clone() } else { panic!("no rollout: {step:?}") }
}

fn said(step: &Step, reason: Reason) -> &str {
    &step
        .notices
        .iter()
        .find(|notice| notice.reason == reason)
        .unwrap_or_else(|| panic!("no {reason:?}: {step:?}"))
        .message
}

fn checksum_of(value: &str) -> String {
    let mut sidecar = Sidecar::unread(Fixture::new(&QUICK));
    sidecar.see("unlike any", 0, 1, None);
    patch(sidecar.edit(value, 10)).checksum
}
