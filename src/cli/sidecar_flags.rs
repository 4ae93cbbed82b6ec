//! The flags of `reroll inject` that shape the sidecar's container.

use crate::commands::inject::{
    options::{RunAs, SidecarChoices, SidecarForm},
    quantity::{AmountChoice, ResourceField, ResourceName},
};

#[derive(clap::Args)]
#[command(next_help_heading = "The sidecar")]
pub struct SidecarFlags {
    /// The sidecar's image [default: keep the current one, or reroll:dev]
    #[arg(long, value_name = "REF", env = "REROLL_IMAGE", value_parser = image)]
    image: Option<String>,
    /// How the sidecar is added to the pod [default: keep the current form, or native]
    #[arg(long, value_name = "FORM")]
    sidecar: Option<SidecarForm>,
    /// The port for /metrics and /healthz. 0 turns them off [default: keep the current port, or 9736]
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,
    /// The sidecar's log format
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
    /// The sidecar's log level
    #[arg(long, value_name = "LEVEL", value_parser = ["error", "warn", "info", "debug", "trace"])]
    log_level: Option<String>,
    /// The sidecar's CPU request, such as 10m, or none, or auto [default: keep the current choice, or auto]
    #[arg(long, value_name = "CPU", value_parser = cpu)]
    cpu_request: Option<AmountChoice>,
    /// The sidecar's CPU limit, such as 500m, or none, or auto
    #[arg(long, value_name = "CPU", value_parser = cpu)]
    cpu_limit: Option<AmountChoice>,
    /// The sidecar's memory request, such as 16Mi, or none, or auto
    #[arg(long, value_name = "MEMORY", value_parser = memory)]
    memory_request: Option<AmountChoice>,
    /// The sidecar's memory limit, such as 64Mi, or none, or auto
    #[arg(long, value_name = "MEMORY", value_parser = memory)]
    memory_limit: Option<AmountChoice>,
    /// The sidecar's user: an ID, or assigned if the cluster gives each pod one, or auto [default: keep the current choice, or auto]
    #[arg(long, value_name = "USER")]
    run_as_user: Option<RunAs>,
    /// Give the sidecar the container runtime's default seccomp profile [default: keep the current choice, or true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    seccomp: Option<bool>,
    /// Accept paths that no volume holds, because an admission webhook mounts them in every container
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    webhook_mounts: Option<bool>,
}

impl From<SidecarFlags> for SidecarChoices {
    fn from(flags: SidecarFlags) -> Self {
        let settings = [flags.cpu_request, flags.cpu_limit, flags.memory_request, flags.memory_limit];
        let given = ResourceField::ALL.into_iter().zip(settings).filter_map(|(field, setting)| Some((field, setting?)));
        Self {
            image: flags.image,
            form: flags.sidecar,
            metrics_port: flags.metrics_port,
            log_format: flags.log_format,
            log_level: flags.log_level,
            resources: given.collect(),
            run_as: flags.run_as_user,
            seccomp: flags.seccomp,
            webhook_mounts: flags.webhook_mounts,
        }
    }
}

fn cpu(text: &str) -> Result<AmountChoice, &'static str> {
    // To Kubernetes, `1Gi` is a billion cores.
    let is_possible = |setting: &AmountChoice| !matches!(setting, AmountChoice::Amount(1_000_000..));
    AmountChoice::parse(text, ResourceName::Cpu)
        .filter(is_possible)
        .ok_or("expected an amount of CPU, such as 250m or 1, or none, or auto")
}

fn memory(text: &str) -> Result<AmountChoice, &'static str> {
    match AmountChoice::parse(text, ResourceName::Memory) {
        // To Kubernetes, `64` is 64 bytes and `64m` is less than one. No container starts with so little.
        Some(AmountChoice::Amount(1..1_000_000)) | None => {
            Err("expected an amount of memory, such as 64Mi, or none, or auto")
        }
        Some(setting) => Ok(setting),
    }
}

fn image(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_graphic()) {
        return Err("expected an image reference, such as registry.example/reroll:1, in --image or REROLL_IMAGE");
    }
    Ok(text.to_owned())
}
