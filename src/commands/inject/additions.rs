//! What `inject` adds, apart from its input: kustomize patches and new objects, for tools that cannot run `inject`.

use serde_json::{Value, json};

use super::{json_patch, metadata, output::ObjectEdit, select};
use crate::{
    commands::sources::source_of,
    manifest::{Error, ManifestObject},
    yaml,
};

/// The file that a Component expects the new objects in.
const RESOURCES_FILE: &str = "resources.yaml";

/// Input that is already injected would give empty patches, and committing those would remove the sidecar.
pub fn check_input(objects: &[ManifestObject<'_>]) -> Result<(), Error> {
    let is_injected =
        |object: &&ManifestObject<'_>| select::has_sidecar(object) || metadata::is_generated(object.value);
    let Some(object) = objects.iter().find(is_injected) else { return Ok(()) };
    let cause = "inject has already been applied to it; \
        render the manifests without reroll's additions, or pipe them through reroll inject --remove";
    Err(object.about(&["metadata", "name"], cause))
}

/// What would make the additions useless, now or after the next edit of a config.
pub fn warnings(objects: &[ManifestObject<'_>], edits: &[ObjectEdit]) -> Vec<String> {
    if edits.iter().all(|edit| edit.replacement.is_none()) {
        return vec!["there is nothing to add; annotate a workload, or choose one with --workload".to_owned()];
    }
    let rules = edits.iter().flat_map(|edit| &edit.before).filter_map(|role| role["rules"].as_array()).flatten();
    let granted: Vec<&Value> = rules.filter_map(|rule| rule["resourceNames"].as_array()).flatten().collect();
    let is_granted = |name: &str| granted.iter().any(|granted| *granted == name);
    let cause = "its name looks generated, and a Role in Git does not follow it when it changes; \
        set disableNameSuffixHash on its generator, or print the additions again after each edit";
    let sources = objects.iter().filter(|object| source_of(object).is_some());
    let generated = sources.filter(|source| source.name().is_some_and(|name| ends_in_a_hash(name) && is_granted(name)));
    generated.map(|source| source.about(&["metadata", "name"], cause).to_string()).collect()
}

/// A generator of kustomize adds ten characters of this alphabet, which has no vowels.
fn ends_in_a_hash(name: &str) -> bool {
    let is_a_hash = |text: &str| text.len() == 10 && text.chars().all(|it| "2456789bcdfghkmt".contains(it));
    name.rsplit_once('-').is_some_and(|(_, suffix)| is_a_hash(suffix))
}

/// The new objects, as a YAML stream.
pub fn resources(edits: &[ObjectEdit]) -> String {
    edits.iter().flat_map(|edit| &edit.before).map(yaml::emit).collect::<Vec<_>>().join("---\n")
}

/// The `patches` field, which kustomize, Flux and Argo CD all write in the same way.
pub fn patches(objects: &[ManifestObject<'_>], edits: &[ObjectEdit]) -> Result<String, Error> {
    Ok(yaml::emit(&json!({"patches": patch_list(objects, edits)?})))
}

pub fn component(objects: &[ManifestObject<'_>], edits: &[ObjectEdit]) -> Result<String, Error> {
    Ok(yaml::emit(&json!({
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "resources": [RESOURCES_FILE],
        "patches": patch_list(objects, edits)?,
    })))
}

/// These are JSON patches. A strategic merge patch cannot say where in a list an item goes, and it replaces the lists
/// of kinds that kustomize does not know, such as an Argo Rollout.
fn patch_list(objects: &[ManifestObject<'_>], edits: &[ObjectEdit]) -> Result<Vec<Value>, Error> {
    let mut patches = Vec::new();
    for (object, edit) in objects.iter().zip(edits) {
        if let Some(new) = edit.replacement.as_ref().filter(|new| *new != object.value) {
            let operations = json_patch::between(object.value, new);
            patches.push(json!({"target": target(object, objects)?, "patch": yaml::emit(&operations.into())}));
        }
    }
    Ok(patches)
}

fn target(object: &ManifestObject<'_>, objects: &[ManifestObject<'_>]) -> Result<Value, Error> {
    let Some(name) = object.name() else {
        return Err(object.about(&["metadata"], "a patch finds its workload by name; set metadata.name"));
    };
    // A target with no namespace matches in every namespace. To kustomize, an object with none is in `default`.
    let has_a_namesake = || {
        objects
            .iter()
            .any(|other| other.kind == object.kind && other.name() == Some(name) && other.namespace().is_some())
    };
    let namespace = object.namespace().or_else(|| has_a_namesake().then_some("default"));
    let group = object.api_version().split_once('/').map(|(group, _)| group);
    let fields = [("group", group), ("kind", Some(object.kind)), ("name", Some(name)), ("namespace", namespace)];
    Ok(fields.into_iter().filter_map(|(field, text)| Some((field, literal_pattern(text?)))).collect())
}

/// Each field of a target is a regular expression, which must match the whole text.
fn literal_pattern(text: &str) -> String {
    // Outside brackets a hyphen means nothing special, and names are easier to read without the backslashes.
    text.split('-').map(regex::escape).collect::<Vec<_>>().join("-")
}
