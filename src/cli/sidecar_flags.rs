//! The flags of `reroll inject` that shape the sidecar's container.

use crate::commands::inject::choices::{Form, SidecarChoices};

#[derive(clap::Args)]
#[command(next_help_heading = "The sidecar")]
pub struct SidecarFlags {
    /// The sidecar's image [default: keep the current one, or reroll:dev]
    #[arg(long, value_name = "REF", value_parser = image)]
    image: Option<String>,
    /// How the sidecar is added to the pod [default: keep the current form, or native]
    #[arg(long, value_name = "FORM")]
    sidecar: Option<Form>,
    /// The port for /metrics and /healthz. 0 turns them off [default: keep the current port, or 9736]
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,
    /// The sidecar's log format
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
    /// The sidecar's log level
    #[arg(long, value_name = "LEVEL", value_parser = ["error", "warn", "info", "debug", "trace"])]
    log_level: Option<String>,
}

impl From<SidecarFlags> for SidecarChoices {
    fn from(flags: SidecarFlags) -> Self {
        Self {
            image: flags.image,
            form: flags.sidecar,
            metrics_port: flags.metrics_port,
            log_format: flags.log_format,
            log_level: flags.log_level,
        }
    }
}

fn image(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_graphic()) {
        return Err("expected an image reference, such as registry.example/reroll:1");
    }
    Ok(text.to_owned())
}
