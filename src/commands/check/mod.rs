//! `reroll check`: the sidecar's own checks, ahead of time.
//!
//! [`examine`] reads the input twice: once to learn what it holds, and once to check each object against that.

mod argocd;
mod chart;
pub mod clusters_and_notifications;
mod helm_values;
mod keys;
mod permissions;
pub mod report;
pub mod unrendered;
mod workload;

use std::path::PathBuf;

use self::{
    argocd::{Manifests, Secrets, diagnose_manifest},
    chart::ChartValues,
    clusters_and_notifications::ClustersAndNotifications,
    helm_values::{embedded_values, unread_values},
    keys::{ValidatedKeys, excuse_placeholders},
    report::{CheckResult, Diagnostic},
    unrendered::{Patches, allow_for_the_base, annotations_in_values},
    workload::ObjectsByPath,
};
use crate::{
    argocd::{
        lint::{ArgoCdSource, LintInput},
        worker,
    },
    commands::workload::defaults_in,
    manifest::{self, Document, ManifestObject, ManifestReader},
    model::{
        finding::{Finding, Severity},
        meta::Annotations,
    },
    policy::form::Form,
};

/// The forms in which an object can hold one of Argo CD's sources.
enum SourceForm<'a> {
    Manifest(ArgoCdSource),
    /// A patch for kustomize, which shows only some of the source.
    Patch(ArgoCdSource),
    Chart(ChartValues<'a>),
}

impl<'a> SourceForm<'a> {
    fn find(object: &ManifestObject<'a>, patches: &Patches) -> Vec<Self> {
        match argocd::config_of(object) {
            Some(config) if patches.contains(object) => vec![Self::Patch(config)],
            Some(config) => vec![Self::Manifest(config)],
            None => ChartValues::find(object).into_iter().map(Self::Chart).collect(),
        }
    }

    fn config(&self) -> ArgoCdSource {
        match self {
            Self::Manifest(config) | Self::Patch(config) => *config,
            Self::Chart(values) => values.config,
        }
    }

