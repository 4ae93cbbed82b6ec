//! Keeps manifests/ current. `REROLL_UPDATE=1 cargo test --test manifests -- --include-ignored` writes it anew.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a test fails by panicking")]

mod controller;
mod helm;
mod kustomize;
mod monitoring;
#[path = "../cluster/harness/programs.rs"]
#[allow(dead_code, reason = "the cluster tests use the rest")]
mod programs;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use programs::{REROLL, from_yaml, stdout};
use serde_json::{Value, json};

const NOTICE: &str = "# Written by tests/manifests from the output of reroll inject. Do not edit.\n";
const SAFE_VOLUMES: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

fn read(path: &str) -> String {
    fs::read_to_string(in_repository(path)).unwrap_or_else(|error| panic!("cannot read {path}: {error}"))
}

#[track_caller]
fn assert_current(name: &str, text: &str) {
    let path = format!("manifests/{name}");
    let text = if text.starts_with("# Written by") { text.to_owned() } else { format!("{NOTICE}{text}") };
    if std::env::var_os("REROLL_UPDATE").is_some() {
        fs::create_dir_all(in_repository(&path).parent().unwrap()).unwrap();
        fs::write(in_repository(&path), &text).unwrap();
    }
    assert!(read(&path) == text, "{path} is out of date; run this test with REROLL_UPDATE=1");
}

fn inject() -> Command {
    let mut command = Command::new(REROLL);
    command.args(["inject", "--image=reroll:dev"]);
    command
}

/// What `inject` adds to a stock install of Argo CD.
struct Injection(Vec<Value>);

impl Injection {
    fn of(install: &str, profile: &str) -> Self {
        let install = read(&format!("../shared/argocd/{install}"));
        // The stock install has no resources, but that of a user may. A sidecar without any would then fail a quota.
        let resources = ["--cpu-request=1m", "--memory-request=8Mi", "--memory-limit=32Mi"];
        Self(from_yaml(&stdout(inject().args(["--profile", profile]).args(resources), &install)))
    }

    fn generated(&self, kind_prefix: &str) -> Vec<Value> {
        let is_ours = |object: &&Value| object["metadata"]["labels"]["reroll/injected"] == "true";
        let objects = self.0.iter().filter(is_ours);
        objects.filter(|object| object["kind"].as_str().unwrap().starts_with(kind_prefix)).cloned().collect()
    }

    /// The Roles, the ClusterRoles and their bindings.
    fn rbac(&self) -> Vec<Value> {
        self.generated("").into_iter().filter(|object| object["kind"].as_str().unwrap().contains("Role")).collect()
    }

    fn workloads(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().filter(|object| object["metadata"]["annotations"]["reroll/profile"].is_string())
    }
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

/// The entries that `inject` added to a list in the workload's pod spec.
fn added(workload: &Value, list: &str) -> Vec<Value> {
    let entries = workload["spec"]["template"]["spec"][list].as_array().unwrap().iter();
    entries.filter(|entry| entry["name"].as_str().unwrap().starts_with("reroll")).cloned().collect()
}

/// The annotation that `inject` added to the workload's pod template.
fn added_pod_annotations(workload: &Value) -> Value {
    serde_json::json!({SAFE_VOLUMES: workload["spec"]["template"]["metadata"]["annotations"][SAFE_VOLUMES]})
}

/// As the files in `manifests/` are written. It folds no line, which would break a template of Helm.
fn to_yaml(objects: &[Value]) -> String {
    objects.iter().map(|object| serde_yaml::to_string(object).unwrap()).collect::<Vec<_>>().join("---\n")
}

#[test]
fn the_injected_example_is_current() {
    let example = read("manifests/example/app.yaml");
    let bare: String = example.split_inclusive('\n').skip_while(|line| line.starts_with('#')).collect();
    assert_current("example/injected.yaml", &stdout(&mut inject(), &bare));
}

const ABOUT_ADMINS: &str = "\
# Nobody can grant a verb that they do not have. This gives the policy's verb to the admins of a namespace, so that they
# can apply the Roles of reroll inject --admission-policy=external, and only where the policy is installed.
";

fn role_for_admins(policy: &Value) -> Value {
    let matched = policy["spec"]["matchConstraints"]["resourceRules"].as_array().unwrap().iter();
    let rule = |it: &Value| json!({"apiGroups": it["apiGroups"], "resources": it["resources"], "verbs": ["reroll-annotations-only"]});
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRole",
        "metadata": {"name": "reroll-admins", "labels": {"rbac.authorization.k8s.io/aggregate-to-admin": "true"}},
        "rules": matched.map(rule).collect::<Vec<_>>(),
    })
}

#[test]
fn the_standalone_admission_policy_is_current() {
    let flags = ["--admission-policy".to_owned()];
    let example = from_yaml(&read("manifests/example/app.yaml"));
    let mut objects = Injection(programs::inject(&example, &flags)).generated("Validating");
    // Without the label of generated objects, `inject --remove` and a clean-up by that label leave it alone.
    for object in &mut objects {
        object["metadata"] = json!({"name": "reroll"});
    }
    objects[1]["spec"]["policyName"] = "reroll".into();
    assert_current("admission-policy/policy.yaml", &to_yaml(&objects));
    assert_current(
        "admission-policy/admins.yaml",
        &format!("{ABOUT_ADMINS}{}", to_yaml(&[role_for_admins(&objects[0])])),
    );

    // The chart says for itself to whom the rules apply.
    let mut rules = objects[0]["spec"].clone();
    rules.as_object_mut().unwrap().shift_remove("matchConditions");
    assert_current("controller/chart/admission-rules.yaml", &to_yaml(&[rules]));
}
