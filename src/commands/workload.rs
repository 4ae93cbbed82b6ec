//! An object that is a pod or holds a pod template, as the policy needs it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    manifest::{self, Document, Error, ManifestObject},
    model::{meta::Annotations, pod::PodSpec, source::Source},
    policy::{
        self, Policy, PolicyInput,
        annotations::Problem,
        defaults::AllDefaults,
        form::Form,
        pinning::{NotPinned, PinnedWorkload},
        rights::{self, Right},
    },
    workload::WorkloadKind,
};

/// Where the kinds that reroll can roll keep their pod template.
pub const TEMPLATE: &[&str] = &["spec", "template"];
pub const DEFAULT_ACCOUNT: &str = "default";
pub const ANNOTATIONS: &[&str] = &["metadata", "annotations"];
const LABELS: &[&str] = &["metadata", "labels"];

/// A workload in a manifest, for `inject`, `check` and `plan`.
#[derive(Clone, Debug)]
pub struct WorkloadManifest<'a> {
    pub object: ManifestObject<'a>,
    /// `None` if reroll cannot roll it. Its sidecar then reads only the pod's own annotations.
    pub kind: Option<WorkloadKind>,
    pub template_path: &'static [&'static str],
    pub labels: Annotations,
    pub annotations: Annotations,
    pub template_annotations: Annotations,
    pub spec: PodSpec,
    /// The Argo Rollout that runs this Deployment's template, through its `workloadRef`.
    pub rollout: Option<ManifestObject<'a>>,
}

/// The name of the Deployment from which an Argo Rollout takes its template.
pub fn workload_ref<'a>(object: &ManifestObject<'a>) -> Option<&'a str> {
    let is_a_rollout = object.workload_kind() == Some(WorkloadKind::Rollout);
    let reference = object.at(&["spec", "workloadRef"]);
    reference["name"].as_str().filter(|_| is_a_rollout && reference["kind"] == "Deployment")
}

/// Whether `rollout` takes its template from `deployment`.
pub fn takes_template_from(rollout: &ManifestObject<'_>, deployment: &ManifestObject<'_>) -> bool {
    deployment.kind == "Deployment"
        && workload_ref(rollout).is_some_and(|name| Some(name) == deployment.name())
        && rollout.may_be_in(deployment.namespace())
}

/// The names of the settings, reroll's or a peer's, among the annotations of the metadata under `path`.
pub fn settings_at<'a>(object: &ManifestObject<'a>, path: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
    let annotations = object.at(path)["metadata"]["annotations"].as_object().into_iter().flatten();
    let is_a_source = ["ConfigMap", "Secret"].contains(&object.kind);
    let is_for_pods =
        move |name: &&str| policy::is_setting(name) && !(is_a_source && *name == policy::audience::ALLOW_NAMESPACES);
    annotations.map(|(name, _)| name.as_str()).filter(is_for_pods)
}

/// The path of the object whose metadata the sidecar reads: the workload if reroll can roll it, else the pod.
pub fn owner_path(kind: Option<WorkloadKind>, template_path: &'static [&'static str]) -> &'static [&'static str] {
    if kind.is_some() { &[] } else { template_path }
}

impl<'a> WorkloadManifest<'a> {
    /// `None` if the object makes no pods. Labels and annotations that are not strings are an error.
    pub fn read(object: &ManifestObject<'a>) -> Result<Option<Self>, Error> {
        let Some(template_path) = object.template_path() else { return Ok(None) };
        let workload = Self::new(object, object.workload_kind(), template_path)?;
        let owner_path = owner_path(workload.kind, template_path);
        object.check_strings(&[owner_path, LABELS].concat())?;
        object.check_strings(&[owner_path, ANNOTATIONS].concat())?;
        object.check_strings(&[template_path, ANNOTATIONS].concat())?;
        Ok(Some(workload))
    }

    /// Reads as much as it can, for a caller that reports every mistake and not only the first.
    /// It leaves out values that are not strings, and also takes a patch that has no containers or no `apiVersion`.
    /// Only a malformed pod spec is an error.
    pub fn read_leniently(object: &ManifestObject<'a>) -> Result<Option<Self>, Error> {
        let api_version = if object.api_version().is_empty() { "apps/v1" } else { object.api_version() };
        let kind = WorkloadKind::of(api_version, object.kind);
        let Some(template_path) = object.template_path().or(kind.map(|_| TEMPLATE)) else { return Ok(None) };
        Self::new(object, kind, template_path).map(Some)
    }

    /// The text of an annotation, as the sidecar will find it.
    pub fn setting(&self, name: &str) -> Option<&str> {
        let value = self.annotations.get(name).or(self.template_annotations.get(name));
        value.map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn new(
        object: &ManifestObject<'a>,
        kind: Option<WorkloadKind>,
        template_path: &'static [&'static str],
    ) -> Result<Self, Error> {
        let spec_path = [template_path, &["spec"]].concat();
        let spec = Option::<PodSpec>::deserialize(object.at(&spec_path))
            .map_err(|cause| object.about(&spec_path, format!("the pod spec is malformed: {cause}")))?;
        let kind = kind.filter(|_| template_path == TEMPLATE);
        let owner_path = owner_path(kind, template_path);
        Ok(Self {
            object: object.clone(),
            kind,
            template_path,
            labels: object.strings(&[owner_path, LABELS].concat()),
            annotations: object.strings(&[owner_path, ANNOTATIONS].concat()),
            template_annotations: object.strings(&[template_path, ANNOTATIONS].concat()),
            spec: spec.unwrap_or_default(),
            rollout: None,
        })
    }

