//! Finds Reloader and Wave, and turns their flags into values of the chart. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use kube::core::SelectorExt;
use serde_json::{Value, json};

use crate::{
    commands::inject::selection::LabelSelector,
    model::{meta::Meta, pod::Container},
    policy::{form::ScopeRules, peers::is_true},
    workload::{Workload, WorkloadKind},
};

/// The flags that take no value as a word of its own.
const SWITCHES: [&str; 5] =
    ["auto-reload-all", "enable-csi-integration", "enable-ha", "enable-pprof", "sync-after-restart"];

pub struct Peer {
    /// `Reloader` or `Wave`.
    pub program: &'static str,
    /// `NAMESPACE/deployment/NAME`.
    pub workload: String,
    /// Each value of each flag, without its dashes.
    flags: BTreeMap<String, Vec<String>>,
    sends_alerts: bool,
}

impl Peer {
    /// It goes by the last part of an image's name, which a mirror keeps.
    pub fn of(workload: &Workload) -> Option<Self> {
        let program = |container: &Container| match container.image.rsplit('/').next()?.split([':', '@']).next()? {
            "reloader" => Some("Reloader"),
            "wave" => Some("Wave"),
            _ => None,
        };
        let containers = workload.template().spec.containers.iter();
        let mut containers =
            containers.filter(|_| workload.kind == WorkloadKind::Deployment && workload.replicas() > 0);
        let (container, program) = containers.find_map(|container| Some((container, program(container)?)))?;
        let namespace = workload.metadata.namespace.as_deref().unwrap_or_default();
        let mut flags = flags_of(container);
        if let Some(variable) = container.env.iter().find(|variable| variable.name == "KUBERNETES_NAMESPACE") {
            let own = variable.value_from.as_ref().map_or(variable.value.as_str(), |_| namespace);
            flags.entry("namespaces".to_owned()).or_insert(vec![own.to_owned()]);
        }
        let sends_alerts = container.env.iter().any(|variable| variable.name == "ALERT_WEBHOOK_URL");
        Some(Self { program, workload: format!("{namespace}/{}", workload.as_owner().title()), flags, sends_alerts })
    }

    fn is_on(&self, flag: &str) -> bool {
        self.flags.get(flag).and_then(|values| values.last()).is_some_and(|it| is_true(it))
    }

    /// Reloader's chart puts a selector in quotes, which its parser takes off.
    fn text(&self, flag: &str) -> String {
        self.flags.get(flag).map(|values| values.join(",").replace('"', "")).unwrap_or_default()
    }

    fn list(&self, flag: &str) -> BTreeSet<String> {
        self.text(flag).split(',').map(|item| item.trim().to_lowercase()).filter(|item| !item.is_empty()).collect()
    }
}

fn flags_of(container: &Container) -> BTreeMap<String, Vec<String>> {
    let (mut flags, mut words) =
        (BTreeMap::<String, Vec<String>>::new(), container.command.iter().chain(&container.args));
    while let Some(word) = words.next() {
        let Some(flag) = word.strip_prefix("--") else { continue };
        let (name, value) = match flag.split_once('=') {
            Some(pair) => pair,
            None if SWITCHES.contains(&flag) => (flag, "true"),
            None => (flag, words.clone().next().filter(|next| !next.starts_with("--")).map_or("", String::as_str)),
        };
        flags.entry(name.to_owned()).or_default().push(value.to_owned());
    }
    flags
}

/// The install that serves what the reloaders that were found serve now.
#[derive(Default)]
pub struct InstallValues {
    pub rules: ScopeRules,
    /// Empty for all.
    namespaces: BTreeSet<String>,
    namespace_selector: Option<LabelSelector>,
    resource_selector: Option<LabelSelector>,
    /// Reloader calls a webhook in place of each restart.
    only_reports: bool,
    /// What cannot be carried over.
    pub notes: Vec<String>,
}

impl InstallValues {
    pub fn of(peers: &[Peer]) -> Self {
        let mut values = Self::default();
        values.rules.creates_jobs = true;
        let Some(first) = peers.iter().min_by_key(|peer| peer.program != "Reloader") else { return values };
        let ignored = first.list("resources-to-ignore");
        values.rules = ScopeRules {
            ignored_namespaces: first.list("namespaces-to-ignore"),
            watches_all: first.is_on("auto-reload-all"),
            reads_config_maps: !ignored.contains("configmaps"),
            reads_secrets: !ignored.contains("secrets"),
            follows_stores: first.is_on("enable-csi-integration"),
            creates_jobs: !first.list("ignored-workload-types").contains("cronjobs"),
            is_a_dry_run: true,
            annotated_only: ["kube-system", "reroll"].map(str::to_owned).into(),
            ..ScopeRules::default()
        };
        if peers.iter().all(|peer| !peer.list("namespaces").is_empty()) {
            values.namespaces = peers.iter().flat_map(|peer| peer.list("namespaces")).collect();
            values.rules.annotated_only = &values.rules.annotated_only - &values.namespaces;
        } else {
            values.namespace_selector = values.selector(first, "namespace-selector");
        }
        values.resource_selector = values.selector(first, "resource-label-selector");
        values.only_reports = !first.text("webhook-url").is_empty();
        values.note_the_rest(first, peers);
        values
    }

