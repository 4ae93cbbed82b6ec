//! Workloads, their pods and Events, and the controllers that serve them, as `status` reads them from the cluster.
//!
//! The fields that only `status` reads are apart from the model's, so that the sidecar does not hold them.

use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{ReadFailure, ReadResult};
use crate::{
    argocd::profile::PROFILES,
    commands::{
        cluster::{Name, copy_template},
        workload::service_account,
    },
    controller::endpoints::ServedScope,
    model::{
        clock::Time,
        meta::{Meta, Owner, or_default},
        notice::{HOLD_ANNOTATION, Reason},
        pod::{Condition, ContainerStatus, REVISION_LABELS, ROLLOUT_LABEL, SIDECAR, TEMPLATE_LABEL},
        source::Source,
        stamp::LastChange,
    },
    policy::{
        self,
        form::Form,
        watched::{References, Watched},
    },
    runtime::{METRICS_PORT, events::COMPONENT},
    workload::{Workload, WorkloadKind},
};

pub struct LiveWorkload {
    /// `None` for an owner that reroll cannot roll. The other fields are then made from one of its pods.
    pub kind: Option<WorkloadKind>,
    /// As kubectl spells it.
    kind_name: String,
    /// The fields that the sidecar reads too.
    pub object: Workload,
    /// The whole object, for the fields that only `status` reads.
    pub json: Value,
    /// Those that its ConfigMaps hold. `status` reads no Secret.
    pub references: ReadResult<References>,
    /// Set if it has no sidecar, and a controller serves its namespace or may do so.
    pub controller: Option<ReadResult<Controller>>,
    /// The leaders of the controllers that were found, if none of them serves it.
    pub other_controllers: Vec<String>,
}

impl LiveWorkload {
    pub fn read(kind: WorkloadKind, json: Value) -> serde_json::Result<Self> {
        Self::new(Some(kind), kind.to_string(), json)
    }

    /// Under an owner that reroll cannot roll, the sidecar takes its settings from its pod. So does this.
    pub fn standing_for(owner: &Owner, pod: &Value) -> serde_json::Result<Self> {
        let kind = owner.kind.to_ascii_lowercase();
        let kind_name = match owner.api_version.split_once('/') {
            Some((group, _)) if group.contains('.') => format!("{kind}.{group}"),
            _ => kind,
        };
        let of_pod = &pod["metadata"];
        let metadata = json!({
            "name": owner.name, "uid": owner.uid,
            "namespace": of_pod["namespace"], "labels": of_pod["labels"], "annotations": of_pod["annotations"],
        });
        let template = json!({"metadata": {"annotations": of_pod["annotations"]}, "spec": pod["spec"]});
        Self::new(None, kind_name, json!({"metadata": metadata, "spec": {"template": template}}))
    }

    fn new(kind: Option<WorkloadKind>, kind_name: String, json: Value) -> serde_json::Result<Self> {
        Ok(Self {
            kind,
            kind_name,
            object: Workload::deserialize(&json)?,
            json,
            references: Ok(References::new()),
            controller: None,
            other_controllers: Vec::new(),
        })
    }

    /// Takes the template of the Deployment that its `workloadRef` names.
    pub fn take_template_from(&mut self, workload_ref: &Value) -> serde_json::Result<()> {
        self.object.take_template_from(Workload::deserialize(workload_ref)?);
        copy_template(&mut self.json, workload_ref);
        Ok(())
    }

    pub fn find_its_controller(&mut self, controllers: &Controllers) {
        self.controller = controllers.serving(self.namespace()).filter(|_| !self.has_sidecar());
        if self.controller.is_none() && !self.has_sidecar() {
            self.other_controllers = controllers.leaders.iter().map(|leader| leader.pod.clone()).collect();
        }
    }

    /// The leader that serves it.
    pub fn controller(&self) -> Option<&Controller> {
        self.controller.as_ref()?.as_ref().ok()
    }

    fn form(&self) -> Form {
        self.controller().map_or(Form::Sidecar, |controller| controller.served.rules.form_in(self.namespace()))
    }

    pub fn metadata(&self) -> &Meta {
        &self.object.metadata
    }

    pub fn namespace(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or_default()
    }

    /// The namespace, for use in a URL.
    pub fn checked_namespace(&self) -> ReadResult<Name> {
        self.namespace().parse::<Name>().map_err(|error| ReadFailure::lasting(error.to_string()))
    }

    /// The start of a command that acts in its namespace.
    pub fn kubectl(&self) -> String {
        format!("kubectl -n {}", self.namespace())
    }

    pub fn last_change(&self) -> Option<LastChange> {
        LastChange::of(&self.object.template().metadata.annotations)
    }

    pub fn pod_spec(&self) -> &Value {
        &self.json["spec"]["template"]["spec"]
    }

