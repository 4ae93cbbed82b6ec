//! What the user asked of the sidecar's container on the command line.

pub use super::{
    form::SidecarForm,
    resources::{AmountChoice, ResourceField, ResourceName},
    run_as::RunAs,
};

/// Where one is `None`, a sidecar that is already there keeps its current setting.
#[derive(Debug, Default)]
pub struct SidecarChoices {
    pub image: Option<String>,
    pub form: Option<SidecarForm>,
    pub metrics_port: Option<u16>,
    pub log_format: Option<String>,
    pub log_level: Option<String>,
    /// Only the fields that a flag names.
    pub resources: Vec<(ResourceField, AmountChoice)>,
    pub run_as: Option<RunAs>,
    pub seccomp: Option<bool>,
    pub webhook_mounts: Option<bool>,
}
