//! The sources and workloads in one set of manifests.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::Value;

use super::producer::Producer;
use crate::{
    argocd::{lint, worker},
    commands::{
        sources::{self, references_of, source_of},
        workload::{ANNOTATIONS, WorkloadManifest, defaults_in, workload_ref},
    },
    manifest::{self, Document, Error, ManifestObject},
    model::{
        finding::{Finding, Premise},
        meta::Annotations,
        snapshot::{Entry, KeyReference, Snapshot},
        source::{Source, SourceKind},
    },
    policy::{
        Policy,
        annotations::{self, WRITTEN},
        audience::{ALLOW_NAMESPACES, Audience},
        form::Form,
        gate::SyntaxCheck,
        keys::Keys,
        peers::{Marks, asks_for_jobs},
    },
    workload::WorkloadKind,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkloadId {
    /// Empty if the manifests do not say.
    pub namespace: String,
    pub title: String,
}

#[derive(Default)]
pub struct Install<'a> {
    pub workloads: BTreeMap<WorkloadId, WorkloadManifest<'a>>,
    /// By namespace.
    sources: BTreeMap<String, BTreeMap<Source, SourceManifest<'a>>>,
    /// By namespace.
    producers: BTreeMap<String, Producers<'a>>,
    /// For the workloads that have no sidecar.
    form: Form,
}

/// By the Secret that they produce, and then by their titles. Several can write into one Secret.
type Producers<'a> = BTreeMap<Source, BTreeMap<String, Producer<'a>>>;

/// A ConfigMap or Secret.
pub struct SourceManifest<'a> {
    object: ManifestObject<'a>,
    values: BTreeMap<&'a str, Vec<u8>>,
    /// Several workloads have the same gate, and one check serves them all.
    findings: OnceCell<Vec<Finding>>,
}

/// One workload, before or after, with the sources in its namespace.
pub struct Side<'a> {
    pub workload: &'a WorkloadManifest<'a>,
    workloads: &'a BTreeMap<WorkloadId, WorkloadManifest<'a>>,
    /// Those of its namespace, then those that name none.
    sources: Vec<&'a BTreeMap<Source, SourceManifest<'a>>>,
    producers: Vec<&'a Producers<'a>>,
    pub form: Form,
    namespace: String,
    everywhere: &'a BTreeMap<String, BTreeMap<Source, SourceManifest<'a>>>,
}

/// The namespace that an object with none is taken to be in: the only one that the manifests name, if there is one.
pub fn only_namespace<'a>(old: &'a [Document], new: &'a [Document]) -> &'a str {
    let objects = manifest::objects(old).chain(manifest::objects(new));
    let mut named: BTreeSet<&str> = objects.filter_map(|object| object.namespace()).collect();
    named.pop_first().filter(|_| named.is_empty()).unwrap_or_default()
}

/// A folder can hold several environments, or a base and its patches. Taking only the last object would hide changes.
fn check_is_in_one_file(object: &ManifestObject<'_>, first_file: &str) -> Result<(), Error> {
    if object.document.file == first_file {
        return Ok(());
    }
    let cause = format!("{} is also in {first_file}; plan one rendered environment at a time", object.title());
    Err(object.error(&["metadata", "name"], cause))
}

/// Gives a CronJob its kind and its own settings, if the controller starts Jobs for it.
fn with_its_jobs(mut workload: WorkloadManifest<'_>, form: Form) -> WorkloadManifest<'_> {
    let own = workload.object.strings(ANNOTATIONS);
    let is_the_controllers = form != Form::Sidecar && workload.spec.sidecar().is_none();
    if is_the_controllers && workload.object.kind == "CronJob" && asks_for_jobs(&own, &workload.template_annotations) {
        (workload.kind, workload.annotations) = (Some(WorkloadKind::CronJob), own);
    }
    workload
}

/// For an owner that reroll cannot roll.
fn is_served(workload: &WorkloadManifest<'_>, form: Form) -> bool {
    let has_settings = workload.annotations.keys().any(|name| annotations::is_setting(name));
    workload.spec.sidecar().is_some() || (form != Form::Sidecar && has_settings)
}

impl<'a> Install<'a> {
    pub fn read(
        documents: &'a [Document],
        default_namespace: &str,
        form: Form,
        defaults: &Annotations,
    ) -> Result<Self, Error> {
        let defaults = defaults_in(documents, defaults);
        let (mut install, mut files) = (Self { form, ..Self::default() }, BTreeMap::new());
        let rollouts: Vec<_> = manifest::objects(documents).filter(|object| workload_ref(object).is_some()).collect();
        for object in manifest::objects(documents) {
            object.check_kind()?;
            if object.name().is_none() {
                continue;
            }
            let namespace = object.namespace().unwrap_or(default_namespace).to_owned();
            let id = WorkloadId { namespace: namespace.clone(), title: object.title() };
            let is_planned = source_of(&object).is_some() || object.template_path().is_some();
            if is_planned || Producer::of(&object).is_some() {
                check_is_in_one_file(&object, files.entry(id.clone()).or_insert(object.document.file.as_str()))?;
            }
            if let Some(source) = source_of(&object) {
                let content = SourceManifest::read(&object, source.kind)?;
                install.sources.entry(namespace).or_default().insert(source, content);
            } else if let Some(producer) = Producer::of(&object) {
                let of_secret = install.producers.entry(namespace).or_default().entry(producer.secret.clone());
                of_secret.or_default().insert(object.title(), producer);
            } else if let Some(mut workload) = WorkloadManifest::read(&object)?.map(|it| with_its_jobs(it, form))
                && (workload.kind.is_some() || (is_served(&workload, form) && !object.is_made_by_a_controller()))
            {
                workload.find_its_rollout(&rollouts);
                workload.inherit(&defaults, &namespace, form);
                install.workloads.insert(id, workload);
            }
        }
        Ok(install)
    }

    pub fn side(&self, id: &WorkloadId) -> Option<Side<'_>> {
        let sources = [&id.namespace, ""].into_iter().filter_map(|namespace| self.sources.get(namespace)).collect();
        let workload = self.workloads.get(id)?;
        Some(Side {
            workload,
            form: if workload.spec.sidecar().is_some() { Form::Sidecar } else { self.form },
            namespace: id.namespace.clone(),
            everywhere: &self.sources,
            workloads: &self.workloads,
            sources,
            producers: [&id.namespace, ""].into_iter().filter_map(|namespace| self.producers.get(namespace)).collect(),
        })
    }
}

