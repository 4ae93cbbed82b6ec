//! The annotations of a workload, read by the sidecar's own policy code.

use super::{
    diagnostic::{Diagnostic, MAX_PER_RULE},
    mapping, paths, permissions, signals,
    surroundings::{ObjectsByPath, is_a_patch},
};
use crate::{
    argocd::profile::PROFILES,
    commands::workload::{ANNOTATIONS, TEMPLATE, WorkloadManifest, settings_at, workload_ref},
    manifest::ManifestObject,
    model::finding::Severity,
    policy::{
        self, Parsed,
        action::Action,
        annotations::{self, CONTAINERS, PROFILE, Problem},
        form::Form,
    },
};

const NEVER_READ: &str = "reroll never reads the annotation";

/// `None` if nothing on the object is meant for reroll.
/// `is_a_sweep` is set for a repository's files, which can have patches and placeholders. Rendered manifests cannot.
pub fn check<'a>(
    object: &ManifestObject<'a>,
    places: &ObjectsByPath<'a>,
    is_a_sweep: bool,
    form: Form,
) -> Option<Vec<Diagnostic>> {
    let template_path = object.template_path().unwrap_or(TEMPLATE);
    let settings = || settings_at(object, &[]).chain(settings_at(object, template_path));
    let own_setting = settings().find(|name| annotations::is_setting(name));
    // Findings about the settings as a whole point at this one.
    let first_setting = own_setting.or_else(|| settings().next())?;
    if own_setting.is_none() && object.is_made_by_a_controller() {
        return None;
    }

    let mut found = mapping::refused_values(object, ANNOTATIONS, policy::is_setting);
    if !template_path.is_empty() {
        found.extend(mapping::refused_values(object, &[template_path, ANNOTATIONS].concat(), policy::is_setting));
    }
    let workload = match WorkloadManifest::read_leniently(object) {
        Ok(Some(workload)) => workload,
        // Reloader also has annotations for ConfigMaps and Secrets, so only reroll's own are a mistake here.
        Ok(None) => return own_setting.map(|name| vec![without_a_template(object, name)]),
        // The error's own words are left out, since they quote values.
        Err(_) => {
            found.push(malformed_spec(object, template_path));
            return Some(found);
        }
    };
    if let Some(misplaced) = misplaced_setting(&workload) {
        return Some(vec![misplaced]);
    }

    let has_sidecar = workload.spec.sidecar().is_some();
    let mut parsed = if has_sidecar { Form::Sidecar } else { form }.read(&workload.subject(), &PROFILES);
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
        let surroundings = places.around(object);
        found.extend(surroundings.config_maps.check(&workload, &parsed.policy));
        // Without a sidecar, `inject` is still to come. Without an application, this is a patch on its own.
        if workload.spec.sidecar().is_some() && workload.spec.long_running_containers().next().is_some() {
            found.extend(permissions::check(&workload, &parsed.policy, &surroundings.grants));
            found.extend(signals::check(&workload, &parsed.policy));
            found.extend(paths::check(&workload, &parsed.policy));
        }
    }
    Some(found)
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
        mapping::REFUSED,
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
