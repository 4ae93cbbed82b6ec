//! The ways to add the sidecar to a pod.

use super::target::InjectTarget;
use crate::model::objects::pod::SIDECAR;

/// How the sidecar is added to a pod.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum SidecarForm {
    /// An init container that keeps running. Needs Kubernetes 1.29 or later
    Native,
    /// An ordinary container. Use it on clusters that have no native sidecars
    Plain,
    /// An ordinary container that starts after a service mesh's proxy, and before the application
    Mesh,
}

impl SidecarForm {
    /// The form that the workload's sidecar has now. Native if it has none.
    pub fn current(target: &InjectTarget<'_>) -> Self {
        match target.workload.spec.containers.iter().find(|container| container.name == SIDECAR) {
            None => Self::Native,
            Some(sidecar) if sidecar.has_start_hook() => Self::Mesh,
            Some(_) => Self::Plain,
        }
    }

    pub fn is_ordinary_container(self) -> bool {
        self != Self::Native
    }

    /// Whether a `postStart` hook holds the containers after the sidecar until it has its baseline.
    pub fn holds_the_application(self) -> bool {
        self != Self::Plain
    }
}
