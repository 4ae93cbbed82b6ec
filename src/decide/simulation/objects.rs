//! The simulated cluster's objects, in the form in which the sidecar reads them.

use serde_json::{Value, json};

use super::{
    kubelet::{Files, Run},
    pod::{Pod, PodState},
    scenario::{Action, App, Data, IGNORED_KEY, Input, MAIN_APP, Scenario, SourceId},
    server::{Identity, Server, SimulatedWorkload, SourceState, Template, Written},
    time::whole_second,
};
use crate::{
    decide::{
        baseline::timeline::Sighting,
        input::{ObservedOrigin, ObservedSource, WantedOrigin},
    },
    model::{
        clock::Time,
        digest::Digest,
        meta::{Annotations, Owner},
        pod::{self as api, ContainerStatus, PodSpec, SIDECAR},
        pod_status,
        snapshot::{Entry, Snapshot},
    },
    workload::{Workload, WorkloadKind},
};

/// The parts of the workload's manifest that never change.
pub struct Manifest {
    spec: PodSpec,
    settings: Annotations,
}

impl Manifest {
    pub fn of(scenario: &Scenario) -> Self {
        Self { spec: pod_spec(scenario), settings: settings(scenario) }
    }

    pub fn workload(&self, state: &SimulatedWorkload) -> Workload {
        let mut workload = Workload::default();
        workload.metadata.name.clone_from(&state.identity.name);
        workload.metadata.uid = state.identity.uid.to_string();
        workload.metadata.generation = state.generation;
        workload.metadata.annotations.clone_from(&self.settings);
        if state.is_suspended {
            workload.metadata.annotations.insert("reroll/suspend".into(), "true".into());
        }
        workload.spec.replicas = Some(state.replicas);
        workload.spec.template.digest = template_digest(state.template.id);
        workload.spec.template.unstamped = template_digest(state.template.image);
        workload.spec.template.template.metadata.annotations = stamp(&state.template);
        workload.spec.template.template.spec = self.spec.clone();
        workload.status.observed_generation = state.status.observed_generation;
        workload.status.update_revision = state.status.template.to_string();
        workload.status.replicas = state.status.pods;
        workload.status.updated_replicas = state.status.updated_pods;
        workload
    }

    pub fn pod(&self, pod: &Pod, write: &Written<PodState>, server: &Server) -> api::Pod {
        let mut object = api::Pod { spec: self.spec.clone(), ..api::Pod::default() };
        object.metadata.name.clone_from(&pod.name);
        object.metadata.resource_version = write.version.to_string();
        object.metadata.creation_timestamp = Some(whole_second(pod.created));
        object.metadata.deletion_timestamp = write.state.is_terminating.then_some(write.at);
        object.metadata.annotations = stamp(&pod.template);
        object.metadata.owner_references.extend(controller_of(pod, &write.state, server));
        let is_deployment = server.scenario.kind == WorkloadKind::Deployment;
        let label = if is_deployment { "pod-template-hash" } else { "controller-revision-hash" };
        object.metadata.labels.insert(label.into(), pod.template.id.to_string());

        let admitted = pod.kubelet.admitted.filter(|_| !write.state.runs.is_empty());
        object.status.start_time = admitted.map(|time| whole_second(pod.clock.shows(time)));
        let status = |container: &api::Container| container_status(&container.name, pod, &write.state, server);
        object.status.init_container_statuses = self.spec.init_containers.iter().map(status).collect();
        object.status.container_statuses = self.spec.containers.iter().map(status).collect();
        if object.status.container_statuses.iter().all(|status| status.state.running.is_some()) {
            object.status.conditions.push(api::Condition::ready());
        }
        object
    }
}

/// The owner reference on the pod.
pub fn controller_of(pod: &Pod, state: &PodState, server: &Server) -> Option<Owner> {
    match server.scenario.kind {
        _ if state.is_released => None,
        WorkloadKind::Deployment => {
            let replica_set = Identity { name: server.origins[&pod.template.id].clone(), uid: pod.template.id };
            Some(owner("ReplicaSet", &replica_set))
        }
        kind => Some(owner(kind.kind(), state.workload.as_ref()?)),
    }
}

pub fn owner(kind: &str, identity: &Identity) -> Owner {
    let (name, uid) = (identity.name.clone(), identity.uid.to_string());
    Owner { api_version: "apps/v1".into(), kind: kind.into(), name, uid, controller: true }
}

fn container_status(name: &str, pod: &Pod, state: &PodState, server: &Server) -> ContainerStatus {
    let shown = |time: Time| whole_second(pod.clock.shows(time));
    let exit_code = i32::from(!server.scenario.app(name).is_some_and(|app| app.is_init));
    let ended = |run: &Run| pod_status::Run {
        started_at: Some(shown(run.started)),
        finished_at: run.finished.map(shown),
        exit_code,
        ..pod_status::Run::default()
    };
    let mut status = ContainerStatus { name: name.into(), ..ContainerStatus::default() };
    for (run, has_finished) in pod.kubelet.runs.iter().zip(&state.runs).filter(|(run, _)| run.container == name) {
        status.last_state = std::mem::take(&mut status.state);
        if *has_finished {
            status.state.terminated = Some(ended(run));
        } else {
            status.state.running =
                Some(pod_status::Run { started_at: Some(shown(run.started)), ..pod_status::Run::default() });
        }
    }
    status
}

