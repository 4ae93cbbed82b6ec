//! The workload's controller: it adopts pods, replaces them, and writes the workload's status.

use super::{
    pod::Pod,
    server::{Server, WorkloadStatus},
};
use crate::workload::WorkloadKind;

/// Takes one step towards the workload's spec. Returns whether a pod must be created.
pub fn reconcile<'a>(server: &mut Server, pods: impl Iterator<Item = &'a mut Pod>) -> bool {
    let mut pods: Vec<&mut Pod> = pods.filter(|pod| !pod.state().is_released).collect();
    let workload = server.workload();
    let owner = Some(&workload.identity).filter(|_| workload.exists);
    for pod in pods.iter_mut().filter(|pod| pod.state().workload.as_ref() != owner) {
        pod.write(server, |state| state.workload = owner.cloned());
    }
    if !workload.exists {
        return false;
    }

    let wanted = workload.replicas as usize;
    let has_old_pods = pods.iter().any(|pod| !pod.has_the_current_template(server));
    let total = pods.len();
    let alive = pods.into_iter().filter(|pod| pod.gone.is_none());
    let (mut current, mut old): (Vec<_>, Vec<_>) = alive.partition(|pod| pod.has_the_current_template(server));
    let ready = || current.iter().filter(|pod| pod.kubelet.is_ready(server)).count();
    let (removes_an_old_pod, has_room) = match server.scenario.kind {
        WorkloadKind::Deployment if server.scenario.recreates => (true, !has_old_pods),
        // One more pod first, and an old one goes once that is ready.
        WorkloadKind::Deployment => (has_old_pods && ready() + old.len() > wanted, current.len() + old.len() <= wanted),
        // An old pod goes first, and only while all new ones are ready.
        _ => (has_old_pods && ready() + old.len() >= wanted, total < wanted),
    };
    let needs_a_pod = has_room && current.len() < wanted;
    let [pods, updated_pods] = [current.len() + old.len(), current.len()].map(|count| u32::try_from(count).unwrap());
    if let Some(pod) = current.get_mut(wanted).or(old.first_mut().filter(|_| removes_an_old_pod)) {
        pod.delete(server);
    }
    write_the_status(server, pods, updated_pods);
    needs_a_pod
}

fn write_the_status(server: &mut Server, pods: u32, updated_pods: u32) {
    let workload = server.workload();
    let template = workload.template.id;
    let status = WorkloadStatus { observed_generation: workload.generation, template, pods, updated_pods };
    if status != workload.status {
        let origin = format!("{}-{template}", workload.identity.name);
        server.origins.entry(template).or_insert(origin);
        server.write_workload(|workload| workload.status = status);
    }
}
