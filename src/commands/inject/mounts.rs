//! Finds the application's mount that holds a path, so that the sidecar can mount the same volume at the same place.

use std::path::Path;

use serde_json::{Value, json};

use super::{layout, target::InjectTarget};
use crate::{
    commands::json,
    model::objects::pod::{Container, VolumeMount, deepest_mount},
};

/// One volume mount of one of the application's containers.
#[derive(Clone, Copy)]
pub struct AppMount<'a> {
    pub container: &'a Container,
    pub mount: &'a VolumeMount,
    pod_spec: &'a Value,
}

impl<'a> AppMount<'a> {
    /// The deepest mount at or above `path` in any container. In a tie the first main container wins.
    pub fn holding(target: &'a InjectTarget<'_>, path: &str) -> Option<Self> {
        let (container, mount) = target.workload.spec.mount_holding(path)?;
        Some(Self { container, mount, pod_spec: target.pod_spec() })
    }

    /// The deepest mount at or above `path` in the container of that name.
    pub fn holding_in(target: &'a InjectTarget<'_>, container: &str, path: &str) -> Option<Self> {
        let named = target.workload.spec.all_containers().filter(|found| found.name == container);
        let (container, mount) = deepest_mount(named, path)?;
        Some(Self { container, mount, pod_spec: target.pod_spec() })
    }

    /// Whether both put the same files at the same path.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let (one, other) = (self.mount, other.mount);
        one.name == other.name
            && one.sub_path == other.sub_path
            && Path::new(&one.mount_path) == Path::new(&other.mount_path)
    }

    /// Whether one of the two is at or below the other.
    pub fn overlaps(&self, other: &Self) -> bool {
        self.mount.holds(&other.mount.mount_path) || other.mount.holds(&self.mount.mount_path)
    }

    /// The volume's entry in the pod spec. Null for a StatefulSet's claim template, which has none.
    pub fn volume(&self) -> &'a Value {
        json::named(&self.pod_spec["volumes"], &self.mount.name).unwrap_or(&Value::Null)
    }

    /// Whether the kubelet writes the volume's files from ConfigMaps and Secrets.
    pub fn is_written_by_the_kubelet(&self) -> bool {
        ["configMap", "secret", "projected"].iter().any(|kind| self.volume().get(kind).is_some())
    }

    /// Fails with the reason if the sidecar cannot have the same mount.
    pub fn check_can_be_copied(&self) -> Result<(), String> {
        if let Some(own) = layout::own_path_overlapping(&self.mount.mount_path) {
            return Err(format!("its mount overlaps the sidecar's own {own}; mount the volume elsewhere"));
        }
        if !self.mount.sub_path_expr.is_empty() {
            return Err("its subPathExpr needs the application's variables; mount the whole volume".to_owned());
        }
        if !self.mount.is_whole_volume() && self.volume().get("emptyDir").is_some() {
            return Err("the sidecar starts before anything writes to the emptyDir, so the kubelet would create \
                the subPath as a folder; mount the whole volume"
                .to_owned());
        }
        Ok(())
    }

    /// The same mount, for the sidecar.
    pub fn read_only_copy(&self) -> Value {
        let mut copy = json!({"name": self.mount.name, "mountPath": self.mount.mount_path, "readOnly": true});
        if !self.mount.sub_path.is_empty() {
            copy["subPath"] = self.mount.sub_path.as_str().into();
        }
        if self.propagation().is_some_and(|mode| mode != "None") {
            copy["mountPropagation"] = "HostToContainer".into();
        }
        copy
    }

    fn propagation(&self) -> Option<&'a str> {
        let mounts = json::items(&json::container(self.pod_spec, &self.container.name)?["volumeMounts"]);
        mounts.iter().find(|mount| mount["mountPath"] == self.mount.mount_path)?["mountPropagation"].as_str()
    }
}