pub fn origin(wanted: &WantedOrigin, server: &Server) -> ObservedOrigin {
    let template = server.origins.iter().find(|(_, name)| **name == wanted.name.name).map(|(id, _)| *id);
    let workload = Some(server.workload()).filter(|workload| workload.exists && template.is_some());
    let mut templates = server.workloads.iter().map(|write| &write.state.template);
    let image = templates.find(|it| Some(it.id) == template).map(|it| it.image);
    ObservedOrigin {
        name: wanted.name.clone(),
        controller: workload.map(|workload| owner(server.scenario.kind.kind(), &workload.identity)),
        template: template.map(template_digest),
        unstamped: image.map(template_digest),
        read_for: wanted.read_for.clone(),
    }
}

pub fn source(write: &Written<SourceState>, blind_since: Option<Time>) -> ObservedSource {
    let state = &write.state;
    let sighting = Sighting {
        keys: state.data.as_ref().map(snapshot),
        version: write.version.to_string(),
        edited: state.data.is_some().then_some(state.edited),
        created: state.data.is_some().then_some(state.created),
        blind_since,
    };
    ObservedSource { sighting, uid: state.uid.to_string(), ..ObservedSource::default() }
}

pub fn volume(source: SourceId, files: Files, is_first_look: bool, pod: &Pod, server: &Server) -> Sighting {
    Sighting {
        keys: server.data(source, files.revision).map(snapshot),
        version: format!("files-{}", files.revision),
        edited: Some(pod.clock.shows(files.written)),
        created: None,
        blind_since: is_first_look.then_some(Time::EPOCH),
    }
}

fn snapshot(data: &Data) -> Snapshot {
    data.iter().map(|(key, value)| (key, Entry::of(&[*value], false))).collect()
}

pub fn template_digest(id: u64) -> Digest {
    Digest::of(id.to_string())
}

pub fn stamp(template: &Template) -> Annotations {
    let Some(stamp) = template.stamp.clone() else { return Annotations::new() };
    [("reroll/checksum".into(), stamp.checksum), ("reroll/last-change".into(), stamp.last_change)].into()
}

fn settings(scenario: &Scenario) -> Annotations {
    let ignored = SourceId::ALL.map(|id| format!("{}: {IGNORED_KEY}", id.source())).join("\n");
    let mut settings = vec![
        ("auto", "true".to_owned()),
        ("ignore", ignored),
        ("debounce", scenario.debounce.into()),
        ("min-interval", scenario.min_interval.into()),
        // This cluster has no Leases. Turns have a simulation of their own.
        ("max-parallel", "100%".to_owned()),
    ];
    if scenario.uses(SourceId::Named) {
        settings.push(("watch", "named: a, b".into()));
    }
    match scenario.default_action() {
        Action::Rollout => {}
        Action::Signal => settings.extend([("action", "signal".into()), ("process", "server".into())]),
        Action::Http => settings.extend([("action", "http".into()), ("url", "http://localhost:8080/".into())]),
    }
    let listed: Vec<String> = scenario.apps.iter().filter(|app| app.is_listed).map(containers_entry).collect();
    if !listed.is_empty() {
        settings.push(("containers", listed.join("\n")));
    }
    settings.into_iter().map(|(name, value)| (format!("reroll/{name}"), value)).collect()
}

fn containers_entry(app: &App) -> String {
    let entry = match app.action {
        Action::Rollout => "{action: rollout}",
        Action::Signal => "{action: signal, process: program}",
        Action::Http => "{action: http, url: 'http://localhost:9090/'}",
    };
    format!("{}: {entry}", app.name)
}

fn pod_spec(scenario: &Scenario) -> PodSpec {
    let containers = |is_init: bool| -> Vec<Value> {
        scenario.apps.iter().filter(|app| app.is_init == is_init).map(|app| container(app, scenario)).collect()
    };
    let (mut init, mut main) = (containers(true), containers(false));
    let mounts: Vec<Value> = scenario.volumes().map(mount).collect();
    if scenario.has_native_sidecar {
        init.insert(0, json!({"name": SIDECAR, "restartPolicy": "Always", "volumeMounts": mounts}));
    } else if scenario.has_sidecar {
        main.push(json!({"name": SIDECAR, "volumeMounts": mounts}));
    }
    let volume = |id: SourceId| json!({"name": id.name(), kind_of(id): {"name": id.name()}});
    let volumes: Vec<Value> = scenario.volumes().map(volume).collect();
    serde_json::from_value(json!({"initContainers": init, "containers": main, "volumes": volumes})).unwrap()
}

fn container(app: &App, scenario: &Scenario) -> Value {
    let (mut env, mut env_from, mut mounts) = (Vec::new(), Vec::new(), Vec::new());
    for input in app.inputs.iter().copied() {
        let (name, kind) = (input.source().name(), kind_of(input.source()));
        match input {
            Input::EnvFrom(_) => env_from.push(json!({format!("{kind}Ref"): {"name": name}})),
            Input::Env(_, key) => {
                let reference = json!({"name": name, "key": key, "optional": input.is_optional()});
                env.push(json!({"name": key, "valueFrom": {format!("{kind}KeyRef"): reference}}));
            }
            Input::Volume(source) => mounts.push(mount(source)),
            Input::SubPath(_) => mounts.push(json!({"name": name, "mountPath": format!("/{name}.a"), "subPath": "a"})),
            Input::Api => {}
        }
    }
    let mut container = json!({"name": app.name, "env": env, "envFrom": env_from, "volumeMounts": mounts});
    if app.name == MAIN_APP {
        container["ports"] = json!([{"containerPort": 8080}]);
        container["command"] = json!([if scenario.shows_the_process { "server" } else { "start.sh" }]);
    }
    container
}

fn mount(source: SourceId) -> Value {
    json!({"name": source.name(), "mountPath": format!("/{}", source.name())})
}

/// As a pod spec spells it.
fn kind_of(source: SourceId) -> &'static str {
    if source == SourceId::Passwords { "secret" } else { "configMap" }
}
