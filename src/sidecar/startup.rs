//! From what the command line gave to a running sidecar: fills in the defaults, and checks the settings from flags.

use std::{collections::BTreeMap, fs, io, path::PathBuf, time::Duration};

use super::SidecarOptions;
use crate::{
    argocd::profile::PROFILES,
    model::{meta::Annotations, pod::PodSpec, source::Source},
    policy::{self, action::Action, annotations},
    runtime::{METRICS_PORT, host_name, is_in_a_pod, on_this_thread},
};

const TOKEN_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// What the flags and environment variables say. `None` asks for the default.
pub struct Flags {
    pub pod: Option<String>,
    pub namespace: Option<String>,
    pub state_dir: PathBuf,
    pub metrics_port: Option<u16>,
    pub progress_deadline: Duration,
    /// Flags such as `--watch`, under the names of their annotations. If there are any, the sidecar uses no API.
    pub settings: Annotations,
    /// What could not be parsed, and was left out.
    pub faults: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum UsageError {
    #[error("{0}")]
    BadSetting(String),
    #[error("--watch must name absolute paths; to watch a ConfigMap or Secret, use annotations instead of flags")]
    NotPaths,
    #[error("--watch needs --action signal, http or report")]
    NoAction,
    #[error("reroll is not running in a pod. To watch files here, pass --watch and --action. See reroll run --help")]
    NotInAPod,
}

impl Flags {
    /// Never fails in a pod, since a sidecar that exits makes its pod NotReady. There a mistake is reported instead.
    pub fn into_options(mut self) -> Result<SidecarOptions, UsageError> {
        let standalone = self.take_standalone_settings()?;
        if standalone.is_none() && self.pod.is_none() && !is_in_a_pod() {
            return Err(UsageError::NotInAPod);
        }
        Ok(SidecarOptions {
            pod: self.pod.unwrap_or_else(host_name),
            namespace: self.namespace.or_else(namespace_of_token),
            state_dir: self.state_dir,
            metrics_port: self.metrics_port.unwrap_or(if is_in_a_pod() { METRICS_PORT } else { 0 }),
            progress_deadline: self.progress_deadline,
            standalone,
            faults: self.faults,
        })
    }

    fn take_standalone_settings(&mut self) -> Result<Option<Annotations>, UsageError> {
        let settings = std::mem::take(&mut self.settings);
        if settings.is_empty() {
            return Ok(None);
        }
        match check_standalone(&settings) {
            Ok(()) => Ok(Some(settings)),
            Err(error) if is_in_a_pod() => {
                self.faults
                    .push(format!("The sidecar's flags are wrong, so it uses the annotations instead: {error}."));
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }
}

/// Without the API, the sidecar can only watch paths, and cannot start a rollout.
fn check_standalone(settings: &Annotations) -> Result<(), UsageError> {
    let subject = policy::PolicyInput {
        namespace: None,
        labels: &BTreeMap::new(),
        workload: settings,
        template: settings,
        spec: &PodSpec::default(),
    };
    let policy::Parsed { policy, errors, .. } = policy::read(&subject, &PROFILES);
    if let Some(error) = errors.first() {
        // The message names an annotation, and the user wrote the flag of that name.
        return Err(UsageError::BadSetting(error.to_string().replace(annotations::PREFIX, "--")));
    }
    if policy.sources.is_empty() || !policy.sources.keys().all(Source::is_path) {
        return Err(UsageError::NotPaths);
    }
    if policy.settings.action == Action::Rollout {
        return Err(UsageError::NoAction);
    }
    Ok(())
}

fn namespace_of_token() -> Option<String> {
    Some(fs::read_to_string(TOKEN_NAMESPACE).ok()?.trim().to_owned())
}

/// Runs the sidecar on this thread, until SIGTERM or SIGINT.
pub fn run_until_stopped(options: SidecarOptions) -> io::Result<()> {
    // Their Events need the API server, and a fault may be the very thing that keeps the sidecar from it.
    for fault in &options.faults {
        tracing::error!("{fault}");
    }
    on_this_thread(super::run(options))
}
