//! `reroll status`.

use std::process::ExitCode;

use super::cluster::{ClusterArgs, block_on, print};
use crate::commands::{
    cluster::{Answer, printable},
    status::{self, Query, Status, Target},
};

const AFTER_HELP: &str = "\
Examples:
  reroll status secret/tls               Show the workloads that watch this Secret
  reroll status -A -l team=shop          Show one team's workloads in every namespace

Exit codes:
  0  No workload is broken or failing
  1  A workload is broken (its sidecar, an annotation or a permission is wrong)
     or failing (its pods crash, cannot be created or do not become Ready)
  2  The workloads could not be read";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// Workloads such as deployment/app, or secret/NAME and configmap/NAME for those that watch it
    /// [default: every workload that uses reroll]
    #[arg(value_name = "KIND/NAME")]
    targets: Vec<Target>,
    /// Show only the workloads with these labels, such as team=shop,tier!=db
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The output format [default: text for up to three workloads, and table for more]
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Table,
    Json,
}

pub fn run(args: &Args) -> ExitCode {
    let query =
        Query { targets: args.targets.clone(), selector: args.selector.clone(), all_namespaces: args.all_namespaces };
    let is_well = look_and_print(args, &query);
    match is_well {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {}", printable(&error));
            ExitCode::from(2)
        }
    }
}

fn look_and_print(args: &Args, query: &Query) -> Answer<bool> {
    let status = block_on(status::status(&args.cluster.choice(), query))?;
    print_as(args.output, &status, &serde_json::json!(status))?;
    Ok(!status.needs_attention())
}

fn print_as(format: Option<Format>, status: &Status, json: &serde_json::Value) -> Answer<()> {
    for cause in &status.unlisted {
        eprintln!("warning: {}, so those workloads are not shown", printable(cause));
    }
    match format {
        Some(Format::Json) => print(&format!("{json:#}\n")),
        Some(Format::Table) => print(&status.to_table()),
        None if status.has_many_workloads() => {
            print(&status.to_table())?;
            eprintln!("For the details, name a workload or add -o text.");
            Ok(())
        }
        Some(Format::Text) | None => print(&status.to_text()),
    }
}
