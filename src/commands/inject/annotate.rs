//! Puts settings on the selected workloads, and takes them off again.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::{
    commands::{
        json,
        workload::{ANNOTATIONS, owner_path},
    },
    manifest::{self, Document, Error, ManifestObject},
    model::objects::Annotations,
    policy::{
        annotations::{AUTO, PROFILE, WATCH},
        peers,
    },
};

/// Lists the annotations that `inject` added, so that a later run can tell them from the user's own.
/// It is beside them and not in the sidecar's container, where a change to it would restart the pods.
const ADDED: &str = "inject.reroll/added";

/// A copy of the documents in which the objects at the `selected` indexes have the `settings`.
pub fn add(
    documents: &[Document],
    selected: &BTreeSet<usize>,
    settings: &Annotations,
    profiled: &BTreeSet<usize>,
) -> Result<Vec<Document>, Vec<Error>> {
    let (mut annotated, mut errors) = (documents.to_vec(), Vec::new());
    let mut indexes = 0..;
    for (document, copy) in documents.iter().zip(&mut annotated) {
        for (object, index) in manifest::objects(std::slice::from_ref(document)).zip(&mut indexes) {
            if selected.contains(&index)
                && let Some(value) = copy.value.pointer_mut(&object.pointer)
            {
                errors.extend(add_to(value, &object, settings.clone(), profiled.contains(&index)).err());
            }
        }
    }
    if errors.is_empty() { Ok(annotated) } else { Err(errors) }
}

fn add_to(
    value: &mut Value,
    object: &ManifestObject<'_>,
    mut settings: Annotations,
    has_profile: bool,
) -> Result<(), Error> {
    let path = annotations_path(object);
    object.check_strings(&path)?;
    let mut present = object.strings(&[object.template_path().unwrap_or_default(), ANNOTATIONS].concat());
    present.extend(object.strings(&path));
    if !has_profile && !present.keys().chain(settings.keys()).any(|name| says_what_to_watch(name)) {
        settings.insert(AUTO.to_owned(), "true".to_owned());
    }
    let mut added = added_earlier(object);
    for (name, text) in &settings {
        match present.get(name) {
            None => drop(added.insert(name.clone())),
            Some(own) if own != text && !added.contains(name) => {
                let cause =
                    format!("{name}: the manifest sets another value; change it there, or drop that --annotate");
                return Err(object.about(&[&path[..], &[name]].concat(), cause));
            }
            Some(_) => {}
        }
    }
    settings.retain(|name, _| added.contains(name));
    if !settings.is_empty() {
        settings.insert(ADDED.to_owned(), Vec::from_iter(added).join(","));
        json::map_at(value, &path, |annotations| {
            annotations.extend(settings.into_iter().map(|(name, text)| (name, text.into())));
        });
    }
    Ok(())
}

/// Removes the annotations that an earlier run added.
pub fn remove(value: &mut Value, object: &ManifestObject<'_>) {
    let added = added_earlier(object);
    if added.is_empty() {
        return;
    }
    json::map_at(value, &[holder(object), &["metadata"]].concat(), |metadata| {
        let Some(Value::Object(annotations)) = metadata.get_mut("annotations") else { return };
        annotations.retain(|name, _| name != ADDED && !added.contains(name));
        if annotations.is_empty() {
            metadata.shift_remove("annotations");
        }
    });
}

fn added_earlier(object: &ManifestObject<'_>) -> BTreeSet<String> {
    let names = object.at(&annotations_path(object))[ADDED].as_str().unwrap_or_default();
    names.split_terminator(',').map(str::to_owned).collect()
}

fn says_what_to_watch(name: &str) -> bool {
    [WATCH, AUTO, PROFILE].contains(&name) || peers::is_setting(name)
}

fn annotations_path(object: &ManifestObject<'_>) -> Vec<&'static str> {
    [holder(object), ANNOTATIONS].concat()
}

/// Where the sidecar reads the object's annotations.
fn holder(object: &ManifestObject<'_>) -> &'static [&'static str] {
    owner_path(object.workload_kind(), object.template_path().unwrap_or_default())
}
