//! A workload that went through `inject`, for the tests that then change it.

use serde_json::{Value, json};

use crate::common::reroll;

/// The output of `inject`, as objects.
#[derive(Clone)]
pub struct Injected(pub Vec<Value>);

/// It mounts the ConfigMap `files`, and runs as user 1000.
pub fn app(annotations: &Value) -> Value {
    let mounts = json!([{"name": "files", "mountPath": "/etc/app"}, {"name": "certs", "mountPath": "/certs"}]);
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "app", "annotations": annotations},
        "spec": {"template": {"spec": {
            "serviceAccountName": "app",
            "containers": [{"name": "app", "securityContext": {"runAsUser": 1000}, "volumeMounts": mounts}],
            "volumes": [{"name": "files", "configMap": {"name": "files"}}, {"name": "certs", "emptyDir": {}}],
        }}},
    })
}

impl Injected {
    #[track_caller]
    pub fn of(objects: &[Value]) -> Self {
        let run = reroll(&["inject", "--image", "reroll:1"], json!({"kind": "List", "items": objects}).to_string());
        assert_eq!(run.code, Some(0), "{}", run.stderr);
        Self(serde_json::from_str::<Value>(&run.stdout).unwrap()["items"].as_array().unwrap().clone())
    }

    pub fn annotated(annotations: &Value) -> Self {
        Self::of(&[app(annotations)])
    }

    pub fn object(&mut self, kind: &str) -> &mut Value {
        self.0.iter_mut().find(|object| object["kind"] == kind).unwrap()
    }

    pub fn pod(&mut self) -> &mut Value {
        &mut self.object("Deployment")["spec"]["template"]["spec"]
    }

    /// Sets an annotation, without running `inject` again.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.object("Deployment")["metadata"]["annotations"][name] = value.into();
        self
    }

    /// Each finding as `severity: cause`.
    #[track_caller]
    pub fn findings(&self) -> Vec<String> {
        let run = reroll(&["check", "-o", "json", "-"], json!({"kind": "List", "items": self.0}).to_string());
        let report: Value = serde_json::from_str(&run.stdout).unwrap();
        assert_eq!(run.code, Some(i32::from(report["errors"] != 0)));
        let brief = |found: &Value| format!("{}: {}", found["severity"], found["cause"]).replace('"', "");
        report["findings"].as_array().unwrap().iter().map(brief).collect()
    }
}

pub const NO_FINDINGS: [&str; 0] = [];

#[test]
fn whatever_inject_writes_passes() {
    let signal = json!({"reroll/action": "signal", "reroll/process": "app"});
    let settings = [
        json!({}),
        signal.clone(),
        json!({"reroll/action": "report"}),
        json!({"reroll/action": "http", "reroll/url": "http://localhost:80/", "reroll/max-parallel": "1"}),
        json!({"reroll/containers": "app: {action: signal, process: app}"}),
        json!({"reroll/group": "shop"}),
        json!({"secret.reloader.stakater.com/reload": "tls-.*"}),
    ];
    let mut workloads = Vec::new();
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        for (watch, more) in
            ["files; secret/other", "/certs"].into_iter().flat_map(|it| settings.iter().map(move |more| (it, more)))
        {
            let mut workload = app(more);
            workload["kind"] = kind.into();
            workload["metadata"]["annotations"]["reroll/watch"] = watch.into();
            // The kinds share their names, and each workload has its own account.
            workload["metadata"]["name"] = format!("app-{}", workloads.len() % (2 * settings.len())).into();
            workload["spec"]["template"]["spec"]["serviceAccountName"] = format!("account-{}", workloads.len()).into();
            workload["spec"]["template"]["spec"]["automountServiceAccountToken"] = false.into();
            workloads.push(workload);
        }
    }
    let mut template = app(&signal)["spec"]["template"].take();
    template["metadata"]["annotations"] = signal;
    template["metadata"]["annotations"]["reroll/auto"] = "true".into();
    workloads.push(
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "job"}, "spec": {"template": template}}),
    );
    assert_eq!(Injected::of(&workloads).findings(), NO_FINDINGS);
}

#[test]
fn the_manifests_of_this_repository_pass() {
    let run = reroll(&["check", "-R", concat!(env!("CARGO_MANIFEST_DIR"), "/manifests")], "");
    assert_eq!(run.code, Some(0), "{}{}", run.stdout, run.stderr);
    assert!(!run.stdout.contains(" 0 annotated workloads"), "{}", run.stdout);
}

#[test]
#[ignore = "reads ../shared"]
fn shared_injected_installs_of_argo_cd_pass_strictly() {
    for name in ["namespace-install.yaml", "chart-rendered.yaml"] {
        let stock = format!("{}/../shared/argocd/{name}", env!("CARGO_MANIFEST_DIR"));
        let run = reroll(&["check", "--strict", "-"], reroll(&["inject", "--profile=argocd", &stock], "").stdout);
        assert!(run.stdout.ends_with("6 annotated workloads: 0 errors, 0 warnings, 0 notes\n"), "{}", run.stdout);
    }
}
