//! The user that the sidecar runs as.

use serde_json::Value;

use super::{edit, messages::Warnings, mounts::AppMount, paths, target::Target};
use crate::{
    manifest::Error,
    model::objects::pod::SIDECAR,
    policy::{
        action::{Action, Reload},
        annotations::ACTION,
    },
};

#[derive(Clone, Copy, Debug)]
pub struct User {
    pub id: u64,
    pub group: u64,
}

impl User {
    /// The unprivileged user that the sidecar runs as, unless it needs the application's.
    pub const DEFAULT: Self = Self { id: 65532, group: 65532 };

    /// `None` if the manifest leaves the user to the container's image.
    pub fn of_container(spec: &Value, name: &str) -> Option<Self> {
        let container = edit::container(spec, name)?;
        let field = |name: &str| container["securityContext"][name].as_u64().or(spec["securityContext"][name].as_u64());
        Some(Self { id: field("runAsUser")?, group: field("runAsGroup").unwrap_or(Self::DEFAULT.group) })
    }
}

pub fn choose(target: &Target<'_>, warnings: &mut Warnings) -> Result<User, Error> {
    let Action::Reload(Reload::Signal { process, .. }) = &target.policy.settings.action else {
        // An agent's files are often for the application's user alone.
        let mut owners = paths::watched(target)
            .filter_map(|path| User::of_container(target.pod_spec(), &AppMount::holding(target, path)?.container.name));
        return Ok(owners.find(|user| user.id != 0).unwrap_or(User::DEFAULT));
    };
    let containers = receivers(target, process);
    let users: Option<Vec<User>> =
        containers.iter().map(|container| User::of_container(target.pod_spec(), container)).collect();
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
