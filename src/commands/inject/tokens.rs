//! The mounts that let the sidecar read the `tokenFile` of an HTTP reload.

use std::path::{Path, PathBuf};

use super::{layout::SERVICE_ACCOUNT_PATH, mounts::AppMount, target::InjectTarget, webhooks::Webhooks};
use crate::{
    manifest::Error,
    policy::{action::Reload, annotations::CONTAINERS},
};

/// A token file, with the mount through which its container sees it.
pub struct TokenFile<'a> {
    pub path: &'a str,
    pub holder: AppMount<'a>,
}

impl TokenFile<'_> {
    /// A message about this file.
    pub fn about(&self, target: &InjectTarget<'_>, cause: &str) -> Error {
        about(target, &self.holder.container.name, self.path, cause)
    }

    /// The file's path inside its volume.
    pub fn path_in_volume(&self) -> PathBuf {
        let below_mount = Path::new(self.path).strip_prefix(&self.holder.mount.mount_path).unwrap_or(Path::new(""));
        Path::new(&self.holder.mount.sub_path).components().chain(below_mount.components()).collect()
    }
}

/// Every token file for which the sidecar needs one of the application's volumes.
pub fn find<'a>(target: &'a InjectTarget<'_>, webhooks: Webhooks<'_>) -> Result<Vec<TokenFile<'a>>, Error> {
    let mut tokens = Vec::new();
    for (container, reload) in target.policy.actions().reloads() {
        let (Some(container), Reload::Http(http)) = (container, reload) else { continue };
        let Some(path) = http.token_file.as_deref() else { continue };
        let holder = AppMount::holding_in(target, container, path);
        if is_service_account_token(path, holder) {
            continue;
        }
        if holder.is_none() && webhooks.will_mount(path).map_err(|cause| about(target, container, path, &cause))? {
            continue;
        }
        let holder = holder.ok_or_else(|| {
            let cause = "no volume of that container holds it, so the sidecar cannot read it; mount it from a Secret. \
                If an admission webhook mounts it in every container, pass --webhook-mounts";
            about(target, container, path, cause)
        })?;
        let token = TokenFile { path, holder };
        check_can_be_mounted(&token)
            .map_err(|cause| token.about(target, &format!("the sidecar cannot read it: {cause}")))?;
        tokens.push(token);
    }
    Ok(tokens)
}

/// Adds the tokens' mounts to those that the sidecar already shares with the application.
///
/// Each container has its own file tree, but the sidecar must fit all of their mounts into one.
pub fn add_mounts<'a>(
    target: &InjectTarget<'_>,
    tokens: &[TokenFile<'a>],
    mounts: &mut Vec<AppMount<'a>>,
) -> Result<(), Error> {
    for token in tokens {
        if mounts.iter().any(|mount| mount.is_same_as(&token.holder)) {
            continue;
        }
        if let Some(other) = mounts.iter().find(|mount| mount.overlaps(&token.holder)) {
            let cause = format!(
                "the sidecar cannot mount both the volume {} at {} and {}'s volume {} at {}; move one of them",
                token.holder.mount.name,
                token.holder.mount.mount_path,
                other.container.name,
                other.mount.name,
                other.mount.mount_path,
            );
            return Err(token.about(target, &cause));
        }
        mounts.push(token.holder);
    }
    Ok(())
}

/// The sidecar has a token of the pod's service account at the usual path, unless the container puts another there.
fn is_service_account_token(path: &str, holder: Option<AppMount<'_>>) -> bool {
    let is_replaced =
        holder.is_some_and(|holder| Path::new(&holder.mount.mount_path).starts_with(SERVICE_ACCOUNT_PATH));
    Path::new(path) == Path::new(SERVICE_ACCOUNT_PATH).join("token") && !is_replaced
}

fn check_can_be_mounted(token: &TokenFile<'_>) -> Result<(), String> {
    let TokenFile { path, holder } = token;
    holder.check_can_be_copied()?;
    let is_the_mount_itself = Path::new(path) == Path::new(&holder.mount.mount_path);
    if holder.is_written_by_the_kubelet() {
        if is_the_mount_itself && holder.mount.is_whole_volume() {
            return Err("it is the volume's folder; name the file inside it".to_owned());
        }
    } else if is_the_mount_itself && !holder.mount.is_whole_volume() {
        return Err("the sidecar starts first, and if the file does not exist yet, the kubelet would create the \
            subPath as a folder; mount the folder that holds the file"
            .to_owned());
    }
    Ok(())
}

fn about(target: &InjectTarget<'_>, container: &str, path: &str, cause: &str) -> Error {
    target.about_setting(CONTAINERS, format!("{container}: tokenFile {path}: {cause}"))
}
