//! `reroll history`.

use std::process::ExitCode;

use serde_json::json;

use super::shared::{ClusterArgs, block_on, exit_code, print};
use crate::{
    commands::{
        cluster::Answer,
        history::{
            history, render,
            timeline::{TimelineQuery, timeline},
        },
        status::Target,
    },
    model::clock::Time,
    policy::duration,
    workload::WorkloadKind,
};

const NOTES: &str = "\
Examples:
  reroll history deployment/app --diff    One workload's revisions, and what changed in its pinned config
  reroll history -A --since 6h            All that restarted or reloaded, and for which keys
  reroll history secret/tls               All that this Secret has caused

Exit codes:
  0  The history was printed
  2  The workloads or their revisions could not be read";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct HistoryArgs {
    /// A workload such as deployment/app, or a source such as secret/tls [default: all in the namespace]
    #[arg(value_name = "KIND/NAME")]
    target: Option<Target>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Leave out what is older, such as 6h or 2030-01-31T22:00:00Z
    #[arg(long, value_parser = parse_since, value_name = "DURATION|TIME")]
    since: Option<Time>,
    /// Also show how the values of one workload's pinned ConfigMaps differ between its revisions
    #[arg(long, conflicts_with_all = ["since", "all_namespaces"])]
    diff: bool,
    /// The output format
    #[arg(short, long, visible_alias = "format", default_value = "text", value_name = "FORMAT", value_parser = ["text", "json"])]
    output: String,
}

fn parse_since(text: &str) -> Result<Time, &'static str> {
    let ago = duration::parse(text).ok().map(|duration| Time::now() - duration);
    ago.or(text.parse().ok().map(Time)).ok_or("write a duration such as 48h, or a time such as 2030-01-31T22:00:00Z")
}

pub fn run(args: &HistoryArgs) -> ExitCode {
    exit_code(block_on(read(args)).and_then(|text| print("report", &text)).map(|()| true))
}

async fn read(args: &HistoryArgs) -> Answer<String> {
    let (choice, &HistoryArgs { all_namespaces, since, .. }) = (args.cluster.choice(), args);
    let (json, text) = match &args.target {
        Some(Target::Workload(it)) if it.kind != WorkloadKind::CronJob && !all_namespaces && since.is_none() => {
            let history = history(&choice, it, args.diff).await?;
            (json!(history), render(&history))
        }
        _ if args.diff => return Err("--diff needs the name of a workload, such as deployment/app".into()),
        target => {
            let timeline = timeline(&choice, &TimelineQuery { target: target.clone(), all_namespaces, since }).await?;
            (json!(timeline), timeline.render())
        }
    };
    Ok(if args.output == "json" { format!("{json:#}\n") } else { text })
}
