//! `reroll run`, the sidecar, and `reroll wait`, its `postStart` hook.

use std::{ffi::OsString, path::PathBuf, process::ExitCode, time::Duration};

use clap::{CommandFactory, FromArgMatches, Parser};

use super::shared::LogFlags;
use crate::{
    model::meta::Annotations,
    policy::{annotations as names, duration},
    sidecar::{
        self,
        startup::{self, Flags},
        state_dir,
    },
};

const EXAMPLE: &str = "\
In a pod, the sidecar takes its settings from the workload's reroll/ annotations, and needs no flags.

To watch files without the Kubernetes API, or outside Kubernetes:
  reroll run --watch /etc/nginx/certs --action signal --process nginx";

#[derive(Parser)]
#[command(args_override_self = true, after_help = EXAMPLE)]
pub struct RunArgs {
    /// Name of this pod [default: the host name]
    #[arg(long, env = "REROLL_POD", value_name = "NAME")]
    pod: Option<String>,
    /// Namespace of this pod [default: the namespace of its service account]
    #[arg(long, env = "REROLL_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    state: StateFlags,
    /// Port for /metrics and /healthz. 0 turns them off [default: 9736 in a pod, otherwise 0]
    #[arg(long, env = "REROLL_METRICS_PORT", value_name = "PORT")]
    metrics_port: Option<u16>,
    /// Report a StatefulSet or DaemonSet rollout as failed if it makes no progress for this long
    #[arg(long, env = "REROLL_PROGRESS_DEADLINE", default_value = "10m", value_parser = duration::parse, value_name = "DURATION")]
    progress_deadline: Duration,
    #[command(flatten)]
    log: LogFlags,
    #[command(flatten, next_help_heading = "Running without the API (same syntax as the reroll/ annotations)")]
    settings: SettingFlags,
}

#[derive(clap::Args)]
pub struct StateFlags {
    /// Folder in which the sidecar keeps its state across restarts. If it does not exist, no state is kept
    #[arg(long, env = "REROLL_STATE_DIR", default_value = sidecar::STATE_DIR, value_name = "DIR")]
    state_dir: PathBuf,
}

#[derive(clap::Args)]
struct SettingFlags {
    /// Files or folders to watch, as absolute paths. Can be repeated
    #[arg(long, value_name = "PATHS")]
    watch: Vec<String>,
    /// Files or folders to exclude, such as '/etc/app: *.log, cache'. Can be repeated
    #[arg(long, value_name = "ENTRIES")]
    ignore: Vec<String>,
    /// Files to compare as YAML, so that comments and layout do not count, such as '/etc/app: *.yaml'. Can be repeated
    #[arg(long, value_name = "ENTRIES")]
    yaml: Vec<String>,
    /// What to do after a change: signal, http or report
    #[arg(long)]
    action: Option<String>,
    /// Name of the process to signal
    #[arg(long, value_name = "NAME")]
    process: Option<String>,
    /// Signal to send [default: HUP]
    #[arg(long)]
    signal: Option<String>,
    /// URL to send a POST to. It must be on localhost, and can be http:// or https://
    #[arg(long)]
    url: Option<String>,
    /// Act only after nothing has changed for this long [default: 5s]
    #[arg(long, value_name = "DURATION")]
    debounce: Option<String>,
    /// Set to true to hold changes instead of acting on them
    #[arg(long, value_name = "BOOL")]
    suspend: Option<String>,
}

impl SettingFlags {
    fn into_annotations(self) -> Annotations {
        let as_lines = |entries: Vec<String>| (!entries.is_empty()).then(|| entries.join("\n"));
        let flags = [
            (names::WATCH, as_lines(self.watch)),
            (names::IGNORE, as_lines(self.ignore)),
            (names::YAML, as_lines(self.yaml)),
            (names::ACTION, self.action),
            (names::PROCESS, self.process),
            (names::SIGNAL, self.signal),
            (names::URL, self.url),
            (names::DEBOUNCE, self.debounce),
            (names::SUSPEND, self.suspend),
        ];
        flags.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
    }
}

/// `faults` describe the parts of the command line that were left out.
pub fn run(args: RunArgs, faults: Vec<String>) -> ExitCode {
    let flags = Flags {
        pod: args.pod,
        namespace: args.namespace,
        state_dir: args.state.state_dir,
        metrics_port: args.metrics_port,
        progress_deadline: args.progress_deadline,
        settings: args.settings.into_annotations(),
        faults,
    };
    let options = match flags.into_options() {
        Ok(options) => options,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::from(2);
        }
    };
    args.log.start();
    if let Err(error) = startup::run_until_stopped(options) {
        tracing::error!("cannot start: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// Runs the sidecar with the flags in `words` and the environment variables that are valid, and reports `error`.
pub fn run_despite(error: &clap::Error, words: &[OsString]) -> ExitCode {
    let message = error.to_string();
    let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
    let fault = format!("The sidecar ignores a part of its command line: {cause}. Fix the container's args or env.");
    match parse_valid_flags(&without_invalid_variables(RunArgs::command()), words) {
        Ok(args) => run(args, vec![fault]),
        Err(error) => error.exit(),
    }
}

/// Tries each environment variable on its own, and stops `command` from reading those that do not parse.
fn without_invalid_variables(mut command: clap::Command) -> clap::Command {
    let with_a_variable = command.get_arguments().filter(|arg| arg.get_env().is_some());
    let ids: Vec<_> = with_a_variable.map(|arg| arg.get_id().clone()).collect();
    for id in &ids {
        let only_this_one = command.clone().mut_args(|arg| if arg.get_id() == id { arg } else { arg.env(None) });
        if only_this_one.try_get_matches_from(["run"]).is_err() {
            command = command.mut_arg(id, |arg| arg.env(None));
        }
    }
    command
}

/// Adds one flag at a time, with its values, and drops each that does not parse.
fn parse_valid_flags(command: &clap::Command, words: &[OsString]) -> Result<RunArgs, clap::Error> {
    let parse = |words: &[OsString]| RunArgs::from_arg_matches(&command.clone().try_get_matches_from(words)?);
    let mut valid = vec![OsString::from("run")];
    for flag in words.chunk_by(|_, next| !next.as_encoded_bytes().starts_with(b"-")) {
        let with_this_flag = [&valid, flag].concat();
        if parse(&with_this_flag).is_ok() {
            valid = with_this_flag;
        }
    }
    parse(&valid)
}

/// Always succeeds, since a failed hook would kill the sidecar and keep the application from starting.
pub fn wait(state: &StateFlags) -> ExitCode {
    state_dir::wait_until_ready(&state.state_dir);
    ExitCode::SUCCESS
}
