//! A workload that may get the sidecar, together with its policy.

use std::fmt::Display;

use serde_json::Value;

use super::messages::Warnings;
use crate::{
    argocd::profile::PROFILES,
    commands::workload::WorkloadManifest,
    manifest::Error,
    policy::{
        self, Policy,
        action::Action,
        annotations::{self, Problem},
    },
};

pub struct InjectTarget<'a> {
    pub workload: WorkloadManifest<'a>,
    pub policy: Policy,
}

impl<'a> InjectTarget<'a> {
    /// Fails with one error for each invalid annotation.
    pub fn read(workload: WorkloadManifest<'a>, warnings: &mut Warnings) -> Result<Self, Vec<Error>> {
        let parsed = policy::read(&workload.subject(), &PROFILES);
        if !parsed.errors.is_empty() {
            return Err(parsed.errors.iter().map(|problem| workload.locate(problem)).collect());
        }
        for problem in &parsed.warnings {
            warnings.add(workload.locate(problem));
        }
        Ok(Self { workload, policy: parsed.policy })
    }

    /// The pod spec as it is in the input.
    pub fn pod_spec(&self) -> &'a Value {
        self.workload.pod_spec()
    }

    /// One of reroll's own annotations always asks for the sidecar.
    /// Another reloader's does so only if it watches something, on a kind that reroll can roll. Evictions are left to the controller.
    pub fn wants_sidecar(&self) -> bool {
        let mut names = self.workload.annotations.keys().chain(self.workload.template_annotations.keys());
        let has_own_setting = names.any(|name| annotations::is_setting(name));
        let is_asked_for = has_own_setting || (!self.policy.watches_nothing() && self.workload.kind.is_some());
        is_asked_for && self.policy.settings.action != Action::Evict
    }

    /// A message that points at the workload's name.
    pub fn about_object(&self, cause: impl Display) -> Error {
        self.workload.object.about(&["metadata", "name"], cause)
    }

    /// A message that points at an annotation.
    pub fn about_setting(&self, name: &str, cause: impl Display) -> Error {
        self.workload.locate(&Problem::new(name, cause))
    }

    /// A message that points at a field of the pod spec.
    pub fn about_pod_spec(&self, field: &str, cause: impl Display) -> Error {
        self.workload.object.about(&[self.workload.template_path, &["spec", field]].concat(), cause)
    }
}
