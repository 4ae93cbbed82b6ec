//! The permissions that a workload's sidecar needs, one at a time, as the API server checks them.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::{
    gap::{Gap, Reading},
    workload::LiveWorkload,
};
use crate::{
    commands::inject::sidecar_can_read,
    model::objects::workload::WorkloadKind,
    policy::{
        is_setting,
        rights::{self, Right, Verb},
    },
};

/// One verb on one object, or on all objects of a resource. It has the shape of a review's `resourceAttributes`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Permission {
    pub group: String,
    pub resource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub verb: Verb,
}

pub fn needed(workload: &LiveWorkload) -> Reading<BTreeSet<Permission>> {
    if !workload.is_annotated() || workload.controller.is_some() {
        return Ok(BTreeSet::new());
    }
    let parsed = workload.policy();
    if !parsed.errors.is_empty() {
        return Err(Gap::lasting("they depend on the annotations, so fix those first"));
    }
    let name = workload.metadata().name.as_str();
    // A sidecar that only reloads can go by its pod's annotations, as it does under a Role of an earlier release.
    let has_own_settings = workload.metadata().annotations.keys().any(|name| is_setting(name));
    let needs_its_rollout = parsed.policy.may_roll() || has_own_settings;
    let owner = match workload.object.lender_name() {
        _ if workload.kind == Some(WorkloadKind::Rollout) && !needs_its_rollout => None,
        Some(lender) => Some((WorkloadKind::Deployment, lender)),
        None => workload.kind.map(|kind| (kind, name)),
    };
    let mut rights = rights::needed(&parsed.policy, owner, |volume| sidecar_can_read(workload.pod_spec(), volume));
    if workload.object.lender_name().and(owner).is_some() {
        rights.extend(rights::on_a_borrower(&parsed.policy, name));
    }
    Ok(rights.iter().flat_map(split).collect())
}

fn split(right: &Right) -> Vec<Permission> {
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
