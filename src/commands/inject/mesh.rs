//! The sidecar's place in a pod that reaches the API server only through a service mesh's proxy.
//!
//! The kubelet starts a pod's ordinary containers in order, and waits for each one's `postStart` hook. So a sidecar
//! between the proxy and the application has the API from its start, and takes its baseline in time.

use serde_json::Value;

use super::{form::SidecarForm, messages::Warnings, target::InjectTarget};
use crate::{
    commands::{json, workload::WorkloadManifest},
    model::objects::pod::{Container, SIDECAR},
};

const PROXIES: [&str; 2] = ["istio-proxy", "linkerd-proxy"];
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";

/// How many of the other ordinary containers start before the sidecar.
///
/// A webhook usually adds the proxy later, so the manifest has none. A sidecar that is in this form already stays where
/// it is, since the user may have put it behind a proxy of another name.
pub fn position(target: &InjectTarget<'_>) -> usize {
    let containers = &target.workload.spec.containers;
    let own = containers.iter().position(|container| container.name == SIDECAR);
    let own = own.filter(|_| SidecarForm::current(target) == SidecarForm::Mesh).unwrap_or(0);
    others(target).iter().rposition(|container| is_a_proxy(container)).map_or(own, |proxy| own.max(proxy + 1))
}

pub fn advise(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    let others = others(target);
    let before_the_proxy = &others[..others.iter().rposition(|container| is_a_proxy(container)).unwrap_or(0)];
    if let Some(early) = before_the_proxy.iter().find(|container| !is_a_proxy(container)) {
        let cause = format!(
            "the container {} starts before the mesh's proxy, so the sidecar cannot see what it starts with; \
             list the proxy first",
            early.name
        );
        warnings.add(target.about_pod_spec("containers", cause));
    }
}

/// `kubectl logs` and `exec` go to the first container, so this names the application if the sidecar takes its place.
/// Returns whether the annotation is now `inject`'s own. `was_ours` is what the last run returned.
pub fn keep_default_container(value: &mut Value, target: &InjectTarget<'_>, form: SidecarForm, was_ours: bool) -> bool {
    let workload = &target.workload;
    if !was_ours && workload.template_annotations.contains_key(DEFAULT_CONTAINER) {
        return false;
    }
    let displaced = others(target).first().copied().filter(|_| form == SidecarForm::Mesh && position(target) == 0);
    if was_ours || displaced.is_some() {
        set_default_container(value, workload, displaced.map(|container| container.name.as_str()));
    }
    displaced.is_some()
}

pub fn set_default_container(value: &mut Value, workload: &WorkloadManifest<'_>, name: Option<&str>) {
    json::set_annotation(value, workload.template_path, DEFAULT_CONTAINER, name);
}

fn others<'a>(target: &'a InjectTarget<'_>) -> Vec<&'a Container> {
    target.workload.spec.containers.iter().filter(|container| container.name != SIDECAR).collect()
}

fn is_a_proxy(container: &Container) -> bool {
    PROXIES.contains(&container.name.as_str())
}
