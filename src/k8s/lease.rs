//! A Lease that says which pod is at work, and that carries a note for whoever goes on with that work.

use http::StatusCode;
use kube::core::params::{GetParams, Patch};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{client::Api, patch, refusal::classify};
use crate::{
    decide::{input::Access, outcome::Failure},
    model::{
        clock::Time,
        objects::{Meta, Owner, or_default},
    },
};

pub(super) const GROUP: &str = "coordination.k8s.io";
pub(super) const RESOURCE: &str = "leases";

/// One Lease, and the annotation on it that holds the note.
pub struct Lease {
    pub api: Api,
    pub name: String,
    pub annotation: &'static str,
    /// The Lease is deleted with this object.
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LeaseState {
    pub holder: Option<String>,
    pub note: Option<String>,
    pub version: String,
}

#[derive(Deserialize)]
pub(super) struct LeaseObject {
    pub metadata: Meta,
    #[serde(default, deserialize_with = "or_default")]
    spec: LeaseSpec,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeaseSpec {
    holder_identity: Option<String>,
}

impl Lease {
    /// `None` if it does not exist.
    pub async fn read(&self) -> Result<Option<LeaseState>, Failure> {
        match self.api.call(self.api.resource(GROUP, RESOURCE).get(&self.name, &GetParams::default())).await {
            Ok(object) => Ok(Some(self.state(object))),
            Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(None),
            Err(error) => Err(classify(&error, self.access())),
        }
    }

    /// Replaces the version `known`, or creates the Lease. Fails as outdated if another pod has written it since.
    pub async fn write(&self, known: Option<&str>, holder: Option<&str>, note: &str) -> Result<LeaseState, Failure> {
        let version = match known {
            Some(version) => version.to_owned(),
            None => self.create().await?,
        };
        let mut body = json!({
            "metadata": self.metadata(),
            "spec": {"holderIdentity": holder, "renewTime": format!("{:.6}", Time::now().0)},
        });
        body["metadata"]["resourceVersion"] = version.into();
        body["metadata"]["annotations"] = json!({self.annotation: note});
        self.send(&Patch::Merge(&body)).await
    }

    /// Returns the version of a Lease with no note yet. Unlike a POST, an apply lets a Role limit `create` to one name.
    async fn create(&self) -> Result<String, Failure> {
        let body = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Lease", "metadata": self.metadata()});
        let state = self.send(&Patch::Apply(&body)).await?;
        if state.note.is_some() { Err(Failure::Outdated) } else { Ok(state.version) }
    }

    fn metadata(&self) -> Value {
        let Owner { api_version, kind, name, uid, .. } = &self.owner;
        json!({"name": self.name, "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}]})
    }

    async fn send(&self, patch: &Patch<&Value>) -> Result<LeaseState, Failure> {
        let request = self.api.resource(GROUP, RESOURCE).patch(&self.name, &patch::params(), patch);
        Ok(self.state(self.api.call(request).await.map_err(|error| classify(&error, self.access()))?))
    }

    /// One rule for all three requests, so that one Event says all that is missing.
    fn access(&self) -> Access {
        Access { group: GROUP, resource: RESOURCE, name: Some(self.name.clone()), verbs: "create, get, patch" }
    }

    fn state(&self, LeaseObject { mut metadata, spec }: LeaseObject) -> LeaseState {
        let note = metadata.annotations.remove(self.annotation);
        LeaseState { holder: spec.holder_identity, note, version: metadata.resource_version }
    }
}
