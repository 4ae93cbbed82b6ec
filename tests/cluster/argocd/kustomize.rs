//! The kustomize components in manifests/argocd.

use std::{collections::BTreeSet, fs, os::unix::fs::symlink, path::Path, process::Command};

use regex::Regex;

use super::{
    ArgoCd, CONTROLLER, HEALTH, UPSTREAM,
    installs::{MANIFESTS, holder, named, run_hook, upstream},
    is_workload, small_install, stock,
};
use crate::{
    admission::other_account,
    harness::{Namespace, Value, json, programs, text},
};

/// Builds `base` with one of our components, and with `more` in the kustomization.
fn kustomize(base: &[Value], component: &str, more: &Value) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    symlink(Path::new(MANIFESTS).join(component), folder.path().join("reroll")).unwrap();
    let mut kustomization = more.clone();
    (kustomization["resources"], kustomization["components"]) = (json!(["base.yaml"]), json!(["reroll"]));
    fs::write(folder.path().join("kustomization.yaml"), kustomization.to_string()).unwrap();
    fs::write(folder.path().join("base.yaml"), programs::to_yaml(base)).unwrap();
    fs::write(folder.path().join("argocd-cm.yaml"), named(base, "ConfigMap", "argocd-cm").to_string()).unwrap();
    programs::from_yaml(&programs::stdout(Command::new("kustomize").arg("build").arg(folder.path()), ""))
}

