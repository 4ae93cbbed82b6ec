//! What the commands that read a live cluster share: kubectl's flags, and the way to run and print.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use crate::commands::cluster::{Answer, ClusterChoice, Name};

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The namespace to look in [default: the context's namespace]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<Name>,
    /// The kubeconfig context to use [default: the current context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file to use [default: the one that kubectl uses]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl ClusterArgs {
    pub fn choice(&self) -> ClusterChoice {
        ClusterChoice {
            namespace: self.namespace.clone(),
            context: self.context.clone(),
            kubeconfig: self.kubeconfig.clone(),
        }
    }
}

/// Runs a command's requests to their end.
pub fn block_on<T>(command: impl Future<Output = Answer<T>>) -> Answer<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| format!("cannot start: {error}"))?.block_on(command)
}

/// Writes to standard output. A reader that stops early, such as `head`, is no error.
pub fn print(report: &str) -> Answer<()> {
    match io::stdout().write_all(report.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot write the report: {error}")),
        _ => Ok(()),
    }
}