    /// The source's own, if the input shows it. A release may well be in another namespace than what it installs.
    fn namespace(&self, object: &ManifestObject<'a>) -> Option<&'a str> {
        object.namespace().filter(|_| !matches!(self, Self::Chart(_)))
    }

    fn lint_input(&self, object: &ManifestObject<'_>) -> LintInput {
        match self {
            Self::Manifest(config) => LintInput::from_manifest(*config, object),
            Self::Patch(config) => unrendered::lint_input_of_patch(*config, object),
            Self::Chart(values) => values.lint_input(),
        }
    }

    fn diagnose(
        &self,
        object: &ManifestObject<'_>,
        findings: Vec<Finding>,
        manifests: &Manifests<'_>,
    ) -> Vec<Diagnostic> {
        let weigh = |findings: Vec<Finding>| {
            let evidence = manifests.around(object);
            findings.into_iter().filter_map(|finding| argocd::weigh(finding, &evidence)).collect()
        };
        match self {
            Self::Manifest(_) => diagnose_manifest(object, weigh(findings)),
            Self::Patch(_) => diagnose_manifest(object, weigh(findings).into_iter().map(allow_for_the_base).collect()),
            Self::Chart(values) => values.diagnose(object, findings),
        }
    }
}

/// Checks every object of the input. `form` serves the workloads that have no sidecar.
pub fn examine(input: &CheckInput, form: Form, defaults: &Annotations) -> Result<CheckResult, Error> {
    let documents = &input.documents[..];
    let defaults = defaults_in(documents, defaults);
    if !input.may_be_unrelated && documents.iter().all(|document| document.value.is_null()) {
        return Err(Error::Empty);
    }
    let embedded = embedded_values(documents)?;
    let objects = || manifest::objects(documents).chain(manifest::objects(&embedded));
    let (mut lint_inputs, mut manifests) = (Vec::new(), Manifests::default());
    let (mut secrets, mut validated) = (Secrets::default(), ValidatedKeys::default());
    let (mut places, patches) = (ObjectsByPath::default(), Patches::find(documents));
    let clusters_and_notifications = ClustersAndNotifications::find(documents, &patches, input.may_be_unrelated);
    for object in objects() {
        // Other tools have a `kind` too, such as Drone's `kind: secret`.
        let is_for_kubernetes = !object.api_version().is_empty() || object.name().is_some();
        if is_for_kubernetes || !input.may_be_unrelated {
            object.check_kind()?;
        }
        places.add(&object);
        lint_inputs.extend(SourceForm::find(&object, &patches).iter().map(|form| form.lint_input(&object)));
        manifests.add(&object);
        secrets.add(&object);
        validated.add(&object);
    }
    // Every source is linted in one call, so that one time limit covers the whole input.
    let mut findings = worker::check_all_blocking(lint_inputs)?.into_iter();

    let mut outcome = CheckResult { skipped: input.skipped.clone(), ..CheckResult::default() };
    for object in objects() {
        let mut found = Vec::new();
        let forms = SourceForm::find(&object, &patches);
        for form in &forms {
            match form.config() {
                ArgoCdSource::Settings => outcome.configs += 1,
                _ => outcome.other_sources += 1,
            }
            let (input, mut of_source) = (form.lint_input(&object), findings.next().unwrap_or_default());
            excuse_placeholders(&mut of_source, &input, &object);
            of_source.extend(secrets.check(&input, form.namespace(&object)));
            found.extend(form.diagnose(&object, of_source, &manifests));
        }
        let others = [
            unread_values(&object),
            argocd::misplaced_keys(&object),
            clusters_and_notifications.check(&object, &secrets),
        ];
        outcome.other_sources += usize::from(forms.is_empty() && others.iter().any(Option::is_some));
        found.extend(others.into_iter().flatten().flatten());
        found.extend(clusters_and_notifications.check_subscriptions(&object));
        if let Some(diagnostics) = validated.check(&object) {
            outcome.validated_sources += 1;
            found.extend(diagnostics);
        }
        if let Some(diagnostics) = workload::check(&object, &places, input.may_be_unrelated, form, &defaults) {
            outcome.workloads += 1;
            found.extend(diagnostics);
        }
        found.extend(annotations_in_values(&object));
        found.extend(missing_separator(&object));
        if patches.contains(&object) {
            // kustomize takes this key as an order. It does not reach the API server.
            found.retain(|diagnostic| diagnostic.key.as_deref() != Some("$patch"));
        } else {
            // A patch with a `target` can have any name.
            found.extend(argocd::misnamed(&object));
        }
        found.sort_by_key(|diagnostic| diagnostic.line);
        outcome.diagnostics.extend(found);
    }
    if !input.may_be_unrelated && outcome.configs + outcome.other_sources + outcome.workloads == 0 {
        outcome.diagnostics.extend(documents.first().map(nothing_to_check));
    }
    Ok(outcome)
}

fn nothing_to_check(first: &Document) -> Diagnostic {
    Diagnostic {
        file: first.file.clone(),
        line: 1,
        severity: Severity::Warning,
        object: None,
        key: None,
        cause: "found no ConfigMap or Secret of Argo CD, no values of its chart and no annotated workload in the input"
            .to_owned(),
        effect: "nothing was checked".to_owned(),
        fix: "pass rendered manifests, or the values of the argo-cd chart".to_owned(),
    }
}

/// `cat a.yaml b.yaml` makes one mapping of two objects, and the first would silently go unchecked.
fn missing_separator(object: &ManifestObject<'_>) -> Option<Diagnostic> {
    let kind = object.node.entries().iter().find(|entry| &*entry.key == "kind")?;
    kind.replaces.map(|_| {
        Diagnostic::at(object, &["kind"], Severity::Warning).saying(
            "the key is given twice",
            "kubectl and reroll see only the last of the objects that run together here",
            "put a --- line between them",
        )
    })
}

/// What there is to check.
pub struct CheckInput {
    pub documents: Vec<Document>,
    /// The files that were left out, since they are not plain manifests.
    pub skipped: Vec<String>,
    /// Set for a sweep over a repository's files, of which none may concern reroll.
    may_be_unrelated: bool,
}

impl CheckInput {
    /// Unrelated files are skipped if there are several files, or with `skip_unrelated`.
    /// A pipe never is, since an empty or garbled one means that the command before it has failed.
    pub fn read(paths: &[PathBuf], recursive: bool, skip_unrelated: bool) -> Result<Self, manifest::Error> {
        let files = manifest::expand_folders(paths, recursive)?;
        let is_a_sweep = skip_unrelated || files.len() > 1;
        let (mut reader, mut may_be_unrelated) = (ManifestReader::default(), true);
        for file in &files {
            if is_a_sweep && file.as_os_str() != "-" && file.is_file() {
                reader.read_unless_unrelated(file)?;
            } else {
                may_be_unrelated = false;
                reader.read(file)?;
            }
        }
        Ok(Self { documents: reader.documents, skipped: reader.skipped, may_be_unrelated })
    }
}

/// Why the input could not be checked.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Manifest(#[from] manifest::Error),
    /// What a failed `helm template |` leaves behind.
    #[error("the input holds no manifests; if a command made it, see whether that failed")]
    Empty,
    #[error(transparent)]
    Lint(#[from] worker::Error),
}
