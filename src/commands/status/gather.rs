//! Asks the cluster about each workload: its pods, their sidecars, its Events, and the permissions that it lacks.
//!
//! What cannot be read becomes part of the facts.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use kube::core::params::{ListParams, PostParams};
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    ReadFailure, ReadResult,
    advice::PastTemplate,
    controllers::{Channel, Controller},
    find::FoundWorkload,
    namespace::NamespaceReading,
    objects::{LiveWorkload, WorkloadEvent, sidecar_port},
    rollout::LiveRollout,
};
use crate::{
    commands::{
        cluster::{Name, collection, list},
        inject::sidecar_can_read,
    },
    controller::tenants::NamespaceStatus,
    decide::{assessment::Stall, status::ConfigStatus},
    k8s::{
        client::Api,
        error::{self, ApiError},
    },
    model::{clock::Time, pod::Pod},
    policy::{
        is_setting,
        rights::{self, Right, Verb},
    },
    runtime::events::COMPONENT,
    workload::{Job, WorkloadKind},
};

const WORKLOADS_AT_ONCE: usize = 4;
const REQUESTS_AT_ONCE: usize = 16;
/// From this many workloads on, their namespace is read at once.
const WORTH_A_WHOLE_NAMESPACE: usize = 8;

/// A namespace, a service account, and the permissions that it needs.
type Review = (String, String, BTreeSet<Permission>);

/// Can be asked again and again, as `--wait` does.
pub struct Gatherer {
    api: Api,
    /// Reviews that found nothing missing, or that the caller may not make. Each takes many requests, so it is made once.
    settled: BTreeMap<Review, ReadResult<Vec<Permission>>>,
}

impl Gatherer {
    pub fn new(api: &Api) -> Self {
        Self { api: api.clone(), settled: BTreeMap::new() }
    }

    pub async fn gather(&mut self, found: Vec<FoundWorkload>) -> ReadResult<Vec<WorkloadFacts>> {
        let (mut all, mut found) = (Vec::with_capacity(found.len()), found.into_iter().peekable());
        while let Some(first) = found.next() {
            let (namespace, mut neighbours) = (first.workload.checked_namespace()?, vec![first]);
            while let Some(next) = found.next_if(|it| it.workload.namespace() == neighbours[0].workload.namespace()) {
                neighbours.push(next);
            }
            let mut reading = NamespaceReading::default();
            if neighbours.len() >= WORTH_A_WHOLE_NAMESPACE {
                let controller = neighbours.iter().find_map(|found| found.workload.controller());
                reading = NamespaceReading::take(&self.api, &namespace, controller).await;
            }
            let reading = Arc::new(reading);
            let task = |found: FoundWorkload| {
                let settled = review_for(&found.workload).and_then(|review| self.settled.get(&review).cloned());
                gather_facts(self.api.clone(), found, settled, Arc::clone(&reading))
            };
            for facts in in_batches(WORKLOADS_AT_ONCE, neighbours.into_iter().map(task).collect()).await {
                all.push(facts?);
            }
        }
        for facts in &all {
            let is_settled =
                facts.missing_permissions.as_ref().map_or_else(|read_failure| read_failure.is_lasting, Vec::is_empty);
            if let Some(review) = review_for(&facts.workload).filter(|_| is_settled) {
                self.settled.insert(review, facts.missing_permissions.clone());
            }
        }
        Ok(all)
    }
}

fn review_for(workload: &LiveWorkload) -> Option<Review> {
    Some((workload.namespace().to_owned(), workload.service_account().to_owned(), needed_permissions(workload).ok()?))
}

async fn gather_facts(
    api: Api,
    FoundWorkload { workload, pods }: FoundWorkload,
    settled_permissions: Option<ReadResult<Vec<Permission>>>,
    reading: Arc<NamespaceReading>,
) -> ReadResult<WorkloadFacts> {
    let namespace = workload.checked_namespace()?;
    let missing_permissions = match settled_permissions {
        Some(settled) => settled,
        None => find_missing_permissions(&api, &namespace, &workload).await,
    };
    let pods = match pods {
        Some(pods) => Ok(pods),
        None => list_pods(&api, &namespace, &workload, &reading).await,
    };
    let listed = pods.as_deref().unwrap_or_default();
    let (sidecars, events) = tokio::join!(
        ask_sidecars(&api, &namespace, &workload, listed, &reading),
        list_events(&api, &namespace, &workload, listed, &reading)
    );
    let last_job = find_the_last_job(&api, &namespace, &workload).await;
    let mut facts =
        WorkloadFacts { workload, pods, sidecars, events, missing_permissions, last_job, templates: Vec::new() };
    if !facts.rollout(Time::now()).failures().is_empty() {
        // They only sharpen the advice, which says when it has had to do without them.
        facts.templates = list_templates(&api, &namespace, &facts.workload).await.unwrap_or_default();
    }
    Ok(facts)
}

