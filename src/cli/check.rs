//! `reroll check`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use crate::{commands::check, manifest};

const FOUND_PROBLEMS: u8 = 1;
const COULD_NOT_READ: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  reroll check argocd-cm.yaml
  kustomize build . | reroll check --strict -

Exit codes:
  0  There are no errors
  1  There are errors, or there are warnings and you passed --strict
  2  The input is empty or could not be read, or the check could not start";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Exit with code 1 for warnings too, not only for errors
    #[arg(long)]
    strict: bool,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Manifest files, values files of the argo-cd Helm chart, or folders of them. Use - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> ExitCode {
    let documents = manifest::expand_folders(&args.files).and_then(|files| manifest::read(&files));
    let outcome = match documents.map_err(check::Error::from).and_then(|documents| check::examine(&documents)) {
        Ok(outcome) => outcome,
        Err(error) => return give_up(error),
    };
    let text = match args.format {
        Format::Text => outcome.to_string(),
        Format::Json => format!("{:#}\n", outcome.to_json()),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            give_up(format!("cannot write the findings: {error}"))
        }
        _ if outcome.fails(args.strict) => ExitCode::from(FOUND_PROBLEMS),
        _ => ExitCode::SUCCESS,
    }
}

fn give_up(cause: impl std::fmt::Display) -> ExitCode {
    eprintln!("reroll: {cause}");
    ExitCode::from(COULD_NOT_READ)
}
