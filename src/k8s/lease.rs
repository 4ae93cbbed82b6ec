//! A Lease that says which pod is at work, and that carries a note for whoever goes on with that work.

use http::StatusCode;
use kube::core::params::{GetParams, Patch, PostParams};
use serde::Deserialize;
use serde_json::json;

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
            Err(error) => Err(classify(&error, access())),
        }
    }

    /// Replaces the version `known`, or creates the Lease. Fails as outdated if another pod has written it since.
    pub async fn write(&self, known: Option<&str>, holder: Option<&str>, note: &str) -> Result<LeaseState, Failure> {
        let Owner { api_version, kind, name, uid, .. } = &self.owner;
        let body = json!({
            "metadata": {
                "name": self.name,
                "resourceVersion": known,
                "annotations": {self.annotation: note},
                "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}],
            },
            "spec": {"holderIdentity": holder, "renewTime": format!("{:.6}", Time::now().0)},
        });
        let requests = self.api.resource(GROUP, RESOURCE);
        let request = match known {
            Some(_) => requests.patch(&self.name, &patch::params(), &Patch::Merge(&body)),
            None => requests.create(&PostParams::default(), body.to_string().into_bytes()),
        };
        let object = self.api.call(request).await.map_err(|error| classify(&error, access()))?;
        Ok(self.state(object))
    }

    fn state(&self, LeaseObject { mut metadata, spec }: LeaseObject) -> LeaseState {
        let note = metadata.annotations.remove(self.annotation);
        LeaseState { holder: spec.holder_identity, note, version: metadata.resource_version }
    }
}

/// One rule for all three requests, so that one Event says all that is missing. A rule with `create` can have no names.
fn access() -> Access {
    Access { group: GROUP, resource: RESOURCE, name: None, verbs: "create, get, patch" }
}