#[test]
#[ignore = "needs kustomize: run scripts/test"]
fn shared_the_components_give_what_inject_gives() {
    let start_of_a_name = Regex::new(r#""(name|policyName)":"(ns\.(p-)?|(p-)?[0-9a-f]{8}\.)"#).unwrap();
    for (component, profile, prefix) in
        [("controller", "argocd-application-controller", "p-"), ("all", "argocd", ""), ("all", "argocd", "p-")]
    {
        let built = kustomize(&stock(UPSTREAM), component, &json!({"namePrefix": prefix, "namespace": "ns"}));
        let injected = programs::inject(&built, &[format!("--profile={profile}")]);
        // `inject` knows the namespace, and so begins its cluster-wide names with that, where a component has a digest.
        let [built, injected] = [built, injected].map(|objects| -> BTreeSet<String> {
            let is_a_policy = |object: &&Value| text(&object["kind"]).starts_with("Validating");
            assert!(objects.iter().any(|object| is_a_policy(&object)));
            let texts = objects.iter().filter(|object| !is_a_policy(object)).map(|it| normalised(it).to_string());
            texts.map(|text| start_of_a_name.replace_all(&text, r#""$1":"."#).into_owned()).collect()
        });
        assert_eq!(built.symmetric_difference(&injected).collect::<Vec<_>>(), [""; 0]);
    }
}

/// kustomize may spell out what `inject` leaves to the default, and does not sort names again after renaming some.
fn normalised(object: &Value) -> Value {
    let mut object = object.clone();
    if let Some(account) = object.pointer_mut("/subjects/0").and_then(Value::as_object_mut) {
        account.remove("namespace");
    }
    for rule in object.get_mut("rules").and_then(Value::as_array_mut).into_iter().flatten() {
        if let Some(names) = rule.get_mut("resourceNames").and_then(Value::as_array_mut) {
            names.sort_by_key(Value::to_string);
        }
    }
    object.sort_all_objects();
    object
}

#[test]
#[ignore = "needs kustomize: run scripts/test"]
fn shared_a_prefix_reaches_the_workloads_in_our_roles_and_not_the_secret_that_shares_a_name_with_one() {
    let built = kustomize(&stock(UPSTREAM), "all", &json!({"namePrefix": "p-"}));
    let rules = named(&built, "Role", "p-argocd-server-reroll")["rules"].to_string();
    assert!(rules.contains(r#"["p-argocd-server"]"#) && rules.contains(r#""argocd-redis""#), "{rules}");
    let rules = named(&built, "Role", "p-argocd-application-controller-reroll")["rules"].to_string();
    assert!(rules.contains(r#""p-argocd-application-controller-0""#), "{rules}");
}

#[test]
#[ignore = "needs kustomize: run scripts/test"]
fn a_prefix_on_the_output_of_inject_keeps_the_admission_policy_bound() {
    let example = programs::from_yaml(include_str!("../../../manifests/example/app.yaml"));
    let folder = tempfile::tempdir().unwrap();
    let injected = programs::inject(&example, &["--namespace=ns".to_owned()]);
    fs::write(folder.path().join("app.yaml"), programs::to_yaml(&injected)).unwrap();
    fs::write(folder.path().join("kustomization.yaml"), "{namePrefix: p-, namespace: ns, resources: [app.yaml]}")
        .unwrap();
    let built = programs::from_yaml(&programs::stdout(Command::new("kustomize").arg("build").arg(folder.path()), ""));
    let policy = &named(&built, "ValidatingAdmissionPolicy", "p-ns.app-reroll")["metadata"]["name"];
    assert_eq!(&named(&built, "ValidatingAdmissionPolicyBinding", "p-ns.app-reroll")["spec"]["policyName"], policy);
}

fn component_under_a_prefix_rolls_and_is_limited(component: &str, base: &[Value]) {
    let namespace = Namespace::new();
    let prefix = format!("p{:04x}-", fastrand::u16(..));
    let mut objects = kustomize(base, component, &json!({"namePrefix": prefix, "namespace": namespace.name}));
    objects.retain(|object| !is_workload(object) || super::component(object) == CONTROLLER);
    let argo_cd = ArgoCd::start(namespace, objects);
    let controller = &argo_cd.workloads[CONTROLLER];
    holder(&argo_cd.namespace, controller).expect_refused(&argo_cd.namespace.path(controller), &other_account());
    argo_cd.expect_restarts(&[CONTROLLER], || {
        argo_cd.set(&format!("configmap/{prefix}argocd-cm"), HEALTH, Some("return {}"));
    });
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn shared_native_the_controllers_component_survives_a_prefix_and_a_namespace() {
    component_under_a_prefix_rolls_and_is_limited("controller", &stock(UPSTREAM));
}

#[test]
#[ignore = "needs Argo CD's source"]
fn upstream_native_the_component_fits_each_of_argo_cds_installs() {
    let manifests = Path::new(&upstream("ARGOCD_SOURCE", "a checkout of argoproj/argo-cd")).join("manifests");
    let read = |file: &str| programs::from_yaml(&fs::read_to_string(manifests.join(file)).unwrap());
    for file in ["install.yaml", "core-install.yaml", "ha/install.yaml"] {
        let built = kustomize(&read(file), "all", &json!({}));
        let injected = programs::inject(&built, &[]);
        assert!(built.iter().filter(|object| is_workload(object)).all(|object| injected.contains(object)), "{file}");
        assert!(injected.iter().filter(|object| object["kind"] == "Role").all(|role| built.contains(role)), "{file}");
    }
    component_under_a_prefix_rolls_and_is_limited("all", &read("install.yaml"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_presync_hook_fails_only_for_a_fatal_argocd_cm() {
    let generator = json!({"configMapGenerator": [
        {"name": "reroll-check", "files": ["argocd-cm.yaml"], "options": {"disableNameSuffixHash": true}},
    ]});
    let mut argocd_cm = named(&small_install(), "ConfigMap", "argocd-cm").clone();
    assert_eq!(run_hook(&kustomize(&[argocd_cm.clone()], "presync", &generator)), Ok(()));
    argocd_cm["data"]["resource.exclusions"] = "- kinds: [".into();
    assert!(run_hook(&kustomize(&[argocd_cm], "presync", &generator)).unwrap_err().contains("resource.exclusions"));
}