/// The replies are in the order of the requests.
async fn send_all(
    api: &Api,
    requests: Vec<ReadResult<http::Request<Vec<u8>>>>,
    explain: fn(&ApiError) -> ReadFailure,
) -> Vec<ReadResult<bytes::Bytes>> {
    let send = |request: ReadResult<_>| {
        let api = api.clone();
        async move { api.bytes(ReadResult::Ok(request?)).await.map_err(|error| explain(&error)) }
    };
    in_batches(REQUESTS_AT_ONCE, requests.into_iter().map(send).collect()).await
}

async fn list_pods(
    api: &Api,
    namespace: &Name,
    workload: &LiveWorkload,
    reading: &NamespaceReading,
) -> ReadResult<Vec<Pod>> {
    if workload.gets_jobs() {
        return Ok(vec![workload.object.last_run(None, None)]);
    }
    if let Some(pods) = reading.pods_of(workload) {
        return Ok(pods);
    }
    let pods = collection("/api/v1", Some(namespace), "pods");
    let params = ListParams::default().labels(&workload.selector());
    let listed = list(api, &pods, params, |pod: Pod| workload.owns(&pod).then_some(pod)).await;
    listed.map_err(|error| ReadFailure::of(&error, "list pods"))
}

/// The newest Job that reroll has started for a CronJob, unless a later run has taken its place.
async fn find_the_last_job(api: &Api, namespace: &Name, workload: &LiveWorkload) -> ReadResult<Option<Job>> {
    if !workload.gets_jobs() {
        return Ok(None);
    }
    let its_own = |job: Job| (job.metadata.controller()?.uid == workload.metadata().uid).then_some(job);
    let jobs = list(api, &collection("/apis/batch/v1", Some(namespace), "jobs"), ListParams::default(), its_own).await;
    let jobs = jobs.map_err(|error| ReadFailure::of(&error, "list jobs"))?;
    let began = |job: &Job| job.change().map(|change| change.time).max(job.metadata.creation_timestamp);
    Ok(jobs.into_iter().max_by_key(began).filter(|job| job.change().is_some()))
}

/// Reads each active pod's status, from its sidecar or from the controller, through the API server's proxy.
async fn ask_sidecars(
    api: &Api,
    namespace: &Name,
    workload: &LiveWorkload,
    pods: &[Pod],
    reading: &NamespaceReading,
) -> Vec<(String, ReadResult<ConfigStatus>)> {
    let active: Vec<&Pod> = pods.iter().filter(|pod| pod.is_active()).collect();
    if let Some(Controller { channel: Channel::Lease(lease), .. }) = workload.controller() {
        return read_the_lease(lease, workload, &active);
    }
    let at_once = reading.status.as_ref().filter(|_| workload.controller().is_some());
    if let Some(answers) = at_once.map(|status| read_the_lease(status, workload, &active))
        && answers.iter().all(|(_, answer)| answer.is_ok())
    {
        return answers;
    }
    let requests = active.iter().map(|pod| status_request(namespace, workload, pod)).collect();
    let mut answers = Vec::new();
    let explain = if workload.controller.is_some() { ReadFailure::of_a_controller } else { ReadFailure::of_a_sidecar };
    for (pod, page) in active.into_iter().zip(send_all(api, requests, explain).await) {
        let status = page.and_then(|page| {
            error::decode(&page)
                .map_err(|_| ReadFailure::lasting("its status cannot be read. Use a reroll of the same version"))
        });
        answers.push((pod.metadata.name.clone(), status));
    }
    answers
}

fn read_the_lease(
    lease: &NamespaceStatus,
    workload: &LiveWorkload,
    pods: &[&Pod],
) -> Vec<(String, ReadResult<ConfigStatus>)> {
    let mut policy = workload.policy().policy;
    policy.adopt_the_used();
    let sources: Vec<_> = policy.sources.into_keys().collect();
    let of_the_workload = workload.kind.map_or("pods", WorkloadKind::resource);
    let resources = [if workload.gets_jobs() { of_the_workload } else { "pods" }, of_the_workload];
    let read = |pod: &Pod| {
        let is_known = !pod.has_sidecar() && pod.metadata.creation_timestamp <= Some(lease.time);
        let status = lease.of_a_pod(&workload.metadata().uid, &pod.metadata.name, resources, &sources);
        status
            .filter(|_| is_known)
            .ok_or_else(|| ReadFailure::passing("the controller has not reported on the pod yet"))
    };
    pods.iter().map(|pod| (pod.metadata.name.clone(), read(pod))).collect()
}

