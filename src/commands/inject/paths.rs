//! The mounts that let the sidecar see a watched path where the application sees it.

use std::path::Path;

use serde_json::{Value, json};

use super::{
    Target, Warnings, edit,
    sidecar::{BINARY, SOURCES_PATH, TOKEN_PATH},
};
use crate::{
    manifest::Error,
    model::objects::pod::{Container, SIDECAR, VolumeMount},
    policy::annotations::WATCH,
    sidecar::STATE_DIR,
};

pub fn mounts(target: &Target<'_>, warnings: &mut Warnings) -> Result<Vec<Value>, Error> {
    let mut mounts = Vec::new();
    for path in watched(target) {
        let refuse = |cause: String| target.about_setting(WATCH, cause);
        let (container, mount) = holder(target, path).ok_or_else(|| {
            refuse(format!(
                "no volume holds {path}, so the sidecar cannot see it; watch a path at or below a mountPath"
            ))
        })?;
        check(target, mount).map_err(|cause| refuse(format!("the sidecar cannot watch {path}: {cause}")))?;
        let is_below = |other: &&VolumeMount| *other != mount && Path::new(&other.mount_path).starts_with(path);
        for other in container.volume_mounts.iter().filter(is_below) {
            if !watched(target).any(|path| Path::new(path).starts_with(&other.mount_path)) {
                let cause = format!("{} is another volume, which {path} does not cover; list it too", other.mount_path);
                warnings.add(refuse(cause));
            }
        }
        let copy = read_only_copy(target, container, mount);
        if !mounts.iter().any(|old: &Value| old["mountPath"] == copy["mountPath"]) {
            mounts.push(copy);
        }
    }
    Ok(mounts)
}

pub fn watched<'a>(target: &'a Target<'_>) -> impl Iterator<Item = &'a str> {
    target.policy.sources.keys().filter(|source| source.is_path()).map(|source| source.name.as_str())
}

/// The deepest mount above `path`. Of equals, the first of the main containers' wins.
pub fn holder<'a>(target: &'a Target<'_>, path: &str) -> Option<(&'a Container, &'a VolumeMount)> {
    let spec = &target.workload.spec;
    let containers = spec.containers.iter().chain(&spec.init_containers).filter(|container| container.name != SIDECAR);
    let mounts = containers.flat_map(|container| container.volume_mounts.iter().map(move |mount| (container, mount)));
    mounts
        .filter(|(_, mount)| !mount.mount_path.is_empty() && Path::new(path).starts_with(&mount.mount_path))
        .min_by_key(|(_, mount)| std::cmp::Reverse(Path::new(&mount.mount_path).components().count()))
}

fn check(target: &Target<'_>, mount: &VolumeMount) -> Result<(), String> {
    let at = Path::new(&mount.mount_path);
    let overlaps = |own: &&str| Path::new(own).starts_with(at) || at.starts_with(own);
    if let Some(own) = [BINARY, SOURCES_PATH, STATE_DIR, TOKEN_PATH].into_iter().find(overlaps) {
        return Err(format!("its mount overlaps the sidecar's own {own}; mount the volume elsewhere"));
    }
    let volume = edit::named(&target.pod_spec()["volumes"], &mount.name).unwrap_or(&Value::Null);
    let is = |kind: &str| volume.get(kind).is_some();
    if !mount.sub_path_expr.is_empty() {
        Err("its subPathExpr needs the application's variables; mount the volume whole".to_owned())
    } else if mount.is_whole_volume() {
        Ok(())
    } else if is("configMap") || is("secret") || is("projected") {
        Err("a subPath mount never changes; watch the ConfigMap or Secret by name".to_owned())
    } else if is("emptyDir") {
        Err("it starts first, and the kubelet would make a folder of the subPath; mount the volume whole".to_owned())
    } else {
        Ok(())
    }
}

fn read_only_copy(target: &Target<'_>, container: &Container, mount: &VolumeMount) -> Value {
    let mut copy = json!({"name": mount.name, "mountPath": mount.mount_path, "readOnly": true});
    if !mount.sub_path.is_empty() {
        copy["subPath"] = mount.sub_path.as_str().into();
    }
    let written = edit::container(target.pod_spec(), &container.name).map(|found| edit::items(&found["volumeMounts"]));
    let written = written.unwrap_or_default().iter().find(|found| found["mountPath"] == mount.mount_path);
    if written.and_then(|found| found["mountPropagation"].as_str()).is_some_and(|mode| mode != "None") {
        copy["mountPropagation"] = "HostToContainer".into();
    }
    copy
}
