//! The `reroll` binary. It has no library: its commands and annotations are the interface.

mod act;
mod api;
mod argocd;
mod backoff;
mod baseline;
mod cli;
mod clock;
mod decide;
mod inject;
mod last_change;
mod logging;
mod manifest;
mod notice;
mod objects;
mod observe;
mod plan;
mod policy;
mod sidecar;
mod snapshot;
mod source;
mod status;
mod yaml;

fn main() -> std::process::ExitCode {
    cli::main()
}
