//! Both stock installs through `inject`, and what the tests of the other ways to install share.

use super::{CHART, CONTROLLER, UPSTREAM, component, is_workload, stock};
use crate::{
    admission::{Holder, checksum, other_account},
    harness::{Namespace, Value, api, json, programs, text, until},
};

pub const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/manifests/argocd");

pub fn holder(namespace: &Namespace, workload: &str) -> Holder {
    let live = namespace.get(workload);
    let account = format!("serviceaccount/{}/token", text(&live["spec"]["template"]["spec"]["serviceAccountName"]));
    Holder::with_token(text(&api::post(&namespace.path(&account), &json!({"spec": {}}))["status"]["token"]))
}

pub fn named<'a>(objects: &'a [Value], kind: &str, name: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name).unwrap()
}

pub fn upstream(variable: &str, what: &str) -> String {
    std::env::var(variable).unwrap_or_else(|_| panic!("set {variable} to {what}"))
}

/// Runs a hook's objects as Argo CD would, and gives the Job's log if it fails.
pub fn run_hook(objects: &[Value]) -> Result<(), String> {
    let namespace = Namespace::new();
    for kind in ["ConfigMap", "Job"] {
        let mut object = named(objects, kind, "reroll-check").clone();
        assert_eq!(object["metadata"]["annotations"]["argocd.argoproj.io/hook"], "PreSync");
        if let Some(image) = object.pointer_mut("/spec/template/spec/containers/0/image") {
            assert_eq!(image, "reroll:dev");
            *image = programs::image().into();
        }
        object["metadata"]["namespace"] = namespace.name.as_str().into();
        namespace.apply(&object);
    }
    until("the hook ends", || {
        let pod = namespace.pods().pop().ok_or("there is no pod")?;
        let code = pod.status("check")["state"]["terminated"]["exitCode"].as_u64().ok_or("it runs")?;
        Ok(if code == 0 { Ok(()) } else { Err(pod.logs("check")?) })
    })
}

/// Applies all of a stock install with no pods, and checks who may then change more than reroll's annotations.
fn accepted_with_wide_rights_only_for(file: &str, wide: &[&str]) {
    let namespace = Namespace::new();
    let mut objects = stock(file);
    objects.retain(|object| object["kind"] != "Job");
    for object in &mut objects {
        if is_workload(object) {
            object["spec"]["replicas"] = 0.into();
        }
        object["metadata"]["namespace"] = namespace.name.as_str().into();
        for subject in object.get_mut("subjects").and_then(Value::as_array_mut).into_iter().flatten() {
            subject["namespace"] = namespace.name.as_str().into();
        }
    }
    let objects = programs::inject(&objects, &["--profile=argocd".to_owned()]);
    for object in &objects {
        namespace.apply(object);
    }
    for workload in objects.iter().filter(|object| is_workload(object) && component(object) != "redis") {
        let reference = format!("{}/{}", text(&workload["kind"]).to_lowercase(), text(&workload["metadata"]["name"]));
        let (holder, path) = (holder(&namespace, &reference), namespace.path(&reference));
        if wide.contains(&component(workload)) {
            holder.expect_allowed(&path, &other_account());
        } else {
            holder.expect_refused(&path, &other_account());
            holder.expect_allowed(&path, &checksum());
        }
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn shared_native_the_injected_manifests_are_accepted_and_limit_every_component() {
    accepted_with_wide_rights_only_for(UPSTREAM, &[]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn shared_native_the_injected_chart_is_accepted_and_its_controller_and_server_keep_their_rights() {
    accepted_with_wide_rights_only_for(CHART, &[CONTROLLER, "server"]);
}
