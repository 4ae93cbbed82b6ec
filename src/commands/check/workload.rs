//! A workload's annotations, read by the sidecar's own policy code, and whether its pod spec fits them.

use std::{collections::BTreeMap, path::Path};

use serde_json::Value;

use super::{
    keys::{self, ConfigMaps},
    permissions::{self, Grants},
    report::{Diagnostic, MAX_PER_RULE},
};
use crate::{
    argocd::profile::PROFILES,
    commands::{
        inject::IMAGE_USER,
        json,
        workload::{ANNOTATIONS, TEMPLATE, WorkloadManifest, settings_at, watched_paths, workload_ref},
    },
    manifest::ManifestObject,
    model::{finding::Severity, pod::SIDECAR},
    policy::{
        self, Parsed, Policy,
        action::{Action, Reload},
        annotations::{self, ACTION, CONTAINERS, PROFILE, Problem, WATCH},
        defaults::{AllDefaults, errors_in},
        form::Form,
        peers::asks_for_jobs,
        pinning::NotPinned,
    },
    workload::WorkloadKind,
};

const NEVER_READ: &str = "reroll never reads the annotation";

/// `None` if nothing on the object is meant for reroll.
/// `is_a_sweep` is set for a repository's files, which can have patches and placeholders. Rendered manifests cannot.
pub fn check<'a>(
    object: &ManifestObject<'a>,
    places: &ObjectsByPath<'a>,
    is_a_sweep: bool,
    form: Form,
    defaults: &AllDefaults,
) -> Option<Vec<Diagnostic>> {
    let template_path = object.template_path().unwrap_or(TEMPLATE);
    let settings = || settings_at(object, &[]).chain(settings_at(object, template_path));
    let own_setting = settings().find(|name| annotations::is_setting(name));
    // Findings about the settings as a whole point at this one.
    let first_setting = own_setting.or_else(|| settings().next())?;
    if own_setting.is_none() && object.is_made_by_a_controller() {
        return None;
    }

    let mut found = keys::refused_values(object, ANNOTATIONS, policy::is_setting);
    if object.kind == "Namespace" {
        found.extend(problems_of_defaults(object, own_setting?, form));
        return Some(found);
    }
    if !template_path.is_empty() {
        found.extend(keys::refused_values(object, &[template_path, ANNOTATIONS].concat(), policy::is_setting));
    }
    let mut workload = match WorkloadManifest::read_leniently(object) {
        Ok(Some(workload)) => workload,
        // Reloader also has annotations for ConfigMaps and Secrets, so only reroll's own are a mistake here.
        Ok(None) => return own_setting.map(|name| vec![without_a_template(object, name)]),
        // The error's own words are left out, since they quote values.
        Err(_) => {
            found.push(malformed_spec(object, template_path));
            return Some(found);
        }
    };
    let own = object.strings(ANNOTATIONS);
    if object.kind == "CronJob"
        && workload.spec.sidecar().is_none()
        && asks_for_jobs(&own, &workload.template_annotations)
    {
        let workload = WorkloadManifest { kind: Some(WorkloadKind::CronJob), annotations: own, ..workload };
        found.extend(problems(&workload, &form.read(&workload.subject(), &PROFILES)));
        found.extend((form == Form::Sidecar).then(|| {
            Diagnostic::at_annotation(&workload, first_setting, Severity::Warning).saying(
                "only the controller starts a Job for a CronJob",
                "a change waits for the next scheduled run",
                "pass --controller if the controller serves it, and set permissions.jobs in its chart",
            )
        }));
        return Some(found);
    }
    if let Some(misplaced) = misplaced_setting(&workload) {
        return Some(vec![misplaced]);
    }

    // The policy takes a pod spec without images to be unfinished, and so misses nothing in it.
    if is_a_sweep && is_a_patch(object) {
        workload.spec.containers.iter_mut().for_each(|container| container.image.clear());
    }
    let has_sidecar = workload.spec.sidecar().is_some();
    let inherited = workload.inherit(defaults, object.namespace().unwrap_or_default(), form);
    let mut parsed = if has_sidecar { Form::Sidecar } else { form }.read(&workload.subject(), &PROFILES);
    // The Namespace gets the findings about those.
    parsed.warnings.retain(|problem| !inherited.contains(&problem.annotation));
    parsed.errors.retain(|problem| !inherited.contains(&problem.annotation));
    // Its pod spec is in another object, so this is as unfinished as a patch.
    if workload_ref(object).is_some() {
        parsed.errors.retain(|problem| !depends_on_the_whole_workload(problem, &workload));
        found.extend(problems(&workload, &parsed));
        return Some(found);
    }
    let is_unfinished = |problem: &Problem| {
        has_a_placeholder(problem, &workload)
            || (is_a_patch(object) && depends_on_the_whole_workload(problem, &workload))
    };
    if is_a_sweep && (is_a_patch(object) || parsed.errors.iter().any(is_unfinished)) {
        parsed.errors.retain(|problem| !is_unfinished(problem));
        found.extend(problems(&workload, &parsed));
        return Some(found);
    }
    found.extend(problems(&workload, &parsed));
    if own_setting.is_some() || !parsed.policy.watches_nothing() {
        let is_served = has_sidecar || form != Form::Sidecar;
        found.extend(without_effect(&workload, first_setting, &parsed, is_served, found.is_empty()));
    }
    // A wrong setting is read as its default, so what follows from the policy would be wrong too.
    if parsed.errors.is_empty() {
        let related = places.around(object);
        found.extend(related.config_maps.check(&workload, &parsed.policy));
        found.extend(unpinned_sources(&workload, first_setting, parsed.policy.clone()));
        // Without a sidecar, `inject` is still to come. Without an application, this is a patch on its own.
        if workload.spec.sidecar().is_some() && workload.spec.long_running_containers().next().is_some() {
            found.extend(permissions::check(&workload, &parsed.policy, &related.grants));
            found.extend(check_signals(&workload, &parsed.policy));
            found.extend(check_paths(&workload, &parsed.policy));
        }
    }
    Some(found)
}

