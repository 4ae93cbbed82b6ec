//! The permissions that a workload's sidecar needs.
//!
//! They are read from the Role that `inject` writes for the live workload, so the two cannot disagree.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::facts::{Found, Had};
use crate::{commands::inject, manifest};

/// A Role may also hold the admission policy's mark, which is a verb that allows nothing.
const VERBS: [&str; 5] = ["get", "list", "watch", "create", "patch"];

/// In the shape of a review's `resourceAttributes`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Permission {
    pub group: String,
    pub resource: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    pub verb: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    api_groups: Vec<String>,
    resources: Vec<String>,
    resource_names: Vec<String>,
    verbs: Vec<String>,
}

pub fn needed(found: &Found) -> Had<BTreeSet<Permission>> {
    let title = format!("{}/{}", found.kind, found.workload.metadata.name);
    let input = manifest::parse(&title, found.manifest.to_string()).map_err(|error| error.to_string())?;
    let injected = inject::inject(&input, &inject::Options::default())
        .map_err(|_| "reroll inject refuses this workload, so what it needs is unknown; pipe it in to see why")?;
    let output = manifest::parse(&title, injected.text).map_err(|error| error.to_string())?;
    let mut needed = BTreeSet::new();
    for role in manifest::objects(&output).filter(|object| object.kind == "Role") {
        let rules = Vec::<Rule>::deserialize(&role.value["rules"]).map_err(|error| error.to_string())?;
        needed.extend(rules.iter().flat_map(Rule::permissions));
    }
    Ok(needed)
}

impl Rule {
    fn permissions(&self) -> Vec<Permission> {
        let every_name = self.resource_names.is_empty().then_some(None);
        let names = self.resource_names.iter().cloned().map(Some).chain(every_name);
        let mut all = Vec::new();
        for name in names {
            for verb in self.verbs.iter().filter(|verb| VERBS.contains(&verb.as_str())) {
                for group in &self.api_groups {
                    all.extend(self.resources.iter().map(|resource| Permission {
                        group: group.clone(),
                        resource: resource.clone(),
                        name: name.clone(),
                        verb: verb.clone(),
                    }));
                }
            }
        }
        all
    }
}

impl Permission {
    /// Asks whether the workload's service account has it. This kind of review takes only rights in the namespace.
    pub fn review(&self, found: &Found) -> Value {
        let namespace = found.namespace();
        let mut attributes = json!(self);
        attributes["namespace"] = namespace.into();
        json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "LocalSubjectAccessReview",
            "metadata": {"namespace": namespace},
            "spec": {
                "user": format!("system:serviceaccount:{namespace}:{}", found.account()),
                "groups": ["system:serviceaccounts", format!("system:serviceaccounts:{namespace}"), "system:authenticated"],
                "resourceAttributes": attributes,
            },
        })
    }
}