fn status_request(namespace: &Name, workload: &LiveWorkload, pod: &Pod) -> ReadResult<http::Request<Vec<u8>>> {
    let (kind, name) = if workload.gets_jobs() { ("cronjob/", workload.metadata()) } else { ("", &pod.metadata) };
    let name = name.name.parse::<Name>().map_err(|error| ReadFailure::lasting(error.to_string()))?;
    let path = match workload.controller.clone().filter(|_| !pod.has_sidecar()).transpose()? {
        Some(Controller { channel: Channel::Pages(pages), .. }) => format!("{pages}/pods/{namespace}/{kind}{name}"),
        _ => format!("/api/v1/namespaces/{namespace}/pods/{name}:{}/proxy/status", sidecar_port(pod)?),
    };
    http::Request::get(path).body(Vec::new()).map_err(|error| ReadFailure::lasting(error.to_string()))
}

/// Newest first. Under an owner that reroll cannot roll, the sidecar's Events are about its pod.
async fn list_events(
    api: &Api,
    namespace: &Name,
    workload: &LiveWorkload,
    pods: &[Pod],
    reading: &NamespaceReading,
) -> ReadResult<Vec<WorkloadEvent>> {
    let fields = match workload.kind {
        Some(_) => format!("involvedObject.uid={}", workload.metadata().uid),
        None if workload.controller.is_some() => format!("involvedObject.uid={}", workload.metadata().uid),
        None => format!("involvedObject.kind=Pod,source={COMPONENT}"),
    };
    let keep = |event: WorkloadEvent| {
        let is_about_a_pod = pods.iter().any(|pod| pod.metadata.uid == event.involved_object.uid);
        (workload.kind.is_some() || workload.controller.is_some() || is_about_a_pod).then_some(event)
    };
    let events = collection("/api/v1", Some(namespace), "events");
    let listed = match reading.events_about(workload) {
        Some(events) => Ok(events),
        None => list(api, &events, ListParams::default().fields(&fields), keep).await,
    };
    let mut events = listed.map_err(|error| ReadFailure::of(&error, "list events"))?;
    events.sort_by_key(|event| std::cmp::Reverse(event.last_timestamp));
    Ok(events)
}

async fn list_templates(api: &Api, namespace: &Name, workload: &LiveWorkload) -> Result<Vec<PastTemplate>, ApiError> {
    let Some(kind) = workload.kind else { return Ok(Vec::new()) };
    let revisions = collection("/apis/apps/v1", Some(namespace), kind.revision_kind().resource());
    let params = ListParams::default().labels(&workload.selector());
    list(api, &revisions, params, |json: Value| PastTemplate::read(&json, &workload.object)).await
}

async fn find_missing_permissions(api: &Api, namespace: &Name, workload: &LiveWorkload) -> ReadResult<Vec<Permission>> {
    let needed = needed_permissions(workload)?;
    let reviews = collection("/apis/authorization.k8s.io/v1", Some(namespace), "localsubjectaccessreviews");
    let request = |permission: &Permission| {
        let body = permission.review(workload).to_string().into_bytes();
        reviews.create(&PostParams::default(), body).map_err(|error| ReadFailure::lasting(error.to_string()))
    };
    let replies = send_all(api, needed.iter().map(request).collect(), |error| {
        ReadFailure::of(error, "create localsubjectaccessreviews")
    })
    .await;
    let mut missing = Vec::new();
    for (permission, reply) in needed.into_iter().zip(replies) {
        let review: Value = error::decode(&reply?).map_err(|error| ReadFailure::passing(error.to_string()))?;
        if review["status"]["allowed"] != true {
            missing.push(permission);
        }
    }
    Ok(missing)
}

/// What the cluster said about one workload.
pub struct WorkloadFacts {
    pub workload: LiveWorkload,
    /// All of the workload's pods, also those that are terminating or have ended.
    pub pods: ReadResult<Vec<Pod>>,
    /// For each active pod, its name and what its sidecar or the controller reports.
    pub sidecars: Vec<(String, ReadResult<ConfigStatus>)>,
    /// The Events about the workload, from reroll and from Kubernetes. The newest comes first.
    pub events: ReadResult<Vec<WorkloadEvent>>,
    pub missing_permissions: ReadResult<Vec<Permission>>,
    /// Of a CronJob, if reroll started it.
    pub last_job: ReadResult<Option<Job>>,
    /// The workload's revisions. They are read only if it is failing, and if the caller may.
    pub templates: Vec<PastTemplate>,
}

