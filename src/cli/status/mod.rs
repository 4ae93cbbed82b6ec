//! `reroll status`.

pub mod plugin;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::json;

use crate::{
    commands::status::{
        gather::{Gathered, gather},
        report::{Report, State, report},
        scope::{Name, Named, Scope},
        text,
    },
    k8s::client::Api,
    model::clock::Time,
};

#[derive(clap::Args)]
#[command(after_help = "Exits with 0, with 1 if a workload is broken, or with 2 if the cluster could not be read.")]
pub struct Args {
    /// One workload, such as deployment/app [default: all that are annotated]
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    workload: Option<Named>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<Name>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The kubeconfig's context [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig [default: as for kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How the report is written
    #[arg(short, long, default_value = "text", value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> ExitCode {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let asked =
        runtime.map_err(|error| format!("cannot start: {error}")).and_then(|runtime| runtime.block_on(ask(args)));
    asked.and_then(|(scope, gathered)| print(&scope, gathered, args.output)).unwrap_or_else(|error| {
        eprintln!("error: {}", text::printable(&error));
        ExitCode::from(2)
    })
}

async fn ask(args: &Args) -> Result<(Scope, Gathered), String> {
    let config = load_config(args).await.map_err(|error| {
        format!("cannot use the kubeconfig: {error}. Name one with --kubeconfig, and its context with --context")
    })?;
    let namespace = || match &args.namespace {
        Some(namespace) => Ok(namespace.clone()),
        None => (config.default_namespace.parse::<Name>())
            .map_err(|error| format!("the context's namespace is wrong: {error}. Mend it, or give -n")),
    };
    let scope = match &args.workload {
        _ if args.all_namespaces => Scope::Cluster,
        Some(workload) => Scope::One(namespace()?, workload.clone()),
        None => Scope::Namespace(namespace()?),
    };
    let api = Api::new(config, None).map_err(|error| format!("cannot use the kubeconfig's credentials: {error}"))?;
    let gathered = gather(&api, &scope).await?;
    Ok((scope, gathered))
}

async fn load_config(args: &Args) -> Result<kube::Config, Box<dyn std::error::Error>> {
    let file = match (&args.kubeconfig, &args.context) {
        (Some(path), _) => Kubeconfig::read_from(path)?,
        (None, Some(_)) => Kubeconfig::read()?,
        // Like kubectl, this falls back on a pod's own token.
        (None, None) => return Ok(kube::Config::infer().await?),
    };
    let options = KubeConfigOptions { context: args.context.clone(), ..KubeConfigOptions::default() };
    Ok(kube::Config::from_custom_kubeconfig(file, &options).await?)
}

fn print(scope: &Scope, Gathered { workloads, unlisted }: Gathered, format: Format) -> Result<ExitCode, String> {
    let now = Time::now();
    let reports: Vec<Report> = workloads.into_iter().map(|facts| report(facts, now)).collect();
    for cause in &unlisted {
        eprintln!("warning: {cause}, so those are left out");
    }
    let output = match format {
        Format::Json => format!("{:#}\n", json!({"workloads": reports, "unlisted": unlisted})),
        Format::Text if reports.is_empty() => format!("Found no workload with reroll's annotations in {scope}.\n"),
        Format::Text => reports.iter().map(text::render).collect::<Vec<_>>().join("\n"),
    };
    match io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot write the report: {error}")),
        _ => Ok(ExitCode::from(u8::from(reports.iter().any(|report| report.state == State::Broken)))),
    }
}
