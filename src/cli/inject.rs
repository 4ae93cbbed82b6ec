//! `reroll inject`.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use clap::{Arg, ArgGroup, Args as _, Command, FromArgMatches};

use super::shared::{FolderFlags, print};
use crate::{
    argocd::profile::PROFILES,
    commands::inject::{
        self, Injected,
        options::{AccountChoice, AdmissionPolicy, InjectFormat, InjectOptions, RunAs, SidecarChoices, SidecarForm},
        output::{FunctionSetting, ResourceList},
        quantity::{AmountChoice, ResourceField, ResourceName},
        selection::{LabelSelector, Selection, WorkloadPattern},
    },
    manifest::{self, Document},
    model::source::is_namespace_name,
    policy::annotations::{self, not_one_of},
};

const EXAMPLES: &str = "\
Reads manifests, and prints them with the sidecar and its permissions added for each annotated
workload. It does not contact a cluster. You can run it again on its own output: settings that
you do not pass stay as they are. Given a ResourceList, it acts as a kustomize function.

The output has an admission policy and a ClusterRole. If you may not create those, have an
administrator apply manifests/admission-policy, and pass --admission-policy=external.

Examples:
  reroll inject --image REF app.yaml | kubectl apply -f -
  kustomize build . | reroll inject --image REF --profile argocd
  reroll inject --image REF --workload deployment/app --annotate reroll/debounce=30s app.yaml
  reroll inject --image REF -o patches app.yaml
  reroll inject --remove injected.yaml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("selection").multiple(true))]
pub struct InjectArgs {
    /// Manifest files in YAML or JSON, or folders of them. With no file, or with "-", standard input is read
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    folders: FolderFlags,
    /// Find Argo CD's workloads and annotate them. Use argocd for all of them, or name one, such as argocd-server
    #[arg(long, value_name = "NAME", value_parser = profile)]
    profile: Option<&'static str>,
    /// Annotate this workload, so that it gets the sidecar. The name may have * and ?. Can be repeated
    #[arg(long, value_name = "[KIND/]NAME", group = "selection")]
    workload: Vec<WorkloadPattern>,
    /// Annotate the Deployments, StatefulSets and DaemonSets that have these labels. Can be repeated
    #[arg(short = 'l', long, value_name = "LABELS", group = "selection")]
    selector: Vec<LabelSelector>,
    /// A setting for the selected workloads. Can be repeated [default: reroll/auto=true, unless they name what to watch]
    #[arg(long, value_name = "NAME=VALUE", value_parser = annotation, requires = "selection", conflicts_with = "remove")]
    annotate: Vec<(String, String)>,
    /// Use a ValidatingAdmissionPolicy that lets the sidecar change only reroll's annotations [default: true]
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    admission_policy: Option<AdmissionPolicy>,
    /// Which service account gets the sidecar's permissions [default: auto]
    #[arg(long, value_name = "MODE")]
    service_account: Option<AccountChoice>,
    /// Where you will install the workloads that name no namespace. It keeps the names of cluster-wide objects apart
    #[arg(short, long, value_name = "NAME", value_parser = namespace, overrides_with = "namespace")]
    namespace: Option<String>,
    /// Remove everything that inject added. With --workload or --selector, only from those workloads
    #[arg(long)]
    remove: bool,
    /// What to print [default: all manifests, in the format of the input]
    #[arg(short, long, value_name = "FORMAT", alias = "format")]
    output: Option<InjectFormat>,
    /// Fit the sidecar to the LimitRanges in this file, as well as to those in the input. They are not printed
    #[arg(long, value_name = "FILE")]
    limit_ranges: Vec<PathBuf>,
    #[command(flatten)]
    sidecar: SidecarFlags,
}

impl InjectArgs {
    fn into_options(self) -> Result<InjectOptions, manifest::Error> {
        let mut cluster_limits = Vec::new();
        for file in &self.limit_ranges {
            cluster_limits.extend(manifest::read(&[file], false)?);
        }
        Ok(InjectOptions {
            profile: self.profile.filter(|_| !self.remove),
            selection: Selection { names: self.workload, labels: self.selector },
            annotations: self.annotate.into_iter().collect(),
            admission_policy: self.admission_policy,
            service_account: self.service_account,
            namespace: self.namespace,
            remove: self.remove,
            format: self.output,
            cluster_limits,
            sidecar: self.sidecar.into(),
        })
    }
}

