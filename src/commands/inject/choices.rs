//! What the user asked of the sidecar's container on the command line.

/// Where one is `None`, a sidecar that is already there keeps its current setting.
#[derive(Debug, Default)]
pub struct SidecarChoices {
    pub image: Option<String>,
    pub form: Option<Form>,
    pub metrics_port: Option<u16>,
    pub log_format: Option<String>,
    pub log_level: Option<String>,
}

/// How the sidecar is added to a pod.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Form {
    /// An init container that keeps running. Needs Kubernetes 1.29 or later
    Native,
    /// An ordinary container. Use it on clusters that have no native sidecars
    Plain,
}
