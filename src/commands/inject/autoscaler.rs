//! Tells Cluster Autoscaler that the sidecar's `emptyDir` is no reason to keep a node.

use serde_json::Value;

use super::layout::STATE_VOLUME;
use crate::commands::{json, workload::WorkloadManifest};

/// Volume names joined by commas. The autoscaler does not trim them.
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

/// Adds the state volume to the user's own list, if there is one.
pub fn allow_eviction(value: &mut Value, workload: &WorkloadManifest<'_>) {
    let mut volumes = listed(workload);
    if !volumes.contains(&STATE_VOLUME) {
        volumes.push(STATE_VOLUME);
        write(value, workload, &volumes);
    }
}

/// Takes the state volume off the list again.
pub fn undo(value: &mut Value, workload: &WorkloadManifest<'_>) {
    let mut volumes = listed(workload);
    if volumes.contains(&STATE_VOLUME) {
        volumes.retain(|volume| *volume != STATE_VOLUME);
        write(value, workload, &volumes);
    }
}

fn listed<'a>(workload: &'a WorkloadManifest<'_>) -> Vec<&'a str> {
    let text = workload.template_annotations.get(SAFE_VOLUMES).filter(|text| !text.is_empty());
    text.map(|text| text.split(',').collect()).unwrap_or_default()
}

fn write(value: &mut Value, workload: &WorkloadManifest<'_>, volumes: &[&str]) {
    let text = (!volumes.is_empty()).then(|| volumes.join(","));
    json::set_annotation(value, workload.template_path, SAFE_VOLUMES, text.as_deref());
}
