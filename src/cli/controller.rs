//! `reroll controller`.

use std::{fs, path::PathBuf, process::ExitCode, time::Duration};

use kube::core::Selector;

use super::shared::{LogFlags, SourceResource, parse_default};
use crate::{
    argocd::profile::PROFILES,
    commands::inject::selection::LabelSelector,
    controller::{
        self, ControllerOptions,
        message::MessageFormat,
        scope::{NamespaceScope, Scope},
        webhook::WebhookClient,
    },
    model::source::is_namespace_name,
    policy::{defaults, duration, form::ScopeRules, pinning::Pinning},
    runtime::{self, METRICS_PORT},
};

const ABOUT_THE_CLUSTER: &str = "\
In a pod it uses its service account. Elsewhere it finds its cluster as kubectl does.
To install it, use the chart in manifests/controller/chart, or manifests/controller/install.yaml.";

#[derive(clap::Args)]
#[command(after_help = ABOUT_THE_CLUSTER)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct ControllerArgs {
    /// Serve only these namespaces, for which Roles are enough [default: the whole cluster]
    #[arg(long, value_delimiter = ',', value_parser = parse_name, value_name = "NAMES")]
    namespaces: Vec<String>,
    /// Serve only the namespaces with these labels, such as team=shop
    #[arg(long, conflicts_with = "namespaces", value_parser = LabelSelector::parse_as_reloader, value_name = "LABELS")]
    namespace_selector: Vec<LabelSelector>,
    /// Serve nothing in these namespaces
    #[arg(long, value_delimiter = ',', value_parser = parse_name, value_name = "NAMES")]
    namespaces_to_ignore: Vec<String>,
    /// Deliver only the edits of the ConfigMaps and Secrets with these labels
    #[arg(long, value_parser = LabelSelector::parse_as_reloader, value_name = "LABELS")]
    resource_label_selector: Vec<LabelSelector>,
    /// Watch no source of this kind
    #[arg(long, value_delimiter = ',', ignore_case = true, value_name = "KIND")]
    resources_to_ignore: Vec<SourceResource>,
    /// Also serve the workloads that have no annotation, as if they had reroll/auto. In kube-system and in its own
    /// namespace, only if --namespaces names them
    #[arg(long)]
    auto_reload_all: bool,
    /// Read no Secret but its own. The same as --resources-to-ignore=secrets
    #[arg(long)]
    no_secrets: bool,
    /// Start a Job when the config of a CronJob that asks for it changes
    #[arg(long)]
    create_jobs: bool,
    /// Follow the rotations of the Secrets Store CSI driver
    #[arg(long)]
    enable_csi_integration: bool,
    /// Keep each revision on the config that it was made with, and take back a rollout that fails. It needs the webhook
    /// and the rights that the chart's value pin adds
    #[arg(long)]
    pin: bool,
    /// Also pin the Secrets that a workload names in reroll/pin
    #[arg(long, requires = "pin")]
    pin_secrets: bool,
    /// Change no workload and no pod. Tell with an Event what would have been done
    #[arg(long)]
    dry_run: bool,
    /// A setting for every workload, below those of its Namespace, such as reroll/debounce=30s. Repeat it for more
    #[arg(long = "default", value_parser = parse_default, value_name = "NAME=VALUE")]
    defaults: Vec<(String, String)>,
    /// How many rollouts may be in progress at once. 0 is no limit
    #[arg(long, default_value = "0", value_name = "COUNT")]
    max_rollouts: usize,
    /// Report a rollout or an eviction as failed if it makes no progress for this long
    #[arg(long, default_value = "10m", value_parser = duration::parse, value_name = "DURATION")]
    progress_deadline: Duration,
    /// Post rollouts and failures to this URL
    #[arg(long, env = "REROLL_WEBHOOK_URL", hide_env_values = true, value_name = "URL")]
    webhook_url: Option<String>,
    /// Format of those messages
    #[arg(long, default_value = "text", ignore_case = true, value_name = "FORMAT")]
    webhook_format: MessageFormat,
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

