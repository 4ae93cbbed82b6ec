//! Whether the file modes of a ConfigMap, Secret or projected volume let the sidecar read it.

use serde_json::Value;

use super::{
    edit::{self, items},
    user::User,
};
use crate::model::objects::pod::SIDECAR;

const READABLE_BY_GROUP: u64 = 0o040;
const READABLE_BY_OTHERS: u64 = 0o004;

/// Whether the sidecar in this pod spec can read the volume's files.
/// If the spec has no sidecar, the answer is for the one that `inject` would add.
pub fn sidecar_can_read(spec: &Value, volume: &str) -> bool {
    let sidecar = edit::container(spec, SIDECAR);
    let is_mounted = sidecar.is_none_or(|sidecar| edit::named(&sidecar["volumeMounts"], volume).is_some());
    is_mounted && user_can_read(spec, volume, User::of_container(spec, SIDECAR).unwrap_or(User::DEFAULT))
}

/// Whether `user` can read every file in the volume.
pub fn user_can_read(spec: &Value, volume: &str, user: User) -> bool {
    let modes = edit::named(&spec["volumes"], volume).map(modes_in).unwrap_or_default();
    modes.into_iter().all(|mode| mode_allows(spec, mode, user))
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
