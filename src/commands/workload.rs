//! An object that is a pod or holds a pod template, as the policy needs it.

use serde::Deserialize;
use serde_json::Value;

use crate::{
    manifest::{Error, Object},
    model::objects::{Annotations, pod::PodSpec, workload::WorkloadKind},
    policy::{self, Subject, annotations::Problem},
};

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

/// The names of the settings, reroll's or a peer's, among the annotations of the metadata under `path`.
pub fn settings_at<'a>(object: &Object<'a>, path: &[&str]) -> impl Iterator<Item = &'a str> + use<'a> {
    let annotations = object.at(path)["metadata"]["annotations"].as_object().into_iter().flatten();
    annotations.map(|(name, _)| name.as_str()).filter(|name| policy::is_setting(name))
}

impl<'a> Workload<'a> {
    /// `None` if the object makes no pods.
    pub fn read(object: &Object<'a>) -> Result<Option<Self>, Error> {
        let Some(template_path) = object.template_path() else { return Ok(None) };
        let spec_path = [template_path, &["spec"]].concat();
        let spec = PodSpec::deserialize(object.at(&spec_path)).map_err(|cause| {
            object.error(&spec_path, format!("{}: the pod spec is malformed: {cause}", object.title()))
        })?;
        let kind =
            WorkloadKind::of(object.api_version(), object.kind).filter(|_| template_path == ["spec", "template"]);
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
