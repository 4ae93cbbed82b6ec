//! Sorts the workloads that an audit has found into its lists, and prints them. No I/O.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Findings, FoundWorkload, peers::InstallValues};
use crate::{
    argocd::profile::PROFILES,
    commands::terminal::{printable, table},
    decide::admission::policy_for,
    model::{clock::Time, source::Source, wording},
    policy::{
        Parsed,
        defaults::{AllDefaults, Defaults},
        form::Form,
        is_setting,
        peers::asks_for_jobs,
        uses,
    },
    workload::WorkloadKind,
};

/// In bytes, for one cell. `-o json` has it all.
const MAX_LIST: usize = 100;

/// `-o json` prints it as it is.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Audit {
    maybe_stale: Vec<Row<MaybeStale>>,
    served: Vec<Row<Sources>>,
    /// They need no controller. `reroll status` knows whether they are stale.
    with_a_sidecar: Vec<Row<Sources>>,
    unsupported: Vec<Row<Remark>>,
    left_behind: Vec<Row<Remark>>,
    without_a_reloader: Vec<Row<Sources>>,
    /// By `NAMESPACE/deployment/NAME`.
    reloaders: BTreeMap<String, &'static str>,
    unread: Vec<String>,
    notes: Vec<String>,
    install: String,
}

#[derive(Serialize)]
struct Row<T> {
    namespace: String,
    workload: String,
    #[serde(flatten)]
    details: T,
}

#[derive(Serialize)]
struct MaybeStale {
    pods: Vec<String>,
    source: Source,
    edited: Time,
}

#[derive(Serialize)]
struct Sources {
    sources: BTreeSet<String>,
}

#[derive(Serialize)]
struct Remark {
    detail: String,
}

impl<T> Row<T> {
    fn of(FoundWorkload { object, .. }: &FoundWorkload, details: T) -> Self {
        Self {
            namespace: object.metadata.namespace.clone().unwrap_or_default(),
            workload: object.as_owner().title(),
            details,
        }
    }
}

impl Audit {
    pub(super) fn new(found: &Findings, install: &InstallValues) -> Self {
        let (mut audit, mut defaults) = (Self::default(), AllDefaults::default());
        for (name, namespace) in &found.namespaces {
            defaults.observe(name, &namespace.annotations);
        }
        let mut workloads: Vec<_> = found.workloads.values().collect();
        workloads.sort_by_key(|it| (&it.object.metadata.namespace, it.object.kind, &it.object.metadata.name));
        for workload in workloads {
            audit.classify(workload, found, install, &defaults);
            let mut by_edit: BTreeMap<_, Vec<String>> = BTreeMap::new();
            for suspects in found.suspects.get(&workload.object.metadata.uid).into_iter().flatten() {
                by_edit.entry((&suspects.source, suspects.edited)).or_default().extend(suspects.pods.clone());
            }
            for ((source, edited), pods) in
                by_edit.into_iter().filter(|_| workload.object.kind != WorkloadKind::CronJob)
            {
                audit.maybe_stale.push(Row::of(workload, MaybeStale { pods, source: source.clone(), edited }));
            }
        }
        Self {
            reloaders: found.peers.iter().map(|peer| (peer.workload.clone(), peer.program)).collect(),
            unread: found.unread.clone(),
            notes: install.notes.clone(),
            install: install.command(audit.served.iter().any(|row| row.workload.starts_with("cronjob/"))),
            ..audit
        }
    }

