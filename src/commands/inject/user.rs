//! The user that the sidecar runs as, and what that user can read.

use serde_json::Value;

use super::{
    Target, Warnings,
    edit::{self, items},
    paths,
};
use crate::{
    manifest::Error,
    model::objects::pod::SIDECAR,
    policy::{
        action::{Action, Reload},
        annotations::ACTION,
    },
};

const NOBODY: User = User { id: 65532, group: 65532 };

#[derive(Clone, Copy, Debug)]
pub struct User {
    pub id: u64,
    pub group: u64,
}

pub fn choose(target: &Target<'_>, warnings: &mut Warnings) -> Result<User, Error> {
    let Action::Reload(Reload::Signal { process, .. }) = &target.policy.settings.action else {
        // An agent's files are often for the application's user alone.
        let mut owners =
            paths::watched(target).filter_map(|path| user_of(target.pod_spec(), &paths::holder(target, path)?.0.name));
        return Ok(owners.find(|user| user.id != 0).unwrap_or(NOBODY));
    };
    let containers = receivers(target, process);
    let users: Option<Vec<User>> = containers.iter().map(|container| user_of(target.pod_spec(), container)).collect();
    let refuse =
        |cause: String| target.about_setting(ACTION, format!("a signal must come from the same user, {cause}"));
    match users.as_deref() {
        Some([user, others @ ..]) if others.iter().all(|other| other.id == user.id) => {
            if user.id == 0 {
                warnings
                    .add(refuse(format!("so the sidecar runs as root like {process}, though with no capabilities")));
            }
            Ok(*user)
        }
        Some([_, ..]) => Err(refuse(format!(
            "and the containers {} differ in runAsUser; give them one, or name the container of {process} after it",
            containers.join(", ")
        ))),
        _ => Err(refuse(format!(
            "which only the image knows; set securityContext.runAsUser on the pod or on the container {}",
            containers.join(", ")
        ))),
    }
}

/// The containers in which `process` may run: the one of that name, else those that get the config, else all.
fn receivers<'a>(target: &'a Target<'_>, process: &str) -> Vec<&'a str> {
    let (spec, policy) = (&target.workload.spec, &target.policy);
    let names = spec.all_containers().map(|container| container.name.as_str());
    let running: Vec<&str> = names.filter(|name| *name != SIDECAR && !spec.runs_once(name)).collect();
    let gets_config = |name: &&str| {
        policy.uses.iter().any(|found| found.container == *name && policy.sources.contains_key(&found.source))
            || paths::watched(target).any(|path| mounts_above(target, name, path))
    };
    let namesake: Vec<&str> = running.iter().copied().filter(|name| *name == process).collect();
    let consumers: Vec<&str> = running.iter().copied().filter(gets_config).collect();
    [namesake, consumers].into_iter().find(|found| !found.is_empty()).unwrap_or(running)
}

fn mounts_above(target: &Target<'_>, container: &str, path: &str) -> bool {
    let containers = target.workload.spec.all_containers().filter(|found| found.name == container);
    containers
        .flat_map(|found| &found.volume_mounts)
        .any(|mount| std::path::Path::new(path).starts_with(&mount.mount_path))
}

/// `None` if the manifest leaves it to the image.
fn user_of(spec: &Value, container: &str) -> Option<User> {
    let container = edit::container(spec, container)?;
    let field = |name: &str| container["securityContext"][name].as_u64().or(spec["securityContext"][name].as_u64());
    Some(User { id: field("runAsUser")?, group: field("runAsGroup").unwrap_or(NOBODY.group) })
}

/// Whether an in-place action would have to fall back on a rollout, since a file's mode keeps the sidecar out.
pub fn cannot_read_volumes(target: &Target<'_>, user: User) -> bool {
    matches!(target.policy.settings.action, Action::Reload(_))
        && !target.policy.volumes().into_iter().all(|volume| can_read(target.pod_spec(), volume, user))
}

/// Whether the sidecar in this pod spec, or else the one that `inject` would add, can read the volume's files.
pub fn sidecar_can_read(spec: &Value, volume: &str) -> bool {
    let sidecar = edit::container(spec, SIDECAR);
    sidecar.is_none_or(|sidecar| edit::named(&sidecar["volumeMounts"], volume).is_some())
        && can_read(spec, volume, user_of(spec, SIDECAR).unwrap_or(NOBODY))
}

/// The kubelet writes these files as root. With `fsGroup` it also opens them to that group, which every container has.
fn can_read(spec: &Value, volume: &str, user: User) -> bool {
    let context = &spec["securityContext"];
    let in_root_group = user.group == 0 || items(&context["supplementalGroups"]).contains(&Value::from(0));
    let read_bit = if in_root_group { 0o040 } else { 0o004 };
    user.id == 0
        || context["fsGroup"].is_u64()
        || !edit::named(&spec["volumes"], volume).is_some_and(|volume| has_mode_without(volume, read_bit))
}

fn has_mode_without(value: &Value, bit: u64) -> bool {
    match value {
        Value::Object(fields) => fields.iter().any(|(name, value)| match value.as_u64() {
            Some(mode) => (name == "mode" || name == "defaultMode") && mode & bit == 0,
            None => has_mode_without(value, bit),
        }),
        _ => items(value).iter().any(|item| has_mode_without(item, bit)),
    }
}
