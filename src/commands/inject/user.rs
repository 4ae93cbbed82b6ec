//! The user that the sidecar runs as, which decides what processes it can signal and what files it can read.

use std::{fmt, path::Path};

use serde_json::Value;

use super::{
    InjectTarget, Warnings,
    mounts::{AppMount, TokenFile},
    options::RunAs,
};
use crate::{
    commands::{
        json::{self, items},
        workload::watched_paths,
    },
    manifest::Error,
    model::pod::{Container, SIDECAR},
    policy::{
        action::Reload,
        annotations::{ACTION, CONTAINERS},
        containers::Reach,
    },
};

/// The user and the group of the sidecar's image.
pub const IMAGE_USER: u64 = 65532;

pub fn choose_user(
    target: &InjectTarget<'_>,
    run_as: RunAs,
    tokens: &[TokenFile<'_>],
    warnings: &mut Warnings,
) -> Result<User, Error> {
    let signalled = signalled_containers(target);
    let Some(first) = signalled.first() else {
        let owner = owner_of_files(target, tokens).filter(|_| !matches!(run_as, RunAs::Id(_)));
        return Ok(owner.or(asked_for(target, run_as)).unwrap_or(User::by_default(target.pod_spec())));
    };
    let user = user_of_signalled(target, run_as, first)?;
    for other in &signalled[1..] {
        let its_user = user_of_signalled(target, run_as, other)?;
        if (its_user.id, its_user.origin) != (user.id, user.origin) {
            return Err(different_users(target, first, other));
        }
    }
    if user.id == 0 {
        let cause = format!(
            "a signal must come from the same user, so the sidecar runs as root like the container {}, \
             though with no capabilities",
            first.container
        );
        warnings.add(target.about_setting(first.annotation, cause));
    }
    Ok(user)
}

#[derive(Clone, Copy, Debug)]
pub struct User {
    pub id: u64,
    pub group: u64,
    pub origin: UserOrigin,
}

/// Where the sidecar gets its user.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UserOrigin {
    /// Its container names the user. A cluster that assigns users refuses any but its own.
    Pinned,
    /// From the pod or the image, unless the cluster assigns another.
    Inherited,
    /// From the cluster, which gives it to every container that names none. The ID is not known, but is not root.
    Assigned,
}

impl User {
    /// `None` if the manifest leaves the user to the container's image.
    fn of_container(spec: &Value, name: &str) -> Option<Self> {
        let container = json::container(spec, name)?;
        let field = |name: &str| container["securityContext"][name].as_u64().or(spec["securityContext"][name].as_u64());
        Some(Self {
            id: field("runAsUser")?,
            group: field("runAsGroup").unwrap_or(IMAGE_USER),
            origin: UserOrigin::Pinned,
        })
    }

    /// The user of a sidecar that needs no certain one. It inherits any but root.
    pub fn by_default(spec: &Value) -> Self {
        let field = |name: &str| spec["securityContext"][name].as_u64().unwrap_or(IMAGE_USER);
        match field("runAsUser") {
            0 => Self { id: IMAGE_USER, group: IMAGE_USER, origin: UserOrigin::Pinned },
            id => Self { id, group: field("runAsGroup"), origin: UserOrigin::Inherited },
        }
    }

    /// Whether the container is known to run as this user.
    fn is_that_of(self, spec: &Value, container: &str) -> bool {
        match Self::of_container(spec, container) {
            Some(its) => self.origin != UserOrigin::Assigned && its.id == self.id,
            None => self.origin == UserOrigin::Assigned,
        }
    }
}

impl fmt::Display for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.origin {
            UserOrigin::Assigned => f.write_str("the user that the cluster assigns"),
            UserOrigin::Pinned | UserOrigin::Inherited => write!(f, "user {}", self.id),
        }
    }
}

/// The user that `--run-as-user` gives. A cluster assigns no user to a pod that names its own.
fn asked_for(target: &InjectTarget<'_>, run_as: RunAs) -> Option<User> {
    let (spec, usual) = (target.pod_spec(), User::by_default(target.pod_spec()));
    match run_as {
        RunAs::Id(id) => Some(User { id: id.into(), origin: UserOrigin::Pinned, ..usual }),
        RunAs::Assigned if spec["securityContext"]["runAsUser"].is_null() => {
            Some(User { origin: UserOrigin::Assigned, ..usual })
        }
        RunAs::Assigned | RunAs::Auto => None,
    }
}

