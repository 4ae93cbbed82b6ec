//! The object that holds the template that a pod was made from.

use serde::Deserialize;

use super::Revision;
use crate::model::meta::Meta;

/// A ReplicaSet has its template under `spec`, and a ControllerRevision under `data.spec`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub metadata: Meta,
    pub spec: Spec,
    pub status: Spec,
    pub data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Data {
    pub spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Spec {
    pub replicas: u32,
    pub template: Option<Revision>,
}

impl Origin {
    pub fn template(&self) -> Option<&Revision> {
        self.spec.template.as_ref().or(self.data.spec.template.as_ref())
    }
}
