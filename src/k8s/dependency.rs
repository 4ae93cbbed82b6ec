//! Looks at the pods of the server that a restart waits for.

use std::time::Duration;

use kube::core::params::ListParams;

use super::{client::Api, error::Error, observer::Observer, pager::Pager};
use crate::{
    decide::{
        dependency::DependencyPod,
        input::{Access, Observation, WatchSubject},
    },
    model::{backoff::Backoff, objects::pod::Pod},
    policy::dependency::Dependency,
};

/// Once the server has the new password, its clients fail until they restart. So this is short.
const POLL: Duration = Duration::from_secs(3);
const PAGE: u32 = 10;

/// Reports the pods again and again. It runs only while a new password waits to be delivered.
pub async fn poll(observer: Observer, dependency: Dependency) {
    let access = Access { group: "", resource: "pods", name: None, verbs: "list" };
    let mut backoff = Backoff::default();
    loop {
        match list(&observer.api, &dependency).await {
            Ok(pods) => {
                observer.reporter.report(Observation::Dependency(pods)).await;
                backoff = Backoff::default();
                tokio::time::sleep(POLL).await;
            }
            Err(error) => observer.back_off(&WatchSubject::Dependency, &access, &error, &mut backoff).await,
        }
    }
}

async fn list(api: &Api, dependency: &Dependency) -> Result<Vec<DependencyPod>, Error> {
    let mut found = Vec::new();
    for selector in dependency.selectors() {
        let pages = Pager::new(api, api.resource("", "pods"), ListParams::default().labels(&selector).limit(PAGE));
        found.extend(pages.collect(|pod: Pod| DependencyPod::of(&pod, &dependency.source)).await?);
    }
    Ok(found)
}
