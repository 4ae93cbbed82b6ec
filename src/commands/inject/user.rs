//! The user that the sidecar runs as.

use std::fmt;

use serde_json::Value;

use super::{
    messages::Warnings,
    mounts::AppMount,
    run_as::RunAs,
    signals::{self, Signalled},
    target::InjectTarget,
    tokens::TokenFile,
};
use crate::{
    commands::{json, workload::watched_paths},
    manifest::Error,
    model::objects::pod::SIDECAR,
};

/// The user and the group of the sidecar's image.
const IMAGE_USER: u64 = 65532;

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
    pub fn of_container(spec: &Value, name: &str) -> Option<Self> {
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
    pub fn is_that_of(self, spec: &Value, container: &str) -> bool {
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

pub fn choose(
    target: &InjectTarget<'_>,
    run_as: RunAs,
    tokens: &[TokenFile<'_>],
    warnings: &mut Warnings,
) -> Result<User, Error> {
    let signalled = signals::signalled(target);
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
