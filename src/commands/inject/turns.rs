//! Advice on settings for taking turns that would not stop a bad config.

use super::{messages::Warnings, target::InjectTarget};
use crate::policy::annotations::{MAX_PARALLEL, SETTLE};

pub fn advise(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    let settings = &target.policy.settings.turns;
    if target.workload.kind.is_none() {
        if let Some(problem) = settings.need_a_workload() {
            warnings.add(target.workload.locate(&problem));
        }
        return;
    }
    // A new pod is not Ready until its probe passes, so a rollout needs no quick probe. A reloaded pod already is.
    if target.policy.reload_order().is_none() {
        return;
    }
    match target.workload.spec.slowest_probe() {
        None if settings.max_parallel.is_some() => warnings.add(target.about_setting(
            MAX_PARALLEL,
            "no container has a readinessProbe, so a pod stays Ready with a wrong config, and only a refused reload or \
             a crash stops the other replicas; add a probe",
        )),
        Some(slowest) if slowest >= settings.settle => {
            let (slowest, settle) = (slowest.as_secs(), settings.settle.as_secs());
            let cause = format!(
                "a probe takes up to {slowest}s to fail, and the next replica reloads after {settle}s; \
                 remove this annotation, and the time follows from the probes"
            );
            warnings.add(target.about_setting(SETTLE, cause));
        }
        _ => {}
    }
}
