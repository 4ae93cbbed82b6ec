//! A Lease that says which pod is at work, and that carries a note for whoever goes on with that work.
//!
//! Sidecars take turns on such Leases, and look at the pods of a holder that has gone silent.

use std::time::Duration;

use http::StatusCode;
use kube::core::params::{GetParams, ListParams, Patch};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    client::Api,
    error::{ApiError, classify},
    patch,
    response::{List, Priority},
    watch::{ObjectWatch, Observer},
};
use crate::{
    decide::{
        input::{Access, Observation, WatchSubject},
        output::Failure,
        turns::record::{LeaseWrite, ObservedLease, TurnRecord},
    },
    model::{
        backoff::Backoff,
        clock::Time,
        meta::{Meta, Owner, or_default},
        pod::Pod,
    },
};

const GROUP: &str = "coordination.k8s.io";
const RESOURCE: &str = "leases";

/// One Lease, and the annotation on it that holds the note.
pub struct Lease {
    pub api: Api,
    pub name: String,
    pub annotation: &'static str,
    /// A Lease that is created is deleted with this object. It is never given to another, since some clusters, such as
    /// OpenShift, allow that only with the right to delete it.
    pub owner: Owner,
}

#[derive(Clone, Debug, PartialEq)]
pub struct LeaseState {
    pub holder: Option<String>,
    pub note: Option<String>,
    pub version: String,
}

#[derive(Deserialize)]
struct LeaseObject {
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
        let body = json!({
            "metadata": {"resourceVersion": version, "annotations": {self.annotation: note}},
            "spec": {"holderIdentity": holder, "renewTime": format!("{:.6}", Time::now().0)},
        });
        self.send(&Patch::Merge(&body)).await
    }

    /// Returns the version of a Lease with no note yet. Unlike a POST, an apply lets a Role limit `create` to one name.
    async fn create(&self) -> Result<String, Failure> {
        let Owner { api_version, kind, name, uid, .. } = &self.owner;
        let owners = json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": uid}]);
        let metadata = json!({"name": self.name, "ownerReferences": owners});
        let body = json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Lease", "metadata": metadata});
        match self.send(&Patch::Apply(&body)).await {
            Ok(LeaseState { note: None, version, .. }) => Ok(version),
            Ok(_) => Err(Failure::Outdated),
            // Another workload has just created it, so the apply would have changed its owner.
            Err(Failure::Denied(_)) if self.read().await?.is_some() => Err(Failure::Outdated),
            Err(failure) => Err(failure),
        }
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

/// The annotation on the Lease that holds its [`TurnRecord`].
const TURNS_ANNOTATION: &str = "reroll/turns";

const HOLDER_POLL: Duration = Duration::from_secs(3);
/// A workload with more pods than this would have a sidecar left to speak for it, unless all are cut off alike.
const PODS_TO_LOOK_AT: u32 = 10;

pub async fn follow_turns(observer: Observer, name: String) {
    let mut watch =
        ObjectWatch::new(&observer, WatchSubject::Lease(name.clone()), GROUP, RESOURCE, &name, Priority::Urgent);
    loop {
        let lease = watch.next().await.object.map(observed).unwrap_or_default();
        observer.reporter.report(Observation::Lease(name.clone(), lease)).await;
    }
}

pub async fn read_turns(api: &Api, name: &str) -> Result<TurnRecord, ApiError> {
    let object = api.call(api.resource(GROUP, RESOURCE).get(name, &GetParams::default())).await?;
    Ok(observed(object).record)
}

fn observed(LeaseObject { metadata, .. }: LeaseObject) -> ObservedLease {
    let record = metadata.annotations.get(TURNS_ANNOTATION).map(|text| TurnRecord::parse(text)).unwrap_or_default();
    ObservedLease { version: Some(metadata.resource_version), record }
}

pub async fn write_turns(api: &Api, LeaseWrite { lease, replaces, record, owner }: LeaseWrite) -> Result<(), Failure> {
    let note = serde_json::to_string(&record).map_err(|error| Failure::Refused(error.to_string()))?;
    // For `kubectl get lease`. reroll itself goes by the annotation.
    let holder = record.turns.first().map(|turn| turn.holder.as_str());
    let lease = Lease { api: api.clone(), name: lease, annotation: TURNS_ANNOTATION, owner };
    lease.write(replaces.as_deref(), holder, &note).await.map(drop)
}

/// Reports again and again whether the pods with these labels are all Ready. That is also so if there are none.
pub async fn poll_the_holder(observer: Observer, selector: String) {
    let access = Access { group: "", resource: "pods", name: None, verbs: "list" };
    let alive = "status.phase!=Failed,status.phase!=Succeeded";
    let params = ListParams::default().labels(&selector).fields(alive).limit(PODS_TO_LOOK_AT);
    let is_ready = |pod: &Pod| pod.is_ready() && pod.metadata.deletion_timestamp.is_none();
    let mut backoff = Backoff::default();
    loop {
        let listed: Result<List<Pod>, ApiError> =
            observer.api.call(observer.api.resource("", "pods").list(&params)).await;
        let is_ready = listed.as_ref().is_ok_and(|pods| pods.items.iter().all(is_ready));
        observer.reporter.report(Observation::Holder { selector: selector.clone(), is_ready }).await;
        match listed {
            Ok(_) => tokio::time::sleep(HOLDER_POLL).await,
            Err(error) => observer.back_off(&WatchSubject::Holder, &access, &error, &mut backoff).await,
        }
    }
}
