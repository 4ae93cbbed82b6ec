//! Describes the application that a test deploys.
//!
//! By default: one replica of a Deployment `app`, whose container `app` takes the ConfigMap `config` (keys `a`, `b`
//! and `other`, all "1") by `envFrom`. It prints key `a` at its start and on SIGHUP. reroll watches `a`, `b` and `c`.

use serde_json::{Value, json};

use super::manifest::{config_map, items, merge, reference};
use super::{App, Controller, Folder, Namespace, Proxy, Relay, admission, api, programs};

/// Run as `ash`, a name that no other process in the pod has.
pub const APPLICATION: &str = r#"show() { echo "a=${a-`cat ${FILE:-/config/a}`}"; }
trap show HUP; trap exit TERM; show; sleep 2147483647 & while :; do wait; done"#;

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Native where the cluster has native sidecars.
    Best,
    Native,
    Plain,
    Absent,
}

#[must_use]
pub struct Spec {
    kind: &'static str,
    name: String,
    form: Form,
    /// With one, there is no sidecar.
    controller: Option<Controller>,
    alone: bool,
    has_a_workload_ref: bool,
    annotations: Value,
    workload: Value,
    pod: Value,
    sources: Vec<Value>,
    inject_flags: Vec<String>,
    /// Merged into the sidecar and into the pod after `inject`.
    sidecar_patches: Vec<Value>,
    sidecar_volumes: Vec<Value>,
}

impl Spec {
    pub fn new() -> Self {
        Self::shaped("deployment_env")
    }

    /// Words joined by `_`: a kind, then `env`, `volume` or neither, then `native`, `plain`, `controller` or none.
    pub fn shaped(shape: &str) -> Self {
        let container = json!({
            "name": "app",
            "image": "busybox:test",
            "command": ["ash", "-c", APPLICATION],
            // With these, the sidecar gets its usual requests and its memory limit.
            "resources": {"requests": {"cpu": "1m", "memory": "1Mi"}},
        });
        let spec = Self {
            kind: "Deployment",
            name: "app".to_owned(),
            form: Form::Best,
            controller: Controller::of_this_test(),
            alone: false,
            has_a_workload_ref: false,
            annotations: json!({"reroll/watch": "config: a, b, c", "reroll/debounce": "1s", "reroll/min-interval": "0s"}),
            workload: json!({}),
            pod: json!({
                "serviceAccountName": "app",
                "dnsPolicy": "Default",
                "terminationGracePeriodSeconds": 2,
                "containers": [container],
            }),
            sources: vec![config_map("config", &json!({"a": "1", "b": "1", "other": "1"}))],
            inject_flags: Vec::new(),
            sidecar_patches: Vec::new(),
            sidecar_volumes: Vec::new(),
        };
        shape.split('_').fold(spec, |spec, word| match word {
            "env" => spec.container(json!({"envFrom": [{"configMapRef": {"name": "config"}}]})),
            "volume" => spec.mount("/config", &json!({"name": "config", "configMap": {"name": "config"}})),
            "native" => Self { form: Form::Native, ..spec },
            "controller" => {
                Controller::use_the_shared_one();
                Self { controller: Controller::of_this_test(), ..spec }
            }
            "plain" => Self { form: Form::Plain, ..spec },
            _ => {
                let kinds = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Rollout", "Job", "Pod"];
                let kind = kinds.into_iter().find(|kind| kind.eq_ignore_ascii_case(word));
                Self { kind: kind.unwrap_or_else(|| panic!("no shape has the word {word}")), ..spec }
            }
        })
    }

    pub fn annotate(mut self, name: &str, value: &str) -> Self {
        self.annotations[name] = value.into();
        self
    }

    pub fn without_annotation(mut self, name: &str) -> Self {
        merge(&mut self.annotations, json!({name: null}));
        self
    }

    /// Drops the default annotations.
    pub fn unannotated(self) -> Self {
        Self { annotations: json!({}), ..self }
    }

    /// Watches what the pod spec consumes, in place of the default keys.
    pub fn auto(self) -> Self {
        self.without_annotation("reroll/watch").annotate("reroll/auto", "true")
    }

    pub fn has_volumes(&self) -> bool {
        !items(&self.pod["volumes"]).is_empty()
    }