fn problems_of_defaults(namespace: &ManifestObject<'_>, first_setting: &str, form: Form) -> Vec<Diagnostic> {
    let at = |name: &str, severity| Diagnostic::at(namespace, &[ANNOTATIONS, &[name]].concat(), severity);
    let error = |problem: Problem| {
        let effect = "the namespace's workloads get AnnotationInvalid";
        at(&problem.annotation, Severity::Error).saying(&problem.cause, effect, "fix the annotation")
    };
    let unread = (form == Form::Sidecar).then(|| {
        at(first_setting, Severity::Warning).saying(
            "only the controller reads a Namespace's settings",
            "a workload with a sidecar does not get them",
            "pass --controller if the controller serves the namespace",
        )
    });
    errors_in(&namespace.strings(ANNOTATIONS), &PROFILES).into_iter().map(error).chain(unread).collect()
}

fn unpinned_sources(workload: &WorkloadManifest<'_>, setting: &str, mut policy: Policy) -> Vec<Diagnostic> {
    policy.adopt_the_used();
    let causes = workload.pins(&policy).into_iter().filter_map(|(source, pin)| Some((source, pin.err()?)));
    let note = |(source, cause)| {
        Diagnostic::at_annotation(workload, setting, Severity::Note).saying(
            format!("{source} is not pinned: {cause}"),
            "a pod that starts gets its live content, also during a hold and after an undo",
            "see docs/pinning.md if it should be pinned",
        )
    };
    causes.filter(|(_, cause)| *cause != NotPinned::OptedOut).map(note).take(MAX_PER_RULE).collect()
}

/// Flux and envsubst replace `${NAME}` on the way to the cluster.
fn has_a_placeholder(problem: &Problem, workload: &WorkloadManifest<'_>) -> bool {
    workload.setting(&problem.annotation).is_some_and(|text| text.contains("${"))
}

