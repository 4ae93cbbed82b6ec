//! `reroll status`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use crate::commands::status::{self, Name, Query, Status, WorkloadArgument};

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
    /// The namespace to look in [default: the context's namespace]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<Name>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The kubeconfig context to use [default: the current context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file to use [default: the one that kubectl uses]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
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
            eprintln!("error: {}", status::printable(&error));
            ExitCode::from(2)
        }
    }
}

fn fetch_and_print(args: &Args) -> Result<Status, String> {
    let query = Query {
        workload: args.workload.clone(),
        namespace: args.namespace.clone(),
        all_namespaces: args.all_namespaces,
        context: args.context.clone(),
        kubeconfig: args.kubeconfig.clone(),
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let status = runtime.map_err(|error| format!("cannot start: {error}"))?.block_on(status::status(&query))?;
    for cause in &status.unlisted {
        eprintln!("warning: {cause}, so those workloads are not shown");
    }
    let output = match args.output {
        Format::Json => format!("{:#}\n", serde_json::json!(status)),
        Format::Text => status.to_text(),
    };
    match io::stdout().write_all(output.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot write the report: {error}")),
        _ => Ok(status),
    }
}
