//! `reroll plan`.

use std::{
    error::Error,
    io::{self, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use crate::{
    commands::plan,
    manifest::{self, Document},
    model::clock::Time,
};

const COULD_NOT_READ: u8 = 2;

const EXAMPLE: &str = "\
Example:
  reroll plan <(kustomize build main) <(kustomize build branch)

Exit codes:
  0  The plan was printed, whatever it says
  2  An input is empty or could not be read";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    /// The rendered manifests that are running now. Use - for standard input
    old: PathBuf,
    /// The rendered manifests that would replace them. Use - for standard input
    new: PathBuf,
    /// How to print the plan
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// When you would apply the change, such as 2030-01-31T22:00:00Z. It matters only for reroll/window [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<jiff::Timestamp>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn run(args: &Args) -> ExitCode {
    match print(args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(COULD_NOT_READ)
        }
    }
}

fn print(args: &Args) -> Result<(), Box<dyn Error>> {
    if args.old == Path::new("-") && args.new == args.old {
        return Err("only one of OLD and NEW can be standard input".into());
    }
    let plan = plan::plan(&read(&args.old, "OLD")?, &read(&args.new, "NEW")?, args.at.map_or_else(Time::now, Time))?;
    let text = match args.format {
        Format::Text => plan.to_string(),
        Format::Json => serde_json::to_string_pretty(&plan)? + "\n",
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(format!("cannot write the plan: {error}").into())
        }
        _ => Ok(()),
    }
}

/// A render that failed leaves nothing, which must not read as "everything is removed".
fn read(path: &Path, which: &str) -> Result<Vec<Document>, Box<dyn Error>> {
    let documents = manifest::read(&[path])?;
    if !manifest::objects(&documents).any(|object| !object.kind.is_empty()) {
        return Err(format!("{which} ({}) holds no manifests; pass the output of a render", path.display()).into());
    }
    Ok(documents)
}
