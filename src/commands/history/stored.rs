//! What Kubernetes stores about a workload and its past, in one form for every kind.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::template::PodTemplate;
use crate::model::{
    clock::Time,
    objects::{Meta, workload::WorkloadKind},
};

pub struct StoredWorkload {
    pub kind: WorkloadKind,
    pub metadata: Meta,
    pub template: PodTemplate,
    /// Matches at least the labels of all its revisions. Other workloads' revisions may match too.
    pub selector: String,
    pub history_limit: Option<u64>,
}

impl StoredWorkload {
    pub fn read(kind: WorkloadKind, json: &Value) -> Result<Self, serde_json::Error> {
        let spec = &json["spec"];
        let labels = Option::<BTreeMap<String, String>>::deserialize(&spec["selector"]["matchLabels"])?;
        let terms: Vec<String> = labels.iter().flatten().map(|(name, value)| format!("{name}={value}")).collect();
        Ok(Self {
            kind,
            metadata: Meta::deserialize(&json["metadata"])?,
            template: PodTemplate::new(&spec["template"]),
            selector: terms.join(","),
            history_limit: spec["revisionHistoryLimit"].as_u64(),
        })
    }
}

/// A ReplicaSet or a ControllerRevision. When a workload goes back to a template that it had before, Kubernetes makes
/// no new object. It gives the old one the next number.
pub struct StoredRevision {
    pub metadata: Meta,
    pub template: PodTemplate,
    pub number: u64,
    /// The numbers that it had before, from the first. Only a ReplicaSet keeps them.
    pub earlier_numbers: Vec<u64>,
    pub created: Time,
    /// When anything but its status was last written, if the API server shows that.
    pub last_written: Option<Time>,
}

impl StoredRevision {
    /// `None` unless it is a numbered revision of this very workload, and not of an earlier one with the same name.
    pub fn read(workload: &StoredWorkload, json: &Value) -> Option<Self> {
        let metadata = Meta::deserialize(&json["metadata"]).ok()?;
        if metadata.controller()?.uid != workload.metadata.uid {
            return None;
        }
        let (number, earlier_numbers, template) = if workload.kind.has_replica_sets() {
            let prefix =
                if workload.kind == WorkloadKind::Rollout { "rollout.argoproj.io" } else { "deployment.kubernetes.io" };
            let annotation = |name: &str| metadata.annotations.get(&format!("{prefix}/{name}"));
            let earlier = annotation("revision-history").map_or("", String::as_str);
            let earlier = earlier.split(',').filter_map(|number| number.parse().ok()).collect();
            (annotation("revision")?.parse().ok()?, earlier, &json["spec"]["template"])
        } else {
            (json["revision"].as_u64()?, Vec::new(), &json["data"]["spec"]["template"])
        };
        Some(Self {
            template: PodTemplate::new(template),
            number,
            earlier_numbers,
            created: metadata.creation_timestamp?,
            last_written: last_written(json),
            metadata,
        })
    }
}

fn last_written(json: &Value) -> Option<Time> {
    let writes = json["metadata"]["managedFields"].as_array()?.iter().filter(|write| write["subresource"] != "status");
    writes.filter_map(|write| Time::deserialize(&write["time"]).ok()).max()
}
