//! What the user asked for on the command line.

use super::{choices::SidecarChoices, selection::Selection};
use crate::{manifest::Document, model::objects::Annotations};

#[derive(Debug, Default)]
pub struct InjectOptions {
    pub profile: Option<&'static str>,
    /// The workloads to annotate or, with `remove`, the only ones to remove the sidecar from.
    pub selection: Selection,
    /// The settings to put on the selected workloads.
    pub annotations: Annotations,
    /// If it is `None`, a workload that has the sidecar keeps its current setting.
    pub admission_policy: Option<AdmissionPolicy>,
    /// The same.
    pub service_account: Option<AccountChoice>,
    /// Where the workloads that name no namespace will be installed.
    pub namespace: Option<String>,
    pub remove: bool,
    /// If it is `None`, the manifests are printed in the format that they came in.
    pub format: Option<InjectFormat>,
    /// LimitRange objects that the sidecar must fit. They are not printed.
    pub cluster_limits: Vec<Document>,
    pub sidecar: SidecarChoices,
}

/// Whether an admission policy limits the sidecar's `patch`, and where that policy comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum AdmissionPolicy {
    /// Print a policy, and grant patch through a ClusterRole that comes and goes with it
    #[default]
    #[value(name = "true")]
    Included,
    /// Limit the Role, and rely on the policy that is installed from manifests/admission-policy
    External,
    /// Do not limit patch. Whoever has the account's token can then act as any account of the namespace
    #[value(name = "false")]
    Off,
}

/// Which service account gets the sidecar's permissions.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum AccountChoice {
    /// The one that the workload names, or a new one in place of default
    #[default]
    Auto,
    /// A new one, whichever the workload names
    Own,
    /// The one that the workload has, even if other pods share it
    Keep,
}

/// What `inject` prints.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum InjectFormat {
    /// All manifests, as YAML
    Yaml,
    /// All manifests, as one JSON object after another
    Json,
    /// Only the changes to the workloads, as a "patches" field for kustomize, Flux or Argo CD
    Patches,
    /// The same patches, as a kustomize Component that also lists resources.yaml
    Component,
    /// Only the new objects, such as Roles. Use it together with patches or component
    Resources,
}

impl InjectFormat {
    /// Whether it prints only what `inject` adds, to be combined with the same input later.
    pub fn is_additions_only(self) -> bool {
        matches!(self, Self::Patches | Self::Component | Self::Resources)
    }
}
