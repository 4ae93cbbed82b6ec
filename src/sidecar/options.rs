//! What the sidecar is started with.

use std::{path::PathBuf, time::Duration};

use crate::model::objects::Annotations;

pub struct SidecarOptions {
    pub pod: String,
    pub namespace: Option<String>,
    pub state_dir: PathBuf,
    pub metrics_port: u16,
    pub progress_deadline: Duration,
    /// Settings from flags, as annotations. With them the sidecar uses no API.
    pub standalone: Option<Annotations>,
    /// What was wrong with the command line.
    pub faults: Vec<String>,
}
