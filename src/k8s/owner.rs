//! The sidecar's own pod, and the workload above it.

use kube::core::params::GetParams;
use serde::Deserialize;
use tokio::sync::oneshot;

use super::{observer::Observer, watch::Watch};
use crate::{
    decide::input::{Access, Observation, Seen, Subject},
    k8s::client::{Api, Error},
    model::{
        backoff::Backoff,
        digest::Digest,
        objects::{
            Meta, Owner,
            pod::Pod,
            workload::{Revision, Workload, WorkloadKind},
        },
    },
};

/// A ReplicaSet or a ControllerRevision: a copy of the template that the pod was made from.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TemplateCopy {
    metadata: Meta,
    spec: Spec,
    data: Data,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    template: Option<Revision>,
}

/// Where that copy is, and what it said when it was last read.
struct Origin {
    name: String,
    access: Access,
    owner: Option<Owner>,
    digest: Option<Digest>,
}

impl Origin {
    fn of(pod: &Meta) -> Option<Self> {
        let owner = pod.controller().filter(|owner| owner.api_version == "apps/v1")?;
        let (kind, name) = match owner.kind.as_str() {
            // Only a Deployment's ReplicaSets carry this label.
            "ReplicaSet" if pod.labels.contains_key("pod-template-hash") => {
                (WorkloadKind::Deployment, owner.name.clone())
            }
            "DaemonSet" => {
                let prefix = owner.name.get(..223).unwrap_or(&owner.name);
                (WorkloadKind::DaemonSet, format!("{prefix}-{}", pod.labels.get("controller-revision-hash")?))
            }
            _ => return None,
        };
        let access = Access { group: "apps", resource: kind.revision_resource()?, name: None, verbs: "get" };
        Some(Self { name, access, owner: None, digest: None })
    }

    async fn read(&mut self, api: &Api) -> Result<(), Error> {
        let request = api.resource("apps", self.access.resource).get(&self.name, &GetParams::default());
        let copy: TemplateCopy = match api.call(request).await {
            Err(error) if error.is(http::StatusCode::NOT_FOUND) && self.owner.is_some() => TemplateCopy::default(),
            other => other?,
        };
        self.owner = copy.metadata.controller().cloned().or(self.owner.take());
        self.digest = copy.spec.template.or(copy.data.spec.template).map(|revision| revision.digest);
        Ok(())
    }

    fn digest_under(&self, workload: &Workload) -> Option<Digest> {
        self.digest.filter(|_| self.owner.as_ref().is_some_and(|owner| owner.uid == workload.metadata.uid))
    }
}

pub async fn follow(observer: Observer, pod_name: String) {
    let (found, first) = oneshot::channel();
    let workload = async {
        if let Ok(pod) = first.await {
            follow_workload(&observer, &pod).await;
        }
    };
    tokio::join!(follow_pod(&observer, &pod_name, found), workload);
}

async fn follow_pod(observer: &Observer, name: &str, found: oneshot::Sender<Meta>) {
    let mut found = Some(found);
    let mut watch = Watch::new(observer, Subject::Pod, "", "pods", name);
    loop {
        let pod = watch.next::<Box<Pod>>().await.object;
        match (&pod, found.take_if(|_| pod.is_some())) {
            (Some(pod), Some(found)) => drop(found.send(pod.metadata.clone())),
            (None, _) if found.is_some() => {
                tracing::error!("there is no pod {name:?}; set REROLL_POD to this pod's name");
            }
            _ => {}
        }
        observer.reporter.report(Observation::Pod(pod)).await;
    }
}

async fn follow_workload(observer: &Observer, pod: &Meta) {
    let mut origin = Origin::of(pod);
    let mut owner = pod.controller().cloned();
    if let Some(origin) = &mut origin {
        let mut backoff = Backoff::default();
        // A DaemonSet is known from the pod alone, and a ReplicaSet says who owns it.
        origin.owner.clone_from(&owner);
        while let Err(error) = origin.read(&observer.api).await {
            observer.back_off(&Subject::Workload, &origin.access, &error, &mut backoff).await;
        }
        owner.clone_from(&origin.owner);
    }
    observer.reporter.report(Observation::Recovered(Subject::Workload)).await;
    observer.reporter.report(Observation::Owner(owner.clone())).await;
    let Some((kind, owner)) = owner.and_then(|owner| Some((WorkloadKind::of(&owner.api_version, &owner.kind)?, owner)))
    else {
        return;
    };

    let mut watch = Watch::new(observer, Subject::Workload, "apps", kind.resource(), &owner.name);
    let mut checked_against = None;
    loop {
        let Some(workload) = watch.next::<Workload>().await.object else {
            observer.reporter.report(Observation::Workload(None)).await;
            continue;
        };
        let report = |origin: Option<&Origin>| {
            let pod_revision = origin.and_then(|origin| origin.digest_under(&workload));
            observer.reporter.report(Observation::Workload(Some(Box::new(Seen {
                kind,
                workload: workload.clone(),
                pod_revision,
            }))))
        };
        report(origin.as_ref()).await;
        // An upgraded API server adds new defaults to both templates, and a recreated workload adopts the old copy.
        // So a difference counts only once the copy has been read again.
        let template = Some(workload.spec.template.digest);
        let Some(origin) = origin.as_mut().filter(|origin| origin.digest_under(&workload) != template) else {
            continue;
        };
        if checked_against != template || (origin.digest.is_some() && origin.digest_under(&workload).is_none()) {
            match origin.read(&observer.api).await {
                Ok(()) => {
                    checked_against = template;
                    report(Some(origin)).await;
                }
                Err(error) => watch.fail(&error, Some(&origin.access)).await,
            }
        }
    }
}