    /// Notes which of the `objects` runs its template, if one does. That one's settings win.
    pub fn find_its_rollout<'o>(&mut self, objects: impl IntoIterator<Item = &'o ManifestObject<'a>>)
    where
        'a: 'o,
    {
        self.rollout = objects.into_iter().find(|other| takes_template_from(other, &self.object)).cloned();
        self.annotations.extend(self.rollout.iter().flat_map(|rollout| rollout.strings(ANNOTATIONS)));
    }

    /// Takes on the defaults of its namespace and of the cluster. Returns the names of those that it got.
    pub fn inherit(&mut self, all: &AllDefaults, namespace: &str, form: Form) -> Vec<String> {
        if form == Form::Sidecar || self.spec.sidecar().is_some() {
            return Vec::new();
        }
        let defaults = all.of(namespace, false);
        defaults.apply(&mut self.annotations, &mut self.template_annotations, form).into_keys().collect()
    }

    /// The rights that `inject` grants, and without which changes still arrive.
    pub fn optional_rights(&self, policy: &Policy) -> Vec<Right> {
        let number = |path: &[&str]| u32::try_from(self.object.at(path).as_u64()?).ok();
        let first = number(&["spec", "ordinals", "start"]).unwrap_or(0);
        let ordinals = first..first.saturating_add(number(&["spec", "replicas"]).unwrap_or(1));
        let mut found = rights::on_dependents(policy);
        let running = self.rollout.as_ref().unwrap_or(&self.object);
        if let (Some(kind), Some(name)) = (self.running_kind(), running.name()) {
            found.extend(rights::against_a_bad_config(policy, kind, name, ordinals));
        }
        found
    }

    /// The kind of the workload whose pods it describes.
    pub fn running_kind(&self) -> Option<WorkloadKind> {
        self.rollout.as_ref().map(|_| WorkloadKind::Rollout).or(self.kind)
    }

    /// Each watched source, with the cause if it is not pinned. Empty unless the controller pins.
    pub fn pins<'p>(&self, policy: &'p Policy) -> BTreeMap<&'p Source, Result<(), NotPinned>> {
        let has_a_controller = self.object.is_made_by_a_controller();
        policy.pins(PinnedWorkload { kind: self.running_kind(), has_a_template_to_patch: true, has_a_controller })
    }

    /// The `spec` of that workload.
    pub fn running_spec(&self) -> &'a Value {
        &self.rollout.as_ref().unwrap_or(&self.object).value["spec"]
    }

    /// What its sidecar will read.
    pub fn subject(&self) -> PolicyInput<'_> {
        PolicyInput {
            namespace: self.object.namespace(),
            labels: &self.labels,
            workload: &self.annotations,
            template: &self.template_annotations,
            spec: &self.spec,
        }
    }

    pub fn template(&self) -> &'a Value {
        self.object.at(self.template_path)
    }

    pub fn pod_spec(&self) -> &'a Value {
        &self.template()["spec"]
    }

    /// The path of an annotation where it is in force, for [`ManifestObject::line`].
    pub fn annotation_path<'n>(&self, name: &'n str) -> Vec<&'n str> {
        let is_on_workload = self.kind.is_some() && self.annotations.contains_key(name);
        let is_on_template = self.template()["metadata"]["annotations"].get(name).is_some();
        let holder = if is_on_template && !is_on_workload { self.template_path } else { &[] };
        [holder, ANNOTATIONS, &[name]].concat()
    }

    /// The problem, with the file and line of its annotation.
    pub fn locate(&self, problem: &Problem) -> Error {
        self.object.about(&self.annotation_path(&problem.annotation), problem)
    }
}

/// What the Namespaces among the documents add to the `cluster`'s defaults.
pub fn defaults_in(documents: &[Document], cluster: &Annotations) -> AllDefaults {
    let mut all = AllDefaults { cluster: cluster.clone(), ..AllDefaults::default() };
    for namespace in manifest::objects(documents).filter(|object| object.kind == "Namespace") {
        all.observe(namespace.name().unwrap_or_default(), &namespace.strings(ANNOTATIONS));
    }
    all
}

/// The service account that pods with this spec run as.
pub fn service_account(pod_spec: &Value) -> &str {
    let named = |field: &str| pod_spec[field].as_str().filter(|name| !name.is_empty());
    named("serviceAccountName").or(named("serviceAccount")).unwrap_or(DEFAULT_ACCOUNT)
}

/// The files and folders that the policy watches.
pub fn watched_paths(policy: &Policy) -> impl Iterator<Item = &str> {
    policy.sources.keys().filter(|source| source.is_path()).map(|source| source.name.as_str())
}
