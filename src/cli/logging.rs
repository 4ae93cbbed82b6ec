//! Log lines, as text or JSON.

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    #[default]
    Text,
    Json,
}

/// Sends log lines to standard error from now on.
pub fn start(format: LogFormat, level: LevelFilter) {
    // Only reroll's own lines: libraries may log bodies, and a body may be a Secret.
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("reroll", level));
    let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
    let _ = match format {
        LogFormat::Text => ours.with(lines).try_init(),
        LogFormat::Json => ours.with(lines.json().flatten_event(true)).try_init(),
    };
    // Log only where a panic happened. Its message may quote the value that caused it, which may be a Secret.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!("panicked at {}", panic.location().map(ToString::to_string).unwrap_or_default());
    }));
}
