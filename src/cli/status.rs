//! `reroll status`.

use std::{process::ExitCode, time::Duration};

use super::shared::{ScopeArgs, block_on, exit_code, print};
use crate::commands::terminal::printable;
use crate::{
    commands::{
        cluster::Answer,
        status::{
            self, Query, StatusOutput, Target,
            wait::{self, WaitResult, Waited},
        },
    },
    policy::duration,
};

const AFTER_HELP: &str = "\
Examples:
  reroll status deployment/app --wait    Return once the latest edit is live in every pod
  reroll status secret/tls               Show the workloads that watch this Secret
  reroll status -A -l team=shop          Show one team's workloads in every namespace

Exit codes:
  0  No workload is broken or failing. With --wait: every pod has the live config and is Ready
  1  A workload is broken (its sidecar, an annotation or a permission is wrong)
     or failing (its pods crash, cannot be created or do not become Ready).
     With --wait: also if the change is held for good, cannot be checked, or is not live in time
  2  The workloads could not be read";

#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct StatusArgs {
    /// Workloads such as deployment/app, or secret/NAME and configmap/NAME for those that watch it
    /// [default: every workload that uses reroll]
    #[arg(value_name = "KIND/NAME")]
    targets: Vec<Target>,
    /// Show only the workloads with these labels, such as team=shop,tier!=db
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Wait until every pod has the live config and is Ready, or until waiting cannot help
    #[arg(long)]
    wait: bool,
    /// How long to wait at most
    #[arg(long, requires = "wait", default_value = "5m", value_parser = duration::parse, value_name = "DURATION")]
    timeout: Duration,
    /// The output format [default: text for up to three workloads, and table for more]
    #[arg(short, long, visible_alias = "format", value_name = "FORMAT")]
    output: Option<StatusFormat>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StatusFormat {
    Text,
    Table,
    Json,
}

pub fn run(args: &StatusArgs) -> ExitCode {
    let query = args.scope.query(&args.targets, args.selector.as_ref());
    exit_code(if args.wait { wait_and_print(args, &query) } else { look_and_print(args, &query) })
}

fn look_and_print(args: &StatusArgs, query: &Query) -> Answer<bool> {
    let status = block_on(status::status(&args.scope.cluster.choice(), query))?;
    print_as(args.output, &status, &serde_json::json!(status))?;
    Ok(!status.needs_attention())
}

fn wait_and_print(args: &StatusArgs, query: &Query) -> Answer<bool> {
    let waited = block_on(wait::wait(&args.scope.cluster.choice(), query, args.timeout))?;
    print_as(args.output, &waited.status, &serde_json::json!(waited))?;
    let Waited { wait, .. } = waited;
    let prefix = if wait.result == WaitResult::TimedOut { "timed out: " } else { "" };
    for obstacle in &wait.obstacles {
        eprintln!("error: {prefix}{}", printable(&obstacle.to_string()));
    }
    Ok(wait.result == WaitResult::Live)
}

fn print_as(format: Option<StatusFormat>, status: &StatusOutput, json: &serde_json::Value) -> Answer<()> {
    for cause in &status.unlisted {
        eprintln!("warning: {}, so those workloads are not shown", printable(cause));
    }
    match format {
        Some(StatusFormat::Json) => print("report", &format!("{json:#}\n")),
        Some(StatusFormat::Table) => print("report", &status.to_table()),
        None if status.has_many_workloads() => {
            print("report", &status.to_table())?;
            eprintln!("For the details, name a workload or add -o text.");
            Ok(())
        }
        Some(StatusFormat::Text) | None => print("report", &status.to_text()),
    }
}
