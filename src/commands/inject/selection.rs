//! Which workloads get the sidecar: those with annotations, and those that `--profile`, `--workload` or `--selector`
//! choose. The chosen ones get annotations, which `--remove` takes off again.

use std::{collections::BTreeSet, str::FromStr};

use kube::core::{Expression, Selector, SelectorExt};
use serde_json::Value;
use wildmatch::WildMatch;

use super::{InjectTarget, Warnings};
use crate::{
    argocd::profile::PROFILES,
    commands::{
        json,
        workload::{ANNOTATIONS, WorkloadManifest, owner_path, settings_at},
    },
    manifest::{self, Document, Error, ManifestObject},
    model::{meta::Annotations, pod::SIDECAR, wording},
    policy::{
        action::Action,
        annotations::{self, AUTO, PROFILE, WATCH},
        peers,
    },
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
        workloads.iter().filter(|(_, object)| runs_component(object, profile)).map(|(index, _)| *index).collect();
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
fn runs_component(object: &ManifestObject<'_>, wanted: &str) -> bool {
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

/// The sidecar reads the annotations of a workload that it can roll. Under any other owner it reads only its pod's.
pub fn check_misplaced_settings(object: &ManifestObject<'_>, warnings: &mut Warnings) -> Result<(), Vec<Error>> {
    let template = object.template_path();
    let is_rollable = object.workload_kind().is_some();
    if template.is_some_and(|path| is_rollable || path.is_empty()) {
        return Ok(());
    }
    let mut errors = Vec::new();
    for owner in [&[][..], &["spec", "jobTemplate"]] {
        for name in settings_at(object, owner) {
            let path = [owner, &["metadata", "annotations", name]].concat();
            let message = |cause: &str| object.about(&path, format!("{name}: {cause}"));
            match template {
                Some(template) if annotations::is_setting(name) => errors.push(message(&format!(
                    "reroll cannot roll this kind, so it reads only the pod's own annotations; \
                     move it to {}.metadata.annotations",
                    template.join(".")
                ))),
                Some(_) => warnings.add(message(
                    "it has no effect, because reroll rolls only apps/v1 Deployments, StatefulSets and DaemonSets, and Argo Rollouts; \
                     keep the other reloader for this workload",
                )),
                // Reloader's `match` and `ignore` belong on a ConfigMap or Secret.
                None if !annotations::is_setting(name) && ["ConfigMap", "Secret"].contains(&object.kind) => {}
                None if object.kind == "Namespace" => {
                    warnings.add(message("only the controller reads it, so a workload with a sidecar does not get it"));
                }
                None => warnings.add(message(
                    "it has no effect, because this object has no pod template with containers; \
                     put the annotation on the workload, and run inject after any patches are applied",
                )),
            }
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(errors) }
}

pub fn warn_of_no_sidecar(target: &InjectTarget<'_>, warnings: &mut Warnings) {
    if target.policy.settings.action == Action::Evict {
        warnings
            .add(target.about_setting(annotations::ACTION, "evict is for reroll controller, so it gets no sidecar"));
    } else if !target.policy.watches_nothing() {
        warnings.add(target.about_object(
            "it gets no sidecar, because reroll rolls only Deployments, StatefulSets, DaemonSets and Argo Rollouts; \
             keep the other reloader for it, or set reroll/action to signal or http on its pod template",
        ));
    } else if target.workload.spec.sidecar().is_some() {
        warnings.add(target.about_object("no annotation asks for the sidecar any more, so it was removed"));
    }
}

/// A workload is selected if any of the names or label selectors matches it.
#[derive(Debug, Default)]
pub struct Selection {
    pub names: Vec<WorkloadPattern>,
    pub labels: Vec<LabelSelector>,
}

impl Selection {
    /// The indexes of the selected objects. Each name and each label selector must match at least one.
    pub fn find(&self, objects: &[ManifestObject<'_>]) -> Result<BTreeSet<usize>, Vec<Error>> {
        let (mut selected, mut errors) = (BTreeSet::new(), Vec::new());
        let mut select = |flag: String, matches: &dyn Fn(&ManifestObject<'_>) -> bool| {
            let found = objects.iter().enumerate().filter(|(_, object)| makes_pods(object) && matches(object));
            let found: Vec<usize> = found.map(|(index, _)| index).collect();
            if found.is_empty() {
                errors.push(no_match(&flag, objects));
            }
            selected.extend(found);
        };
        for name in &self.names {
            select(format!("--workload {}", name.text), &|object| name.matches(object));
        }
        for selector in &self.labels {
            select(format!("--selector {}", selector.text), &|object| {
                object.workload_kind().is_some() && selector.matches(&object.strings(&["metadata", "labels"]))
            });
        }
        if errors.is_empty() { Ok(selected) } else { Err(errors) }
    }
}

/// `NAME` or `KIND/NAME`. The name may have the wildcards `*` and `?`.
#[derive(Clone, Debug)]
pub struct WorkloadPattern {
    text: String,
    kind: Option<String>,
    name: WildMatch,
}

impl WorkloadPattern {
    /// A chart's hook Jobs and test Pods often share the names and labels of its workloads, so they need a kind.
    fn matches(&self, object: &ManifestObject<'_>) -> bool {
        let is_of_the_kind = match &self.kind {
            Some(kind) => kind.eq_ignore_ascii_case(object.kind),
            None => object.workload_kind().is_some(),
        };
        is_of_the_kind && object.name().is_some_and(|name| self.name.matches(name))
    }
}

impl FromStr for WorkloadPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        if kind == Some("") || name.is_empty() || name.contains(['/', ',']) {
            return Err("expected one NAME or KIND/NAME, such as deployment/app");
        }
        Ok(Self { text: text.to_owned(), kind: kind.map(str::to_owned), name: WildMatch::new(name) })
    }
}

fn makes_pods(object: &ManifestObject<'_>) -> bool {
    object.template_path().is_some() && !object.is_made_by_a_controller()
}

fn no_match(flag: &str, objects: &[ManifestObject<'_>]) -> Error {
    let titles: Vec<String> = objects.iter().filter(|object| makes_pods(object)).map(ManifestObject::title).collect();
    let present = if titles.is_empty() { "none".to_owned() } else { wording::list(&titles, ", ", 400) };
    let cause = format!("{flag} matches no workload; the input has {present}");
    match objects.first() {
        Some(first) => first.error(&[], cause),
        None => Error::Invalid { file: "<input>".to_owned(), line: 1, cause },
    }
}

/// Written as for `kubectl --selector`.
#[derive(Clone, Debug)]
pub struct LabelSelector {
    /// As the user wrote it.
    pub text: String,
    pub selector: Selector,
}

impl LabelSelector {
    pub fn matches(&self, labels: &Annotations) -> bool {
        self.selector.matches(labels)
    }
}

impl LabelSelector {
    /// Takes kubectl's syntax, and also Reloader's: `KEY:VALUE`, and `KEY=*` or `KEY:*` for any value.
    pub fn parse_as_reloader(text: &str) -> Result<Self, String> {
        let text = text.replace(':', "=");
        let requirements = text.split(',').map(|part| match part.trim_end().strip_suffix("=*") {
            Some(key) if !key.contains('=') => key,
            _ => part,
        });
        requirements.collect::<Vec<_>>().join(",").parse()
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = |part: &str| {
            requirement(part.trim()).ok_or_else(|| {
                format!("cannot read {part:?}; write KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY")
            })
        };
        let selector = split_requirements(text).map(parse).collect::<Result<_, _>>()?;
        Ok(Self { text: text.to_owned(), selector })
    }
}

/// Splits at each comma that is not inside parentheses.
fn split_requirements(text: &str) -> impl Iterator<Item = &str> {
    let mut is_in_a_set = false;
    text.split(move |character| {
        match character {
            '(' => is_in_a_set = true,
            ')' => is_in_a_set = false,
            _ => {}
        }
        character == ',' && !is_in_a_set
    })
}

fn requirement(text: &str) -> Option<Expression> {
    if let Some((start, set)) = text.strip_suffix(')').and_then(|text| text.split_once('(')) {
        let values: BTreeSet<String> = set.split(',').map(label_value).collect::<Option<_>>()?;
        return match start.split_whitespace().collect::<Vec<_>>()[..] {
            [name, "in"] => Some(Expression::In(label_key(name)?, values)),
            [name, "notin"] => Some(Expression::NotIn(label_key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, unwanted)) = text.split_once("!=") {
        return Some(Expression::NotEqual(label_key(name)?, label_value(unwanted)?));
    }
    if let Some((name, wanted)) = text.split_once("==").or(text.split_once('=')) {
        return Some(Expression::Equal(label_key(name)?, label_value(wanted)?));
    }
    match text.strip_prefix('!') {
        Some(name) => label_key(name).map(Expression::DoesNotExist),
        None => label_key(text).map(Expression::Exists),
    }
}

fn label_key(text: &str) -> Option<String> {
    let text = text.trim();
    text.splitn(2, '/').all(|part| !part.is_empty() && has_only_label_characters(part)).then(|| text.to_owned())
}

fn label_value(text: &str) -> Option<String> {
    let text = text.trim();
    has_only_label_characters(text).then(|| text.to_owned())
}

fn has_only_label_characters(text: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}

/// Lists the annotations that `inject` added, so that a later run can tell them from the user's own.
/// It is beside them and not in the sidecar's container, where a change to it would restart the pods.
const ADDED: &str = "inject.reroll/added";

/// A copy of the documents in which the objects at the `selected` indexes have the `settings`.
pub fn annotate(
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
                errors.extend(annotate_object(value, &object, settings.clone(), profiled.contains(&index)).err());
            }
        }
    }
    if errors.is_empty() { Ok(annotated) } else { Err(errors) }
}

fn annotate_object(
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
pub fn remove_added_annotations(value: &mut Value, object: &ManifestObject<'_>) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_operator_of_kubectl_works() {
        let labels = Annotations::from([("a.io/tier".into(), "web".into()), ("empty".into(), String::new())]);
        let matches = |text: &str| text.parse::<LabelSelector>().unwrap().matches(&labels);
        for text in ["a.io/tier=web", "a.io/tier == web", "b!=c", "empty=", "!b", "a.io/tier in (db, web), empty"] {
            assert!(matches(text), "{text}");
        }
        for text in ["a.io/tier=we", "a.io/tier!=web", "b", "!empty", "a.io/tier notin (db,web)", "empty,b"] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in ["", "a=b,", "=b", "a: b", "a=b c", "a=*", "a in (b", "a of (b)", "a/b/c", "!"] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }
}
