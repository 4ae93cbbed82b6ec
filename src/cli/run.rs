//! `reroll run`, the sidecar, and `reroll wait`, its `postStart` hook.

use std::{collections::BTreeMap, env, ffi::OsString, path::PathBuf, process::ExitCode, time::Duration};

use clap::Parser;
use tracing::level_filters::LevelFilter;

use crate::{
    argocd::profile::PROFILES,
    cli::logging,
    model::objects::{Annotations, pod::PodSpec},
    policy::{self, annotations as names, duration},
    sidecar::{self, Options, ready},
};

const TOKEN_NAMESPACE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

#[derive(Parser)]
#[command(args_override_self = true)]
pub struct Args {
    /// This pod's name [default: the host name]
    #[arg(long, env = "REROLL_POD", value_name = "NAME")]
    pod: Option<String>,
    /// This pod's namespace [default: the token's]
    #[arg(long, env = "REROLL_NAMESPACE", value_name = "NAME")]
    namespace: Option<String>,
    #[command(flatten)]
    state: State,
    /// The port of /metrics and /healthz; 0 for none [default: 9736 in a pod, else 0]
    #[arg(long, env = "REROLL_METRICS_PORT", value_name = "PORT")]
    metrics_port: Option<u16>,
    /// How long a rollout of a StatefulSet or DaemonSet may stand still before it is reported
    #[arg(long, env = "REROLL_PROGRESS_DEADLINE", default_value = "10m", value_parser = duration::parse, value_name = "DURATION")]
    progress_deadline: Duration,
    /// How log lines are written
    #[arg(long, env = "REROLL_LOG_FORMAT", default_value = "text", ignore_case = true)]
    log_format: logging::Format,
    /// error, warn, info, debug or trace
    #[arg(long, env = "REROLL_LOG_LEVEL", default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
    #[command(flatten, next_help_heading = "Without the API (each takes the text of its reroll/ annotation)")]
    settings: Settings,
}

#[derive(clap::Args)]
pub struct State {
    /// Where the baseline is kept, if that folder exists
    #[arg(long, env = "REROLL_STATE_DIR", default_value = sidecar::STATE_DIR, value_name = "DIR")]
    state_dir: PathBuf,
}

#[derive(clap::Args)]
struct Settings {
    /// Absolute paths to watch; may be repeated
    #[arg(long, value_name = "PATHS")]
    watch: Vec<String>,
    /// Files to leave out, as PATH: GLOB
    #[arg(long, value_name = "ENTRIES")]
    ignore: Vec<String>,
    /// Files to compare as YAML, as PATH: GLOB
    #[arg(long, value_name = "ENTRIES")]
    yaml: Vec<String>,
    /// signal, http or report
    #[arg(long)]
    action: Option<String>,
    /// The process that gets the signal
    #[arg(long, value_name = "NAME")]
    process: Option<String>,
    /// The signal to send [default: HUP]
    #[arg(long)]
    signal: Option<String>,
    /// The loopback URL to POST to
    #[arg(long)]
    url: Option<String>,
    /// Quiet time before acting [default: 5s]
    #[arg(long, value_name = "DURATION")]
    debounce: Option<String>,
    /// Hold changes
    #[arg(long, value_name = "BOOL")]
    suspend: Option<String>,
}

impl Settings {
    fn as_annotations(&self) -> Option<Annotations> {
        let list = |entries: &[String]| (!entries.is_empty()).then(|| entries.join("\n"));
        let given = [
            (names::WATCH, list(&self.watch)),
            (names::IGNORE, list(&self.ignore)),
            (names::YAML, list(&self.yaml)),
            (names::ACTION, self.action.clone()),
            (names::PROCESS, self.process.clone()),
            (names::SIGNAL, self.signal.clone()),
            (names::URL, self.url.clone()),
            (names::DEBOUNCE, self.debounce.clone()),
            (names::SUSPEND, self.suspend.clone()),
        ];
        let annotations: Annotations =
            given.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect();
        (!annotations.is_empty()).then_some(annotations)
    }
}

