//! The mounts that let the sidecar see a watched path where the application sees it.

use std::path::Path;

use super::{messages::Warnings, mounts::AppMount, target::InjectTarget, webhooks::Webhooks};
use crate::{commands::workload::watched_paths, manifest::Error, policy::annotations::WATCH};

/// The mounts to copy into the sidecar, each at a different path.
pub fn mounts<'a>(
    target: &'a InjectTarget<'_>,
    webhooks: Webhooks<'_>,
    warnings: &mut Warnings,
) -> Result<Vec<AppMount<'a>>, Error> {
    let mut found: Vec<AppMount<'_>> = Vec::new();
    for path in watched_paths(&target.policy) {
        let holder = watchable_mount(target, webhooks, path).map_err(|cause| target.about_setting(WATCH, cause))?;
        let Some(holder) = holder else { continue };
        warn_of_volumes_below(target, path, holder, warnings);
        if !found.iter().any(|earlier| earlier.mount.mount_path == holder.mount.mount_path) {
            found.push(holder);
        }
    }
    Ok(found)
}

/// `None` if a webhook will add the mount.
fn watchable_mount<'a>(
    target: &'a InjectTarget<'_>,
    webhooks: Webhooks<'_>,
    path: &str,
) -> Result<Option<AppMount<'a>>, String> {
    let refusal = |cause: &str| format!("the sidecar cannot watch {path}: {cause}");
    let Some(holder) = AppMount::holding(target, path) else {
        if webhooks.will_mount(path).map_err(|cause| refusal(&cause))? {
            return Ok(None);
        }
        return Err(format!(
            "no volume holds {path}, so the sidecar cannot see it; watch a path at or below a mountPath. \
             If an admission webhook mounts it in every container, pass --webhook-mounts"
        ));
    };
    holder.check_can_be_copied().map_err(|cause| refusal(&cause))?;
    if !holder.mount.is_whole_volume() && holder.is_written_by_the_kubelet() {
        return Err(refusal("a subPath mount never changes; watch the ConfigMap or Secret by name"));
    }
    Ok(Some(holder))
}

/// The application sees another volume's files below `path`, but the sidecar does not.
fn warn_of_volumes_below(target: &InjectTarget<'_>, path: &str, holder: AppMount<'_>, warnings: &mut Warnings) {
    for other in &holder.container.volume_mounts {
        let is_below = other != holder.mount && Path::new(&other.mount_path).starts_with(path);
        if is_below && !watched_paths(&target.policy).any(|path| other.holds(path)) {
            let cause = format!("{} is another volume, which {path} does not cover; list it too", other.mount_path);
            warnings.add(target.about_setting(WATCH, cause));
        }
    }
}
