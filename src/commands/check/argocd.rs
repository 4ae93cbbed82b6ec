//! Argo CD's ConfigMaps and Secrets as manifests, and what the rest of the input shows of them: whether an error is
//! sure to stop a component, and whether a reference to a Secret resolves.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    helm_values::values_roots,
    keys,
    report::{Diagnostic, MAX_PER_RULE},
};
use crate::{
    argocd::{
        lint::{self, ArgoCdSource, LintInput, cluster, notifications, placement},
        profile::PROFILES,
        references::{self, SecretReference},
    },
    commands::{sources, workload::WorkloadManifest},
    manifest::{ManifestObject, decode_base64, may_be_one_namespace},
    model::{
        finding::{Affected, Finding, Premise, Setting, Severity, Version},
        source::{Source, SourceKind},
    },
    policy::{annotations::likely, launch::Launch},
};

/// Which of Argo CD's sources the object is.
///
/// That goes by its name or, where kustomize has changed that, by the label that both stock installs give it.
pub fn config_of(object: &ManifestObject<'_>) -> Option<ArgoCdSource> {
    let (name, label) = (object.name()?, &object.value["metadata"]["labels"]["app.kubernetes.io/name"]);
    ArgoCdSource::ALL.into_iter().find(|config| {
        let (kind, stock) = (if config.is_secret() { "Secret" } else { "ConfigMap" }, config.name());
        object.kind == kind && (name == stock || (label == stock && name.contains(stock)))
    })
}

/// Places the lint's findings in the file, and adds what the API server would refuse.
pub fn diagnose_manifest(object: &ManifestObject<'_>, findings: Vec<Finding>) -> Vec<Diagnostic> {
    let (is_secret, mut found) = (object.kind == "Secret", Vec::new());
    for field in std::iter::once("data").chain(is_secret.then_some("stringData")) {
        found.extend(keys::refused_values(object, &[field], |_| true));
        found.extend(keys::refused_keys(object, &[field]));
        found.extend(keys::repeated_keys(object, &[field]));
    }
    if is_secret {
        found.extend(not_base64(object));
    }
    found.extend(findings.into_iter().map(|finding| place(object, finding)));
    found
}

/// A warning and no error, since a tool may yet replace the value, as SOPS and secret plugins do.
fn not_base64(object: &ManifestObject<'_>) -> Vec<Diagnostic> {
    let refused = object.strings(&["data"]).into_iter().filter(|(_, text)| decode_base64(text).is_none());
    let diagnostic = |(key, _): (String, String)| {
        Diagnostic::at(object, &["data", &key], Severity::Warning).saying(
            "the value is not base64, and was not checked",
            keys::REFUSED,
            "put plain text in stringData",
        )
    };
    refused.take(MAX_PER_RULE).map(diagnostic).collect()
}

fn place(object: &ManifestObject<'_>, finding: Finding) -> Diagnostic {
    if finding.key != lint::LABELS {
        // As in the API server, a Secret's `stringData` wins.
        let field = if object.value["stringData"].get(&finding.key).is_some() { "stringData" } else { "data" };
        return Diagnostic::of_finding(object, &[field], finding);
    }
    let fix = format!("{}; if this file is a patch, check the output of kustomize build instead", finding.fix);
    let placed = Diagnostic::at(object, &["metadata", "labels"], finding.severity);
    Diagnostic { key: Some(finding.key), ..placed }.saying(finding.cause, finding.effect, fix)
}

/// The misplaced keys in a ConfigMap or Secret of the install that has no other rules. `None` for any other object.
pub fn misplaced_keys(object: &ManifestObject<'_>) -> Option<Vec<Diagnostic>> {
    let name = object.name().filter(|name| placement::OTHER_SOURCES.contains(&(object.kind, name)))?;
    let entries = sources::entries(object.value).take(placement::MAX_KEYS);
    let findings = entries.flat_map(|(key, _)| placement::check_among_free_keys(name, key));
    Some(findings.take(MAX_PER_RULE).map(|finding| place(object, finding)).collect())
}

/// A warning for a ConfigMap that has the keys of argocd-cm under another name, and so is not checked.
pub fn misnamed(object: &ManifestObject<'_>) -> Option<Diagnostic> {
    let is_argo_key = |key: &String| {
        ["resource.customizations", "resource.exclusions", "resource.inclusions"]
            .iter()
            .any(|start| key.starts_with(start))
    };
    let has_argo_keys = object.value["data"].as_object()?.keys().any(is_argo_key);
    (object.kind == "ConfigMap" && has_argo_keys && config_of(object).is_none() && misplaced_keys(object).is_none())
        .then(|| {
            Diagnostic::at(object, &["metadata", "name"], Severity::Warning).saying(
                "the ConfigMap has keys of argocd-cm, but another name",
                "Argo CD does not read it, and it was not checked",
                "name it argocd-cm",
            )
        })
}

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