    pub fn service_account(&self) -> &str {
        service_account(self.pod_spec())
    }

    pub fn is_annotated(&self) -> bool {
        let mut names = self.metadata().annotations.keys().chain(self.object.template().metadata.annotations.keys());
        names.any(|name| policy::is_setting(name))
    }

    pub fn has_sidecar(&self) -> bool {
        self.object.template().spec.sidecar().is_some()
    }

    pub fn uses_reroll(&self) -> bool {
        self.is_annotated()
            || self.has_sidecar()
            || (self.form().watches_all() && !self.policy().policy.watches_nothing())
    }

    /// False if Kubernetes leaves the pods of an old template alone until someone acts.
    pub fn updates_by_itself(&self) -> bool {
        self.kind.is_some() && !self.object.spec.paused && !self.object.updates_on_delete() && !self.object.status.abort
    }

    /// Whether a rollout reaches this pod without help.
    pub fn replaces(&self, pod: &str) -> bool {
        self.updates_by_itself() && !self.object.leaves_behind(pod)
    }

    /// An ordered StatefulSet replaces no pod until all of its pods are Ready.
    pub fn is_ordered(&self) -> bool {
        self.kind == Some(WorkloadKind::StatefulSet) && self.json["spec"]["podManagementPolicy"] != "Parallel"
    }

    /// Whether Kubernetes has yet to replace some pods with those of the current template, and will.
    pub fn is_replacing_pods(&self) -> bool {
        let status = &self.object.status;
        let are_some_old = status.replicas.saturating_sub(status.updated_replicas) > self.object.partition();
        self.updates_by_itself() && (are_some_old || !self.object.is_observed())
    }

    pub fn policy(&self) -> policy::Parsed {
        let (own, template) = (self.metadata(), self.object.template());
        let subject = policy::PolicyInput {
            namespace: own.namespace.as_deref(),
            labels: &own.labels,
            workload: &own.annotations,
            template: &template.metadata.annotations,
            spec: &template.spec,
        };
        let mut parsed = self.form().read(&subject, &PROFILES);
        if let Ok(references) = &self.references {
            parsed.policy.follow(references);
        }
        parsed
    }

    /// Those of `sources` that it watches, by their names, by a name pattern or through a reference.
    pub fn watches_among(&self, sources: &[Source]) -> Vec<(Source, Watched)> {
        let mut policy = self.policy().policy;
        for source in sources {
            policy.adopt(source);
        }
        policy.sources.into_iter().filter(|(source, _)| sources.contains(source)).collect()
    }

    /// A label selector for the workload's pods. It leaves out `matchExpressions`, so it may select other pods too.
    pub fn selector(&self) -> String {
        let labels = self.json["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
        let terms = labels.filter_map(|(name, value)| Some(format!("{name}={}", value.as_str()?)));
        terms.collect::<Vec<_>>().join(",")
    }
}

/// As kubectl spells it: `deployment/app`.
impl fmt::Display for LiveWorkload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind_name, self.metadata().name)
    }
}