/// Whether the labels or containers that a patch leaves out could make the setting right.
fn depends_on_the_whole_workload(problem: &Problem, workload: &WorkloadManifest<'_>) -> bool {
    let goes_by_a_label = workload.setting(PROFILE).is_some_and(|name| name.eq_ignore_ascii_case(&PROFILES.name));
    problem.annotation == CONTAINERS || (problem.annotation == PROFILE && goes_by_a_label)
}

fn without_a_template(object: &ManifestObject<'_>, name: &str) -> Diagnostic {
    let holder = if object.at(ANNOTATIONS).get(name).is_some() { &[] } else { TEMPLATE };
    Diagnostic::at(object, &[holder, ANNOTATIONS, &[name]].concat(), Severity::Warning).saying(
        "the object has no pod template",
        NEVER_READ,
        "move it to the Deployment, StatefulSet or DaemonSet",
    )
}

fn malformed_spec(object: &ManifestObject<'_>, template_path: &[&str]) -> Diagnostic {
    Diagnostic::at(object, &[template_path, &["spec"]].concat(), Severity::Error).saying(
        "a container or a volume has a field of the wrong type",
        keys::REFUSED,
        "find the field with kubectl apply --dry-run=server",
    )
}

/// A setting on a Job or a similar owner. It belongs on the pod template.
fn misplaced_setting(workload: &WorkloadManifest<'_>) -> Option<Diagnostic> {
    let is_a_pod = workload.template_path.is_empty();
    if workload.kind.is_some() || is_a_pod {
        return None;
    }
    let name = settings_at(&workload.object, &[]).next()?;
    let (severity, fix) = if annotations::is_setting(name) {
        (Severity::Error, "move it to the pod template")
    } else {
        (Severity::Warning, "reload in place, with reroll's annotations on the pod template")
    };
    let cause = "reroll cannot roll this kind, and its sidecar reads only the pod's annotations";
    Some(Diagnostic::at(&workload.object, &[ANNOTATIONS, &[name]].concat(), severity).saying(cause, NEVER_READ, fix))
}

/// What the policy found wrong with single annotations.
fn problems(workload: &WorkloadManifest<'_>, parsed: &Parsed) -> Vec<Diagnostic> {
    let error = |problem: &Problem| {
        Diagnostic::at_annotation(workload, &problem.annotation, Severity::Error).saying(
            &problem.cause,
            "the sidecar reports AnnotationInvalid and does not apply it",
            "fix the annotation",
        )
    };
    let warning = |problem: &Problem| {
        Diagnostic::at_annotation(workload, &problem.annotation, Severity::Warning).saying(
            &problem.cause,
            "reroll does not follow this annotation",
            "replace it, or remove it",
        )
    };
    let unknown_reach = parsed.policy.reach_warning().map(|problem| {
        Diagnostic::at_annotation(workload, &problem.annotation, Severity::Warning).saying(
            problem.cause,
            "the pods are restarted where a reload was meant",
            "declare the port, or set reroll/containers",
        )
    });
    let warnings = parsed.warnings.iter().map(warning).chain(unknown_reach);
    parsed.errors.iter().map(error).chain(warnings).take(MAX_PER_RULE).collect()
}

/// Why the settings would have no effect. If they are not `all_valid`, the other findings explain an empty policy.
fn without_effect(
    workload: &WorkloadManifest<'_>,
    name: &str,
    parsed: &Parsed,
    is_served: bool,
    all_valid: bool,
) -> Option<Diagnostic> {
    let action = &parsed.policy.settings.action;
    let (cause, fix) = if !is_served {
        let fix = "run the manifest through reroll inject, or pass --controller if the controller serves it";
        ("the workload is annotated, but has no container named reroll", fix)
    } else if all_valid && parsed.policy.watches_nothing() {
        (
            "the annotations choose nothing to watch",
            "name a source in reroll/watch, or use one in the pod with reroll/auto",
        )
    } else if all_valid && workload.kind.is_none() && *action != Action::Evict && action.rolls() {
        (
            "only a Deployment, StatefulSet, DaemonSet or Argo Rollout can be rolled",
            "set reroll/action to signal, http or report, or to evict for the controller",
        )
    } else {
        return None;
    };
    let effect = "reroll restarts nothing when the config changes";
    Some(Diagnostic::at_annotation(workload, name, Severity::Warning).saying(cause, effect, fix))
}

