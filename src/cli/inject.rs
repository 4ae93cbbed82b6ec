//! `reroll inject`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use crate::{
    argocd::profile::PROFILES,
    commands::inject::{self, Form, InjectOptions},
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
    /// Manifest files in YAML or JSON. With no file, or with "-", standard input is read
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The sidecar's image [default: keep the current one, or reroll:dev]
    #[arg(long, value_name = "REF", value_parser = image)]
    image: Option<String>,
    /// Find Argo CD's workloads and annotate them. Use argocd for all of them, or name one, such as argocd-server
    #[arg(long, value_name = "NAME", value_parser = profile)]
    profile: Option<&'static str>,
    /// Add a ValidatingAdmissionPolicy that lets the sidecar change only reroll's annotations [default: on with --profile]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    admission_policy: Option<bool>,
    /// How the sidecar is added to the pod [default: keep the current form, or native]
    #[arg(long, value_name = "FORM")]
    sidecar: Option<Form>,
    /// The port for /metrics and /healthz. 0 turns them off [default: keep the current port, or 9736]
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,
    /// The sidecar's log format
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
    /// The sidecar's log level
    #[arg(long, value_name = "LEVEL", value_parser = ["error", "warn", "info", "debug", "trace"])]
    log_level: Option<String>,
    /// Remove everything that inject added
    #[arg(long)]
    remove: bool,
}

pub fn run(args: Args) -> ExitCode {
    let options = InjectOptions {
        image: args.image,
        profile: args.profile.filter(|_| !args.remove),
        form: args.sidecar,
        admission_policy: args.admission_policy,
        metrics_port: args.metrics_port,
        log_format: args.log_format,
        log_level: args.log_level,
        remove: args.remove,
    };
    let documents = manifest::read(&args.files).map_err(|error| vec![error]);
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

fn image(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_graphic()) {
        return Err("expected an image reference, such as registry.example/reroll:1");
    }
    Ok(text.to_owned())
}

fn profile(text: &str) -> Result<&'static str, String> {
    let names = PROFILES.names();
    names.iter().copied().find(|name| name.eq_ignore_ascii_case(text)).ok_or_else(|| not_one_of(text, &names))
}