    /// Names the workload.
    pub fn named(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Adds a container that runs the default application under `shell`, which is `ash` or `sh`.
    /// It mounts a ConfigMap of its own name at `/config`, with key `a` set to "1".
    pub fn another_container(self, name: &str, shell: &str) -> Self {
        self.source(config_map(name, &json!({"a": "1"}))).pod(json!({
            "volumes": [{"name": name, "configMap": {"name": name}}],
            "containers": [{
                "name": name,
                "image": "busybox:test",
                "command": [shell, "-c", APPLICATION],
                "volumeMounts": [{"name": name, "mountPath": "/config"}],
            }],
        }))
    }

    /// Reloads the default application with SIGHUP.
    pub fn signalled(self) -> Self {
        self.container(json!({"securityContext": {"runAsUser": 1000}}))
            .annotate("reroll/action", "signal")
            .annotate("reroll/process", "ash")
    }

    /// A pod that starts with `a=broken` in its environment never gets Ready.
    pub fn breakable(self) -> Self {
        self.container(
            json!({"readinessProbe": {"exec": {"command": ["sh", "-c", "[ $a != broken ]"]}, "periodSeconds": 2}}),
        )
    }

    /// A container that starts with `a=fatal` in its environment exits after that many seconds.
    pub fn crashing_after(self, seconds: u32) -> Self {
        let script = format!("[ $a != fatal ] || {{ echo a=$a; sleep {seconds}; exit 3; }}; {APPLICATION}");
        self.container(json!({"command": ["ash", "-c", script]}))
    }

    /// A DaemonSet keeps its one pod.
    pub fn replicas(self, count: u32) -> Self {
        if self.kind == "DaemonSet" { self } else { self.workload(json!({"replicas": count})) }
    }

    /// Merges into the workload's `spec`. Here and below, lists merge by name.
    pub fn workload(mut self, patch: Value) -> Self {
        merge(&mut self.workload, patch);
        self
    }

    /// Merges into the pod's `spec`.
    pub fn pod(mut self, patch: Value) -> Self {
        merge(&mut self.pod, patch);
        self
    }

    /// Merges into the application's container.
    pub fn container(mut self, patch: Value) -> Self {
        merge(&mut self.pod["containers"][0], patch);
        self
    }

    /// Adds a volume, and mounts it in the application's container.
    pub fn mount(self, path: &str, volume: &Value) -> Self {
        self.container(json!({"volumeMounts": [{"name": volume["name"], "mountPath": path}]}))
            .pod(json!({"volumes": [volume]}))
    }

    /// Mounts `folder` at `/data`.
    pub fn folder(self, folder: &Folder) -> Self {
        self.mount("/data", &folder.volume("data"))
    }

    /// Adds an object to create before the workload, in place of any of that kind and name.
    pub fn source(mut self, object: Value) -> Self {
        self.sources.retain(|old| reference(old) != reference(&object));
        self.sources.push(object);
        self
    }

    pub fn inject_flag(mut self, flag: &str) -> Self {
        self.inject_flags.push(flag.to_owned());
        self
    }

    /// Merges into the sidecar's container, after `inject`.
    pub fn sidecar(mut self, patch: Value) -> Self {
        self.sidecar_patches.push(patch);
        self
    }

    pub fn sidecar_env(self, name: &str, value: &str) -> Self {
        self.sidecar(json!({"env": [{"name": name, "value": value}]}))
    }

    /// With its usual request of 1m, a sidecar with much to read gets almost no time while other tests run.
    pub fn with_cpu(self) -> Self {
        self.sidecar(json!({"resources": {"requests": {"cpu": "250m"}}}))
    }

    pub fn without_sidecar(self) -> Self {
        Self { form: Form::Absent, ..self }
    }

    /// For a Rollout: its template and its annotations are on the Deployment `lender`, which has no pods.
    pub fn with_a_workload_ref(self) -> Self {
        Self { has_a_workload_ref: true, ..self }
    }

    pub fn served_by(self, controller: &Controller) -> Self {
        Self { controller: Some(controller.clone()), ..self }
    }

    /// Has the sidecar reach the API server through `proxy`.
    pub fn via(mut self, proxy: &Proxy) -> Self {
        let (sidecar, volume) = proxy.sidecar_and_volume();
        self.sidecar_volumes.push(volume);
        self.sidecar(sidecar)
    }

    /// Has the sidecar reach the API server through `relay`, with its usual credentials.
    pub fn relayed(self, relay: &Relay) -> Self {
        self.sidecar_env("KUBERNETES_SERVICE_PORT", &relay.address.port().to_string())
    }

    /// See [`Namespace::alone`].
    pub fn alone(self) -> Self {
        Self { alone: true, ..self }
    }

    /// Installs the application, and waits until its sidecars are watching.
    #[track_caller]
    pub fn deploy(self) -> App {
        let app = self.prepare();
        app.install();
        app.settle();
        app
    }

    /// Makes the namespace and the manifests, and applies nothing.
    #[track_caller]
    pub fn prepare(self) -> App {
        let namespace = if self.alone { Namespace::alone() } else { Namespace::new() };
        self.prepare_in(namespace)
    }

    #[track_caller]
    pub fn prepare_in(self, namespace: Namespace) -> App {
        self.controller.iter().for_each(|controller| controller.serve(&namespace));
        if self.policy_flag().is_some() {
            admission::use_the_shared_policy(&namespace);
        }
        let (rbac, workload) = self.manifests(&namespace.name);
        App { namespace, plain: self.is_plain(), sources: self.sources, rbac, workload }
    }

    /// Applies it as one more workload in the namespace of `app`, with the sources that are there. Does not wait.
    #[track_caller]
    pub fn install_beside(self, app: &App) {
        let (rbac, workload) = self.manifests(&app.name);
        app.apply_all(&rbac);
        app.apply(&workload);
    }

    fn is_plain(&self) -> bool {
        self.has_sidecar() && (self.form == Form::Plain || (self.form == Form::Best && api::minor_version() < 29))
    }

    /// The API server takes long to compile a policy, so a test that makes no choice of its own shares one.
    fn policy_flag(&self) -> Option<String> {
        let has_chosen = self.inject_flags.iter().any(|flag| flag.starts_with("--admission-policy"));
        let mode = if admission::is_supported() { "external" } else { "false" };
        (self.has_sidecar() && !has_chosen).then(|| format!("--admission-policy={mode}"))
    }

    pub fn has_sidecar(&self) -> bool {
        self.form != Form::Absent && self.controller.is_none()
    }

    /// All that `inject` writes besides the workload, and the workload.
    #[track_caller]
    fn manifests(&self, namespace: &str) -> (Vec<Value>, Value) {
        let plain = self.is_plain();
        let mut rbac = vec![self.render(namespace)];
        if self.has_a_workload_ref {
            let lender = take_the_template(&mut rbac[0]);
            rbac.push(lender);
        }
        if self.has_sidecar() {
            rbac = programs::inject(&rbac, &[&self.inject_flags[..], self.policy_flag().as_slice()].concat());
        }
        let mut workload = rbac.remove(rbac.iter().position(|object| object["kind"] == self.kind).unwrap());
        if self.has_sidecar() && !self.has_a_workload_ref {
            let pod = workload.pointer_mut(if self.kind == "Pod" { "/spec" } else { "/spec/template/spec" }).unwrap();
            if plain {
                rewrite_as_plain_sidecar(pod);
            }
            for mut patch in self.sidecar_patches.clone() {
                patch["name"] = "reroll".into();
                merge(pod, json!({if plain { "containers" } else { "initContainers" }: [patch]}));
            }
            merge(pod, json!({"volumes": self.sidecar_volumes}));
        }
        (rbac, workload)
    }

    fn render(&self, namespace: &str) -> Value {
        let labels = json!({"app": "app"});
        let mut template = json!({"metadata": {"labels": labels}, "spec": self.pod});
        let mut workload = json!({
            "apiVersion": match self.kind { "Pod" => "v1", "Job" => "batch/v1", "Rollout" => "argoproj.io/v1alpha1", _ => "apps/v1" },
            "kind": self.kind,
            "metadata": {"name": self.name, "namespace": namespace},
        });
        let can_roll = matches!(self.kind, "Deployment" | "StatefulSet" | "DaemonSet" | "Rollout");
        let annotated = if can_roll { &mut workload } else { &mut template };
        annotated["metadata"]["annotations"] = self.annotations.clone();
        let selector = json!({"matchLabels": labels});
        let body = match self.kind {
            "Pod" => template,
            "Job" => json!({"spec": {"template": template}}),
            "StatefulSet" => json!({"spec": {"selector": selector, "serviceName": "app", "template": template}}),
            _ => json!({"spec": {"selector": selector, "template": template}}),
        };
        merge(&mut workload, body);
        merge(&mut workload["spec"], self.workload.clone());
        workload
    }
}

/// Returns the Deployment that lends the template from now on.
fn take_the_template(rollout: &mut Value) -> Value {
    let (metadata, spec) = (&rollout["metadata"], &rollout["spec"]);
    let lender = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "lender", "namespace": metadata["namespace"], "annotations": metadata["annotations"]},
        "spec": {"replicas": 0, "selector": spec["selector"], "template": spec["template"]},
    });
    let reference = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "lender"});
    merge(rollout, json!({"metadata": {"annotations": null}, "spec": {"template": null, "workloadRef": reference}}));
    lender
}

/// The least that one would write by hand: no hook, no environment, and only the flags of a sidecar without the API.
fn rewrite_as_plain_sidecar(pod: &mut Value) {
    let (native, others): (Vec<_>, Vec<_>) =
        items(&pod["initContainers"]).iter().cloned().partition(|container| container["name"] == "reroll");
    pod["initContainers"] = others.into();
    let sidecar = json!({
        "name": "reroll",
        "image": programs::image(),
        "args": items(&native[0]["args"])[1..],
        "volumeMounts": native[0]["volumeMounts"],
        "securityContext": native[0]["securityContext"],
    });
    merge(pod, json!({"containers": [sidecar]}));
}
