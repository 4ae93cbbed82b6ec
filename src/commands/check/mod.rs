//! `reroll check`: the sidecar's own checks, ahead of time.

mod chart;
mod chart_places;
mod chart_pods;
mod config_map;
mod diagnostic;
mod error;
pub mod github;
mod grants;
mod input;
mod mapping;
mod namespaced;
mod outcome;
mod paths;
mod permissions;
mod placeholders;
mod premises;
mod secrets;
mod signals;
mod surroundings;
mod unread;
mod validated;
mod watched_keys;
mod workload;

use self::{
    chart::ChartValues, diagnostic::Diagnostic, outcome::CheckResult, premises::Manifests, secrets::Secrets,
    surroundings::ObjectsByPath, validated::ValidatedKeys,
};
pub use self::{error::Error, input::CheckInput};
use crate::{
    argocd::{
        lint::{Config, Input},
        worker,
    },
    manifest::{self, Document, ManifestObject},
    model::finding::{Finding, Severity},
    policy::form::Form,
};

/// The forms in which an object can hold one of Argo CD's sources.
enum SourceForm<'a> {
    Manifest(Config),
    Chart(ChartValues<'a>),
}

impl<'a> SourceForm<'a> {
    fn find(object: &ManifestObject<'a>) -> Vec<Self> {
        match config_map::config_of(object) {
            Some(config) => vec![Self::Manifest(config)],
            None => ChartValues::find(object).into_iter().map(Self::Chart).collect(),
        }
    }

    fn config(&self) -> Config {
        match self {
            Self::Manifest(config) => *config,
            Self::Chart(values) => values.config,
        }
    }

    /// The source's own, if the input shows it. A release may well be in another namespace than what it installs.
    fn namespace(&self, object: &ManifestObject<'a>) -> Option<&'a str> {
        object.namespace().filter(|_| matches!(self, Self::Manifest(_)))
    }

    fn lint_input(&self, object: &ManifestObject<'_>) -> Input {
        match self {
            Self::Manifest(config) => Input::from_manifest(*config, object),
            Self::Chart(values) => values.lint_input(),
        }
    }

    fn diagnose(
        &self,
        object: &ManifestObject<'_>,
        findings: Vec<Finding>,
        manifests: &Manifests<'_>,
    ) -> Vec<Diagnostic> {
        match self {
            Self::Manifest(config) => {
                let evidence = manifests.around(object);
                let weighed = findings.into_iter().filter_map(|finding| premises::weigh(finding, &evidence));
                config_map::diagnose(*config, object, weighed.collect())
            }
            Self::Chart(values) => values.diagnose(object, findings),
        }
    }
}

/// Checks every object of the input. `form` serves the workloads that have no sidecar.
pub fn examine(input: &CheckInput, form: Form) -> Result<CheckResult, Error> {
    let documents = &input.documents[..];
    if !input.may_be_unrelated && documents.iter().all(|document| document.value.is_null()) {
        return Err(Error::Empty);
    }
    let embedded = chart_places::embedded(documents)?;
    let objects = || manifest::objects(documents).chain(manifest::objects(&embedded));
    let (mut lint_inputs, mut manifests) = (Vec::new(), Manifests::default());
    let (mut secrets, mut validated) = (Secrets::default(), ValidatedKeys::default());
    let mut places = ObjectsByPath::default();
    for object in objects() {
        // Other tools have a `kind` too, such as Drone's `kind: secret`.
        let is_for_kubernetes = !object.api_version().is_empty() || object.name().is_some();
        if is_for_kubernetes || !input.may_be_unrelated {
            object.check_kind()?;
        }
        places.add(&object);
        lint_inputs.extend(SourceForm::find(&object).iter().map(|form| form.lint_input(&object)));
        manifests.add(&object);
        secrets.add(&object);
        validated.add(&object);
    }
    // Every source is linted in one call, so that one time limit covers the whole input.
    let mut findings = worker::check_all_blocking(lint_inputs)?.into_iter();

    let mut outcome = CheckResult { skipped: input.skipped.clone(), ..CheckResult::default() };
    for object in objects() {
        let mut found = Vec::new();
        let forms = SourceForm::find(&object);
        for form in &forms {
            match form.config() {
                Config::Settings => outcome.configs += 1,
                _ => outcome.other_sources += 1,
            }
            let (input, mut of_source) = (form.lint_input(&object), findings.next().unwrap_or_default());
            placeholders::excuse(&mut of_source, &input, &object);
            of_source.extend(secrets.check(&input, form.namespace(&object)));
            found.extend(form.diagnose(&object, of_source, &manifests));
        }
        if let Some(diagnostics) = unread::check(&object).or_else(|| config_map::misplaced_keys(&object)) {
            outcome.other_sources += usize::from(forms.is_empty());
            found.extend(diagnostics);
        }
        if let Some(diagnostics) = validated.check(&object) {
            outcome.validated_sources += 1;
            found.extend(diagnostics);
        }
        if let Some(diagnostics) = workload::check(&object, &places, input.may_be_unrelated, form) {
            outcome.workloads += 1;
            found.extend(diagnostics);
        }
        found.extend(config_map::misnamed(&object));
        found.extend(missing_separator(&object));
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
