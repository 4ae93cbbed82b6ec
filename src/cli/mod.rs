//! Arguments in, exit code out.

mod check;
mod inject;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Add the sidecar and its rights to annotated workloads
    Inject(inject::Args),
    /// Lint argocd-cm and reroll's annotations
    Check(check::Args),
    #[command(name = crate::argocd::worker::SUBCOMMAND, hide = true)]
    LintWorker,
}

pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Inject(args) => inject::run(args),
        Command::Check(args) => check::run(&args),
        Command::LintWorker => crate::argocd::worker::serve(),
    }
}
