//! `reroll inject`, as a user runs it.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod accounts;
mod actions;
mod clusters;
mod containers;
mod function;
mod helm;
mod owners;
mod patches;
#[path = "../cluster/harness/programs.rs"]
#[allow(dead_code, reason = "the cluster tests use the rest")]
mod programs;
mod resources;
mod rights;
mod selection;
mod sidecar;
mod streams;
#[path = "../cluster/harness/tools.rs"]
mod tools;
mod turns;

use std::process::Command;

use programs::{REROLL, from_yaml, to_yaml};
use serde_json::{Value, json};

/// A Deployment `app` that mounts the ConfigMap `files` and takes a key of the Secret `creds` by env.
fn deployment(annotations: &[(&str, &str)]) -> Value {
    let password = json!({"name": "PASSWORD", "valueFrom": {"secretKeyRef": {"name": "creds", "key": "password"}}});
    let annotations: Value = annotations.iter().copied().collect();
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "app", "annotations": annotations},
        "spec": {"template": {"metadata": {"labels": {"app": "app"}}, "spec": {
            "serviceAccountName": "app",
            "containers": [{
                "name": "app", "image": "app", "env": [password],
                "volumeMounts": [{"name": "files", "mountPath": "/etc/app"}],
            }],
            "volumes": [{"name": "files", "configMap": {"name": "files"}}],
        }}},
    })
}

fn auto() -> Value {
    deployment(&[("reroll/auto", "true")])
}

/// Sets fields of the pod spec.
fn with_pod(mut workload: Value, fields: &Value) -> Value {
    let pod = workload["spec"]["template"]["spec"].as_object_mut().unwrap();
    pod.extend(fields.as_object().unwrap().clone());
    workload
}

/// What goes before a workload that may need a rollout.
const GENERATED: [&str; 6] = [
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
    "Role",
    "RoleBinding",
    "ClusterRole",
    "RoleBinding",
];

struct Injected {
    text: String,
    warnings: String,
}

#[track_caller]
fn inject_text(input: &str, flags: &[&str]) -> Injected {
    let output = programs::run(Command::new(REROLL).env_remove("REROLL_IMAGE").arg("inject").args(flags), input);
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{stderr}");
    // Most tests name no image. That warning has a test of its own.
    let warnings = stderr.split_inclusive('\n').filter(|line| !line.contains("no image was given")).collect();
    Injected { text: String::from_utf8(output.stdout).unwrap(), warnings }
}

#[track_caller]
fn inject(workload: &Value, flags: &[&str]) -> Injected {
    inject_text(&to_yaml(std::slice::from_ref(workload)), flags)
}

/// The errors for input that must be refused, with no output.
#[track_caller]
fn refusal_of_text(input: &str, flags: &[&str]) -> String {
    let output = programs::run(Command::new(REROLL).arg("inject").args(flags), input);
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{errors}");
    errors
}

#[track_caller]
fn refusal(workload: &Value, flags: &[&str]) -> String {
    refusal_of_text(&to_yaml(std::slice::from_ref(workload)), flags)
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

fn names(list: &Value) -> Vec<&str> {
    list.as_array().into_iter().flatten().map(|item| item["name"].as_str().unwrap()).collect()
}

fn sorted(mut objects: Vec<Value>) -> Vec<Value> {
    objects.sort_by_key(|it| format!("{} {} {}", it["kind"], it["metadata"]["name"], it["metadata"]["namespace"]));
    objects
}

impl Injected {
    #[track_caller]
    fn again(&self, flags: &[&str]) -> Self {
        inject_text(&self.text, flags)
    }

    fn objects(&self) -> Vec<Value> {
        from_yaml(&self.text)
    }

    fn titles(&self) -> Vec<String> {
        let title = |object: &Value| format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', "");
        self.objects().iter().map(title).collect()
    }

    fn kinds(&self) -> Vec<String> {
        self.objects().iter().map(|object| object["kind"].as_str().unwrap().to_owned()).collect()
    }

    /// The first object of that kind.
    fn object(&self, kind: &str) -> Value {
        self.objects().into_iter().find(|object| object["kind"] == kind).unwrap_or_default()
    }

    /// The pod spec of the last workload. kustomize sorts the admission policy behind it.
    fn pod(&self) -> Value {
        let workload = self
            .objects()
            .into_iter()
            .rfind(|object| !GENERATED[..2].iter().any(|kind| object["kind"] == *kind))
            .unwrap();
        let places = ["/spec/template/spec", "/spec/jobTemplate/spec/template/spec", "/spec"];
        places.iter().find_map(|place| workload.pointer(place)).unwrap().clone()
    }

    fn sidecar(&self) -> Value {
        self.pod()["initContainers"][0].clone()
    }

    /// The first Role and then the first ClusterRole, as `resources [names]: verbs`.
    fn rules(&self) -> Vec<String> {
        let words = |list: &Value| {
            list.as_array().into_iter().flatten().filter_map(Value::as_str).collect::<Vec<_>>().join(" ")
        };
        let line = |rule: &Value| {
            let names = rule.get("resourceNames").map(|names| format!(" [{}]", words(names))).unwrap_or_default();
            format!("{}{names}: {}", words(&rule["resources"]), words(&rule["verbs"]))
        };
        let roles = [self.object("Role"), self.object("ClusterRole")];
        roles.iter().filter_map(|role| role["rules"].as_array()).flatten().map(line).collect()
    }

    fn may_roll(&self) -> bool {
        self.rules().iter().any(|rule| rule.starts_with("deployments") && rule.contains("patch"))
    }
}
