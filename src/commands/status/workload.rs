//! A workload as the API server returns it.

use std::fmt;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    gap::{Gap, Reading},
    leader::{Controller, Controllers},
};
use crate::{
    argocd::profile::PROFILES,
    commands::{
        cluster::{Name, borrow_template},
        workload::service_account,
    },
    model::{
        last_change::LastChange,
        objects::{
            Meta, Owner,
            workload::{Workload, WorkloadKind},
        },
        source::Source,
    },
    policy::{self, form::Form, references::References, watched::Watched},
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
    pub references: Reading<References>,
    /// Set if it has no sidecar, and a controller serves its namespace or may do so.
    pub controller: Option<Reading<Controller>>,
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
    pub fn borrow_from(&mut self, lender: &Value) -> serde_json::Result<()> {
        self.object.borrow_from(Workload::deserialize(lender)?);
        borrow_template(&mut self.json, lender);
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
        self.controller().map_or(Form::Sidecar, Controller::form)
    }

    pub fn metadata(&self) -> &Meta {
        &self.object.metadata
    }

    pub fn namespace(&self) -> &str {
        self.metadata().namespace.as_deref().unwrap_or_default()
    }

    /// The namespace, for use in a URL.
    pub fn checked_namespace(&self) -> Reading<Name> {
        self.namespace().parse::<Name>().map_err(|error| Gap::lasting(error.to_string()))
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
