//! `reroll check`: the sidecar's own checks, ahead of time.

mod chart;
mod config_map;
mod diagnostic;
mod workload;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use self::diagnostic::{Diagnostic, Outcome};
use crate::{
    argocd::lint::Severity,
    manifest::{self, Document},
};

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

fn examine(documents: &[Document]) -> Outcome {
    let mut outcome = Outcome::default();
    for object in manifest::objects(documents) {
        let as_config = config_map::check(&object).or_else(|| chart::check(&object));
        let as_workload = workload::check(&object);
        outcome.configs += usize::from(as_config.is_some());
        outcome.workloads += usize::from(as_workload.is_some());
        let mut found: Vec<Diagnostic> = [as_config, as_workload].into_iter().flatten().flatten().collect();
        found.extend(config_map::misnamed(&object));
        found.extend(run_together(&object));
        found.sort_by_key(|diagnostic| diagnostic.line);
        outcome.diagnostics.extend(found);
    }
    if outcome.configs + outcome.workloads == 0
        && let Some(first) = documents.first()
    {
        outcome.diagnostics.push(Diagnostic {
            file: first.file.clone(),
            line: 1,
            severity: Severity::Warning,
            object: None,
            key: None,
            cause: "found no argocd-cm, no configs.cm and no annotated workload in the input".to_owned(),
            effect: "nothing was checked".to_owned(),
            fix: "pass rendered manifests, or the values of the argo-cd chart".to_owned(),
        });
    }
    outcome
}

/// `cat a.yaml b.yaml` makes one mapping of two objects, and the first would go unchecked with no word.
fn run_together(object: &manifest::Object<'_>) -> Option<Diagnostic> {
    object.node.entries().iter().find(|entry| &*entry.key == "kind")?.replaces?;
    Some(Diagnostic::at(object, &["kind"], Severity::Warning).saying(
        "the key is given twice",
        "kubectl and reroll see only the last of the objects that run together here",
        "put a --- line between them",
    ))
}
