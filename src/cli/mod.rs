//! Arguments in, exit code out.

mod audit;
mod check;
mod controller;
mod history;
mod inject;
mod plan;
mod plugin;
mod restart;
mod run;
mod shared;
mod status;
mod suspend;

use std::{env, ffi::OsString, io, process::ExitCode};

use clap::{CommandFactory, Parser, Subcommand};

use crate::runtime::is_in_a_pod;

#[derive(Parser)]
#[command(version, about = "Restarts or reloads Kubernetes pods when their config changes")]
struct Cli {
    #[command(subcommand)]
    command: CliCommand,
}

#[derive(Subcommand)]
enum CliCommand {
    /// Run the sidecar. In a pod, this is the default command
    Run(Box<run::RunArgs>),
    /// Wait until the sidecar has read the config, for at most 8 s. Used as the sidecar's postStart hook
    // In the help, it would look like the command for pipelines, which is `status --wait`.
    #[command(hide = true)]
    Wait(run::StateFlags),
    /// Run the controller: one process for the annotated workloads that have no sidecar
    Controller(Box<controller::ControllerArgs>),
    /// Add the sidecar and its permissions to the annotated workloads in a manifest
    Inject(inject::InjectArgs),
    /// Find mistakes in Argo CD's settings and in reroll's annotations
    Check(check::CheckArgs),
    /// Show which workloads a change to your manifests would restart, and why
    Plan(plan::PlanArgs),
    /// Show what reroll watches in a cluster, which changes are held, and what is failing or broken
    Status(status::StatusArgs),
    /// Show what has restarted or reloaded: when, why, and what an undo would do to reroll's settings
    History(history::HistoryArgs),
    /// Before an install: show which pods may be running old config, and what the controller would serve
    Audit(audit::AuditArgs),
    /// Give a workload the live config now
    Restart(restart::RestartArgs),
    /// Hold all changes to a workload, a namespace or the cluster
    Suspend(suspend::SuspendArgs),
    /// End a suspension
    Resume(suspend::ResumeArgs),
    /// Print a tab completion script
    Completions {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
    #[command(name = crate::argocd::worker::SUBCOMMAND, hide = true)]
    LintWorker,
}

pub fn main() -> ExitCode {
    let mut words: Vec<OsString> = env::args_os().collect();
    if plugin::is_run_as(plugin::COMPLETER, &words) {
        return plugin::complete(Cli::command(), &words);
    }
    let is_plugin = plugin::is_run_as(plugin::PLUGIN, &words);
    if is_plugin {
        // clap's help takes the command's name from here.
        words.splice(..1, ["kubectl reroll".into()]);
    } else if is_in_a_pod() && words.get(1).is_none_or(is_a_flag_of_run) {
        // In a pod, `run` may be left out.
        words.insert(words.len().min(1), "run".into());
    }
    let command = match Cli::try_parse_from(&words) {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() && is_in_a_pod() => return carry_on_if_sidecar(&error, &words),
        Err(error) => error.exit(),
    };
    match command {
        CliCommand::Run(args) => run::run(*args, Vec::new()),
        CliCommand::Controller(args) => controller::run(*args),
        CliCommand::Wait(state) => run::wait(&state),
        CliCommand::Completions { shell } => {
            let script = completion_script(shell, if is_plugin { plugin::PLUGIN } else { "reroll" });
            io::Write::write_all(&mut io::stdout(), &script).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
        }
        CliCommand::Inject(args) => inject::run(args),
        CliCommand::Check(args) => check::run(&args),
        CliCommand::Plan(args) => plan::run(&args),
        CliCommand::Status(args) => status::run(&args),
        CliCommand::History(args) => history::run(&args),
        CliCommand::Audit(args) => audit::run(&args),
        CliCommand::Restart(args) => restart::run(&args),
        CliCommand::Suspend(args) => suspend::suspend(&args),
        CliCommand::Resume(args) => suspend::resume(&args),
        CliCommand::LintWorker => crate::argocd::worker::serve(),
    }
}

/// `clap_complete` would offer hidden commands too, so it gets a copy of the command line without them.
fn completion_script(shell: clap_complete::Shell, name: &'static str) -> Vec<u8> {
    let all = Cli::command();
    let visible = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new(name).version(env!("CARGO_PKG_VERSION")).subcommands(visible);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, name, &mut script);
    script
}

fn is_a_flag_of_run(word: &OsString) -> bool {
    word.as_encoded_bytes().starts_with(b"-") && !["-h", "--help", "-V", "--version"].iter().any(|own| word == own)
}

/// A sidecar that exits makes its pod NotReady, so a wrong command line must not end it. Other commands fail as usual.
fn carry_on_if_sidecar(error: &clap::Error, words: &[OsString]) -> ExitCode {
    let is_unknown_command = error.kind() == clap::error::ErrorKind::InvalidSubcommand;
    match words.get(1..).unwrap_or_default() {
        [command, ..] if command == "wait" => ExitCode::SUCCESS,
        [command, flags @ ..] if command == "run" || (is_unknown_command && env::var_os("REROLL_POD").is_some()) => {
            run::run_despite(error, flags)
        }
        _ => error.exit(),
    }
}

#[cfg(test)]
mod tests {
    use clap::ValueEnum;

    use super::*;
    use crate::cli::plugin::candidates;

    #[test]
    fn the_hook_is_a_command_that_neither_the_help_nor_a_completion_offers() {
        assert!(matches!(Cli::parse_from(["reroll", "wait"]).command, CliCommand::Wait(_)));

        let help = Cli::command().render_help().to_string();
        assert!(help.contains("\n  history ") && !help.contains("\n  wait "), "{help}");
        let offered = candidates(Cli::command(), &[""]);
        assert!(offered.contains(&"history".into()) && !offered.contains(&"wait".into()), "{offered:?}");

        for shell in clap_complete::Shell::value_variants() {
            let script = String::from_utf8(completion_script(*shell, "reroll")).unwrap();
            // Bash has only the names of the commands. The other shells also have their descriptions.
            let hidden = ["reroll,wait)", "postStart hook", crate::argocd::worker::SUBCOMMAND];
            assert!(script.contains("history") && !hidden.iter().any(|words| script.contains(words)), "{shell}");
        }
    }
}