impl<'a> Side<'a> {
    /// All workloads of its namespace.
    pub fn neighbours(&self) -> impl Iterator<Item = &'a WorkloadManifest<'a>> {
        self.workloads.iter().filter(|(id, _)| id.namespace == self.namespace).map(|(_, workload)| workload)
    }

    pub fn content(&self, source: &Source) -> Option<&'a SourceManifest<'a>> {
        let Some(namespace) = &source.namespace else { return self.sources.iter().find_map(|it| it.get(source)) };
        let content = self.everywhere.get(namespace)?.get(&Source::new(source.kind, &source.name))?;
        let audience = content.object.at(&["metadata", "annotations", ALLOW_NAMESPACES]).as_str().unwrap_or_default();
        (self.form == Form::Sidecar || Audience(audience.to_owned()).includes(&self.namespace)).then_some(content)
    }

    /// Every source that the manifests hold or produce.
    pub fn sources(&self) -> impl Iterator<Item = &'a Source> {
        let produced = self.producers.iter().flat_map(|producers| producers.keys());
        self.sources.iter().flat_map(|sources| sources.keys()).chain(produced)
    }

    /// The producers of a Secret, by their titles.
    pub fn producers(&self, secret: &Source) -> BTreeMap<&'a str, &'a Producer<'a>> {
        let found = self.producers.iter().filter_map(|producers| producers.get(secret)).flatten();
        found.map(|(title, producer)| (title.as_str(), producer)).collect()
    }
}

impl<'a> SourceManifest<'a> {
    fn read(object: &ManifestObject<'a>, kind: SourceKind) -> Result<Self, Error> {
        let values = sources::values(object, kind)?;
        Ok(Self { object: object.clone(), values, findings: OnceCell::new() })
    }

    pub fn snapshot(&self, as_yaml: &Keys) -> Snapshot {
        self.values.iter().map(|(key, value)| (key, Entry::of(value, as_yaml.matches(key)))).collect()
    }

    pub fn check_syntax(&self, validated: &Keys) -> SyntaxCheck {
        let mut check = SyntaxCheck::new(validated);
        for (key, value) in &self.values {
            check.take(key, value);
        }
        check
    }

    pub fn references(&self, source: &Source, policy: &Policy) -> Vec<KeyReference> {
        references_of(self.object.value, source, policy)
    }

    pub fn has_label(&self, (name, value): &(String, String)) -> bool {
        self.object.value["metadata"]["labels"][name] == *value
    }

    pub fn marks(&self) -> Marks {
        Marks::of(&self.object.strings(&["metadata", "annotations"]))
    }

    pub fn is_immutable(&self) -> bool {
        self.object.value["immutable"] == true
    }

    /// What the sidecar's lint would find in it.
    pub fn findings(&self, config: lint::ArgoCdSource) -> Result<Vec<Finding>, Error> {
        if self.findings.get().is_none() {
            let checked = worker::check_all_blocking(vec![lint::LintInput::from_manifest(config, &self.object)]);
            let mut findings = checked.map_err(|cause| self.object.error(&[], cause.to_string()))?.concat();
            // Only the cluster shows whether such a Secret is there.
            let needs_the_cluster = |finding: &Finding| {
                finding.affects.iter().flat_map(|it| &it.premises).any(|it| matches!(it, Premise::Unissued(..)))
            };
            findings.retain(|finding| !needs_the_cluster(finding));
            self.findings.get_or_init(|| findings);
        }
        Ok(self.findings.get().cloned().unwrap_or_default())
    }
}

/// Whether the pod templates differ in a way that restarts the pods.
pub fn has_a_new_template(old: &WorkloadManifest<'_>, new: &WorkloadManifest<'_>) -> bool {
    new.kind.is_some_and(|kind| kind != WorkloadKind::CronJob) && essence(old.template()) != essence(new.template())
}

/// A template without what is empty, which the API server drops, and without reroll's own marks, which an apply keeps.
fn essence(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let mut kept = serde_json::Map::new();
            for (name, value) in fields.iter().filter(|(name, _)| !WRITTEN.contains(&name.as_str())) {
                kept.insert(name.clone(), essence(value));
            }
            kept.retain(|_, value| !value.is_null());
            if kept.is_empty() { Value::Null } else { kept.into() }
        }
        Value::Array(items) if items.is_empty() => Value::Null,
        Value::Array(items) => items.iter().map(essence).collect(),
        scalar => scalar.clone(),
    }
}
