//! `reroll plan`.

use std::{
    error::Error,
    path::{Path, PathBuf},
    process::ExitCode,
};

use super::shared::{FolderFlags, FormFlags, print};
use crate::{
    commands::{
        plan::{self, ChangePlan, PlannedEffect},
        terminal::printable,
    },
    manifest::{self, Document},
    model::clock::Time,
};

const FAILED_ON_AN_OUTCOME: u8 = 1;
const COULD_NOT_READ: u8 = 2;

const EXAMPLE: &str = "\
Examples:
  reroll plan <(kustomize build main) <(kustomize build branch)
  reroll plan -R -o markdown --fail-on held main/ branch/
  reroll plan /dev/null new-app.yaml

Exit codes:
  0  The plan was printed
  1  The plan was printed, and a workload has an outcome that --fail-on names
  2  An input could not be read, or both are empty";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct PlanArgs {
    /// The rendered manifests that are running now, as a file or a folder. Use - for standard input
    old: PathBuf,
    /// The rendered manifests that would replace them, as a file or a folder. Use - for standard input
    new: PathBuf,
    /// How to print the plan
    #[arg(short, long, visible_alias = "format", value_name = "FORMAT", value_enum, default_value_t = PlanFormat::Text)]
    output: PlanFormat,
    /// Exit with code 1 if a workload has one of these outcomes. Separate them with commas
    #[arg(long, value_name = "OUTCOME", value_enum, value_delimiter = ',')]
    fail_on: Vec<PlannedEffect>,
    #[command(flatten)]
    folders: FolderFlags,
    #[command(flatten)]
    form: FormFlags,
    /// When you would apply the change, such as 2030-01-31T22:00:00Z. It matters only for reroll/window [default: now]
    #[arg(long, value_name = "TIME")]
    at: Option<jiff::Timestamp>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PlanFormat {
    Text,
    Json,
    /// A comment for a pull request
    Markdown,
}

pub fn run(args: &PlanArgs) -> ExitCode {
    let printed = make(args).and_then(|plan| print_plan(&plan, args.output).map(|()| plan));
    let plan = match printed {
        Ok(plan) => plan,
        Err(error) => {
            eprintln!("error: {}", printable(&error.to_string()));
            return ExitCode::from(COULD_NOT_READ);
        }
    };
    if let Some(side) = plan.empty {
        eprintln!("warning: {side}");
    }
    let Some(entry) = plan.workloads.iter().find(|entry| args.fail_on.iter().any(|it| entry.has(*it))) else {
        return ExitCode::SUCCESS;
    };
    eprintln!("error: {} has an outcome that --fail-on names", printable(&entry.workload));
    ExitCode::from(FAILED_ON_AN_OUTCOME)
}

fn make(args: &PlanArgs) -> Result<ChangePlan, Box<dyn Error>> {
    if args.old == Path::new("-") && args.new == args.old {
        return Err("only one of OLD and NEW can be standard input".into());
    }
    let (old, new) = (read(&args.old, "OLD", &args.folders)?, read(&args.new, "NEW", &args.folders)?);
    if old.is_empty() && new.is_empty() {
        return Err("neither OLD nor NEW holds manifests; if commands made them, see whether those failed".into());
    }
    Ok(plan::plan(&old, &new, args.form.form(), &args.form.defaults(), args.at.map_or_else(Time::now, Time))?)
}

fn print_plan(plan: &ChangePlan, format: PlanFormat) -> Result<(), Box<dyn Error>> {
    let text = match format {
        PlanFormat::Text => plan.to_string(),
        PlanFormat::Json => serde_json::to_string_pretty(plan)? + "\n",
        PlanFormat::Markdown => plan::to_markdown(plan),
    };
    Ok(print("plan", &text)?)
}

/// No documents for an empty side. Other YAML, such as a values file or an error message, must not pass for one.
fn read(path: &Path, which: &str, folders: &FolderFlags) -> Result<Vec<Document>, Box<dyn Error>> {
    let documents = match manifest::read(&[path], folders.recursive) {
        Err(manifest::Error::EmptyFolder { .. }) => Vec::new(),
        read => read?,
    };
    if manifest::objects(&documents).next().is_none() {
        return Ok(Vec::new());
    }
    if manifest::objects(&documents).all(|object| object.kind.is_empty()) {
        return Err(format!("{which} ({}) holds no manifests; pass the output of a render", path.display()).into());
    }
    Ok(documents)
}