fn user_of_signalled(target: &InjectTarget<'_>, run_as: RunAs, signalled: &Signalled<'_>) -> Result<User, Error> {
    let container = signalled.container;
    let cause = match (User::of_container(target.pod_spec(), container), asked_for(target, run_as)) {
        (Some(own), Some(asked)) if asked.origin == UserOrigin::Pinned && asked.id != own.id => {
            format!("the container {container} runs as user {}, not {}; pass --run-as-user auto", own.id, asked.id)
        }
        (Some(user), _) | (None, Some(user)) => return Ok(user),
        (None, None) => format!(
            "the manifest does not say which user that is; set securityContext.runAsUser on the pod or on the \
             container {container}. If the cluster assigns users, as OpenShift does, pass --run-as-user assigned"
        ),
    };
    Err(target.about_setting(signalled.annotation, format!("a signal must come from the same user, and {cause}")))
}

fn different_users(target: &InjectTarget<'_>, one: &Signalled<'_>, other: &Signalled<'_>) -> Error {
    let fix = if one.is_uncertain && other.is_uncertain {
        "say in reroll/containers which container gets the signal"
    } else {
        "use http or rollout for one of them"
    };
    let cause = format!(
        "a signal must come from the same user, and the containers {}, {} differ in runAsUser. \
         The sidecar can run as only one user; give them the same runAsUser, or {fix}",
        one.container, other.container
    );
    target.about_setting(other.annotation, cause)
}

/// A file that an agent writes is often readable only by the application's user. Root is never chosen for this.
fn owner_of_files(target: &InjectTarget<'_>, tokens: &[TokenFile<'_>]) -> Option<User> {
    // A path that no volume holds is one that a webhook mounts, most likely for the first container.
    let first = target.workload.spec.containers.iter().find(|container| container.name != SIDECAR);
    let reader_of = |path| AppMount::holding(target, path).map(|mount| mount.container).or(first);
    let of_paths = watched_paths(&target.policy).filter_map(reader_of);
    let of_tokens = tokens.iter().map(|token| token.holder).filter(|holder| !holder.is_written_by_the_kubelet());
    let readers = of_paths.chain(of_tokens.map(|mount| mount.container));
    let mut users = readers.filter_map(|container| User::of_container(target.pod_spec(), &container.name));
    users.find(|user| user.id != 0)
}

/// A container in which a signalled process runs, or may run.
pub struct Signalled<'a> {
    pub container: &'a str,
    /// The annotation that asks for the signal.
    pub annotation: &'static str,
    /// True if the pod spec does not show where the process runs, and this is one of several candidates.
    is_uncertain: bool,
}

/// Empty if no action is a signal.
pub fn signalled_containers<'a>(target: &'a InjectTarget<'_>) -> Vec<Signalled<'a>> {
    let mut found = Vec::new();
    for (own_container, reload) in target.policy.actions().reloads() {
        if !matches!(reload, Reload::Signal { .. }) {
            continue;
        }
        let (containers, annotation) = match (own_container, &target.policy.reach) {
            (Some(container), _) => (vec![container], CONTAINERS),
            (None, Reach::Only(containers)) => (containers.iter().map(String::as_str).collect(), ACTION),
            (None, Reach::Unknown) => (likely_containers(target), ACTION),
        };
        let is_uncertain = containers.len() > 1 && target.policy.reach == Reach::Unknown;
        for container in containers {
            if !found.iter().any(|earlier: &Signalled<'_>| earlier.container == container) {
                found.push(Signalled { container, annotation, is_uncertain });
            }
        }
    }
    found
}

/// The process that reloads the config is most likely in a container that gets it, and has no action of its own.
fn likely_containers<'a>(target: &'a InjectTarget<'_>) -> Vec<&'a str> {
    let mut running: Vec<&Container> = target.workload.spec.long_running_containers().collect();
    let has_no_action = |container: &&Container| !target.policy.settings.containers.contains_key(&container.name);
    if running.iter().any(has_no_action) {
        running.retain(has_no_action);
    }
    if running.iter().any(|container| gets_watched_config(target, container)) {
        running.retain(|container| gets_watched_config(target, container));
    }
    running.into_iter().map(|container| container.name.as_str()).collect()
}

