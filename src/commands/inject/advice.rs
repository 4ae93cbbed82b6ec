//! What a user should hear about: settings that nothing will read, and rights that reach further than they may expect.

use super::{Target, Warnings, about, rbac};
use crate::{
    commands::workload::settings_at,
    manifest::{Error, Object},
    model::objects::workload::WorkloadKind,
    policy::{action::Action, annotations},
};

pub const CANNOT_ROLL_FOR_PEERS: &str = "gets no sidecar, since reroll rolls only Deployments, StatefulSets and \
    DaemonSets; keep the other reloader for it, or set reroll/action to signal or http on its pod template";

/// The sidecar reads the annotations of a workload that it can roll, and otherwise only those of its own pod.
pub fn on_unread_settings(object: &Object<'_>, warnings: &mut Warnings) -> Result<(), Vec<Error>> {
    let template = object.template_path();
    let is_rollable = WorkloadKind::of(object.api_version(), object.kind).is_some();
    if template.is_some_and(|path| is_rollable || path.is_empty()) {
        return Ok(());
    }
    let mut errors = Vec::new();
    for owner in [&[][..], &["spec", "jobTemplate"]] {
        for name in settings_at(object, owner) {
            let at = [owner, &["metadata", "annotations", name]].concat();
            let say = |cause: &str| about(object, &at, format!("{name}: {cause}"));
            match template {
                Some(template) if annotations::is_setting(name) => errors.push(say(&format!(
                    "reroll cannot roll this kind, and so reads only the pod's own annotations; move it to {}.metadata.annotations",
                    template.join(".")
                ))),
                Some(_) => warnings.add(say(
                    "it has no effect, since reroll rolls only apps/v1 Deployments, StatefulSets and DaemonSets; \
                     keep the other reloader for this one",
                )),
                // Reloader's `match` and `ignore` belong on a source.
                None if !annotations::is_setting(name) && ["ConfigMap", "Secret"].contains(&object.kind) => {}
                None => warnings.add(say(
                    "it has no effect, since this object holds no pod template with containers; \
                     put it on the workload, and inject after any patches are applied",
                )),
            }
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

pub fn on_policy(target: &Target<'_>, warnings: &mut Warnings) {
    let policy = &target.policy;
    if target.workload.template_annotations.contains_key(annotations::CHECKSUM) {
        warnings.add(target.about_object(
            "its template has reroll/checksum, as a live object does. Once you apply that, the next apply of a manifest \
             without it restarts the pods; if the workload has a manifest, inject that instead",
        ));
    }
    if policy.watches_nothing() {
        warnings.add(target.about_object("the sidecar has nothing to watch; name a source in reroll/watch"));
    }
    if target.workload.kind.is_none() && policy.may_roll() {
        let cause = if policy.settings.action == Action::Rollout {
            "a change will give only an Event; set reroll/action to signal or http to reload in place"
        } else {
            "keys that arrive by env, subPath or an init container will give only an Event; mount them whole"
        };
        warnings.add(target.about_object(format!("reroll cannot roll this kind, so {cause}")));
    }
    if !policy.needs_api() {
        return;
    }
    for resource in rbac::listed_whole(target) {
        warnings.add(target.about_object(format!(
            "a name pattern lets its account read all {resource} in the namespace; list the names to avoid that"
        )));
    }
    if rbac::account(target) == "default" {
        warnings.add(target.about_object(
            "its rights go to the account \"default\", which other pods in the namespace share; \
             give it a serviceAccountName of its own",
        ));
    }
}
