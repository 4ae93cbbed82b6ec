//! The server that a restart for a new password waits for, as the manifests show it.

use super::{install::Side, template};
use crate::{
    argocd::profile::PROFILES,
    commands::workload::WorkloadManifest,
    decide::{
        assessment::Assessment,
        dependency::{Awaited, DependencyPod},
    },
    model::{
        clock::Time,
        objects::pod::{ContainerStatus, Pod},
        source::Source,
    },
    policy::{self, Policy},
};

/// A pod for each of the server's workloads that neither a new template nor a sidecar restarts.
pub fn pods_left_running(old: &Side<'_>, new: &Side<'_>, policy: &Policy, started: Time) -> Vec<DependencyPod> {
    let Some(dependency) = &policy.dependency else { return Vec::new() };
    let mut pods = Vec::new();
    for workload in &new.neighbours {
        let labels = workload.object.strings(&[workload.template_path, &["metadata", "labels"]].concat());
        if !dependency.selects(&labels) || workload.object.value["spec"]["replicas"] == 0 {
            continue;
        }
        let before = old.neighbours.iter().find(|before| before.object.title() == workload.object.title());
        let keeps_its_template = before.is_some_and(|before| !template::has_changed(before, workload));
        if keeps_its_template && !restarts_for(workload, &dependency.source) {
            pods.extend(running_pod(workload, &dependency.source, started));
        }
    }
    pods
}

fn restarts_for(workload: &WorkloadManifest<'_>, source: &Source) -> bool {
    let policy = policy::read(&workload.subject(), &PROFILES).policy;
    policy.sources.contains_key(source) && policy.may_roll() && !policy.settings.suspend
}

fn running_pod(workload: &WorkloadManifest<'_>, source: &Source, started: Time) -> Option<DependencyPod> {
    let mut pod = Pod { spec: workload.spec.clone(), ..Pod::default() };
    let containers = workload.spec.all_containers();
    pod.status.container_statuses = containers.map(|it| ContainerStatus::running(&it.name, started)).collect();
    let mut pod = DependencyPod::of(&pod, source)?;
    pod.workload = workload.object.title();
    Some(pod)
}

pub fn note(policy: &Policy, assessment: &Assessment) -> Option<String> {
    let title = &policy.dependency.as_ref()?.title;
    let Some(Awaited::Behind { workloads, .. }) = &assessment.awaited else { return None };
    let workloads = workloads.iter().map(String::as_str).collect::<Vec<_>>().join(" and ");
    Some(format!("{title} must get the new password first; restart {workloads}"))
}
