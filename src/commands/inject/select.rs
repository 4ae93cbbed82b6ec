//! Which objects get the sidecar.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    argocd::profile::PROFILES,
    commands::{
        json,
        workload::{WorkloadManifest, settings_at},
    },
    manifest::{Error, ManifestObject},
    model::objects::pod::SIDECAR,
    policy::annotations::PROFILE,
};

/// Whether the object has an annotation for reroll, in a place where the sidecar will read it.
pub fn has_settings(object: &ManifestObject<'_>) -> bool {
    let on_template = object.template_path().is_some_and(|path| settings_at(object, path).next().is_some());
    on_template || (object.workload_kind().is_some() && settings_at(object, &[]).next().is_some())
}

pub fn has_sidecar(object: &ManifestObject<'_>) -> bool {
    object.template_path().is_some_and(|path| json::container(&object.at(path)["spec"], SIDECAR).is_some())
}

/// The indexes of the workloads that `--profile` applies to.
pub fn for_profile(objects: &[ManifestObject<'_>], profile: Option<&str>) -> Result<BTreeSet<usize>, Error> {
    let Some(profile) = profile else { return Ok(BTreeSet::new()) };
    let workloads: Vec<_> = objects.iter().enumerate().filter(|(_, object)| object.workload_kind().is_some()).collect();
    let mut chosen: BTreeSet<usize> =
        workloads.iter().filter(|(_, object)| runs(object, profile)).map(|(index, _)| *index).collect();
    // A user who names one component and passes one workload means that workload, whatever its labels.
    if let [(only, _)] = workloads[..]
        && profile != "argocd"
    {
        chosen.insert(only);
    }
    match objects.first() {
        Some(first) if chosen.is_empty() => Err(first.error(
            &[],
            format!(
                "--profile {profile} matches no workload in the input. It looks at the label {}; \
                 pass Argo CD's install, or put the annotation {PROFILE} on the workload",
                PROFILES.component_label
            ),
        )),
        _ => Ok(chosen),
    }
}

/// Many programs have a component called `server`, so that label alone is not enough.
fn runs(object: &ManifestObject<'_>, wanted: &str) -> bool {
    let labels = &object.value["metadata"]["labels"];
    let is_argo_cd = labels["app.kubernetes.io/part-of"] == "argocd"
        || object.value["spec"]["template"]["spec"].to_string().contains("argocd-cmd-params-cm");
    let mut profiles = PROFILES.components.iter().filter(|profile| wanted == "argocd" || wanted == profile.name);
    is_argo_cd && profiles.any(|profile| labels[&PROFILES.component_label] == profile.component)
}

/// Annotates the workload, unless it already names a profile. Returns whether it added the annotation.
pub fn add_profile(profile: &str, workload: &mut WorkloadManifest<'_>, value: &mut Value) -> bool {
    if workload.annotations.contains_key(PROFILE) || workload.template_annotations.contains_key(PROFILE) {
        return false;
    }
    workload.annotations.insert(PROFILE.to_owned(), profile.to_owned());
    json::map_at(value, &["metadata", "annotations"], |annotations| {
        annotations.insert(PROFILE.to_owned(), profile.into());
    });
    true
}
