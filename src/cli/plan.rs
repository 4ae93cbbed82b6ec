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

#[derive(clap::Args)]
pub struct Args {
    /// The rendered manifests that are running; - is standard input
    old: PathBuf,
    /// The rendered manifests that would replace them; - is standard input
    new: PathBuf,
    /// How to print the plan
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// When they would be applied, for reroll/window, such as 2030-01-31T22:00:00Z [default: now]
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