pub fn is_assumed_version(version: Version) -> bool {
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
        if let Some(config) = config_of(object) {
            let with_values = sources::entries(object.value).filter(|(_, value)| **value != "");
            self.keys.extend(with_values.map(|(key, _)| (object.namespace(), config.source(), key.as_str())));
        } else if let Ok(Some(workload)) = WorkloadManifest::read_leniently(object)
            && let Some(component) = workload.labels.get(&PROFILES.component_label)
        {
            let launch = Launch::of(&workload.spec, &PROFILES.image);
            // Other programs have a component named server too.
            let names = workload.spec.all_containers().flat_map(|it| &it.env).filter_map(|it| it.reference());
            if launch.runs_the_image() || names.into_iter().any(|(it, _)| it.name.contains(ArgoCdSource::Params.name()))
            {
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
        self.any_launch(component, |launch| launch.is_at_least(version)).unwrap_or(is_assumed_version(version))
    }

    fn has_key(&self, stock: &Source, key: &str) -> bool {
        [self.namespace, None].into_iter().any(|it| self.manifests.keys.contains(&(it, stock.clone(), key)))
    }
}

/// Argo CD looks into a Secret other than argocd-secret only if that has this label and value.
const REQUIRED_LABEL: (&str, &str) = (lint::PART_OF, "argocd");

/// What all manifests of one Secret say together. There are several if the input has a base and its patches.
#[derive(Default)]
struct Secret<'a> {
    is_labelled: bool,
    is_a_cluster: bool,
    keys: BTreeSet<&'a str>,
}

/// The Secrets of the input, which show the references that Argo CD cannot resolve.
///
/// A Secret that is not in the input is normal, as few people keep theirs in Git. No finding quotes the text of a
/// reference, since a password can start with `$` too.
#[derive(Default)]
pub struct Secrets<'a> {
    /// By name, and then by namespace.
    known: BTreeMap<&'a str, BTreeMap<Option<&'a str>, Secret<'a>>>,
    /// The names of Secrets that an operator makes or adds to, so that their manifests do not tell all.
    managed: BTreeSet<&'a str>,
    /// The namespaces that have an argocd-cm.
    installs: BTreeSet<Option<&'a str>>,
}

/// Why a reference stays unresolved.
struct UnresolvedReference {
    severity: Severity,
    cause: String,
    fix: String,
}

impl UnresolvedReference {
    fn warning(cause: String, fix: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, cause, fix: fix.into() }
    }

    /// For a reference on this line of the key's value.
    fn at(self, key: &str, line: usize) -> Finding {
        let Self { severity, cause, fix } = self;
        let effect = "Argo CD uses the text of the reference in place of the Secret's value".to_owned();
        Finding { severity, key: key.to_owned(), line: Some(line), cause, effect, fix, affects: Vec::new() }
    }
}

