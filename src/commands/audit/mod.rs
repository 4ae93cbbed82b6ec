//! `reroll audit`: what the controller would find in a cluster. It needs nothing installed, and only reads.
//!
//! It shows the cluster to a [`Fleet`], as the controller does at its first start, and reports that fleet's doubts.
//! Of a ConfigMap or Secret it asks only for the metadata.

mod peers;
mod report;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use http::StatusCode;
use kube::core::{Request, params::ListParams};

use self::peers::{InstallValues, Peer};
pub use self::report::Audit;
use super::{
    cluster::{Answer, ClusterChoice, Name, collection, connect, explain, place, workloads},
    status::objects::LiveWorkload,
    terminal::ProgressLine,
};
use crate::{
    argocd::{profile::PROFILES, references},
    decide::{
        fleet::{
            Fleet, FleetSettings,
            records::Checkpoint,
            source_cache::{Arrived, SourceContent},
        },
        input::WantedObject,
        status::Doubt,
    },
    k8s::{
        client::Api,
        collection::Pager,
        error::{ApiError, decode},
        response::ObjectIdentity,
        source::Digesting,
        source_object::SourceObject,
    },
    model::{
        clock::Time,
        meta::{Meta, MetadataOnly},
        pod::Pod,
        source::{Source, SourceKind},
    },
    policy::form::ScopeRules,
    workload::{RevisionKind, Workload, WorkloadKind},
};

const PAGE_SIZE: u32 = 500;

/// A workload, without the fields that an audit has no use for.
struct FoundWorkload {
    object: Workload,
    left_behind: Vec<String>,
}

/// Pods that started before an edit of a source that they use.
struct Suspects {
    pods: Vec<String>,
    source: Source,
    edited: Time,
}

/// One reading of the cluster.
#[derive(Default)]
struct Findings {
    namespaces: BTreeMap<String, Meta>,
    /// By UID.
    workloads: BTreeMap<String, FoundWorkload>,
    peers: Vec<Peer>,
    /// By the UID of their workload.
    suspects: BTreeMap<String, Vec<Suspects>>,
    unread: Vec<String>,
}

struct ClusterReader<'a> {
    api: &'a Api,
    namespace: Option<&'a Name>,
    progress: ProgressLine,
    unread: Vec<String>,
}

/// Fails if it can read no workload.
pub async fn audit(choice: &ClusterChoice, all_namespaces: bool) -> Answer<Audit> {
    let connection = connect(choice).await?;
    let namespace = (!all_namespaces).then(|| connection.namespace()).transpose()?;
    let (api, progress) = (&connection.api, ProgressLine::new());
    let mut reader = ClusterReader { api, namespace: namespace.as_ref(), progress, unread: Vec::new() };
    let settings = FleetSettings {
        salt: String::new(),
        profiles: &PROFILES,
        // Old config matters whether or not a workload has asked for a reloader.
        scope: ScopeRules { watches_all: true, is_a_dry_run: true, ..ScopeRules::default() },
        progress_deadline: Duration::MAX,
        max_rollouts: None,
        installed: Time::now(),
    };
    let (mut fleet, mut found) = (Fleet::standby(settings, None), Findings::default());
    reader.read_workloads(&mut fleet, &mut found).await?;
    reader.read_namespaces(&mut found).await?;
    reader.read_pods(&mut fleet).await?;
    fleet.take_over(Checkpoint::default(), Time::now());
    // The first look shows which sources are needed.
    reconcile_all(&mut fleet, &mut found.suspects);
    reader.read_sources(&mut fleet).await?;
    reader.progress.show("Comparing");
    reconcile_all(&mut fleet, &mut found.suspects);
    found.unread = reader.unread;
    Ok(Audit::new(&found, &InstallValues::of(&found.peers)))
}

fn reconcile_all(fleet: &mut Fleet, suspects: &mut BTreeMap<String, Vec<Suspects>>) {
    let now = Time::now();
    while let Some(key) = fleet.next(|_| true, now) {
        let statuses = fleet.reconcile(&key, now).map(|result| result.statuses).unwrap_or_default();
        let doubtful = statuses.into_iter().filter_map(|set| match set.status.doubt? {
            Doubt::EditedUnserved { source, edited } => {
                Some(Suspects { pods: set.pods.iter().map(ToString::to_string).collect(), source, edited })
            }
            Doubt::KubeletCache { .. } => None,
        });
        suspects.insert(key.uid.to_string(), doubtful.collect());
    }
}

