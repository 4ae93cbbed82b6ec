//! Arguments in, exit code out.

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
}

pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Inject(args) => inject::run(args),
    }
}
