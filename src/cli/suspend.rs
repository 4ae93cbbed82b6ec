//! `reroll suspend` and `reroll resume`.

use std::{process::ExitCode, time::Duration};

use super::shared::{ScopeArgs, block_on, exit_code, print};
use crate::{
    commands::{
        cluster::{Answer, WorkloadArgument},
        suspend::{self, Request, Terms},
        terminal::printable,
    },
    model::clock::Time,
    policy::duration,
};

const NOTES: &str = "\
Examples:
  reroll suspend deployment/app
  reroll suspend -n shop --for 2h --reason 'incident 42'
  reroll resume -A

Exit codes:
  0  It is in force
  1  It was written, but a sidecar is not held or the controller has not confirmed it
  2  It could not be written";

#[derive(clap::Args)]
#[command(after_help = NOTES)]
pub struct ResumeArgs {
    /// Workloads such as deployment/app. With none, the namespace given with -n, or the cluster with -A
    #[arg(value_name = "KIND/NAME", required_unless_present_any = ["namespace", "all_namespaces"])]
    workloads: Vec<WorkloadArgument>,
    #[command(flatten)]
    scope: ScopeArgs,
}

#[derive(clap::Args)]
pub struct SuspendArgs {
    #[command(flatten)]
    subject: ResumeArgs,
    /// Why. reroll status and the Events show it
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Resume by itself after this long, such as 2h
    #[arg(long = "for", value_parser = duration::parse, value_name = "DURATION")]
    length: Option<Duration>,
    /// Resume by itself at this time, such as 2030-01-31T22:00:00Z
    #[arg(long, conflicts_with = "length", value_name = "TIME")]
    until: Option<jiff::Timestamp>,
}

pub fn suspend(args: &SuspendArgs) -> ExitCode {
    let until = args.until.map(Time).or(args.length.map(|length| Time::now() + length)).map(Time::whole_second);
    exit_code(match until.filter(|until| *until <= Time::now()) {
        Some(until) => Err(format!("{until} has passed, so that would hold nothing")),
        None => set(&args.subject, Some(Terms { until, reason: args.reason.clone() })),
    })
}

pub fn resume(args: &ResumeArgs) -> ExitCode {
    exit_code(set(args, None))
}

fn set(ResumeArgs { workloads, scope }: &ResumeArgs, terms: Option<Terms>) -> Answer<bool> {
    let choice = scope.cluster.choice();
    if scope.all_namespaces && choice.namespace.is_some() {
        return Err("-n is for one namespace, and -A for the whole cluster; give one or the other".into());
    }
    let (workloads, controller_namespace) = (workloads.clone(), scope.controller_namespace.clone());
    let request = Request { workloads, all_namespaces: scope.all_namespaces, controller_namespace, terms };
    let outcome = block_on(suspend::set(&choice, &request))?;
    print("report", &outcome.done.iter().map(|line| printable(line) + "\n").collect::<String>())?;
    for shortfall in &outcome.shortfalls {
        eprintln!("warning: {}", printable(shortfall));
    }
    Ok(outcome.shortfalls.is_empty())
}