    fn classify(&mut self, workload: &FoundWorkload, found: &Findings, install: &InstallValues, all: &AllDefaults) {
        let (object, template) = (&workload.object, workload.object.template());
        let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
        let (own, has_sidecar) = (&object.metadata.annotations, template.spec.sidecar().is_some());
        let remarks = |details: Vec<String>| details.into_iter().map(|detail| Row::of(workload, Remark { detail }));
        self.left_behind.extend(remarks(workload.left_behind.clone()));
        // A CronJob's next run has the live config anyway.
        let gets_jobs = install.rules.creates_jobs && asks_for_jobs(own, &template.metadata.annotations);
        if object.kind == WorkloadKind::CronJob && !gets_jobs {
            return;
        }
        let (form, defaults) = if has_sidecar {
            (Form::Sidecar, Defaults::default())
        } else {
            (install.rules.form_in(namespace), install.rules.defaults_in(namespace, all))
        };
        let Parsed { policy, errors, warnings } = policy_for(&template.spec, object, &defaults, form, &PROFILES);
        let is_annotated = own.keys().chain(template.metadata.annotations.keys()).any(|name| is_setting(name));
        let is_in_scope = has_sidecar || install.serves(namespace, found.namespaces.get(namespace));
        if is_annotated {
            let mut problems: Vec<_> = errors.iter().chain(&warnings).map(ToString::to_string).collect();
            problems.extend((!is_in_scope).then(|| "its namespace is outside the reloader's scope".to_owned()));
            self.unsupported.extend(remarks(problems));
        }
        let patterns = policy
            .patterns
            .iter()
            .map(|it| format!("{} matching {}", it.kind.resource().unwrap_or_default(), it.regex));
        let watched = policy.sources.keys().chain(&policy.stores).map(ToString::to_string).chain(patterns).collect();
        let used: BTreeSet<String> = uses::find(&template.spec).iter().map(|by| by.source.to_string()).collect();
        if has_sidecar {
            self.with_a_sidecar.push(Row::of(workload, Sources { sources: watched }));
        } else if is_in_scope && (is_annotated || form.watches_all() || defaults.opt_in()) && !watched.is_empty() {
            self.served.push(Row::of(workload, Sources { sources: watched }));
        } else if !used.is_empty() {
            self.without_a_reloader.push(Row::of(workload, Sources { sources: used }));
        }
    }

    pub fn render(&self) -> String {
        let sources = |it: &Sources| vec![wording::list(&it.sources, ", ", MAX_LIST)];
        let remark = |it: &Remark| vec![it.detail.clone()];
        let stale = |it: &MaybeStale| {
            vec![it.source.to_string(), it.edited.to_string(), wording::list(&it.pods, ", ", MAX_LIST)]
        };
        let pods: usize = self.maybe_stale.iter().map(|row| row.details.pods.len()).sum();
        let mut sections = vec![
            format!(
                "Pods that may be running old config: {pods}\n{}",
                rows(&self.maybe_stale, &["SOURCE", "EDITED", "PODS"], stale)
            ),
            section("Workloads that the controller would serve", &self.served, "WATCHES", sources),
            section("Annotations that are not supported", &self.unsupported, "PROBLEM", remark),
            section("Left behind by Reloader or Wave", &self.left_behind, "PROBLEM", remark),
            section("Workloads that use config and have no reloader", &self.without_a_reloader, "USES", sources),
        ];
        if !self.with_a_sidecar.is_empty() {
            let title = "Workloads with reroll's sidecar, which reroll status reports on";
            sections.push(section(title, &self.with_a_sidecar, "WATCHES", sources));
        }
        let mut ending: Vec<_> = self.unread.iter().map(|cause| format!("This may be incomplete: {cause}.")).collect();
        ending.extend(self.reloaders.iter().map(|(workload, program)| format!("Found {program}: {workload}.")));
        ending.extend(self.notes.iter().map(|note| format!("{note}.")));
        ending.extend(["To install the controller:".to_owned(), format!("  {}", self.install)]);
        sections.push(ending.iter().map(|line| printable(line) + "\n").collect());
        sections.join("\n")
    }
}

fn section<T>(title: &str, all: &[Row<T>], column: &str, cells: impl Fn(&T) -> Vec<String>) -> String {
    format!("{title}: {}\n{}", all.len(), rows(all, &[column], cells))
}

fn rows<T>(all: &[Row<T>], columns: &[&str], cells: impl Fn(&T) -> Vec<String>) -> String {
    let titles = ["", "NAMESPACE", "WORKLOAD"].iter().chain(columns).map(ToString::to_string).collect();
    let row =
        |it: &Row<T>| [vec![String::new(), it.namespace.clone(), it.workload.clone()], cells(&it.details)].concat();
    if all.is_empty() {
        String::new()
    } else {
        table(&[titles].into_iter().chain(all.iter().map(row)).collect::<Vec<_>>())
    }
}
