//! `reroll history`.

use std::process::ExitCode;

use super::shared::{ClusterArgs, block_on, print};
use crate::commands::{
    cluster::{WorkloadArgument, printable},
    history::{history, render},
};

const NOTES: &str = "\
Reloads in place leave no revision, so they are not listed.

Exit codes:
  0  The history was printed
  2  The workload or its revisions could not be read";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct HistoryArgs {
    /// A Deployment, StatefulSet or DaemonSet, such as deployment/app
    #[arg(value_name = "KIND/NAME")]
    workload: WorkloadArgument,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Also show how the values of pinned ConfigMaps differ between the revisions
    #[arg(long)]
    diff: bool,
    /// The output format
    #[arg(short, long, visible_alias = "format", default_value = "text", value_name = "FORMAT", value_parser = ["text", "json"])]
    output: String,
}

pub fn run(args: &HistoryArgs) -> ExitCode {
    let printed = block_on(history(&args.cluster.choice(), &args.workload, args.diff)).and_then(|history| {
        print(
            "report",
            &if args.output == "json" { format!("{:#}\n", serde_json::json!(history)) } else { render(&history) },
        )
    });
    if let Err(error) = printed {
        eprintln!("error: {}", printable(&error));
        return ExitCode::from(2);
    }
    ExitCode::SUCCESS
}