/// A flag that is repeated asks for all of its selectors at once.
fn all_of(selectors: &[LabelSelector]) -> Selector {
    selectors.iter().flat_map(|labels| labels.selector.clone()).collect()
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
        WebhookClient::new(url, self.webhook_format, authority.as_deref())
            .map(Some)
            .map_err(|error| format!("cannot use the webhook: {error}"))
    }

    fn scope(&self) -> Scope {
        let namespaces = if !self.namespace_selector.is_empty() {
            let texts: Vec<&str> = self.namespace_selector.iter().map(|labels| labels.text.as_str()).collect();
            NamespaceScope::Selector(texts.join(","), all_of(&self.namespace_selector))
        } else if self.namespaces.is_empty() {
            NamespaceScope::Cluster
        } else {
            NamespaceScope::Namespaces(self.namespaces.iter().cloned().collect())
        };
        let rules = ScopeRules {
            ignored_namespaces: self.namespaces_to_ignore.iter().cloned().collect(),
            watches_all: self.auto_reload_all,
            reads_config_maps: !self.resources_to_ignore.contains(&SourceResource::ConfigMaps),
            reads_secrets: !self.no_secrets && !self.resources_to_ignore.contains(&SourceResource::Secrets),
            follows_stores: self.enable_csi_integration,
            creates_jobs: self.create_jobs,
            is_a_dry_run: self.dry_run,
            pinning: Pinning::of_flags(self.pin, self.pin_secrets),
            ..ScopeRules::default()
        };
        Scope {
            namespaces,
            source_selector: all_of(&self.resource_label_selector),
            rules,
            defaults: self.defaults.iter().cloned().collect(),
        }
    }

    fn into_options(self) -> ControllerOptions {
        let scope = self.scope();
        let is_in_a_pod = runtime::is_in_a_pod();
        // Outside a pod, two processes on one host are two replicas.
        let pod =
            if is_in_a_pod { runtime::host_name() } else { format!("{}-{}", runtime::host_name(), std::process::id()) };
        ControllerOptions {
            name: self.name,
            pod,
            namespace: self.namespace,
            scope,
            max_rollouts: Some(self.max_rollouts).filter(|limit| *limit > 0),
            progress_deadline: self.progress_deadline,
            metrics_port: self.metrics_port.unwrap_or(if is_in_a_pod { METRICS_PORT } else { 0 }),
        }
    }
}

