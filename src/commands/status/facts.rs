//! What the cluster said about one workload. Each part that could not be had carries the reason instead.

use serde::Deserialize;
use serde_json::Value;

use super::{
    pods::{Metrics, Replica},
    rights::Permission,
};
use crate::{
    argocd::profile::PROFILES,
    model::{
        clock::Time,
        objects::workload::{Workload, WorkloadKind},
    },
    policy,
};

pub type Had<T> = Result<T, String>;

pub struct Facts {
    pub found: Found,
    pub pods: Had<Vec<(Replica, Had<Metrics>)>>,
    pub events: Had<Vec<Event>>,
    pub denied: Had<Vec<Permission>>,
}

pub struct Found {
    pub kind: WorkloadKind,
    pub workload: Workload,
    /// The whole object, as `inject` takes it.
    pub manifest: Value,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Event {
    pub reason: String,
    pub message: String,
    #[serde(rename = "type")]
    pub severity: String,
    pub last_timestamp: Option<Time>,
}

impl Found {
    pub fn read(kind: WorkloadKind, mut manifest: Value) -> serde_json::Result<Self> {
        let workload = Workload::deserialize(&manifest)?;
        // The items of a list come without these.
        if let Some(fields) = manifest.as_object_mut() {
            fields.insert("apiVersion".into(), "apps/v1".into());
            fields.insert("kind".into(), kind.kind().into());
        }
        Ok(Self { kind, workload, manifest })
    }

    pub fn namespace(&self) -> &str {
        self.workload.metadata.namespace.as_deref().unwrap_or_default()
    }

    pub fn account(&self) -> &str {
        let named = self.manifest["spec"]["template"]["spec"]["serviceAccountName"].as_str();
        named.filter(|name| !name.is_empty()).unwrap_or("default")
    }

    pub fn is_annotated(&self) -> bool {
        let (own, template) = (&self.workload.metadata, &self.workload.template().metadata);
        own.annotations.keys().chain(template.annotations.keys()).any(|name| policy::is_setting(name))
    }

    pub fn has_sidecar(&self) -> bool {
        self.workload.template().spec.sidecar().is_some()
    }

    pub fn policy(&self) -> policy::Parsed {
        let (own, template) = (&self.workload.metadata, self.workload.template());
        policy::read(
            &policy::Subject {
                namespace: own.namespace.as_deref(),
                labels: &own.labels,
                workload: &own.annotations,
                template: &template.metadata.annotations,
                spec: &template.spec,
            },
            &PROFILES,
        )
    }

    /// May select more than the workload's pods, as it leaves out `matchExpressions`.
    pub fn selector(&self) -> String {
        let labels = self.manifest["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        labels.filter_map(|(name, value)| Some(format!("{name}={}", value.as_str()?))).collect::<Vec<_>>().join(",")
    }
}