fn gets_watched_config(target: &InjectTarget<'_>, container: &Container) -> bool {
    let mounts_path = |path| container.volume_mounts.iter().any(|mount| mount.holds(path));
    target.policy.watched_uses().any(|found| found.container == container.name)
        || watched_paths(&target.policy).any(mounts_path)
}

const DEFAULT_MODE: u64 = 0o644;
const READABLE_BY_GROUP: u64 = 0o040;
const READABLE_BY_OTHERS: u64 = 0o004;

/// Whether the sidecar in this pod spec can read the volume's files.
/// If the spec has no sidecar, the answer is for the one that `inject` would add.
pub fn sidecar_can_read(spec: &Value, volume: &str) -> bool {
    let sidecar = json::container(spec, SIDECAR);
    let is_mounted = sidecar.is_none_or(|sidecar| json::named(&sidecar["volumeMounts"], volume).is_some());
    is_mounted && user_can_read(spec, volume, User::of_container(spec, SIDECAR).unwrap_or(User::by_default(spec)))
}

/// Whether `user` can read every file in the volume.
pub fn user_can_read(spec: &Value, volume: &str, user: User) -> bool {
    let modes = json::named(&spec["volumes"], volume).map(modes_in).unwrap_or_default();
    modes.into_iter().all(|mode| mode_allows(spec, mode, user))
}

/// Fails if `user` certainly cannot read the token, and warns if that depends on the program that writes it.
pub fn check_token_mode(
    target: &InjectTarget<'_>,
    token: &TokenFile<'_>,
    user: User,
    warnings: &mut Warnings,
) -> Result<(), Error> {
    let spec = target.pod_spec();
    if token.holder.is_written_by_the_kubelet() {
        let mode = mode_of(token.holder.volume(), &token.path_in_volume());
        // A cluster that assigns users also assigns `fsGroup`, or the application could not read the file either.
        if !mode_allows(spec, mode, user) && user.origin != UserOrigin::Assigned {
            let cause = format!(
                "its mode {mode:04o} keeps out the sidecar, which runs as {user}; \
                 set securityContext.fsGroup on the pod, or give the file a mode such as 0444"
            );
            return Err(token.about(target, &cause));
        }
    } else if !user.is_that_of(spec, &token.holder.container.name) {
        let cause = format!("the sidecar runs as {user}; make sure that this user can read the file");
        warnings.add(token.about(target, &cause));
    }
    Ok(())
}

/// The mode of one file: that of its entry in `items`, or else the volume's default.
fn mode_of(volume: &Value, file: &Path) -> u64 {
    let source = volume.get("configMap").or(volume.get("secret")).unwrap_or(&volume["projected"]);
    let mut entries: Vec<&Value> = items(&source["items"]).iter().collect();
    for part in items(&source["sources"]) {
        entries.extend(items(&part["configMap"]["items"]));
        entries.extend(items(&part["secret"]["items"]));
    }
    let entry = entries.into_iter().rfind(|entry| entry["path"].as_str().is_some_and(|path| Path::new(path) == file));
    entry.and_then(|entry| entry["mode"].as_u64()).or(source["defaultMode"].as_u64()).unwrap_or(DEFAULT_MODE)
}

/// The kubelet writes these files as root. With `fsGroup` it also opens them to that group, which every container has.
fn mode_allows(spec: &Value, mode: u64, user: User) -> bool {
    let context = &spec["securityContext"];
    if user.id == 0 || context["fsGroup"].is_u64() {
        return true;
    }
    let is_in_root_group = user.group == 0 || items(&context["supplementalGroups"]).contains(&Value::from(0));
    let read_bit = if is_in_root_group { READABLE_BY_GROUP } else { READABLE_BY_OTHERS };
    mode & read_bit != 0
}

/// Every `mode` and `defaultMode` in a volume, at any depth.
fn modes_in(value: &Value) -> Vec<u64> {
    let Value::Object(fields) = value else { return items(value).iter().flat_map(modes_in).collect() };
    let mut modes = Vec::new();
    for (name, field) in fields {
        if name == "mode" || name == "defaultMode" {
            modes.extend(field.as_u64());
        } else {
            modes.extend(modes_in(field));
        }
    }
    modes
}