pub fn run(args: ControllerArgs) -> ExitCode {
    if let Some(error) = defaults::errors_in(&args.scope().defaults, &PROFILES).first() {
        eprintln!("error: a --default is wrong: {error}");
        return ExitCode::from(2);
    }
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

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::{controller::endpoints::ServedScope, model::digest::Digest, policy::form::Form};

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: ControllerArgs,
    }

    /// For a controller in the namespace `home`.
    fn scope(flags: &[&str]) -> Scope {
        let mut scope = Command::try_parse_from([&["controller"], flags].concat()).unwrap().args.scope();
        scope.spare_the_system_namespaces("home");
        scope
    }

    #[test]
    fn reloaders_selectors_become_those_of_kubernetes() {
        for (written, meant) in [
            ("reloader:enabled", "reloader=enabled"),
            ("reloader=*", "reloader"),
            ("a:*,b:c, d in (e,f)", "a,b=c, d in (e,f)"),
            ("a == b, !c", "a == b, !c"),
        ] {
            assert_eq!(LabelSelector::parse_as_reloader(written).unwrap().text, meant);
        }
        for wrong in ["", "a:b:c", "a!=*", "a==*", "a=b*", "=*"] {
            assert!(LabelSelector::parse_as_reloader(wrong).is_err(), "{wrong}");
        }
    }

    #[test]
    fn the_flags_of_earlier_releases_keep_their_digest() {
        let cases: [(&[&str], &str); 4] = [
            (&[], "Cluster false true"),
            (&["--namespaces=b,a", "--auto-reload-all"], r#"Namespaces({"a", "b"}) true true"#),
            (&["--namespace-selector=a == b", "--no-secrets"], r#"Selector("a == b") false false"#),
            (&["--resources-to-ignore=secrets"], "Cluster false false"),
        ];
        for (flags, text) in cases {
            assert_eq!(scope(flags).digest(), Digest::of(text), "{flags:?}");
        }
        for flag in ["--namespaces-to-ignore=a", "--resource-label-selector=a", "--resources-to-ignore=configmaps"] {
            assert_ne!(scope(&[flag]).digest(), scope(&[]).digest(), "{flag}");
        }
    }

    #[test]
    fn auto_reload_all_spares_the_system_namespaces_unless_they_are_named() {
        let watched = |flag: &str| {
            let rules = scope(&["--auto-reload-all", flag]).rules;
            ["shop", "kube-system", "home"].map(|namespace| rules.form_in(namespace).watches_all())
        };
        assert_eq!(watched("--max-rollouts=0"), [true, false, false]);
        assert_eq!(watched("--namespace-selector=team!=a"), [true, false, false]);
        assert_eq!(watched("--namespaces=shop,home"), [true, false, true]);
        assert_eq!(
            watched("--namespace-selector=kubernetes.io/metadata.name in (shop,kube-system)"),
            [true, true, false]
        );
    }

    #[test]
    fn status_reads_the_scope_of_this_release_and_of_earlier_ones() {
        let rules =
            scope(&["--auto-reload-all", "--namespaces-to-ignore=a,b", "--resources-to-ignore=configMaps"]).rules;
        let page = serde_json::json!(ServedScope { rules: rules.clone(), ..ServedScope::default() }).to_string();
        let served: ServedScope = serde_json::from_str(&page).unwrap();
        assert_eq!(served.rules, rules);
        assert_eq!(["a", "shop", "home"].map(|namespace| served.serves(namespace)), [false, true, true]);

        let earlier: ServedScope = serde_json::from_str(r#"{"watchesAll": true, "readsSecrets": false}"#).unwrap();
        let form = Form::Controller {
            watches_all: true,
            reads_config_maps: true,
            reads_secrets: false,
            follows_stores: false,
            creates_jobs: false,
            pinning: Pinning::Off,
            is_a_dry_run: false,
        };
        assert_eq!(earlier.rules.form_in("kube-system"), form);
    }

    #[test]
    fn the_log_says_what_is_in_scope() {
        assert_eq!(scope(&[]).to_string(), "annotated workloads in all namespaces, for their ConfigMaps and Secrets");
        let flags = ["--auto-reload-all", "--namespaces-to-ignore=a", "--no-secrets", "--resource-label-selector=b:c"];
        assert_eq!(
            scope(&flags).to_string(),
            "all workloads in all namespaces except a, for their ConfigMaps with the labels b=c. \
             In home and kube-system, only annotated workloads"
        );
    }

    #[test]
    fn a_scope_that_can_hold_nothing_is_found() {
        let empty: [&[&str]; 7] = [
            &["--namespace-selector=scope=a,scope=b"],
            &["--namespace-selector=a", "--namespace-selector=!a"],
            &["--resource-label-selector=a in (b,c),a notin (b),a!=c"],
            &["--resource-label-selector=a=b,!a"],
            &["--namespaces=a", "--namespaces-to-ignore=a,b"],
            &["--resources-to-ignore=configMaps,secrets"],
            &["--resources-to-ignore=configMaps", "--no-secrets"],
        ];
        for flags in empty {
            assert!(scope(flags).why_empty().is_some(), "{flags:?}");
        }
        for selector in ["a=b,c=d", "a,a!=b,a!=", "!a,a!=b", "a in (b,c),a!=b"] {
            assert_eq!(scope(&["--namespace-selector", selector]).why_empty(), None, "{selector}");
        }
    }
}
