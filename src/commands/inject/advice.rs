//! What a user should know: settings that nothing will read, and permissions that are wider than they may expect.

use std::collections::BTreeSet;

use super::{
    messages::Warnings,
    record::Sharing,
    sidecar::{DEFAULT_IMAGE, SidecarContainer},
    signals,
    target::InjectTarget,
};
use crate::{
    commands::workload::settings_at,
    manifest::{Error, ManifestObject},
    policy::{Policy, action::Action, annotations},
};

/// The sidecar reads the annotations of a workload that it can roll. Under any other owner it reads only its pod's.
pub fn on_misplaced_settings(object: &ManifestObject<'_>, warnings: &mut Warnings) -> Result<(), Vec<Error>> {
    let template = object.template_path();
    let is_rollable = object.workload_kind().is_some();
    if template.is_some_and(|path| is_rollable || path.is_empty()) {
        return Ok(());
    }
    let mut errors = Vec::new();
    for owner in [&[][..], &["spec", "jobTemplate"]] {
        for name in settings_at(object, owner) {
            let path = [owner, &["metadata", "annotations", name]].concat();
            let message = |cause: &str| object.about(&path, format!("{name}: {cause}"));
            match template {
                Some(template) if annotations::is_setting(name) => errors.push(message(&format!(
                    "reroll cannot roll this kind, so it reads only the pod's own annotations; \
                     move it to {}.metadata.annotations",
                    template.join(".")
                ))),
                Some(_) => warnings.add(message(
                    "it has no effect, because reroll rolls only apps/v1 Deployments, StatefulSets and DaemonSets, and Argo Rollouts; \
                     keep the other reloader for this workload",
                )),
                // Reloader's `match` and `ignore` belong on a ConfigMap or Secret.
                None if !annotations::is_setting(name) && ["ConfigMap", "Secret"].contains(&object.kind) => {}
                None => warnings.add(message(
                    "it has no effect, because this object has no pod template with containers; \
                     put the annotation on the workload, and run inject after any patches are applied",
                )),
            }
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

pub fn on_getting_no_sidecar(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    if target.policy.settings.action == Action::Evict {
        warnings
            .add(target.about_setting(annotations::ACTION, "evict is for reroll controller, so it gets no sidecar"));
    } else if !target.policy.watches_nothing() {
        warnings.add(target.about_object(
            "it gets no sidecar, because reroll rolls only Deployments, StatefulSets, DaemonSets and Argo Rollouts; \
             keep the other reloader for it, or set reroll/action to signal or http on its pod template",
        ));
    } else if target.workload.spec.sidecar().is_some() {
        warnings.add(target.about_object("no annotation asks for the sidecar any more, so it was removed"));
    }
}

pub fn on_an_absent_deployment(rollout: &ManifestObject<'_>, warnings: &mut Warnings) {
    let cause = "the sidecar goes in the Deployment that its workloadRef names; pass that Deployment too";
    warnings.add(rollout.about(&["spec", "workloadRef"], cause));
}

pub fn on_image(sidecar: &SidecarContainer<'_>, warnings: &mut Warnings) {
    if sidecar.chosen_image().is_none() {
        warnings.add_once(format!(
            "no image was given, so the sidecar uses {DEFAULT_IMAGE}. The pods cannot start on a node that does not \
             have it; pass --image, or set REROLL_IMAGE"
        ));
    }
}

/// A manifest does not show whether its image must be PID 1, so this is said whenever `inject` is the one that shares.
pub fn on_sharing(target: &InjectTarget<'_>, sharing: Sharing, warnings: &mut Warnings) {
    if let Some(signalled) = signals::signalled(target).first().filter(|_| sharing != Sharing::Untouched) {
        let cause = "for a signal, inject sets shareProcessNamespace. The containers then see each other's processes, \
            and none is PID 1. An image that must be PID 1, such as one with s6-overlay or systemd, will exit; \
            use http or rollout for it. To silence this, set shareProcessNamespace: true yourself";
        warnings.add(target.about_setting(signalled.annotation, cause));
    }
}

pub fn on_policy(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    let policy = &target.policy;
    if policy.watches_nothing() {
        warnings.add(target.about_object("the sidecar has nothing to watch; name a source in reroll/watch"));
    }
    let restart = policy.settings.misplaced_restart(target.workload.running_kind());
    for problem in policy.reach_warning().into_iter().chain(restart) {
        warnings.add(target.workload.locate(&problem));
    }
    if target.workload.kind.is_none()
        && let Some(cause) = what_needs_a_rollout(policy)
    {
        warnings.add(target.about_object(format!("reroll cannot roll this kind, so {cause}")));
    }
}

/// The changes that only a rollout could deliver, and how to avoid that.
fn what_needs_a_rollout(policy: &Policy) -> Option<&'static str> {
    if policy.settings.action.rolls() && policy.settings.containers.is_empty() {
        return Some("a change is only reported in an Event; set reroll/action to signal or http to reload in place");
    }
    policy.watched_uses().find_map(|found| match policy.actions().of(&found.container) {
        Action::Rollout | Action::Reload(_) if found.frozen().is_some() => Some(
            "a change to a key that arrives by env, subPath or an init container is only reported in an Event; \
             mount the whole volume instead",
        ),
        Action::Rollout => Some(
            "a change for a container that no reload reaches is only reported in an Event; \
             give each container its action in reroll/containers",
        ),
        _ => None,
    })
}

/// For a workload that gets a Role.
pub fn on_rights(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    let matched: BTreeSet<&str> = target.policy.patterns.iter().filter_map(|pattern| pattern.kind.resource()).collect();
    for resource in matched {
        warnings.add(target.about_object(format!(
            "a name pattern lets its service account read all {resource} in the namespace; \
             list the names to avoid that"
        )));
    }
}
