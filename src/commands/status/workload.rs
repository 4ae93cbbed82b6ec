//! A workload as the API server returns it.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use crate::{
    argocd::profile::PROFILES,
    commands::cluster::Answer,
    model::objects::{
        Meta,
        workload::{Workload, WorkloadKind},
    },
    policy::{self, references::References},
};

pub struct LiveWorkload {
    pub kind: WorkloadKind,
    /// The fields that the sidecar reads too.
    pub object: Workload,
    /// The whole object, for the fields that only `status` reads.
    pub json: Value,
    /// Those that its ConfigMaps hold. `status` reads no Secret.
    pub references: Answer<References>,
}

impl LiveWorkload {
    pub fn read(kind: WorkloadKind, json: Value) -> serde_json::Result<Self> {
        Ok(Self { kind, object: Workload::deserialize(&json)?, json, references: Ok(References::new()) })
    }

    pub fn metadata(&self) -> &Meta {
        &self.object.metadata
    }

    pub fn namespace(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or_default()
    }

    pub fn pod_spec(&self) -> &Value {
        &self.json["spec"]["template"]["spec"]
    }

    pub fn service_account(&self) -> &str {
        self.pod_spec()["serviceAccountName"].as_str().filter(|name| !name.is_empty()).unwrap_or("default")
    }

    pub fn is_annotated(&self) -> bool {
        let mut names = self.metadata().annotations.keys().chain(self.object.template().metadata.annotations.keys());
        names.any(|name| policy::is_setting(name))
    }

    pub fn has_sidecar(&self) -> bool {
        self.object.template().spec.sidecar().is_some()
    }

    pub fn uses_reroll(&self) -> bool {
        self.is_annotated() || self.has_sidecar()
    }

    pub fn policy(&self) -> policy::Parsed {
        let (own, template) = (self.metadata(), self.object.template());
        let subject = policy::PolicyInput {
            namespace: own.namespace.as_deref(),
            labels: &own.labels,
            workload: &own.annotations,
            template: &template.metadata.annotations,
            spec: &template.spec,
        };
        let mut parsed = policy::read(&subject, &PROFILES);
        if let Ok(references) = &self.references {
            parsed.policy.follow(references);
        }
        parsed
    }

    /// A label selector for the workload's pods. It leaves out `matchExpressions`, so it may select other pods too.
    pub fn selector(&self) -> String {
        let labels = self.json["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let terms = labels.filter_map(|(name, value)| Some(format!("{name}={}", value.as_str()?)));
        terms.collect::<Vec<_>>().join(",")
    }
}

/// As kubectl spells it: `deployment/app`.
impl fmt::Display for LiveWorkload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind, self.metadata().name)
    }
}
