//! The Leases on which sidecars take turns, and the pods of a holder that has gone silent.

use std::time::Duration;

use kube::core::params::{GetParams, ListParams};

use super::{
    client::Api,
    error::Error,
    lease::{self, Lease, LeaseObject},
    observer::Observer,
    stream::List,
    watch::Watch,
};
use crate::{
    decide::{
        input::{Access, Observation, WatchSubject},
        outcome::Failure,
        turns::record::{LeaseWrite, ObservedLease, TurnRecord},
    },
    model::{backoff::Backoff, objects::pod::Pod},
};

/// The annotation on the Lease that holds its [`TurnRecord`].
const ANNOTATION: &str = "reroll/turns";

const POLL: Duration = Duration::from_secs(3);
/// A workload with more pods than this would have a sidecar left to speak for it, unless all are cut off alike.
const PODS_TO_LOOK_AT: u32 = 10;

pub async fn follow(observer: Observer, name: String) {
    let mut watch = Watch::new(&observer, WatchSubject::Lease(name.clone()), lease::GROUP, lease::RESOURCE, &name);
    loop {
        let lease = watch.next().await.object.map(observed).unwrap_or_default();
        observer.reporter.report(Observation::Lease(name.clone(), lease)).await;
    }
}

pub async fn read(api: &Api, name: &str) -> Result<TurnRecord, Error> {
    let object = api.call(api.resource(lease::GROUP, lease::RESOURCE).get(name, &GetParams::default())).await?;
    Ok(observed(object).record)
}

fn observed(LeaseObject { metadata, .. }: LeaseObject) -> ObservedLease {
    let record = metadata.annotations.get(ANNOTATION).map(|text| TurnRecord::parse(text)).unwrap_or_default();
    ObservedLease { version: Some(metadata.resource_version), record }
}

pub async fn write(api: &Api, LeaseWrite { lease, replaces, record, owner }: LeaseWrite) -> Result<(), Failure> {
    let note = serde_json::to_string(&record).map_err(|error| Failure::Refused(error.to_string()))?;
    // For `kubectl get lease`. reroll itself goes by the annotation.
    let holder = record.turns.first().map(|turn| turn.holder.as_str());
    let lease = Lease { api: api.clone(), name: lease, annotation: ANNOTATION, owner };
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
        let listed: Result<List<Pod>, Error> = observer.api.call(observer.api.resource("", "pods").list(&params)).await;
        let is_ready = listed.as_ref().is_ok_and(|pods| pods.items.iter().all(is_ready));
        observer.reporter.report(Observation::Holder { selector: selector.clone(), is_ready }).await;
        match listed {
            Ok(_) => tokio::time::sleep(POLL).await,
            Err(error) => observer.back_off(&WatchSubject::Holder, &access, &error, &mut backoff).await,
        }
    }
}
