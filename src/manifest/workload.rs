//! An object that is a pod or holds a pod template, as the policy needs it.

use serde::Deserialize;
use serde_json::Value;

use super::{Error, Object};
use crate::{
    objects::{Annotations, pod::PodSpec, workload::WorkloadKind},
    policy::{self, Subject, annotations::Problem},
};

/// Where kinds keep their pod template. The empty path is a Pod's.
const TEMPLATES: [&[&str]; 4] =
    [&["spec", "template"], &["spec", "jobTemplate", "spec", "template"], &["template"], &[]];

#[derive(Clone, Debug)]
pub struct Workload<'a> {
    pub object: Object<'a>,
    /// `None` if reroll cannot roll it. Its sidecar then reads only the pod's own annotations.
    pub kind: Option<WorkloadKind>,
    pub template_path: &'static [&'static str],
    pub labels: Annotations,
    pub annotations: Annotations,
    pub template_annotations: Annotations,
    pub spec: PodSpec,
}

impl<'a> Object<'a> {
    /// What is at `path`, or null.
    pub fn at(&self, path: &[&str]) -> &'a Value {
        path.iter().fold(self.value, |value, step| &value[*step])
    }

    /// The items of a typed list may leave theirs out.
    pub fn api_version(&self) -> &'a str {
        self.value["apiVersion"].as_str().or(self.document.value["apiVersion"].as_str()).unwrap_or_default()
    }

    /// `None` if it makes no pods.
    pub fn template_path(&self) -> Option<&'static [&'static str]> {
        let is_template =
            |path: &&[&str]| self.at(path)["spec"]["containers"].is_array() && (!path.is_empty() || self.kind == "Pod");
        TEMPLATES.into_iter().find(is_template)
    }

    /// The names of the settings, reroll's or a peer's, among the annotations of the metadata under `path`.
    pub fn settings_at(&self, path: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
        let annotations = self.at(path)["metadata"]["annotations"].as_object().into_iter().flatten();
        annotations.map(|(name, _)| name.as_str()).filter(|name| policy::is_setting(name))
    }

    /// Refuses a near miss such as `kind: configmap`, which would otherwise pass for some other kind.
    pub fn check_kind(&self) -> Result<(), Error> {
        let letters = self.kind.trim_matches(|c: char| !c.is_alphanumeric());
        let mut known = ["ConfigMap", "Secret"].into_iter().chain(WorkloadKind::ALL.map(WorkloadKind::kind));
        match known.find(|kind| kind.eq_ignore_ascii_case(letters) && *kind != self.kind) {
            Some(kind) => Err(self.error(&["kind"], format!("there is no kind {:?}; write {kind}", self.kind))),
            None => Ok(()),
        }
    }

    /// `kubectl get all` lists the pods and ReplicaSets that a workload made. They follow it by themselves.
    pub fn is_made_by_a_controller(&self) -> bool {
        let mut owners = self.value["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        ["Pod", "ReplicaSet", "Job"].contains(&self.kind) && owners.any(|owner| owner["controller"] == true)
    }

    /// As kubectl spells it: `deployment/app`.
    pub fn title(&self) -> String {
        let name = self.name().or(self.value["metadata"]["generateName"].as_str());
        format!("{}/{}", self.kind.to_lowercase(), name.unwrap_or("(no name)"))
    }

    /// The map at `path`, such as labels. Kubernetes takes only strings there.
    fn strings(&self, path: &[&str]) -> Result<Annotations, Error> {
        let entries = match self.at(path) {
            Value::Null => return Ok(Annotations::new()),
            Value::Object(entries) => entries,
            _ => return Err(self.error(path, format!("{}: {} must be a mapping", self.title(), path.join(".")))),
        };
        let read = |(name, value): (&String, &Value)| match value {
            Value::Null | Value::String(_) => Ok((name.clone(), value.as_str().unwrap_or_default().to_owned())),
            _ => {
                let cause = format!("{}: {name}: Kubernetes takes only a string here; put it in quotes", self.title());
                Err(self.error(&[path, &[name]].concat(), cause))
            }
        };
        entries.iter().map(read).collect()
    }
}

impl<'a> Workload<'a> {
    /// `None` if the object makes no pods.
    pub fn read(object: &Object<'a>) -> Result<Option<Self>, Error> {
        let Some(template_path) = object.template_path() else { return Ok(None) };
        let spec_path = [template_path, &["spec"]].concat();
        let spec = PodSpec::deserialize(object.at(&spec_path)).map_err(|cause| {
            object.error(&spec_path, format!("{}: the pod spec is malformed: {cause}", object.title()))
        })?;
        let kind = WorkloadKind::of(object.api_version(), object.kind).filter(|_| template_path == TEMPLATES[0]);
        let owner_path = if kind.is_some() { &[] } else { template_path };
        Ok(Some(Self {
            object: object.clone(),
            kind,
            template_path,
            labels: object.strings(&[owner_path, &["metadata", "labels"]].concat())?,
            annotations: object.strings(&[owner_path, &["metadata", "annotations"]].concat())?,
            template_annotations: object.strings(&[template_path, &["metadata", "annotations"]].concat())?,
            spec,
        }))
    }

    /// What its sidecar will read.
    pub fn subject(&self) -> Subject<'_> {
        Subject {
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

    /// The path of an annotation where it is in force, for [`Object::line`].
    pub fn annotation_path<'n>(&self, name: &'n str) -> Vec<&'n str> {
        let on_template = self.kind.is_none() || !self.annotations.contains_key(name);
        let is_there = self.template_annotations.contains_key(name);
        [if on_template && is_there { self.template_path } else { &[] }, &["metadata", "annotations", name]].concat()
    }

    /// The problem, with the file and line of its annotation.
    pub fn locate(&self, problem: &Problem) -> Error {
        self.object.error(&self.annotation_path(&problem.annotation), format!("{}: {problem}", self.object.title()))
    }
}
