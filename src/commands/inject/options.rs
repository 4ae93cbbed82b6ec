//! What the user asked for on the command line.

use super::choices::SidecarChoices;

#[derive(Debug, Default)]
pub struct InjectOptions {
    pub profile: Option<&'static str>,
    /// If it is `None`, a workload that has the sidecar keeps its current setting.
    pub admission_policy: Option<bool>,
    pub remove: bool,
    pub sidecar: SidecarChoices,
}
