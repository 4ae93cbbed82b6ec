//! `reroll restart`.

use std::{num::NonZeroUsize, process::ExitCode, time::Duration};

use super::shared::{ScopeArgs, block_on, exit_code, print};
use crate::{
    commands::{
        restart::{RestartOptions, restart},
        status::Target,
        terminal::printable,
    },
    policy::duration,
};

const NOTES: &str = "\
It goes past a suspension, a window, a back-off or a rollback. It acts with your own rights.

Examples:
  reroll restart deployment/app --wait
  reroll restart --stale -A --dry-run

Exit codes:
  0  Each restart has begun. With --wait or --stale: each has ended well
  1  A workload was refused or has failed
  2  The workloads could not be read";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct RestartArgs {
    /// Workloads such as deployment/app, or secret/NAME and configmap/NAME for those that watch it
    #[arg(value_name = "KIND/NAME", required_unless_present = "stale")]
    targets: Vec<Target>,
    /// Restart only the workloads that are stale or unknown, wait for each, and stop at the first failure
    #[arg(long)]
    stale: bool,
    /// Restart only the workloads with these labels
    #[arg(short = 'l', long, value_name = "LABELS")]
    selector: Option<String>,
    #[command(flatten)]
    scope: ScopeArgs,
    /// Restart even if the config is known to be invalid, or a source is missing
    #[arg(long)]
    force: bool,
    /// Only print what would be restarted
    #[arg(long)]
    dry_run: bool,
    /// Wait until every pod has the live config and is Ready
    #[arg(long)]
    wait: bool,
    /// How many workloads may restart at once, when it waits for them
    #[arg(long, default_value = "3", value_name = "COUNT")]
    max_rollouts: NonZeroUsize,
    /// How long to wait for each workload, or for each pod that is evicted
    #[arg(long, default_value = "10m", value_parser = duration::parse, value_name = "DURATION")]
    timeout: Duration,
}

pub fn run(args: &RestartArgs) -> ExitCode {
    let &RestartArgs { stale, force, dry_run, wait, timeout, .. } = args;
    let options = RestartOptions { stale, force, dry_run, wait, at_once: args.max_rollouts.get(), timeout };
    // A restart that has begun goes on even if nobody reads about it.
    let say = |line: &str| drop(print("report", &(printable(line) + "\n")));
    let query = args.scope.query(&args.targets, args.selector.as_ref());
    exit_code(block_on(restart(&args.scope.cluster.choice(), &query, &options, &say)).map(|problems| {
        for problem in &problems {
            eprintln!("error: {}", printable(problem));
        }
        problems.is_empty()
    }))
}
