//! Observes the sidecar's own pod, the objects above it, and the pods of the server that a restart waits for.

use std::time::Duration;

use http::StatusCode;
use kube::core::params::{GetParams, ListParams};

use super::{
    client::Api,
    collection::Pager,
    error::ApiError,
    response::Priority,
    watch::{ObjectWatch, Observer},
};
use crate::{
    decide::{
        input::{Access, Observation, ObservedOrigin, WantedOrigin, WatchSubject},
        preflight::DependencyPod,
    },
    model::{backoff::Backoff, pod::Pod},
    policy::profile::Dependency,
    workload::{Origin, Workload, WorkloadKind, WorkloadName},
};

/// An orphaned ReplicaSet is read at least this often, to see who adopts it.
const LONGEST_POLL: Duration = Duration::from_secs(10);

pub async fn follow_pod(observer: Observer, name: String) {
    let mut watch = ObjectWatch::new(&observer, WatchSubject::Pod, "", "pods", &name, Priority::Urgent);
    let mut was_found = false;
    loop {
        let pod = watch.next::<Box<Pod>>().await.object;
        was_found |= pod.is_some();
        if !was_found {
            tracing::error!("there is no pod {name:?}; set REROLL_POD to this pod's name");
        }
        observer.reporter.report(Observation::Pod(pod)).await;
    }
}

/// A Rollout with a `workloadRef` is reported together with the template of the Deployment that it names.
pub async fn follow_workload(observer: Observer, name: WorkloadName) {
    let report = |workload| observer.reporter.report(Observation::Workload(name.clone(), workload));
    let mut watch = watch_workload(&observer, name.kind, &name.name);
    let mut workload: Option<Box<Workload>> = watch.next().await.object;
    loop {
        let Some(workload_ref) = workload.as_ref().and_then(|workload| workload.workload_ref_name()).map(str::to_owned)
        else {
            report(workload).await;
            workload = watch.next().await.object;
            continue;
        };

        let mut workload_ref_watch = watch_workload(&observer, WorkloadKind::Deployment, &workload_ref);
        let mut deployment: Option<Box<Workload>> = workload_ref_watch.next().await.object;
        while let Some(mut whole) =
            workload.clone().filter(|workload| workload.workload_ref_name() == Some(&workload_ref))
        {
            if let Some(deployment) = deployment.clone() {
                whole.take_template_from(*deployment);
            }
            report(Some(whole)).await;
            tokio::select! {
                update = watch.next() => workload = update.object,
                update = workload_ref_watch.next() => deployment = update.object,
            }
        }
    }
}

fn watch_workload<'a>(observer: &'a Observer, kind: WorkloadKind, name: &str) -> ObjectWatch<'a> {
    ObjectWatch::new(observer, WatchSubject::Workload, kind.group(), kind.resource(), name, Priority::Urgent)
}

/// Reads the pod's ReplicaSet or ControllerRevision once, or again and again if `wanted` says so.
pub async fn read_origin(observer: Observer, wanted: WantedOrigin) {
    let resource = wanted.name.kind.resource();
    let access = Access { group: "apps", resource, name: None, verbs: "get" };
    let mut backoff = Backoff::default();
    loop {
        match get_origin(&observer.api, resource, &wanted.name.name).await {
            Ok(origin) => {
                let template = origin.template();
                let read = ObservedOrigin {
                    name: wanted.name.clone(),
                    controller: origin.metadata.controller().cloned(),
                    template: template.map(|template| template.digest),
                    unstamped: template.map(|template| template.unstamped),
                    read_for: wanted.read_for.clone(),
                };
                observer.reporter.report(Observation::Origin(read)).await;
                if !wanted.repeat {
                    return;
                }
                tokio::time::sleep(backoff.next_wait().min(LONGEST_POLL)).await;
            }
            Err(error) => observer.back_off(&WatchSubject::Origin, &access, &error, &mut backoff).await,
        }
    }
}

/// One that is gone has no owner and no template.
async fn get_origin(api: &Api, resource: &str, name: &str) -> Result<Origin, ApiError> {
    match api.call(api.resource("apps", resource).get(name, &GetParams::default())).await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Ok(Origin::default()),
        other => other,
    }
}

/// Once the server has the new password, its clients fail until they restart. So this is short.
const DEPENDENCY_POLL: Duration = Duration::from_secs(3);
const PODS_PER_PAGE: u32 = 10;

/// Reports the pods again and again. It runs only while a new password waits to be delivered.
pub async fn poll_dependency(observer: Observer, dependency: Dependency) {
    let access = Access { group: "", resource: "pods", name: None, verbs: "list" };
    let mut backoff = Backoff::default();
    loop {
        match list_dependency_pods(&observer.api, &dependency).await {
            Ok(pods) => {
                observer.reporter.report(Observation::Dependency(pods)).await;
                backoff = Backoff::default();
                tokio::time::sleep(DEPENDENCY_POLL).await;
            }
            Err(error) => observer.back_off(&WatchSubject::Dependency, &access, &error, &mut backoff).await,
        }
    }
}

async fn list_dependency_pods(api: &Api, dependency: &Dependency) -> Result<Vec<DependencyPod>, ApiError> {
    let mut found = Vec::new();
    for selector in dependency.selectors() {
        let pages =
            Pager::new(api, api.resource("", "pods"), ListParams::default().labels(&selector).limit(PODS_PER_PAGE));
        found.extend(pages.collect(|pod: Pod| DependencyPod::of(&pod, &dependency.source)).await?);
    }
    Ok(found)
}