impl<'a> Secrets<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        self.add_manifest(object.kind, object.value);
        if config_of(object) == Some(ArgoCdSource::Settings) {
            self.installs.insert(object.namespace());
        }
        for root in values_roots(object) {
            let values = object.at(&root);
            let secret = &values["configs"]["secret"];
            if let Some(extra) = secret["extra"].as_object().filter(|_| secret["createSecret"] != false) {
                let rendered = self.known.entry(ArgoCdSource::Secret.name()).or_default().entry(None).or_default();
                rendered.is_labelled = true;
                rendered.keys.extend(extra.keys().map(String::as_str));
            }
            for extra in values["extraObjects"].as_array().into_iter().flatten() {
                self.add_manifest(extra["kind"].as_str().unwrap_or_default(), extra);
            }
        }
    }

    fn add_manifest(&mut self, kind: &str, manifest: &'a Value) {
        let metadata = &manifest["metadata"];
        let Some(name) = metadata["name"].as_str() else { return };
        if kind == "Secret" {
            let namespace = metadata["namespace"].as_str().filter(|namespace| !namespace.is_empty());
            let secret = self.known.entry(name).or_default().entry(namespace).or_default();
            secret.is_labelled |= metadata["labels"][REQUIRED_LABEL.0] == REQUIRED_LABEL.1;
            secret.is_a_cluster |= metadata["labels"][cluster::TYPE_LABEL] == cluster::TYPE;
            secret.keys.extend(sources::entries(manifest).map(|(key, _)| key.as_str()));
        } else if kind.ends_with("Secret") {
            // Such as a SealedSecret or an ExternalSecret.
            self.managed.insert(manifest["spec"]["target"]["name"].as_str().unwrap_or(name));
        }
    }

    /// The findings about the references in a source, which is in `namespace` if its manifest says so.
    pub fn check(&self, input: &LintInput, namespace: Option<&'a str>) -> Vec<Finding> {
        let kind = match input.config {
            ArgoCdSource::Settings => SourceKind::ConfigMap,
            ArgoCdSource::Secret => SourceKind::Secret,
            _ => return Vec::new(),
        };
        let found = input.data.iter().flat_map(|(key, value)| {
            let references = references::in_setting(kind, key, value).into_iter();
            references
                .filter(move |reference| !may_be_meant_otherwise(kind, key, reference))
                .filter_map(move |reference| Some(self.problem(&reference, namespace)?.at(key, reference.line)))
        });
        found.take(MAX_PER_RULE).collect()
    }

    /// The same for one key of argocd-notifications-cm, whose references all go to one Secret.
    pub fn check_notifications(&self, key: &str, value: &str, namespace: Option<&'a str>) -> Vec<Finding> {
        let copies = self.in_reach(notifications::SECRET, namespace);
        if copies.is_empty() || self.managed.contains(notifications::SECRET) {
            return Vec::new();
        }
        let fix = "add the key to the Secret; the name in a reference ends at a dot or a colon";
        let references = notifications::references(key, value).into_iter().take(MAX_PER_RULE);
        references
            .filter_map(|(name, line)| Some(missing_key(notifications::SECRET, &name, &copies, fix)?.at(key, line)))
            .collect()
    }

    /// The Secrets of this name that may end up in `namespace`.
    fn in_reach(&self, name: &str, namespace: Option<&'a str>) -> Vec<&Secret<'a>> {
        let Some(copies) = self.known.get(name) else { return Vec::new() };
        match namespace {
            Some(_) => [namespace, None].iter().filter_map(|namespace| copies.get(namespace)).collect(),
            None => copies.values().take(MAX_PER_RULE).collect(),
        }
    }

    fn problem(&self, reference: &SecretReference, namespace: Option<&'a str>) -> Option<UnresolvedReference> {
        let name = reference.secret.as_deref().unwrap_or(ArgoCdSource::Secret.name());
        let copies = self.known.get(name).filter(|_| !self.managed.contains(name))?;
        let in_reach = self.in_reach(name, namespace);
        if in_reach.is_empty() {
            // A Secret beside another argocd-cm belongs to that install.
            let other = copies.keys().take(MAX_PER_RULE).find(|other| !self.installs.contains(*other))?.as_ref()?;
            let cause = format!("a reference names the Secret {name}, which is in the namespace {other:?}");
            return Some(UnresolvedReference::warning(cause, "put the Secret in Argo CD's own namespace"));
        }
        if reference.secret.is_some() && !in_reach.iter().any(|secret| secret.is_labelled) {
            let (label, value) = REQUIRED_LABEL;
            let cause = format!("a reference names the Secret {name}, which lacks the label {label}: {value}");
            return Some(UnresolvedReference::warning(cause, "add the label to the Secret"));
        }
        if in_reach.iter().all(|secret| secret.is_a_cluster) {
            let cause = format!("a reference names the Secret {name}, which declares a cluster");
            return Some(UnresolvedReference::warning(cause, "put the value in a Secret of its own"));
        }
        let fix = "add the key to the Secret, or write $SECRET:KEY for a key of another Secret";
        missing_key(name, &reference.key, &in_reach, fix)
    }
}

/// Whether text that reads as `$key` has another use, for which it need not resolve.
fn may_be_meant_otherwise(kind: SourceKind, key: &str, reference: &SecretReference) -> bool {
    let is_variable_of_dex = key == "dex.config" && !reference.key.contains(['.', '-']);
    let may_be_a_password = kind == SourceKind::Secret;
    reference.secret.is_none() && (is_variable_of_dex || may_be_a_password)
}

/// `fix` is for a key that is no misspelling of another.
fn missing_key(name: &str, key: &str, copies: &[&Secret<'_>], fix: &str) -> Option<UnresolvedReference> {
    // The server or the chart may add these.
    let is_argo_cds_own = placement::home_of(key).is_some_and(|home| home.source == name);
    if is_argo_cds_own || copies.iter().any(|secret| secret.keys.contains(key)) {
        return None;
    }
    let keys: Vec<&str> = copies.iter().flat_map(|secret| secret.keys.iter().copied()).take(MAX_PER_RULE).collect();
    let cause = format!("a reference names a key that the Secret {name} lacks");
    // The stock installs ship argocd-secret empty, and people fill it outside Git.
    if keys.is_empty() {
        let fix = "make sure that something adds the key in the cluster".to_owned();
        return Some(UnresolvedReference { severity: Severity::Note, cause, fix });
    }
    let fix = match likely(key, &keys) {
        Some(meant) => format!("refer to the key {meant:?}, or add the key to the Secret"),
        None => fix.to_owned(),
    };
    Some(UnresolvedReference::warning(cause, fix))
}
