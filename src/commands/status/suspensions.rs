//! The suspensions of the cluster and of namespaces, and the workloads that each does not hold.

use std::fmt;

use kube::core::params::{GetParams, ListParams};
use serde::Serialize;

use super::{controllers::Controller, objects::LiveWorkload};
use crate::{
    commands::cluster::{Name, collection, list},
    k8s::client::Api,
    model::{clock::Time, meta::MetadataOnly, wording},
    policy::defaults::{Level, Suspension},
};

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Freeze {
    /// `None` for the cluster.
    pub namespace: Option<String>,
    #[serde(flatten)]
    pub suspension: Suspension,
    /// Each as `NAMESPACE/KIND/NAME`. A sidecar goes by its own workload alone.
    pub not_held: Vec<String>,
}

/// Those that bear on `namespace`, or on any. One that the caller may not read is left out.
pub async fn find(
    api: &Api,
    namespace: Option<&Name>,
    leaders: &[Controller],
    workloads: &[&LiveWorkload],
) -> Vec<Freeze> {
    let namespaces = collection("/api/v1", None, "namespaces");
    let of_a_namespace = |MetadataOnly { metadata }| {
        Some((Suspension::of(&metadata.annotations, Level::Namespace)?, Some(metadata.name)))
    };
    let of_namespaces = match namespace {
        Some(name) => {
            let own = api.call(namespaces.get_metadata(&name.to_string(), &GetParams::default())).await;
            Vec::from_iter(own.ok().and_then(of_a_namespace))
        }
        None => list(api, &namespaces, ListParams::default(), of_a_namespace).await.unwrap_or_default(),
    };
    let serving = leaders.iter().filter(|it| namespace.is_none_or(|name| it.served.serves(&name.to_string())));
    let of_the_cluster = serving.filter_map(|it| Suspension::of(&it.served.defaults.cluster, Level::Cluster));
    let mut all: Vec<_> = of_the_cluster.map(|suspension| (suspension, None)).chain(of_namespaces).collect();
    all.dedup();
    all.retain(|(suspension, _)| !suspension.is_over(Time::now()));
    let is_free = |it: &&&LiveWorkload| it.has_an_unsuspended_sidecar();
    let freeze = |(suspension, namespace): (Suspension, Option<String>)| {
        let inside = workloads.iter().filter(|it| namespace.as_ref().is_none_or(|name| it.namespace() == name));
        let not_held = inside.filter(is_free).map(|it| format!("{}/{it}", it.namespace())).collect();
        Freeze { namespace, suspension, not_held }
    };
    all.into_iter().map(freeze).collect()
}

impl fmt::Display for Freeze {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.namespace.as_ref().map_or("The cluster".to_owned(), |name| format!("Namespace {name}"));
        write!(f, "{subject} is suspended{}.", self.suspension.terms())?;
        if self.not_held.is_empty() {
            return Ok(());
        }
        let names = wording::list(&self.not_held, ", ", 1000);
        write!(f, " That does not hold the workloads with a sidecar. Suspend those by name: {names}")
    }
}