impl WorkloadFacts {
    pub fn rollout(&self, now: Time) -> LiveRollout<'_> {
        LiveRollout {
            workload: &self.workload,
            pods: self.pods.as_deref().unwrap_or_default(),
            events: self.events.as_deref().unwrap_or_default(),
            templates: &self.templates,
            is_reported_stalled: self.answers().any(|(_, status)| status.stall == Some(Stall::NoProgress)),
            now,
        }
    }

    pub fn last_job(&self) -> Option<&Job> {
        self.last_job.as_ref().ok()?.as_ref()
    }

    pub fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.iter().flatten().find(|pod| pod.metadata.name == name)
    }

    /// The sidecars that answered, each with the name of its pod.
    pub fn answers(&self) -> impl Iterator<Item = (&str, &ConfigStatus)> {
        self.sidecars.iter().filter_map(|(name, status)| Some((name.as_str(), status.as_ref().ok()?)))
    }
}

/// One verb on one object, or on all objects of a resource. It has the shape of a review's `resourceAttributes`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Permission {
    pub group: String,
    pub resource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub verb: Verb,
}

pub fn needed_permissions(workload: &LiveWorkload) -> ReadResult<BTreeSet<Permission>> {
    if !workload.is_annotated() || workload.controller.is_some() || workload.kind == Some(WorkloadKind::CronJob) {
        return Ok(BTreeSet::new());
    }
    let parsed = workload.policy();
    if !parsed.errors.is_empty() {
        return Err(ReadFailure::lasting("they depend on the annotations, so fix those first"));
    }
    let name = workload.metadata().name.as_str();
    // A sidecar that only reloads can go by its pod's annotations, as it does under a Role of an earlier release.
    let has_own_settings = workload.metadata().annotations.keys().any(|name| is_setting(name));
    let needs_its_rollout = parsed.policy.may_roll() || has_own_settings;
    let owner = match workload.object.workload_ref_name() {
        _ if workload.kind == Some(WorkloadKind::Rollout) && !needs_its_rollout => None,
        Some(workload_ref) => Some((WorkloadKind::Deployment, workload_ref)),
        None => workload.kind.map(|kind| (kind, name)),
    };
    let mut rights = rights::needed(&parsed.policy, owner, |volume| sidecar_can_read(workload.pod_spec(), volume));
    if workload.object.workload_ref_name().and(owner).is_some() {
        rights.extend(rights::on_a_borrower(&parsed.policy, name));
    }
    Ok(rights.iter().flat_map(split_right).collect())
}

fn split_right(right: &Right) -> Vec<Permission> {
    let names = if right.names.is_empty() { vec![None] } else { right.names.iter().cloned().map(Some).collect() };
    let mut permissions = Vec::new();
    for name in names {
        for &verb in &right.verbs {
            permissions.push(Permission {
                group: right.group.clone(),
                resource: right.resource.clone(),
                name: name.clone(),
                verb,
            });
        }
    }
    permissions
}

impl Permission {
    /// What it applies to, such as `secrets/creds` or `events`.
    pub fn object(&self) -> String {
        match &self.name {
            Some(name) => format!("{}/{name}", self.resource),
            None => self.resource.clone(),
        }
    }

    /// A request that asks whether the workload's service account has this permission.
    /// It is a local review, so the caller needs no permissions outside the namespace.
    pub fn review(&self, workload: &LiveWorkload) -> Value {
        let namespace = workload.namespace();
        let mut attributes = json!(self);
        attributes["namespace"] = namespace.into();
        json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "LocalSubjectAccessReview",
            "metadata": {"namespace": namespace},
            "spec": {
                "user": format!("system:serviceaccount:{namespace}:{}", workload.service_account()),
                "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}"), "system:authenticated"],
                "resourceAttributes": attributes,
            },
        })
    }
}

/// Runs many requests, a few at a time.
///
/// The results are in the order of the tasks.
pub async fn in_batches<T: Send + 'static>(
    size: usize,
    tasks: Vec<impl Future<Output = ReadResult<T>> + Send + 'static>,
) -> Vec<ReadResult<T>> {
    let (mut tasks, mut results) = (tasks.into_iter(), Vec::new());
    while tasks.len() > 0 {
        let batch: Vec<_> = tasks.by_ref().take(size).map(tokio::spawn).collect();
        for task in batch {
            results.push(task.await.unwrap_or_else(|error| Err(ReadFailure::lasting(error.to_string()))));
        }
    }
    results
}