pub fn run(args: InjectArgs) -> ExitCode {
    if args.remove && args.output.is_some_and(InjectFormat::is_additions_only) {
        report("error", &["--remove prints whole manifests; use -o yaml or -o json, or delete the patches instead"]);
        return ExitCode::from(2);
    }
    let documents = match manifest::read(&args.files, args.folders.recursive) {
        Ok(documents) => documents,
        Err(error) => {
            report("error", &[error]);
            return ExitCode::FAILURE;
        }
    };
    let (list, is_removal) = (ResourceList::find(&documents), args.remove);
    match inject_into(&documents, list.as_ref(), args) {
        Ok(injected) => {
            report("warning", &injected.warnings);
            if !is_removal {
                report("note", &inject::notes(&documents));
            }
            print_manifests(&injected.text)
        }
        Err(errors) => {
            report("error", &errors);
            if let Some(list) = list {
                print_manifests(&list.refusal(&errors));
            }
            ExitCode::FAILURE
        }
    }
}

fn inject_into(
    documents: &[Document],
    list: Option<&ResourceList<'_>>,
    args: InjectArgs,
) -> Result<Injected, Vec<String>> {
    let args = match list {
        Some(list) => with_function_config(list).map_err(|cause| vec![format!("functionConfig: {cause}")])?,
        None => args,
    };
    let options = args.into_options().map_err(|error| vec![error.to_string()])?;
    inject::inject(documents, &options).map_err(|errors| errors.iter().map(ToString::to_string).collect())
}

/// Reads the command line again, with the settings of the `functionConfig` as further flags.
fn with_function_config(list: &ResourceList<'_>) -> Result<InjectArgs, String> {
    let command = InjectArgs::augment_args(Command::new("inject")).args_override_self(true);
    let flags: Vec<&str> = command.get_arguments().filter_map(Arg::get_long).collect();
    let mut words: Vec<OsString> = env::args_os().skip(1).collect();
    for FunctionSetting { flag, value } in list.settings()? {
        let Some(argument) = command.get_arguments().find(|argument| argument.get_long() == Some(&flag)) else {
            return Err(not_one_of(&flag, &flags));
        };
        if argument.get_action().takes_values() {
            words.push(format!("--{flag}={value}").into());
        } else if annotations::boolean(&value).map_err(|cause| format!("{flag}: {cause}"))? {
            words.push(format!("--{flag}").into());
        }
    }
    let args = command.try_get_matches_from(words).and_then(|matches| InjectArgs::from_arg_matches(&matches));
    let args = args.map_err(|error| without_usage(&error))?;
    if args.output.is_some() {
        return Err("a function answers with a ResourceList; do not set the output format".to_owned());
    }
    Ok(args)
}

/// The first paragraph of clap's message. The rest is about the command line.
fn without_usage(error: &clap::Error) -> String {
    let message = error.to_string();
    let lines: Vec<&str> = message.trim_start_matches("error: ").lines().map(str::trim).collect();
    lines.split(|line| line.is_empty()).next().unwrap_or_default().join(" ")
}

