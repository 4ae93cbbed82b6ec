//! A pod's spec without what admission webhooks added. The Role grants nothing for those parts.

use crate::model::objects::pod::{Container, EnvFrom, EnvVar, PodSpec, SIDECAR};

/// Keeps the containers, volumes, mounts and variables that the workload's template has too.
pub fn as_templated(pod: &PodSpec, template: &PodSpec) -> PodSpec {
    let namesake = |own: &Container| template.all_containers().find(|other| other.name == own.name);
    let mut spec = pod.clone();
    // If the template has renamed every container, nothing can be told apart.
    if !spec.containers.iter().any(|own| own.name != SIDECAR && namesake(own).is_some()) {
        return spec;
    }
    for containers in [&mut spec.init_containers, &mut spec.containers] {
        containers.retain(|own| own.name == SIDECAR || namesake(own).is_some());
        for own in containers {
            if let Some(templated) = namesake(own) {
                keep_templated_parts(own, templated);
            }
        }
    }
    spec.volumes.retain(|volume| template.volumes.iter().any(|other| other.name == volume.name));
    spec
}

fn keep_templated_parts(own: &mut Container, templated: &Container) {
    let key_of = |variable: &EnvVar| variable.reference().map(|(source, reference)| (source, reference.key.clone()));
    own.env.retain(|variable| {
        let key = key_of(variable);
        key.is_none() || templated.env.iter().any(|other| key_of(other) == key)
    });
    let source_of = |from: &EnvFrom| from.reference().map(|(source, _)| source);
    own.env_from.retain(|from| templated.env_from.iter().any(|other| source_of(other) == source_of(from)));
    own.volume_mounts.retain(|mount| templated.volume_mounts.iter().any(|other| other.name == mount.name));
}
