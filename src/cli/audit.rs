//! `reroll audit`.

use std::process::ExitCode;

use super::shared::{ClusterArgs, block_on, exit_code, print};
use crate::commands::audit::audit;

const NOTES: &str = "\
It needs nothing installed, and only reads. Of a ConfigMap or Secret it asks only for the metadata.

Exit codes:
  0  The audit was printed
  2  No workload could be read";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct AuditArgs {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The output format
    #[arg(short, long, default_value = "table", value_name = "FORMAT", value_parser = ["table", "json"])]
    output: String,
}

pub fn run(args: &AuditArgs) -> ExitCode {
    let printed = block_on(audit(&args.cluster.choice(), args.all_namespaces)).and_then(|audit| {
        print(
            "audit",
            &if args.output == "json" { format!("{:#}\n", serde_json::json!(audit)) } else { audit.render() },
        )
    });
    exit_code(printed.map(|()| true))
}
