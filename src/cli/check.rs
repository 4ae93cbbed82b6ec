//! `reroll check`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use crate::{commands::check::examine, manifest, model::finding::Severity};

const FOUND_PROBLEMS: u8 = 1;
const COULD_NOT_READ: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// Fail on warnings too
    #[arg(long)]
    strict: bool,
    /// How to print the findings
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// Manifests, or values of the argo-cd Helm chart; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> ExitCode {
    let documents = match manifest::read(&args.files) {
        Ok(documents) => documents,
        Err(error) => return give_up(error),
    };
    // What a failed `helm template |` leaves behind.
    if documents.iter().all(|document| document.value.is_null()) {
        return give_up("the input holds no manifests; if a command made it, see whether that failed");
    }
    if let Some(error) = manifest::objects(&documents).find_map(|object| object.check_kind().err()) {
        return give_up(error);
    }
    let outcome = examine(&documents);
    let text = match args.format {
        Format::Text => outcome.to_string(),
        Format::Json => format!("{:#}\n", outcome.to_json()),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            give_up(format!("cannot write the findings: {error}"))
        }
        _ if outcome.count(Severity::Error) > 0 => ExitCode::from(FOUND_PROBLEMS),
        _ if args.strict && outcome.count(Severity::Warning) > 0 => ExitCode::from(FOUND_PROBLEMS),
        _ => ExitCode::SUCCESS,
    }
}

fn give_up(cause: impl std::fmt::Display) -> ExitCode {
    eprintln!("reroll: {cause}");
    ExitCode::from(COULD_NOT_READ)
}