const ROOT: u64 = 0;

const SIGNAL_FAILS: &str = "the sidecar reports ReloadFailed, and the program keeps its old config";

/// One finding for each signal that cannot arrive.
fn check_signals(workload: &WorkloadManifest<'_>, policy: &Policy) -> Vec<Diagnostic> {
    let spec = workload.pod_spec();
    let mut found = Vec::new();
    for (own, _) in policy.actions().reloads().filter(|(_, reload)| matches!(reload, Reload::Signal { .. })) {
        let at =
            |severity| Diagnostic::at_annotation(workload, if own.is_some() { CONTAINERS } else { ACTION }, severity);
        if spec["shareProcessNamespace"] != true && spec["hostPID"] != true {
            let cause = "a signal needs shareProcessNamespace: true, and the pod does not have it";
            return vec![at(Severity::Error).saying(cause, SIGNAL_FAILS, "run reroll inject again")];
        }
        let running = workload.spec.long_running_containers().map(|container| container.name.as_str());
        let candidates: Vec<&str> =
            running.filter(|name| own.map_or_else(|| policy.reach.includes(name), |own| own == *name)).collect();
        // The process is in one of the candidates, so the signal fails for sure only if it would fail in each.
        let verdicts: Option<Vec<Severity>> = candidates.iter().map(|name| user_mismatch(spec, name)).collect();
        if let Some(mildest) = verdicts.into_iter().flatten().max() {
            let cause = format!("the sidecar runs as another user than the container {}", candidates.join(" or "));
            found.push(at(mildest).saying(
                cause,
                SIGNAL_FAILS,
                "run reroll inject again, or give both the same runAsUser",
            ));
        }
    }
    found
}

/// `None` if the sidecar may signal the container's processes, or if the manifest does not show that it may not.
fn user_mismatch(spec: &Value, container: &str) -> Option<Severity> {
    let theirs = user_of(spec, container)?;
    let pinned = user_of(spec, SIDECAR);
    match pinned.unwrap_or(IMAGE_USER) {
        ours if ours == theirs => None,
        ROOT if keeps_the_capability_to_kill(security_context(spec, SIDECAR)) => None,
        // A program that starts as root may switch to another user, such as one that was chosen for the sidecar.
        ours if theirs == ROOT => (ours == IMAGE_USER).then_some(Severity::Warning),
        // Some clusters assign the user.
        _ if pinned.is_none() => Some(Severity::Warning),
        _ => Some(Severity::Error),
    }
}

fn user_of(spec: &Value, container: &str) -> Option<u64> {
    security_context(spec, container)["runAsUser"].as_u64().or(spec["securityContext"]["runAsUser"].as_u64())
}

fn security_context<'a>(spec: &'a Value, name: &str) -> &'a Value {
    json::container(spec, name).map_or(&Value::Null, |found| &found["securityContext"])
}

fn keeps_the_capability_to_kill(context: &Value) -> bool {
    let lists_it = |field: &str| {
        let mut names = json::items(&context["capabilities"][field]).iter().filter_map(Value::as_str);
        names.any(|name| name.eq_ignore_ascii_case("ALL") || name.eq_ignore_ascii_case("KILL"))
    };
    context["privileged"] == true || lists_it("add") || !lists_it("drop")
}

