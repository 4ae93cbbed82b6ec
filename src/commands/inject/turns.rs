//! Advice on settings for taking turns that would not stop a bad config.

use std::time::Duration;

use serde_json::Value;

use super::{messages::Warnings, target::Target};
use crate::{
    model::objects::pod::SIDECAR,
    policy::annotations::{MAX_PARALLEL, SETTLE},
};

pub fn advise(target: &Target<'_>, warnings: &mut Warnings) {
    let settings = &target.policy.settings.turns;
    if target.workload.kind.is_none() {
        if let Some(problem) = settings.need_a_workload() {
            warnings.add(target.workload.locate(&problem));
        }
        return;
    }
    // A new pod is not Ready until its probe passes, so a rollout needs no quick probe. A reloaded pod already is.
    if target.policy.parallel_reloads().is_none() {
        return;
    }
    match slowest_probe(target.pod_spec()) {
        None => warnings.add(target.about_setting(
            MAX_PARALLEL,
            "no container has a readinessProbe, so a pod stays Ready with a wrong config, and only a refused reload or \
             a crash stops the other replicas; add a probe",
        )),
        Some(slowest) if slowest >= settings.settle => {
            let (slowest, settle) = (slowest.as_secs(), settings.settle.as_secs());
            warnings.add(target.about_setting(
                MAX_PARALLEL,
                format!(
                    "a readinessProbe takes up to {slowest}s to fail, and the next replica reloads after {settle}s; \
                     set {SETTLE} to more than {slowest}s, or lower the probe's periodSeconds and failureThreshold"
                ),
            ));
        }
        Some(_) => {}
    }
}

/// The longest time from a fault until a readiness probe of the application reports it.
fn slowest_probe(pod: &Value) -> Option<Duration> {
    let containers = ["initContainers", "containers"].into_iter().filter_map(|list| pod[list].as_array()).flatten();
    let probes = containers.filter(|container| container["name"] != SIDECAR).map(|it| &it["readinessProbe"]);
    probes.filter(|probe| probe.is_object()).map(time_to_fail).max()
}

/// With the defaults of Kubernetes, which also apply to a 0.
fn time_to_fail(probe: &Value) -> Duration {
    let number = |field: &str, default| probe[field].as_u64().filter(|number| *number > 0).unwrap_or(default);
    Duration::from_secs(number("periodSeconds", 10).saturating_mul(number("failureThreshold", 3)))
}
