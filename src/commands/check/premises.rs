//! Whether an error is sure to stop a component, as far as the input shows what the gate would know of the cluster.

use std::collections::BTreeSet;

use super::config_map;
use crate::{
    argocd::{lint::Config, profile::PROFILES},
    commands::workload::WorkloadManifest,
    manifest::{ManifestObject, may_be_one_namespace},
    model::{
        finding::{Finding, Severity},
        premise::{Affected, Premise, Setting, Version},
        source::Source,
    },
    policy::launch::Launch,
};

/// What the chart installs. It stands for the version where the input has no workload to show it.
const ASSUMED_VERSION: Version = Version(3, 4);

/// What the input shows of the install that one source belongs to.
pub trait Evidence {
    /// Whether the component goes by the setting. It does in a stock install.
    fn follows(&self, component: &str, setting: &Setting) -> bool;
    fn is_at_least(&self, component: &str, version: Version) -> bool;
    fn has_key(&self, stock: &Source, key: &str) -> bool;
}

/// Lowers an error if no component is sure to meet it. `None` if it is no mistake in these manifests.
pub fn weigh(finding: Finding, evidence: &impl Evidence) -> Option<Finding> {
    let premises = || finding.affects.iter().flat_map(|affected| &affected.premises);
    if premises().any(|premise| *premise == Premise::New) {
        return None;
    }
    if finding.severity == Severity::Warning && is_only_for_newer_versions(&finding, evidence) {
        return None;
    }
    if let Some(Premise::Unissued(secret, key)) = premises().find(|premise| matches!(premise, Premise::Unissued(..))) {
        let effect = format!("{}, if {secret} lacks {key}", finding.effect);
        return Some(Finding { severity: Severity::Note, effect, ..finding });
    }
    let doubts: Option<Vec<String>> = finding.affects.iter().map(|affected| doubt(affected, evidence)).collect();
    match doubts.as_deref() {
        Some([doubt, ..]) if finding.severity == Severity::Error => {
            Some(Finding { severity: Severity::Warning, effect: format!("{}, {doubt}", finding.effect), ..finding })
        }
        _ => Some(finding),
    }
}

fn is_only_for_newer_versions(finding: &Finding, evidence: &impl Evidence) -> bool {
    let is_older = |Affected { component, premises }: &Affected| {
        premises.iter().any(|it| matches!(it, Premise::Since(version) if !evidence.is_at_least(component, *version)))
    };
    !finding.affects.is_empty() && finding.affects.iter().all(is_older)
}

/// The first premise that the input does not bear out, as the end of a sentence.
fn doubt(Affected { component, premises }: &Affected, evidence: &impl Evidence) -> Option<String> {
    premises.iter().find_map(|premise| match premise {
        Premise::Setting(setting) if !evidence.follows(component, setting) => {
            Some(format!("if its pod spec lets {} decide; here it does not", setting.key))
        }
        Premise::Since(version @ Version(major, minor)) if !evidence.is_at_least(component, *version) => {
            Some(format!("from Argo CD {major}.{minor} on"))
        }
        Premise::Has(other, keys) if !keys.iter().any(|key| evidence.has_key(other, key)) => {
            Some(format!("if {other} has {}", keys.join(" or ")))
        }
        Premise::Lacks(other, keys) if keys.iter().all(|key| evidence.has_key(other, key)) => {
            Some(format!("if {other} is removed"))
        }
        _ => None,
    })
}

pub fn is_assumed(version: Version) -> bool {
    ASSUMED_VERSION >= version
}

/// Argo CD's workloads and sources in the input.
#[derive(Default)]
pub struct Manifests<'a> {
    /// Each with its namespace and component.
    launches: Vec<(Option<&'a str>, String, Launch)>,
    /// The namespace, the stock name and a key.
    keys: BTreeSet<(Option<&'a str>, Source, &'a str)>,
}

impl<'a> Manifests<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        if let Some(config) = config_map::config_of(object) {
            let keys = ["data", "stringData"].into_iter().filter_map(|field| object.value[field].as_object()).flatten();
            self.keys.extend(
                keys.filter(|(_, value)| **value != "")
                    .map(|(key, _)| (object.namespace(), config.source(), key.as_str())),
            );
        } else if let Ok(Some(workload)) = WorkloadManifest::read_leniently(object)
            && let Some(component) = workload.labels.get(&PROFILES.component_label)
        {
            let launch = Launch::of(&workload.spec, &PROFILES.image);
            // Other programs have a component named server too.
            let names = workload.spec.all_containers().flat_map(|it| &it.env).filter_map(|it| it.reference());
            if launch.runs_the_image() || names.into_iter().any(|(it, _)| it.name.contains(Config::Params.name())) {
                self.launches.push((object.namespace(), component.clone(), launch));
            }
        }
    }

    /// What they show of the install that `object` belongs to.
    pub fn around<'b>(&'b self, object: &ManifestObject<'b>) -> impl Evidence + 'b {
        let source = Source::config_map(object.name().unwrap_or_default());
        Neighbours { manifests: self, namespace: object.namespace(), source }
    }
}

struct Neighbours<'a> {
    manifests: &'a Manifests<'a>,
    namespace: Option<&'a str>,
    source: Source,
}

impl Neighbours<'_> {
    /// `None` if the input has no workload for the component.
    fn any_launch(&self, wanted: &str, test: impl Fn(&Launch) -> bool) -> Option<bool> {
        let is_near = |namespace| may_be_one_namespace(namespace, self.namespace);
        let launches = self.manifests.launches.iter();
        let launches = launches.filter(|(namespace, component, _)| is_near(*namespace) && component == wanted);
        launches.map(|(.., launch)| test(launch)).max()
    }
}

impl Evidence for Neighbours<'_> {
    fn follows(&self, component: &str, setting: &Setting) -> bool {
        self.any_launch(component, |launch| launch.follows(&self.source, setting)).unwrap_or(true)
    }

    fn is_at_least(&self, component: &str, version: Version) -> bool {
        self.any_launch(component, |launch| launch.is_at_least(version)).unwrap_or(is_assumed(version))
    }

    fn has_key(&self, stock: &Source, key: &str) -> bool {
        [self.namespace, None].into_iter().any(|it| self.manifests.keys.contains(&(it, stock.clone(), key)))
    }
}
