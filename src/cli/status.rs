//! `reroll status`.

use std::process::ExitCode;

use super::cluster::{ClusterArgs, block_on, print};
use crate::commands::{
    cluster::{WorkloadArgument, printable},
    status::{self, Query, Status},
};

const EXIT_CODES: &str = "\
Exit codes:
  0  No workload is broken or failing
  1  A workload is broken (its sidecar, an annotation or a permission is wrong)
     or failing (its pods crash, cannot be created or do not become Ready)
  2  The workloads could not be read";

#[derive(clap::Args)]
#[command(after_help = EXIT_CODES)]
pub struct Args {
    /// Show one workload, such as deployment/app [default: every workload that uses reroll]
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    workload: Option<WorkloadArgument>,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The output format
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> ExitCode {
    match fetch_and_print(args) {
        Ok(status) if status.needs_attention() => ExitCode::from(1),
        Ok(_) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", printable(&error));
            ExitCode::from(2)
        }
    }
}

fn fetch_and_print(args: &Args) -> Result<Status, String> {
    let query = Query { workload: args.workload.clone(), all_namespaces: args.all_namespaces };
    let status = block_on(status::status(&args.cluster.choice(), &query))?;
    for cause in &status.unlisted {
        eprintln!("warning: {cause}, so those workloads are not shown");
    }
    let output = match args.output {
        Format::Json => format!("{:#}\n", serde_json::json!(status)),
        Format::Text => status.to_text(),
    };
    print(&output)?;
    Ok(status)
}