    fn selector(&mut self, peer: &Peer, flag: &str) -> Option<LabelSelector> {
        let text = Some(peer.text(flag)).filter(|text| !text.is_empty())?;
        let note = |cause| format!("--{flag} of {} is left out: {cause}", peer.workload);
        LabelSelector::parse_as_reloader(&text).map_err(|cause| self.notes.push(note(cause))).ok()
    }

    fn note_the_rest(&mut self, first: &Peer, peers: &[Peer]) {
        let Peer { workload, flags, .. } = first;
        for flag in flags.keys().filter(|flag| flag.ends_with("-annotation")) {
            let name = first.text(flag);
            self.notes.push(format!("{workload} has --{flag}={name}. reroll reads only the usual name, so rename it"));
        }
        if self.only_reports || first.sends_alerts {
            self.notes.push(format!("{workload} calls a webhook. For that, set webhook.secretName"));
        }
        for other in peers.iter().filter(|peer| peer.workload != *workload) {
            self.notes.push(format!("{} runs too. Of its flags, only the namespaces are carried over", other.workload));
        }
    }

    /// `namespace` is `None` if it could not be read.
    pub fn serves(&self, name: &str, namespace: Option<&Meta>) -> bool {
        let labels = self.namespace_selector.as_ref().zip(namespace);
        self.rules.serves(Some(&self.namespaces).filter(|names| !names.is_empty()), name)
            && labels.is_none_or(|(labels, namespace)| labels.selector.matches(&namespace.labels))
    }

    /// The right to create Jobs is asked for only if a CronJob `needs_jobs`.
    pub fn command(&self, needs_jobs: bool) -> String {
        let ScopeRules { ignored_namespaces, watches_all, reads_config_maps, reads_secrets, follows_stores, .. } =
            &self.rules;
        let some = |names: &BTreeSet<String>| (!names.is_empty()).then(|| json!(names));
        let values: [(&str, Option<Value>); 11] = [
            ("dryRun", self.rules.is_a_dry_run.then_some(true.into())),
            ("autoReloadAll", watches_all.then_some(true.into())),
            ("scope.namespaces", some(&self.namespaces)),
            ("scope.ignoreNamespaces", some(ignored_namespaces)),
            ("scope.namespaceSelector", self.namespace_selector.as_ref().map(|it| json!(it.text))),
            ("scope.resourceSelector", self.resource_selector.as_ref().map(|it| json!(it.text))),
            ("permissions.configMaps", (!reads_config_maps).then_some(false.into())),
            ("permissions.secrets", (!reads_secrets).then_some(false.into())),
            ("permissions.csi", follows_stores.then_some(true.into())),
            ("permissions.jobs", needs_jobs.then_some(true.into())),
            ("defaults.action", self.only_reports.then(|| "report".into())),
        ];
        let flags = values.into_iter().filter_map(|(name, value)| match value? {
            Value::Bool(value) => Some(format!(" --set {name}={value}")),
            value => Some(format!(" --set-json '{name}={}'", value.to_string().replace('\'', r"'\''"))),
        });
        let start = "helm install reroll manifests/controller/chart -n reroll --create-namespace --set image=REF";
        [start.to_owned()].into_iter().chain(flags).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;

    fn peer(namespace: &str, container: &Value) -> Option<Peer> {
        let spec = json!({"replicas": 1, "template": {"spec": {"containers": [container]}}});
        let json = json!({"metadata": {"name": "r", "namespace": namespace}, "spec": spec});
        Peer::of(&Workload::deserialize(json).unwrap())
    }

    fn flags_for(peers: &[Peer]) -> (String, Vec<String>) {
        let values = InstallValues::of(peers);
        (values.command(false).split_once("image=REF").unwrap().1.to_owned(), values.notes)
    }

    #[test]
    fn reloaders_flags_become_values_and_no_url_is_shown() {
        let args = [
            "--auto-reload-all",
            "--namespace-selector=\"team in (a,b),on:*\"",
            "--resources-to-ignore",
            "Secrets",
            "--namespaces-to-ignore=x,y'z",
            "--auto-annotation",
            "mine/auto",
            "--webhook-url=http://[::1]/hunter2",
        ];
        let (flags, notes) = flags_for(&[peer("r", &json!({"image": "a/b/reloader:v1", "args": args})).unwrap()]);
        let expected = r#" --set dryRun=true --set autoReloadAll=true --set-json 'scope.ignoreNamespaces=["x","y'\''z"]' --set-json 'scope.namespaceSelector="team in (a,b),on"' --set permissions.secrets=false --set-json 'defaults.action="report"'"#;
        assert_eq!(flags, expected);
        assert!(notes.len() == 2 && notes[0].contains("mine/auto") && !notes.concat().contains("hunter2"), "{notes:?}");
    }

    #[test]
    fn reloaders_that_each_serve_their_own_namespace_give_a_list() {
        let env =
            json!([{"name": "KUBERNETES_NAMESPACE", "valueFrom": {"fieldRef": {"fieldPath": "metadata.namespace"}}}]);
        let peers =
            ["a", "b"].map(|namespace| peer(namespace, &json!({"image": "reloader@sha256:0", "env": env})).unwrap());
        assert_eq!(flags_for(&peers).0, r#" --set dryRun=true --set-json 'scope.namespaces=["a","b"]'"#);
    }

    #[test]
    fn with_no_reloader_there_is_no_dry_run() {
        assert!(peer("a", &json!({"image": "prometheus-config-reloader:v1"})).is_none());
        assert_eq!(flags_for(&[]), (String::new(), Vec::new()));
    }
}