fn check_standalone(settings: &Annotations) -> Result<(), String> {
    let subject = policy::Subject {
        namespace: None,
        labels: &BTreeMap::new(),
        workload: settings,
        template: settings,
        spec: &PodSpec::default(),
    };
    let policy::Parsed { policy, errors, .. } = policy::read(&subject, &PROFILES);
    if let Some(error) = errors.first() {
        return Err(error.to_string().replace(names::PREFIX, "--"));
    }
    if policy.sources.is_empty() || !policy.sources.keys().all(crate::model::source::Source::is_path) {
        return Err("--watch must name absolute paths; ConfigMaps and Secrets are watched through annotations".into());
    }
    if policy.settings.action == policy::action::Action::Rollout {
        return Err("--watch needs --action signal, http or report".into());
    }
    Ok(())
}

/// The kubelet sets the first in every container, and `inject` sets the second.
pub fn is_in_a_pod() -> bool {
    ["KUBERNETES_SERVICE_HOST", "REROLL_POD"].iter().any(|name| env::var_os(name).is_some())
}

pub fn run(args: Args, mut faults: Vec<String>) -> ExitCode {
    let mut standalone = args.settings.as_annotations();
    if let Some(Err(cause)) = standalone.as_ref().map(check_standalone) {
        if !is_in_a_pod() {
            eprintln!("error: {cause}");
            return ExitCode::from(2);
        }
        faults.push(format!("The sidecar's flags are wrong, so it follows the annotations instead: {cause}."));
        standalone = None;
    }
    if standalone.is_none() && args.pod.is_none() && !is_in_a_pod() {
        eprintln!("error: this is not a pod. To watch files here, give --watch and --action; see reroll run --help");
        return ExitCode::from(2);
    }
    logging::start(args.log_format, args.log_level);
    for fault in &faults {
        tracing::error!("{fault}");
    }
    let options = Options {
        pod: args.pod.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into_owned()),
        namespace: args.namespace.or_else(|| Some(std::fs::read_to_string(TOKEN_NAMESPACE).ok()?.trim().to_owned())),
        state_dir: args.state.state_dir,
        metrics_port: args.metrics_port.unwrap_or(if is_in_a_pod() { sidecar::METRICS_PORT } else { 0 }),
        progress_deadline: args.progress_deadline,
        standalone,
        faults,
    };
    let ran = tokio::runtime::Builder::new_current_thread().enable_all().build().and_then(|runtime| {
        let ran = runtime.block_on(sidecar::run(options));
        // A thread may be stuck in a file system that hangs.
        runtime.shutdown_background();
        ran
    });
    ran.map_or_else(
        |error| {
            tracing::error!("cannot start: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Runs the sidecar on as much of `words` and of the environment as is right, and reports the rest.
pub fn run_despite(error: &clap::Error, words: &[OsString]) -> ExitCode {
    let cause = error.to_string();
    let cause = cause.lines().next().unwrap_or_default().trim_start_matches("error: ");
    let fault = format!(
        "The sidecar's command line is wrong, and that part is left out: {cause}. Mend the container's args or env."
    );
    let mut command = <Args as clap::CommandFactory>::command();
    let variables: Vec<_> =
        command.get_arguments().filter(|arg| arg.get_env().is_some()).map(|arg| arg.get_id().clone()).collect();
    for id in &variables {
        let alone = command.clone().mut_args(|arg| if arg.get_id() == id { arg } else { arg.env(None) });
        if alone.try_get_matches_from(["run"]).is_err() {
            command = command.mut_arg(id, |arg| arg.env(None));
        }
    }
    let parse = |words: &[OsString]| {
        <Args as clap::FromArgMatches>::from_arg_matches(&command.clone().try_get_matches_from(words)?)
    };
    let mut kept = vec![OsString::from("run")];
    for flag in words.chunk_by(|_, next| !next.as_encoded_bytes().starts_with(b"-")) {
        let with_it = [&kept, flag].concat();
        if parse(&with_it).is_ok() {
            kept = with_it;
        }
    }
    parse(&kept).map_or_else(|error| error.exit(), |args| run(args, vec![fault]))
}

/// Always succeeds, since a failed hook would kill the sidecar and keep the application from starting.
pub fn wait(state: &State) -> ExitCode {
    ready::wait(&state.state_dir);
    ExitCode::SUCCESS
}
