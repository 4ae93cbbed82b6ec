//! `reroll controller`.

use std::{fs, path::PathBuf, process::ExitCode, time::Duration};

use super::shared::LogFlags;
use crate::{
    commands::inject::selection::LabelSelector,
    controller::{self, ControllerOptions, NamespaceScope, notifications::WebhookClient},
    model::source::is_namespace_name,
    policy::duration,
    runtime::{self, METRICS_PORT},
};

const ABOUT_THE_CLUSTER: &str = "\
In a pod it uses its service account. Elsewhere it finds its cluster as kubectl does.
To install it, use the chart in manifests/controller/chart, or manifests/controller/install.yaml.";

#[derive(clap::Args)]
#[command(after_help = ABOUT_THE_CLUSTER)]
pub struct ControllerArgs {
    /// Serve only these namespaces, for which Roles are enough [default: the whole cluster]
    #[arg(long, value_delimiter = ',', value_parser = parse_name, value_name = "NAMES")]
    namespaces: Vec<String>,
    /// Serve only the namespaces with these labels, such as team=shop
    #[arg(long, conflicts_with = "namespaces", value_name = "LABELS")]
    namespace_selector: Option<LabelSelector>,
    /// Also serve the workloads that have no annotation, as if they had reroll/auto
    #[arg(long)]
    auto_reload_all: bool,
    /// Read no Secret but its own
    #[arg(long)]
    no_secrets: bool,
    /// How many rollouts may be in progress at once. 0 is no limit
    #[arg(long, default_value = "0", value_name = "COUNT")]
    max_rollouts: usize,
    /// Report a rollout or an eviction as failed if it makes no progress for this long
    #[arg(long, default_value = "10m", value_parser = duration::parse, value_name = "DURATION")]
    progress_deadline: Duration,
    /// Post rollouts and failures to this URL, as JSON with a text field
    #[arg(long, env = "REROLL_WEBHOOK_URL", hide_env_values = true, value_name = "URL")]
    webhook_url: Option<String>,
    /// Trust the certificates in this file for the webhook, in place of the public authorities
    #[arg(long, value_name = "FILE")]
    webhook_ca_file: Option<PathBuf>,
    /// Begins the names of its Lease, its Secret and its ConfigMaps. Replicas with the same name elect one leader
    #[arg(long, default_value = "reroll", value_parser = parse_name)]
    name: String,
    /// The namespace in which it keeps those [default: that of its service account, or of the kubeconfig]
    #[arg(long, env = "REROLL_NAMESPACE", value_parser = parse_name, value_name = "NAME")]
    namespace: Option<String>,
    /// Port for the metrics, the probes and reroll status. 0 turns them off [default: 9736 in a pod, otherwise 0]
    #[arg(long, env = "REROLL_METRICS_PORT", value_name = "PORT")]
    metrics_port: Option<u16>,
    #[command(flatten)]
    log: LogFlags,
}

fn parse_name(text: &str) -> Result<String, &'static str> {
    let name = text.trim();
    if is_namespace_name(name) { Ok(name.to_owned()) } else { Err("use at most 63 of a-z, 0-9 and '-'") }
}

impl ControllerArgs {
    fn receiver(&self) -> Result<Option<WebhookClient>, String> {
        let Some(url) = self.webhook_url.as_ref().filter(|url| !url.is_empty()) else { return Ok(None) };
        let read = |file: &PathBuf| fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()));
        let authority = self.webhook_ca_file.as_ref().map(read).transpose()?;
        WebhookClient::new(url, authority.as_deref())
            .map(Some)
            .map_err(|error| format!("cannot use the webhook: {error}"))
    }

    fn into_options(self) -> ControllerOptions {
        let scope = match self.namespace_selector {
            Some(selector) => NamespaceScope::Selector(selector.text),
            None if self.namespaces.is_empty() => NamespaceScope::Cluster,
            None => NamespaceScope::Namespaces(self.namespaces.into_iter().collect()),
        };
        let is_in_a_pod = runtime::is_in_a_pod();
        // Outside a pod, two processes on one host are two replicas.
        let pod =
            if is_in_a_pod { runtime::host_name() } else { format!("{}-{}", runtime::host_name(), std::process::id()) };
        ControllerOptions {
            name: self.name,
            pod,
            namespace: self.namespace,
            scope,
            watches_all: self.auto_reload_all,
            reads_secrets: !self.no_secrets,
            max_rollouts: Some(self.max_rollouts).filter(|limit| *limit > 0),
            progress_deadline: self.progress_deadline,
            metrics_port: self.metrics_port.unwrap_or(if is_in_a_pod { METRICS_PORT } else { 0 }),
        }
    }
}

pub fn run(args: ControllerArgs) -> ExitCode {
    let receiver = match args.receiver() {
        Ok(receiver) => receiver,
        Err(error) => {
            eprintln!("error: {error}");
            return ExitCode::from(2);
        }
    };
    args.log.start();
    if let Err(error) = runtime::on_this_thread(controller::run(args.into_options(), receiver)) {
        tracing::error!("cannot start: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
