//! The kustomize components for Argo CD's upstream manifests.

use serde_json::{Value, json};

use crate::{Injection, added, added_pod_annotations, assert_current, name, to_yaml};

const STAND_IN: &str = "WorkloadName";

const ABOUT_NAMES: &str = "\
# kustomize renames these along with the workloads, carries that into the Roles, and leaves them out of its output.
# Following the Deployments themselves would also rename the Secret argocd-redis there, which shares a name with one.
";

#[test]
#[ignore = "reads ../shared: run scripts/test"]
fn shared_the_component_for_the_controller_is_current() {
    assert_component("controller", &Injection::of("namespace-install.yaml", "argocd-application-controller"));
}

#[test]
#[ignore = "reads ../shared: run scripts/test"]
fn shared_the_component_for_all_of_argo_cd_is_current() {
    assert_component("all", &Injection::of("namespace-install.yaml", "argocd"));
}

fn assert_component(folder: &str, injection: &Injection) {
    let file = |name: &str, text: &str| assert_current(&format!("argocd/{folder}/{name}"), text);
    let mut patches = Vec::new();
    for workload in injection.workloads() {
        let path = format!("{}.yaml", name(workload).trim_start_matches("argocd-"));
        file(&path, &to_yaml(&[patch(workload)]));
        patches.push(json!({"path": path, "target": {"kind": workload["kind"], "name": name(workload)}}));
    }
    let rules = injection.generated("Role").into_iter().filter_map(|role| role["rules"].as_array().cloned()).flatten();
    let evictions = rules.filter(|rule| rule["resources"] == json!(["pods/eviction"]));
    let pods = evictions.flat_map(|rule| rule["resourceNames"].as_array().cloned().unwrap());
    let stand_ins: Vec<Value> =
        injection.workloads().map(|it| name(it).into()).chain(pods).map(|it| stand_in(&it)).collect();
    file("names.yaml", &format!("{ABOUT_NAMES}{}", to_yaml(&stand_ins)));
    file("references.yaml", &to_yaml(&[references()]));
    file("rbac.yaml", &to_yaml(&injection.rbac()));
    file("admission-policy.yaml", &to_yaml(&injection.generated("Validating")));
    let kustomization = json!({
        "apiVersion": "kustomize.config.k8s.io/v1alpha1",
        "kind": "Component",
        "resources": ["admission-policy.yaml", "rbac.yaml", "names.yaml"],
        "configurations": ["references.yaml"],
        "patches": patches,
    });
    file("kustomization.yaml", &to_yaml(&[kustomization]));
}

fn patch(workload: &Value) -> Value {
    let profile = &workload["metadata"]["annotations"]["reroll/profile"];
    let pod = json!({"initContainers": added(workload, "initContainers"), "volumes": added(workload, "volumes")});
    json!({
        "apiVersion": "apps/v1",
        "kind": workload["kind"],
        "metadata": {"name": name(workload), "annotations": {"reroll/profile": profile}},
        "spec": {"template": {"metadata": {"annotations": added_pod_annotations(workload)}, "spec": pod}},
    })
}

fn stand_in(name: &Value) -> Value {
    let metadata = json!({"name": name, "annotations": {"config.kubernetes.io/local-config": "true"}});
    json!({"apiVersion": "reroll/v1", "kind": STAND_IN, "metadata": metadata})
}

fn references() -> Value {
    let reference =
        |to: &str, from: &str, path: &str| json!({"kind": to, "fieldSpecs": [{"kind": from, "path": path}]});
    json!({"nameReference": [
        reference(STAND_IN, "Role", "rules/resourceNames"),
        reference(STAND_IN, "ClusterRole", "rules/resourceNames"),
        // A binding that lost its policy would limit nothing, and not every version of kustomize knows this one.
        reference("ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "spec/policyName"),
    ]})
}
