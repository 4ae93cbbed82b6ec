//! The `reroll` binary. It has no library: its commands and annotations are the interface.

mod argocd;
mod cli;
mod commands;
mod controller;
mod decide;
mod k8s;
mod manifest;
mod model;
mod policy;
mod runtime;
mod sidecar;
mod workload;
mod yaml;

fn main() -> std::process::ExitCode {
    cli::main()
}