impl ClusterReader<'_> {
    /// Returns false if the caller may not list them, or the cluster has no such resource.
    async fn each(
        &mut self,
        mut pages: Pager,
        attempt: &str,
        mut take: impl FnMut(&[u8]) -> Result<(), ApiError>,
    ) -> Answer<bool> {
        let mut count = 0;
        loop {
            self.progress.show(&format!("Reading {attempt}: {count}"));
            match pages.next().await {
                Ok(Some(page)) => {
                    for object in page.objects() {
                        take(object).map_err(|error| explain(&error, &format!("read one of the {attempt}")))?;
                        count += 1;
                    }
                }
                Ok(None) => return Ok(true),
                Err(error) if error.is(StatusCode::NOT_FOUND) => return Ok(false),
                Err(error) => {
                    let cause = explain(&error, &format!("list {attempt}"));
                    if !error.is(StatusCode::FORBIDDEN) {
                        return Err(cause);
                    }
                    self.unread.push(cause);
                    return Ok(false);
                }
            }
        }
    }

    fn pages(&self, collection: Request) -> Pager {
        Pager::new(self.api, collection, ListParams::default().limit(PAGE_SIZE))
    }

    fn here(&self, resource: &str) -> String {
        format!("{resource} in {}", place(self.namespace))
    }

    async fn read_workloads(&mut self, fleet: &mut Fleet, found: &mut Findings) -> Answer<()> {
        let mut may_list_any = false;
        for kind in WorkloadKind::ALL {
            let take = |json: &[u8]| {
                let workload = LiveWorkload::read(kind, decode(json)?).map_err(|_| ApiError::Decode(0))?;
                fleet.observe_workload(kind, workload.object.clone(), Time::now());
                let (left_behind, object) = (workload.left_behind(), workload.object);
                found.workloads.insert(object.metadata.uid.clone(), FoundWorkload { object, left_behind });
                Ok(())
            };
            let pages = self.pages(workloads(kind, self.namespace));
            may_list_any |= self.each(pages, &self.here(kind.resource()), take).await?;
        }
        if !may_list_any {
            return Err(self.unread.join("; "));
        }
        found.peers = found.workloads.values().filter_map(|found| Peer::of(&found.object)).collect();
        if self.namespace.is_some() && found.peers.is_empty() {
            let take = |json: &[u8]| decode(json).map(|workload| found.peers.extend(Peer::of(&workload)));
            let pages = self.pages(workloads(WorkloadKind::Deployment, None));
            self.each(pages, "deployments in all namespaces, to find Reloader", take).await?;
        }
        found.take_the_templates_of_rollouts();
        Ok(())
    }

    async fn read_namespaces(&mut self, found: &mut Findings) -> Answer<()> {
        let take = |json: &[u8]| {
            let MetadataOnly { metadata } = decode(json)?;
            found.namespaces.insert(metadata.name.clone(), metadata);
            Ok(())
        };
        let pages = self.pages(collection("/api/v1", None, "namespaces"));
        self.each(pages, "namespaces, for their labels and defaults", take).await.map(drop)
    }

    async fn read_pods(&mut self, fleet: &mut Fleet) -> Answer<()> {
        for kind in [RevisionKind::ReplicaSet, RevisionKind::ControllerRevision] {
            let take = |json: &[u8]| decode(json).map(|origin| fleet.observe_origin(kind, &origin));
            let pages = self.pages(collection("/apis/apps/v1", self.namespace, kind.resource()));
            self.each(pages, &self.here(kind.resource()), take).await?;
        }
        let take = |json: &[u8]| {
            let pod: Pod = decode(json)?;
            if pod.is_active() {
                fleet.observe_pod(pod, false, Time::now());
            }
            Ok(())
        };
        self.each(self.pages(collection("/api/v1", self.namespace, "pods")), &self.here("pods"), take).await.map(drop)
    }

    async fn read_sources(&mut self, fleet: &mut Fleet) -> Answer<()> {
        let mut missing: BTreeSet<_> =
            std::iter::repeat_with(|| fleet.next_unread()).take_while(|some| !some.is_empty()).flatten().collect();
        for kind in [SourceKind::ConfigMap, SourceKind::Secret] {
            let take = |json: &[u8]| {
                let identity = ObjectIdentity::of(json)?;
                let source = Source::new(kind, &identity.name).in_namespace(&identity.namespace);
                if missing.remove(&source) {
                    let object: SourceObject<'_> = decode(json)?;
                    let digest = |wanted: &WantedObject| {
                        let digesting =
                            Digesting { wanted: wanted.clone(), find_references: references::for_following };
                        digesting.digest(&object, kind).ok()
                    };
                    let content = Some(SourceContent { audience: object.audience()?, keys: 0, digest: &digest });
                    fleet.observe_source(&source, &Arrived { as_of: 1, is_watched: false, content }, Time::now());
                }
                Ok(())
            };
            let resource = kind.resource().unwrap_or_default();
            let pages = self.pages(collection("/api/v1", self.namespace, resource)).only_metadata();
            self.each(pages, &self.here(resource), take).await?;
        }
        for source in missing {
            fleet.observe_source(&source, &Arrived { as_of: 1, is_watched: false, content: None }, Time::now());
        }
        Ok(())
    }
}

impl Findings {
    /// A Deployment that lends its template to a Rollout is no workload of its own.
    fn take_the_templates_of_rollouts(&mut self) {
        let place = |object: &Workload, name: &str| (object.metadata.namespace.clone(), name.to_owned());
        let borrowers = self.workloads.iter().filter_map(|(uid, FoundWorkload { object, .. })| {
            Some((place(object, object.workload_ref_name()?), uid.clone()))
        });
        let borrowers: BTreeMap<_, _> = borrowers.collect();
        let borrower_of = |object: &Workload| {
            borrowers.get(&place(object, &object.metadata.name)).filter(|_| object.kind == WorkloadKind::Deployment)
        };
        let lenders: Vec<_> = self.workloads.extract_if(.., |_, found| borrower_of(&found.object).is_some()).collect();
        for (_, lender) in lenders {
            if let Some(rollout) = borrower_of(&lender.object).and_then(|uid| self.workloads.get_mut(uid)) {
                rollout.object.take_template_from(lender.object);
            }
        }
    }
}
