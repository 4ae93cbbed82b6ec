//! `reroll inject`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use super::sidecar_flags::SidecarFlags;
use crate::{
    argocd::profile::PROFILES,
    commands::inject::{self, InjectOptions},
    manifest,
    policy::annotations::not_one_of,
};

const EXAMPLES: &str = "\
Reads manifests, and prints them with the sidecar, a Role and a RoleBinding added for each
annotated workload. It does not contact a cluster. You can run it again on its own output:
settings that you do not pass stay as they are.

Examples:
  reroll inject --image REF app.yaml | kubectl apply -f -
  kustomize build . | reroll inject --image REF --profile argocd
  reroll inject --remove injected.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Manifest files in YAML or JSON, or folders of them. With no file, or with "-", standard input is read
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    folders: super::folders::FolderFlags,
    /// Find Argo CD's workloads and annotate them. Use argocd for all of them, or name one, such as argocd-server
    #[arg(long, value_name = "NAME", value_parser = profile)]
    profile: Option<&'static str>,
    /// Add a ValidatingAdmissionPolicy that lets the sidecar change only reroll's annotations [default: on with --profile]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    admission_policy: Option<bool>,
    /// Remove everything that inject added
    #[arg(long)]
    remove: bool,
    #[command(flatten)]
    sidecar: SidecarFlags,
}

pub fn run(args: Args) -> ExitCode {
    let options = InjectOptions {
        profile: args.profile.filter(|_| !args.remove),
        admission_policy: args.admission_policy,
        sidecar: args.sidecar.into(),
        remove: args.remove,
    };
    let documents = manifest::read(&args.files, args.folders.recursive).map_err(|error| vec![error]);
    let outcome = match documents.and_then(|documents| inject::inject(&documents, &options)) {
        Ok(outcome) => outcome,
        Err(errors) => {
            report("error", &errors);
            return ExitCode::FAILURE;
        }
    };
    report("warning", &outcome.warnings);
    let mut stdout = io::stdout().lock();
    match stdout.write_all(outcome.text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            report("error", &[format!("cannot write the manifests: {error}")]);
            ExitCode::FAILURE
        }
        _ => ExitCode::SUCCESS,
    }
}

fn report(level: &str, messages: &[impl std::fmt::Display]) {
    for message in messages {
        // There is nowhere left to report a failure of stderr.
        let _ = writeln!(io::stderr(), "{level}: {message}");
    }
}

fn profile(text: &str) -> Result<&'static str, String> {
    let names = PROFILES.names();
    names.iter().copied().find(|name| name.eq_ignore_ascii_case(text)).ok_or_else(|| not_one_of(text, &names))
}