fn check_paths(workload: &WorkloadManifest<'_>, policy: &Policy) -> Vec<Diagnostic> {
    let own_mounts = workload.spec.sidecar().map(|sidecar| &sidecar.volume_mounts[..]).unwrap_or_default();

    let unmounted = watched_paths(policy).filter(|path| !own_mounts.iter().any(|mount| mount.holds(path)));
    let diagnostic = |path: &str| {
        let (severity, effect) = match workload.spec.mount_holding(path) {
            Some(_) => (Severity::Error, "changes to its files do not reach the pods"),
            None => (Severity::Note, "changes to its files do not reach the pods, unless a webhook mounts it"),
        };
        let cause = format!("the sidecar has no mount that holds {path}");
        Diagnostic::at_annotation(workload, WATCH, severity).saying(cause, effect, "run reroll inject again")
    };
    unmounted.map(diagnostic).collect()
}

/// The objects that a workload depends on.
#[derive(Default)]
struct RelatedObjects<'a> {
    grants: Grants<'a>,
    config_maps: ConfigMaps<'a>,
}

/// The objects within each file, each folder, and the whole input, for a workload to be compared with.
///
/// A repository can hold one application several times, such as in `dev/` and `prod/`. A Role or a key in one copy must
/// not hide that it is missing in another.
#[derive(Default)]
pub struct ObjectsByPath<'a> {
    everywhere: RelatedObjects<'a>,
    /// By the path of a file or a folder.
    within: BTreeMap<&'a Path, RelatedObjects<'a>>,
    /// The files that hold each workload, by its title and namespace.
    copies: BTreeMap<(String, Option<&'a str>), Vec<&'a Path>>,
}

impl<'a> ObjectsByPath<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        let file = Path::new(&object.document.file);
        self.everywhere.add(object);
        for place in file.ancestors().take(2) {
            self.within.entry(place).or_default().add(object);
        }
        if object.template_path().is_some() && !is_a_patch(object) {
            self.copies.entry((object.title(), object.namespace())).or_default().push(file);
        }
    }

    /// The widest place that has no other copy of the workload.
    fn around(&self, workload: &ManifestObject<'a>) -> &RelatedObjects<'a> {
        let file = Path::new(&workload.document.file);
        let copies = self.copies.get(&(workload.title(), workload.namespace())).into_iter().flatten();
        let mut elsewhere = copies.filter(|other| **other != file).peekable();
        if elsewhere.peek().is_none() {
            return &self.everywhere;
        }
        let place = if elsewhere.any(|other| other.parent() == file.parent()) { Some(file) } else { file.parent() };
        place.and_then(|place| self.within.get(place)).unwrap_or(&self.everywhere)
    }
}

impl<'a> RelatedObjects<'a> {
    fn add(&mut self, object: &ManifestObject<'a>) {
        self.grants.add(object);
        self.config_maps.add(object);
    }
}

/// Whether it can only be a patch for kustomize. Kubernetes refuses a whole workload that has no selector.
fn is_a_patch(object: &ManifestObject<'_>) -> bool {
    object.workload_kind().is_some() && object.at(&["spec", "selector"]).is_null()
}

/// Values by name and namespace. Several can share both, as a base and its patches do.
pub struct Namespaced<'a, T>(BTreeMap<String, BTreeMap<Option<&'a str>, Vec<T>>>);

impl<T> Default for Namespaced<'_, T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<'a, T> Namespaced<'a, T> {
    pub fn add(&mut self, name: impl Into<String>, namespace: Option<&'a str>, value: T) {
        self.0.entry(name.into()).or_default().entry(namespace).or_default().push(value);
    }

    /// Those of this name that may end up in `namespace`. What names no namespace can be applied to any.
    pub fn near(&self, name: &str, namespace: Option<&'a str>) -> Vec<&T> {
        let Some(by_namespace) = self.0.get(name) else { return Vec::new() };
        if namespace.is_none() {
            return by_namespace.values().flatten().collect();
        }
        [namespace, None].iter().filter_map(|namespace| by_namespace.get(namespace)).flatten().collect()
    }
}