/// The longest name that Kubernetes allows for a ReplicaSet.
const LONGEST_NAME: usize = 253;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LivePod {
    pub metadata: Meta,
    spec: LivePodSpec,
    pub status: LivePodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LivePodSpec {
    init_containers: Vec<LiveContainer>,
    containers: Vec<LiveContainer>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct LiveContainer {
    name: String,
    command: Vec<String>,
    args: Vec<String>,
    env: Vec<Variable>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: String,
    #[serde(deserialize_with = "or_default")]
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LivePodStatus {
    phase: String,
    #[serde(rename = "podIP")]
    address: String,
    conditions: Vec<Condition>,
    pub init_container_statuses: Vec<ContainerStatus>,
    pub container_statuses: Vec<ContainerStatus>,
}

impl LivePod {
    pub fn belongs_to(&self, workload: &LiveWorkload) -> bool {
        let Some(owner) = self.metadata.controller() else { return false };
        if !workload.kind.is_some_and(WorkloadKind::has_replica_sets) {
            return owner.uid == workload.metadata().uid;
        }
        // A ReplicaSet's name is its Deployment's, cut to fit, and then the hash of its template.
        // Going by the name means that the caller needs no permission to read ReplicaSets.
        let label = if workload.kind == Some(WorkloadKind::Rollout) { ROLLOUT_LABEL } else { TEMPLATE_LABEL };
        let Some(hash) = self.metadata.labels.get(label) else { return false };
        let Some(stem) = owner.name.strip_suffix(&format!("-{hash}")) else { return false };
        let name = &workload.metadata().name;
        let has_its_name = stem == name || (owner.name.len() == LONGEST_NAME && name.starts_with(stem));
        has_its_name && self.metadata.namespace == workload.metadata().namespace
    }

    /// The label that tells which template the pod was made from.
    pub fn revision(&self) -> Option<&str> {
        let labels = &self.metadata.labels;
        REVISION_LABELS.iter().find_map(|name| labels.get(*name)).map(String::as_str)
    }

    /// False if the pod is terminating or has ended. Its sidecar then never acts.
    pub fn is_active(&self) -> bool {
        self.metadata.deletion_timestamp.is_none() && !self.has_ended()
    }

    pub fn has_ended(&self) -> bool {
        ["Succeeded", "Failed"].contains(&self.status.phase.as_str())
    }

    /// Whether some of its containers have yet to start for the first time.
    pub fn is_starting(&self) -> bool {
        self.status.phase == "Pending"
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == "True")
    }

    /// When it last became Ready, or a container last started. A quick restart need not show in the condition.
    pub fn well_since(&self) -> Option<Time> {
        let containers = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        let starts = containers.filter_map(|container| container.state.running.as_ref()?.started_at);
        starts.chain(self.condition("Ready").and_then(|ready| ready.last_transition_time)).max()
    }

    pub fn has_sidecar(&self) -> bool {
        self.spec.sidecar().is_some()
    }

    pub fn condition(&self, kind: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.kind == kind)
    }

    /// For a pod of the controller.
    pub fn controller_port(&self) -> u16 {
        let mut settings =
            self.spec.containers.iter().filter_map(|it| it.option("--metrics-port", "REROLL_METRICS_PORT"));
        settings.find_map(|text| text.parse().ok()).unwrap_or(METRICS_PORT)
    }

    /// The port on which the sidecar serves its metrics, or why it does not.
    pub fn metrics_port(&self) -> ReadResult<u16> {
        let sidecar = self.spec.sidecar().ok_or_else(|| ReadFailure::lasting("the pod has no sidecar"))?;
        let mut statuses = self.status.init_container_statuses.iter().chain(&self.status.container_statuses);
        if let Some(status) = statuses.find(|status| status.name == SIDECAR)
            && let Some(waiting) = &status.state.waiting
        {
            return Err(ReadFailure::passing(format!("the sidecar is not running: {}", waiting.reason)));
        }
        let setting = sidecar.option("--metrics-port", "REROLL_METRICS_PORT");
        match setting.and_then(|text| text.parse().ok()).unwrap_or(METRICS_PORT) {
            0 => Err(ReadFailure::lasting(
                "the sidecar's metrics are off; turn them on with reroll inject --metrics-port",
            )),
            _ if self.status.address.is_empty() => Err(ReadFailure::passing("the pod has not started")),
            port => Ok(port),
        }
    }
}

impl LivePodSpec {
    pub fn sidecar(&self) -> Option<&LiveContainer> {
        self.init_containers.iter().chain(&self.containers).find(|container| container.name == SIDECAR)
    }
}

impl LiveContainer {
    /// The value of an option of `reroll run`. The flag wins over the environment variable.
    pub fn option(&self, flag: &str, variable: &str) -> Option<&str> {
        let words = self.command.iter().chain(&self.args).flat_map(|word| word.splitn(2, '='));
        let from_flag = words.skip_while(|word| *word != flag).nth(1);
        let from_variable = self.env.iter().find(|found| found.name == variable).map(|found| found.value.as_str());
        from_flag.or(from_variable)
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadEvent {
    metadata: Meta,
    source: EventSource,
    pub involved_object: Owner,
    pub reason: String,
    pub message: String,
    #[serde(rename = "type")]
    severity: String,
    pub last_timestamp: Option<Time>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct EventSource {
    component: String,
}

impl WorkloadEvent {
    pub fn is_from_reroll(&self) -> bool {
        self.source.component == COMPONENT
    }

    pub fn is_warning(&self) -> bool {
        self.severity == "Warning"
    }

    pub fn has_reason(&self, reason: Reason) -> bool {
        self.reason == reason.name()
    }

    /// The name of the hold that the Event is about, as in the metric `reroll_held`.
    pub fn hold(&self) -> Option<&str> {
        self.metadata.annotations.get(HOLD_ANNOTATION).map(String::as_str)
    }
}

#[derive(Clone)]
pub struct Controller {
    /// `NAMESPACE/NAME` of its pod.
    pub pod: String,
    /// The path of its pages, through the API server.
    pub pages: String,
    pub served: ServedScope,
}

#[derive(Default)]
pub struct Controllers {
    pub leaders: Vec<Controller>,
    /// Set if there is a controller whose leader could not be asked.
    pub read_failure: Option<ReadFailure>,
}

impl Controllers {
    /// `None` if no controller serves the namespace.
    pub fn serving(&self, namespace: &str) -> Option<ReadResult<Controller>> {
        let serves = |leader: &&Controller| leader.served.serves(namespace);
        self.leaders.iter().find(serves).cloned().map(Ok).or(self.read_failure.clone().map(Err))
    }
}
