//! `reroll check`.

use std::{path::PathBuf, process::ExitCode};

use super::shared::{FolderFlags, FormFlags, print};
use crate::commands::{
    check::{
        self, CheckInput,
        report::{github_failure, github_findings},
    },
    terminal::printable,
};

const FOUND_PROBLEMS: u8 = 1;
const COULD_NOT_READ: u8 = 2;

const EXAMPLES: &str = "\
Examples:
  reroll check argocd-cm.yaml
  kustomize build . | reroll check --strict -
  reroll check -R -o github manifests/

Exit codes:
  0  There are no errors
  1  There are errors, or there are warnings and you passed --strict
  2  The input is empty or could not be read, or the check could not start";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct CheckArgs {
    /// Exit with code 1 for warnings too, not only for errors
    #[arg(long)]
    strict: bool,
    /// How to print the findings
    #[arg(short, long, visible_alias = "format", value_name = "FORMAT", value_enum, default_value_t = CheckFormat::Text)]
    output: CheckFormat,
    /// Pass over empty files, templates and other files that are not manifests [default: on with several files]
    #[arg(long)]
    skip_unrelated: bool,
    #[command(flatten)]
    folders: FolderFlags,
    #[command(flatten)]
    form: FormFlags,
    /// Manifest files, values files of the argo-cd Helm chart, or folders of them. Use - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum CheckFormat {
    Text,
    Json,
    /// Annotations for GitHub Actions
    Github,
}

pub fn run(args: &CheckArgs) -> ExitCode {
    let input = CheckInput::read(&args.files, args.folders.recursive, args.skip_unrelated);
    let outcome = match input
        .map_err(check::Error::from)
        .and_then(|input| check::examine(&input, args.form.form(), &args.form.defaults()))
    {
        Ok(outcome) => outcome,
        Err(error) => {
            if args.output == CheckFormat::Github {
                // The same error goes to standard error next, so a failure here loses nothing.
                let _ = print("findings", &github_failure(&error));
            }
            return give_up(error);
        }
    };
    let text = match args.output {
        CheckFormat::Text => outcome.to_string(),
        CheckFormat::Json => format!("{:#}\n", outcome.to_json()),
        CheckFormat::Github => github_findings(&outcome),
    };
    match print("findings", &text) {
        Err(error) => give_up(error),
        Ok(()) if outcome.fails(args.strict) => ExitCode::from(FOUND_PROBLEMS),
        Ok(()) => ExitCode::SUCCESS,
    }
}

fn give_up(cause: impl std::fmt::Display) -> ExitCode {
    eprintln!("error: {}", printable(&cause.to_string()));
    ExitCode::from(COULD_NOT_READ)
}