fn print_manifests(text: &str) -> ExitCode {
    if let Err(error) = print("manifests", text) {
        report("error", &[error]);
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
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

fn namespace(text: &str) -> Result<String, String> {
    is_namespace_name(text)
        .then(|| text.to_owned())
        .ok_or_else(|| "a namespace has at most 63 of a-z, 0-9 and '-'".to_owned())
}

fn annotation(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE, such as reroll/auto=true")?;
    if !annotations::SETTINGS.contains(&name) {
        return Err(not_one_of(name, &annotations::SETTINGS));
    }
    Ok((name.to_owned(), value.to_owned()))
}

#[derive(clap::Args)]
#[command(next_help_heading = "The sidecar")]
struct SidecarFlags {
    /// The sidecar's image [default: keep the current one, or reroll:dev]
    #[arg(long, value_name = "REF", env = "REROLL_IMAGE", value_parser = image)]
    image: Option<String>,
    /// How the sidecar is added to the pod [default: keep the current form, or native]
    #[arg(long, value_name = "FORM")]
    sidecar: Option<SidecarForm>,
    /// The port for /metrics and /healthz. 0 turns them off [default: keep the current port, or 9736]
    #[arg(long, value_name = "PORT")]
    metrics_port: Option<u16>,
    /// The sidecar's log format
    #[arg(long, value_name = "FORMAT", value_parser = ["text", "json"])]
    log_format: Option<String>,
    /// The sidecar's log level
    #[arg(long, value_name = "LEVEL", value_parser = ["error", "warn", "info", "debug", "trace"])]
    log_level: Option<String>,
    /// The sidecar's CPU request, such as 10m, or none, or auto [default: keep the current choice, or auto]
    #[arg(long, value_name = "CPU", value_parser = cpu)]
    cpu_request: Option<AmountChoice>,
    /// The sidecar's CPU limit, such as 500m, or none, or auto
    #[arg(long, value_name = "CPU", value_parser = cpu)]
    cpu_limit: Option<AmountChoice>,
    /// The sidecar's memory request, such as 16Mi, or none, or auto
    #[arg(long, value_name = "MEMORY", value_parser = memory)]
    memory_request: Option<AmountChoice>,
    /// The sidecar's memory limit, such as 64Mi, or none, or auto
    #[arg(long, value_name = "MEMORY", value_parser = memory)]
    memory_limit: Option<AmountChoice>,
    /// The sidecar's user: an ID, or assigned if the cluster gives each pod one, or auto [default: keep the current choice, or auto]
    #[arg(long, value_name = "USER")]
    run_as_user: Option<RunAs>,
    /// Give the sidecar the container runtime's default seccomp profile [default: keep the current choice, or true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    seccomp: Option<bool>,
    /// Accept paths that no volume holds, because an admission webhook mounts them in every container
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    webhook_mounts: Option<bool>,
}

impl From<SidecarFlags> for SidecarChoices {
    fn from(flags: SidecarFlags) -> Self {
        let settings = [flags.cpu_request, flags.cpu_limit, flags.memory_request, flags.memory_limit];
        let given = ResourceField::ALL.into_iter().zip(settings).filter_map(|(field, setting)| Some((field, setting?)));
        Self {
            image: flags.image,
            form: flags.sidecar,
            metrics_port: flags.metrics_port,
            log_format: flags.log_format,
            log_level: flags.log_level,
            resources: given.collect(),
            run_as: flags.run_as_user,
            seccomp: flags.seccomp,
            webhook_mounts: flags.webhook_mounts,
        }
    }
}

fn cpu(text: &str) -> Result<AmountChoice, &'static str> {
    // To Kubernetes, `1Gi` is a billion cores.
    let is_possible = |setting: &AmountChoice| !matches!(setting, AmountChoice::Amount(1_000_000..));
    AmountChoice::parse(text, ResourceName::Cpu)
        .filter(is_possible)
        .ok_or("expected an amount of CPU, such as 250m or 1, or none, or auto")
}

fn memory(text: &str) -> Result<AmountChoice, &'static str> {
    match AmountChoice::parse(text, ResourceName::Memory) {
        // To Kubernetes, `64` is 64 bytes and `64m` is less than one. No container starts with so little.
        Some(AmountChoice::Amount(1..1_000_000)) | None => {
            Err("expected an amount of memory, such as 64Mi, or none, or auto")
        }
        Some(setting) => Ok(setting),
    }
}

fn image(text: &str) -> Result<String, &'static str> {
    if text.is_empty() || !text.chars().all(|c| c.is_ascii_graphic()) {
        return Err("expected an image reference, such as registry.example/reroll:1, in --image or REROLL_IMAGE");
    }
    Ok(text.to_owned())
}
