//! The ValidatingAdmissionPolicy that limits the sidecar's `patch` to reroll's own annotations.
//!
//! It names no account, workload or namespace. The rule that grants `patch` also grants a made-up verb, and the policy
//! applies to whoever holds that verb. The limit therefore survives any renaming, and no user's text enters CEL.

use serde_json::{Value, json};

use super::metadata;
use crate::{
    model::objects::workload::WorkloadKind,
    policy::annotations::{CHECKSUM, LAST_CHANGE, SYNC},
};

pub const LIMITED_VERB: &str = "reroll-annotations-only";
pub const KINDS: [&str; 2] = ["ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"];

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const POD_NAME_CLAIM: &str = "authentication.kubernetes.io/pod-name";
/// The API server counts a DaemonSet's template changes here, and ignores what a client sends.
const DAEMON_SET_COUNTER: &str = "deprecated.daemonset.template.generation";

pub fn policy_and_binding(name: &str) -> [Value; 2] {
    let metadata = metadata::for_generated(name, None);
    let updates = |api_version: &str, resources: &[&str]| {
        let (group, version) = api_version.rsplit_once('/').unwrap_or(("", api_version));
        json!({
            "apiGroups": [group], "apiVersions": [version], "operations": ["UPDATE"], "resources": resources, "scope": "*",
        })
    };
    let spec = json!({
        "failurePolicy": "Fail",
        "matchConstraints": {
            "matchPolicy": "Equivalent",
            "namespaceSelector": {},
            "objectSelector": {},
            "resourceRules": [
                updates("apps/v1", &WorkloadKind::BUILT_IN.map(WorkloadKind::resource)),
                updates(WorkloadKind::Rollout.api_version(), &[WorkloadKind::Rollout.resource()]),
                updates("v1", &["pods"]),
            ],
        },
        "matchConditions": match_conditions(),
        "variables": variables(),
        "validations": validations(),
    });
    let binding = json!({"policyName": name, "validationActions": ["Deny"]});
    [
        json!({"apiVersion": API_VERSION, "kind": KINDS[0], "metadata": metadata, "spec": spec}),
        json!({"apiVersion": API_VERSION, "kind": KINDS[1], "metadata": metadata, "spec": binding}),
    ]
}

fn named(name: &str, expression: &str) -> Value {
    json!({"name": name, "expression": expression})
}

/// The policy must not apply to an account that has wider permissions from elsewhere. Such an account has something
/// that reroll never grants: `update`, or `patch` on more objects than reroll asks for.
/// The API server's cost limit allows two authorization checks in one expression, so there are two expressions.
fn match_conditions() -> [Value; 2] {
    const IS_ACCOUNT: &str = "request.userInfo.username.startsWith('system:serviceaccount:')";
    let limited = format!(
        "{IS_ACCOUNT} &&\n\
         authorizer.requestResource.check('{LIMITED_VERB}').allowed() &&\n\
         !authorizer.requestResource.check('update').allowed()"
    );
    let narrow = format!(
        "{IS_ACCOUNT} &&\n\
         !authorizer.group(request.kind.kind == 'Pod' ? '' : request.resource.group)\n  \
         .resource(request.kind.kind == 'Pod' ? '*' : request.resource.resource)\n  \
         .namespace(request.namespace).check('patch').allowed()"
    );
    [named("holds-the-limited-grant", &limited), named("holds-no-wider-patch", &narrow)]
}

/// `dyn` lets the checks range over every field, also over those of later Kubernetes versions.
fn variables() -> Vec<Value> {
    let mut variables = vec![named("isPod", "request.kind.kind == 'Pod'")];
    for (age, object) in [("new", "object"), ("old", "oldObject")] {
        let annotations = |of: &str| format!("variables.{age}{of}.?annotations.orValue({{}})");
        variables.extend([
            named(&format!("{age}Spec"), &format!("dyn({object}).spec")),
            named(&format!("{age}Meta"), &format!("dyn({object}).metadata")),
            named(&format!("{age}Annotations"), &annotations("Meta")),
            named(&format!("{age}Template"), &format!("variables.{age}Spec.?template.orValue({{}})")),
            named(&format!("{age}TemplateMeta"), &format!("variables.{age}Template.?metadata.orValue({{}})")),
            named(&format!("{age}TemplateAnnotations"), &annotations("TemplateMeta")),
        ]);
    }
    let free =
        format!("variables.isPod ? ['{SYNC}'] : request.kind.kind == 'DaemonSet' ? ['{DAEMON_SET_COUNTER}'] : []");
    variables.push(named("freeAnnotations", &free));
    variables
}

fn validations() -> Vec<Value> {
    let own_pod =
        format!("!variables.isPod ||\nrequest.name in request.userInfo.?extra[?'{POD_NAME_CLAIM}'].orValue([])");
    let checks = [
        (own_pod, "another pod"),
        (unchanged_except("Meta", "['annotations', 'generation', 'managedFields']"), "metadata"),
        (unchanged_except("Annotations", "variables.freeAnnotations"), "other annotations"),
        (unchanged_except("Spec", "['template', 'restartAt']"), "the spec"),
        (unchanged_except("Template", "['metadata']"), "the pod template's spec"),
        (unchanged_except("TemplateMeta", "['annotations']"), "the pod template's metadata"),
        (
            unchanged_except("TemplateAnnotations", &format!("['{CHECKSUM}', '{LAST_CHANGE}']")),
            "other template annotations",
        ),
    ];
    let validation = |(expression, what): (String, &str)| {
        let message = format!("this account may set only reroll's annotations, and may not change {what}");
        json!({"expression": expression, "message": message, "reason": "Forbidden"})
    };
    checks.into_iter().map(validation).collect()
}

/// CEL for: the old and the new map are equal, apart from the keys in the list `free`.
fn unchanged_except(map: &str, free: &str) -> String {
    let (new, old) = (format!("variables.new{map}"), format!("variables.old{map}"));
    format!(
        "{old}.all(k, k in {free} || k in {new}) &&\n\
         {new}.all(k, k in {free} ||\n  k in {old} && {new}[k] == {old}[k])"
    )
}
