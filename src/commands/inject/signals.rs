//! The containers that the sidecar will send signals to.

use super::target::InjectTarget;
use crate::{
    commands::workload::watched_paths,
    model::objects::pod::Container,
    policy::{
        action::Reload,
        annotations::{ACTION, CONTAINERS},
        containers::Reach,
    },
};

/// A container in which a signalled process runs, or may run.
pub struct Signalled<'a> {
    pub container: &'a str,
    /// The annotation that asks for the signal.
    pub annotation: &'static str,
    /// True if the pod spec does not show where the process runs, and this is one of several candidates.
    pub is_uncertain: bool,
}

/// Empty if no action is a signal.
pub fn signalled<'a>(target: &'a InjectTarget<'_>) -> Vec<Signalled<'a>> {
    let mut found = Vec::new();
    for (own_container, reload) in target.policy.actions().reloads() {
        if !matches!(reload, Reload::Signal { .. }) {
            continue;
        }
        let (containers, annotation) = match (own_container, &target.policy.reach) {
            (Some(container), _) => (vec![container], CONTAINERS),
            (None, Reach::Only(containers)) => (containers.iter().map(String::as_str).collect(), ACTION),
            (None, Reach::Unknown) => (candidates(target), ACTION),
        };
        let is_uncertain = containers.len() > 1 && target.policy.reach == Reach::Unknown;
        for container in containers {
            if !found.iter().any(|earlier: &Signalled<'_>| earlier.container == container) {
                found.push(Signalled { container, annotation, is_uncertain });
            }
        }
    }
    found
}

/// The process that reloads the config is most likely in a container that gets it, and has no action of its own.
fn candidates<'a>(target: &'a InjectTarget<'_>) -> Vec<&'a str> {
    let mut running: Vec<&Container> = target.workload.spec.long_running_containers().collect();
    let has_no_action = |container: &&Container| !target.policy.settings.containers.contains_key(&container.name);
    if running.iter().any(has_no_action) {
        running.retain(has_no_action);
    }
    if running.iter().any(|container| gets_watched_config(target, container)) {
        running.retain(|container| gets_watched_config(target, container));
    }
    running.into_iter().map(|container| container.name.as_str()).collect()
}

fn gets_watched_config(target: &InjectTarget<'_>, container: &Container) -> bool {
    let mounts_path = |path| container.volume_mounts.iter().any(|mount| mount.holds(path));
    target.policy.watched_uses().any(|found| found.container == container.name)
        || watched_paths(&target.policy).any(mounts_path)
}
