//! The user that the sidecar runs as.

use serde_json::Value;

use super::{
    edit,
    messages::Warnings,
    mounts::AppMount,
    paths,
    signals::{self, Signalled},
    target::Target,
    tokens::TokenFile,
};
use crate::manifest::Error;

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

pub fn choose(target: &Target<'_>, tokens: &[TokenFile<'_>], warnings: &mut Warnings) -> Result<User, Error> {
    let signalled = signals::signalled(target);
    let Some(first) = signalled.first() else { return Ok(owner_of_files(target, tokens).unwrap_or(User::DEFAULT)) };
    let user = user_of_signalled(target, first)?;
    for other in &signalled[1..] {
        if user_of_signalled(target, other)?.id != user.id {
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

fn user_of_signalled(target: &Target<'_>, signalled: &Signalled<'_>) -> Result<User, Error> {
    User::of_container(target.pod_spec(), signalled.container).ok_or_else(|| {
        let cause = format!(
            "a signal must come from the same user, and the manifest does not say which user that is; \
             set securityContext.runAsUser on the pod or on the container {}",
            signalled.container
        );
        target.about_setting(signalled.annotation, cause)
    })
}

fn different_users(target: &Target<'_>, one: &Signalled<'_>, other: &Signalled<'_>) -> Error {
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
fn owner_of_files(target: &Target<'_>, tokens: &[TokenFile<'_>]) -> Option<User> {
    let of_paths = paths::watched(target).filter_map(|path| AppMount::holding(target, path));
    let of_tokens = tokens.iter().map(|token| token.holder).filter(|holder| !holder.is_written_by_the_kubelet());
    let mut users =
        of_paths.chain(of_tokens).filter_map(|mount| User::of_container(target.pod_spec(), &mount.container.name));
    users.find(|user| user.id != 0)
}
