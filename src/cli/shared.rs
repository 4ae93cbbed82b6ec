//! The flags that several commands have, and the way in which they log and print.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, fmt, layer::SubscriberExt, util::SubscriberInitExt};

use crate::{
    commands::{
        cluster::{Answer, ClusterChoice, Name},
        status::{Query, Target},
        terminal::printable,
    },
    model::meta::Annotations,
    policy::{
        annotations::PREFIX,
        defaults::SUSPENSION,
        form::{Form, ScopeRules},
        pinning::Pinning,
    },
};

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// The namespace to look in [default: the context's namespace]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<Name>,
    /// The kubeconfig context to use [default: the current context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig file to use [default: the one that kubectl uses]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

impl ClusterArgs {
    pub fn choice(&self) -> ClusterChoice {
        ClusterChoice {
            namespace: self.namespace.clone(),
            context: self.context.clone(),
            kubeconfig: self.kubeconfig.clone(),
        }
    }
}

/// For the commands that ask the controller.
#[derive(clap::Args)]
pub struct ScopeArgs {
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    /// Where reroll controller runs [default: wherever you may list its pods]
    #[arg(long, env = "REROLL_CONTROLLER_NAMESPACE", value_name = "NAME")]
    pub controller_namespace: Option<Name>,
}

impl ScopeArgs {
    pub fn query(&self, targets: &[Target], selector: Option<&String>) -> Query {
        Query {
            targets: targets.to_vec(),
            selector: selector.cloned(),
            all_namespaces: self.all_namespaces,
            controller_namespace: self.controller_namespace.clone(),
        }
    }
}

/// 0 if all is well, 1 if the command found or left a problem, and 2 if it could not do its job.
pub fn exit_code(is_well: Answer<bool>) -> ExitCode {
    match is_well {
        Ok(is_well) => ExitCode::from(u8::from(!is_well)),
        Err(error) => {
            eprintln!("error: {}", printable(&error));
            ExitCode::from(2)
        }
    }
}

/// The prefix `reroll/` may be left out.
pub fn parse_default(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    let name = if name.contains('/') { name.to_owned() } else { format!("{PREFIX}{name}") };
    if !name.starts_with(PREFIX) || SUSPENSION.contains(&name.as_str()) {
        return Err("only reroll's own settings can be defaults. To suspend the cluster, run reroll suspend -A".into());
    }
    Ok((name, value.to_owned()))
}

/// Runs a command's requests to their end.
pub fn block_on<T>(command: impl Future<Output = Answer<T>>) -> Answer<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    runtime.map_err(|error| format!("cannot start: {error}"))?.block_on(command)
}

/// Writes to standard output. A reader that stops early, such as `head`, is no error. `what` names the text in one.
pub fn print(what: &str, text: &str) -> Answer<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(format!("cannot write the {what}: {error}")),
        _ => Ok(()),
    }
}

#[derive(clap::Args)]
pub struct FolderFlags {
    /// Read the subfolders of each folder too
    #[arg(short = 'R', long)]
    pub recursive: bool,
}

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct FormFlags {
    /// reroll controller serves the workloads that have no sidecar
    #[arg(long)]
    controller: bool,
    /// The controller runs with this flag
    #[arg(long, requires = "controller")]
    auto_reload_all: bool,
    /// The controller runs with this flag
    #[arg(long, requires = "controller")]
    no_secrets: bool,
    /// The controller runs with this flag
    #[arg(long, requires = "controller", value_delimiter = ',', ignore_case = true, value_name = "KIND")]
    resources_to_ignore: Vec<SourceResource>,
    /// The controller runs with this flag
    #[arg(long, requires = "controller")]
    pin: bool,
    /// The controller runs with this flag
    #[arg(long, requires = "pin")]
    pin_secrets: bool,
    /// The controller runs with this flag
    #[arg(long = "default", requires = "controller", value_parser = parse_default, value_name = "NAME=VALUE")]
    defaults: Vec<(String, String)>,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum SourceResource {
    #[value(name = "configMaps")]
    ConfigMaps,
    Secrets,
}

impl FormFlags {
    pub fn defaults(&self) -> Annotations {
        self.defaults.iter().cloned().collect()
    }

    /// For the workloads that have no sidecar. Without a controller, they are taken to get one later.
    pub fn form(&self) -> Form {
        let rules = ScopeRules {
            watches_all: self.auto_reload_all,
            reads_config_maps: !self.resources_to_ignore.contains(&SourceResource::ConfigMaps),
            reads_secrets: !self.no_secrets && !self.resources_to_ignore.contains(&SourceResource::Secrets),
            pinning: Pinning::of_flags(self.pin, self.pin_secrets),
            ..ScopeRules::permissive()
        };
        if self.controller { rules.form_in("") } else { Form::Sidecar }
    }
}

#[derive(clap::Args)]
pub struct LogFlags {
    /// Format of log lines
    #[arg(long, env = "REROLL_LOG_FORMAT", default_value = "text", ignore_case = true, value_name = "FORMAT")]
    log_format: LogFormat,
    /// How much to log: error, warn, info, debug or trace
    #[arg(long, env = "REROLL_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

impl LogFlags {
    /// Sends log lines to standard error from now on.
    pub fn start(&self) {
        // Only reroll's own lines: libraries may log bodies, and a body may be a Secret.
        let ours = tracing_subscriber::registry().with(Targets::new().with_target("reroll", self.log_level));
        let lines = fmt::layer().with_writer(std::io::stderr).with_target(false);
        let _ = match self.log_format {
            LogFormat::Text => ours.with(lines).try_init(),
            LogFormat::Json => ours.with(lines.json().flatten_event(true)).try_init(),
        };
        // Log only where a panic happened. Its message may quote the value that caused it, which may be a Secret.
        std::panic::set_hook(Box::new(|panic| {
            tracing::error!("panicked at {}", panic.location().map(ToString::to_string).unwrap_or_default());
        }));
    }
}
