//! Whether the file modes of a ConfigMap, Secret or projected volume let the sidecar read it.

use std::path::Path;

use serde_json::Value;

use super::{
    messages::Warnings,
    target::InjectTarget,
    tokens::TokenFile,
    user::{User, UserOrigin},
};
use crate::{
    commands::json::{self, items},
    manifest::Error,
    model::objects::pod::SIDECAR,
};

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
pub fn check_token(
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
