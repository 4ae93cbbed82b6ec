//! Workloads, their pods and Events, and the controllers that serve them, as `status` reads them from the cluster.

use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    ReadFailure, ReadResult,
    controllers::{Controller, Controllers},
};
use crate::{
    argocd::profile::PROFILES,
    commands::{
        cluster::{Name, copy_template},
        workload::service_account,
    },
    decide::in_force::{InheritedSettings, WrittenSettings},
    model::{
        clock::Time,
        meta::{Meta, Owner},
        notice::{HOLD_ANNOTATION, Reason},
        pod::{Container, Pod, SIDECAR},
        source::Source,
    },
    policy::{
        self,
        defaults::{Defaults, SUSPENSION},
        form::{Form, ScopeRules},
        peers::asks_for_jobs,
        pinning::{NotPinned, PinnedWorkload},
        watched::{References, Watched},
    },
    runtime::{METRICS_PORT, events::COMPONENT},
    workload::{RolloutVerb, Workload, WorkloadKind},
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

    fn new(kind: Option<WorkloadKind>, kind_name: String, mut json: Value) -> serde_json::Result<Self> {
        // Those are half of the object, and only the time of each write is read.
        let writes = json.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut).into_iter().flatten();
        writes.filter_map(Value::as_object_mut).for_each(|write| drop(write.remove("fieldsV1")));
        Ok(Self {
            kind,
            kind_name,
            object: Workload::deserialize(&json)?.of_kind(kind.unwrap_or_default()),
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
            self.other_controllers.dedup();
        }
    }

    /// The leader that serves it.
    pub fn controller(&self) -> Option<&Controller> {
        self.controller.as_ref()?.as_ref().ok()
    }

    fn form(&self) -> Form {
        match &self.controller {
            Some(Ok(controller)) => controller.served.rules.form_in(self.namespace()),
            // Nothing that its flags may rule out is reported as if they did.
            Some(Err(_)) => ScopeRules::permissive().form_in(self.namespace()),
            None => Form::Sidecar,
        }
    }

    fn defaults(&self) -> Defaults {
        let of = |it: &Controller| it.served.rules.defaults_in(self.namespace(), &it.served.defaults);
        self.controller().map(of).unwrap_or_default()
    }

    /// Its own, and those that it inherits.
    pub fn settings(&self) -> InheritedSettings {
        WrittenSettings::of(&self.object).inheriting(&self.defaults(), self.form())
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

    pub fn command(&self, verb: RolloutVerb) -> String {
        self.object.command(&self.kubectl(), verb)
    }

    pub fn owns(&self, pod: &Pod) -> bool {
        let is_its_controller = |owner: &Owner| owner.uid == self.metadata().uid;
        if self.kind.is_some() {
            self.object.owns(&pod.metadata)
        } else {
            pod.metadata.controller().is_some_and(is_its_controller)
        }
    }

    pub fn pod_spec(&self) -> &Value {
        &self.json["spec"]["template"]["spec"]
    }

    pub fn service_account(&self) -> &str {
        service_account(self.pod_spec())
    }

    pub fn is_annotated(&self) -> bool {
        let mut names = self.metadata().annotations.keys().chain(self.object.template().metadata.annotations.keys());
        names.any(|name| policy::is_setting(name) && !SUSPENSION.contains(&name.as_str()))
    }

    pub fn has_sidecar(&self) -> bool {
        self.object.template().spec.sidecar().is_some()
    }

    /// The suspension of a namespace or of the cluster does not hold such a workload.
    pub fn has_an_unsuspended_sidecar(&self) -> bool {
        self.has_sidecar() && !self.policy().policy.settings.is_suspended()
    }

    pub fn uses_reroll(&self) -> bool {
        if self.kind == Some(WorkloadKind::CronJob) {
            return !self.has_sidecar()
                && asks_for_jobs(&self.metadata().annotations, &self.object.template().metadata.annotations);
        }
        let has_no_need_to_ask = self.form().watches_all() || self.defaults().opt_in();
        self.is_annotated() || self.has_sidecar() || (has_no_need_to_ask && !self.policy().policy.watches_nothing())
    }

    /// False if Kubernetes leaves the pods of an old template alone until someone acts.
    pub fn updates_by_itself(&self) -> bool {
        self.kind.is_some() && self.object.updates_by_itself()
    }

    /// Whether a rollout reaches this pod without help.
    pub fn replaces(&self, pod: &str) -> bool {
        self.updates_by_itself() && !self.object.leaves_behind(pod)
    }

    /// Whether its controller has yet to replace some pods, and will.
    pub fn is_replacing_pods(&self, now: Time) -> bool {
        // A DaemonSet counts a node that has no pod yet as not updated.
        let has_only_new_pods = self.object.is_observed()
            && self.object.kind == WorkloadKind::DaemonSet
            && self.object.status.replicas <= self.object.status.updated_replicas;
        self.updates_by_itself() && !self.object.is_updated(now) && !has_only_new_pods
    }

    /// Whether it is a CronJob for which a controller starts Jobs. Its last run then stands for its pods.
    pub fn gets_jobs(&self) -> bool {
        self.kind == Some(WorkloadKind::CronJob) && !self.lacks_its_jobs()
    }

    /// Whether it is a CronJob whose controller may not give it the Jobs that it asks for.
    pub fn lacks_its_jobs(&self) -> bool {
        self.kind == Some(WorkloadKind::CronJob) && !matches!(self.form(), Form::Controller { creates_jobs: true, .. })
    }

    /// Reloader pauses a Deployment for its `pause-period`, and Wave makes a template unschedulable while a source is
    /// missing. Whichever is removed at that moment never takes it back.
    pub fn left_behind(&self) -> Vec<String> {
        let mut found = Vec::new();
        if self.object.spec.paused
            && self.metadata().annotations.contains_key("deployment.reloader.stakater.com/paused-at")
        {
            found.push(format!("Reloader has paused it. If Reloader is gone: {}", self.command(RolloutVerb::Resume)));
        }
        if self.pod_spec()["schedulerName"] == "wave.pusher.com/invalid" {
            found.push(
                "Wave has set its schedulerName, so no new pod can start. If Wave is gone, remove that field"
                    .to_owned(),
            );
        }
        found
    }

    pub fn policy(&self) -> policy::Parsed {
        let mut parsed = self.settings().read(self.metadata(), &self.object.template().spec, self.form(), &PROFILES);
        parsed.policy.settings.note_the_time(Time::now());
        parsed.policy.settings.adapt_to(self.object.kind);
        if let Ok(references) = &self.references {
            parsed.policy.follow(references);
        }
        parsed
    }

    /// Each watched source, with the cause if it is not pinned. Empty unless a controller is known to pin.
    pub fn pins(&self) -> Vec<(Source, Result<(), NotPinned>)> {
        let (mut policy, workload) =
            (self.policy().policy, PinnedWorkload { kind: self.kind, ..(&self.object).into() });
        policy.adopt_the_used();
        let pins = policy.pins(workload).into_iter().filter(|_| self.controller().is_some());
        pins.map(|(source, pin)| (source.clone(), pin)).collect()
    }

    /// Those of `sources` that it watches, by their names, by a name pattern or through a reference.
    pub fn watches_among(&self, sources: &[Source]) -> Vec<(Source, Watched)> {
        let mut policy = self.policy().policy;
        for source in sources {
            policy.adopt(source);
        }
        let watched = policy.sources.into_iter().filter(|(source, _)| sources.contains(source));
        watched.map(|(source, watched)| (source, *watched)).collect()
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

/// The port on which the pod's sidecar serves its metrics, or why it does not.
pub fn sidecar_port(pod: &Pod) -> ReadResult<u16> {
    let sidecar = pod.spec.sidecar().ok_or_else(|| ReadFailure::lasting("the pod has no sidecar"))?;
    let status = pod.container_statuses().find(|status| status.name == SIDECAR);
    if let Some(waiting) = status.and_then(|status| status.state.waiting.as_ref()) {
        return Err(ReadFailure::passing(format!("the sidecar is not running: {}", waiting.reason)));
    }
    match metrics_port([sidecar]) {
        0 => Err(ReadFailure::lasting("the sidecar's metrics are off; turn them on with reroll inject --metrics-port")),
        _ if pod.status.address.is_empty() => Err(ReadFailure::passing("the pod has not started")),
        port => Ok(port),
    }
}

/// Of the one among the containers that runs reroll.
pub fn metrics_port<'a>(containers: impl IntoIterator<Item = &'a Container>) -> u16 {
    let mut settings = containers.into_iter().filter_map(|it| it.option("--metrics-port", "REROLL_METRICS_PORT"));
    settings.find_map(|text| text.parse().ok()).unwrap_or(METRICS_PORT)
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkloadEvent {
    pub metadata: Meta,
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
