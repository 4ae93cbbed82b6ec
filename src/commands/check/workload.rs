//! The annotations of a workload, read by the sidecar's own policy code.

use serde::Deserialize;
use serde_json::Value;

use super::{
    config_map::{refused_values, strings},
    diagnostic::{Diagnostic, MAX_PER_RULE},
};
use crate::{
    argocd::lint::Severity,
    argocd::profile::PROFILES,
    commands::workload::settings_at,
    manifest::Object,
    model::objects::{Annotations, pod::PodSpec, workload::WorkloadKind},
    policy::{
        self, Parsed, Subject,
        annotations::{self, Problem},
    },
};

const OWN: &[&str] = &["metadata", "annotations"];

/// An object with the two places where its settings may be.
struct Annotated<'a> {
    object: &'a Object<'a>,
    /// The path of its pod template, which for a Pod is the object itself.
    template: &'static [&'static str],
}

/// `None` if nothing on the object is meant for reroll.
pub fn check(object: &Object<'_>) -> Option<Vec<Diagnostic>> {
    let template = object.template_path().unwrap_or(&["spec", "template"]);
    let annotated = Annotated { object, template };
    let ours = annotated.first_name(annotations::is_setting);
    // Reloader also has annotations for sources, which make no pods.
    let makes_pods = annotated.can_roll() || (object.template_path().is_some() && !object.is_made_by_a_controller());
    let name = ours.or_else(|| annotated.first_name(policy::is_setting).filter(|_| makes_pods))?;
    if !annotated.pod_spec()["containers"].is_array() && !annotated.can_roll() {
        return Some(vec![annotated.at(name, Severity::Warning).saying(
            "the object has no pod template",
            "reroll never reads the annotation",
            "move it to the Deployment, StatefulSet or DaemonSet",
        )]);
    }

    if !annotated.can_roll()
        && !template.is_empty()
        && let Some(misplaced) = settings_at(object, &[]).next()
    {
        let (severity, fix) = if annotations::is_setting(misplaced) {
            (Severity::Error, "move it to the pod template")
        } else {
            (Severity::Warning, "reload in place, with reroll's annotations on the pod template")
        };
        let cause = "reroll cannot roll this kind, and its sidecar reads only the pod's annotations";
        return Some(vec![annotated.at(misplaced, severity).saying(cause, "reroll never reads the annotation", fix)]);
    }

    let mut found = refused_values(object, OWN, policy::is_setting);
    if !template.is_empty() {
        found.extend(refused_values(object, &[template, OWN].concat(), policy::is_setting));
    }
    // serde's message is left out, as it quotes values.
    let Ok(spec) = Option::<PodSpec>::deserialize(annotated.pod_spec()) else {
        found.push(Diagnostic::at(object, &[template, &["spec"]].concat(), Severity::Error).saying(
            "a container or a volume has a field of the wrong type",
            "the API server refuses the object",
            "find the field with kubectl apply --dry-run=server",
        ));
        return Some(found);
    };
    let spec = spec.unwrap_or_default();
    let parsed = annotated.read_policy(&spec);
    found.extend(annotated.problems(&parsed));
    if ours.is_some() || !parsed.policy.watches_nothing() {
        found.extend(annotated.idle_settings(name, &spec, &parsed, found.is_empty()));
    }
    Some(found)
}

impl<'a> Annotated<'a> {
    fn pod_spec(&self) -> &'a Value {
        &self.object.at(self.template)["spec"]
    }

    fn can_roll(&self) -> bool {
        // The items of a typed list have no apiVersion.
        WorkloadKind::of(self.object.value["apiVersion"].as_str().unwrap_or("apps/v1"), self.object.kind).is_some()
    }

    /// The object's own annotations, then its template's.
    fn annotations(&self) -> [&'a Value; 2] {
        [self.object.at(OWN), self.object.at(&[self.template, OWN].concat())]
    }

    fn first_name(&self, wanted: fn(&str) -> bool) -> Option<&'a str> {
        let names = self.annotations().into_iter().filter_map(Value::as_object).flat_map(|map| map.keys());
        names.map(String::as_str).find(|name| wanted(name))
    }

    /// The object's own annotation wins, so that is the one to point at.
    fn at(&self, name: &str, severity: Severity) -> Diagnostic {
        let holder = if self.object.at(OWN).get(name).is_some() { &[] } else { self.template };
        Diagnostic::at(self.object, &[holder, OWN, &[name]].concat(), severity)
    }

    fn read_policy(&self, spec: &PodSpec) -> Parsed {
        let [workload, template]: [Annotations; 2] = self.annotations().map(strings);
        let labels = strings(self.object.at(&["metadata", "labels"]));
        let namespace = self.object.namespace();
        policy::read(&Subject { namespace, labels: &labels, workload: &workload, template: &template, spec }, &PROFILES)
    }

    fn problems(&self, parsed: &Parsed) -> Vec<Diagnostic> {
        let place = |problem: &Problem, severity, effect, fix| {
            self.at(&problem.annotation, severity).saying(&problem.cause, effect, fix)
        };
        let errors = parsed.errors.iter().map(|problem| {
            place(
                problem,
                Severity::Error,
                "the sidecar reports AnnotationInvalid and does not apply it",
                "mend the annotation",
            )
        });
        let warnings = parsed.warnings.iter().map(|problem| {
            place(problem, Severity::Warning, "reroll does not follow this annotation", "replace it, or remove it")
        });
        errors.chain(warnings).take(MAX_PER_RULE).collect()
    }

    /// Why settings would come to nothing. Unless they are `all_valid`, an empty policy needs no more explaining.
    fn idle_settings(&self, name: &str, spec: &PodSpec, parsed: &Parsed, all_valid: bool) -> Option<Diagnostic> {
        let (cause, fix) = if spec.sidecar().is_none() {
            ("the workload is annotated, but has no container named reroll", "run the manifest through reroll inject")
        } else if all_valid && parsed.policy.watches_nothing() {
            (
                "the annotations choose nothing to watch",
                "name a source in reroll/watch, or use one in the pod with reroll/auto",
            )
        } else if all_valid && !self.can_roll() && parsed.policy.settings.action == policy::action::Action::Rollout {
            ("only a Deployment, StatefulSet or DaemonSet can be rolled", "set reroll/action to signal, http or report")
        } else {
            return None;
        };
        Some(self.at(name, Severity::Warning).saying(cause, "reroll restarts nothing when the config changes", fix))
    }
}
