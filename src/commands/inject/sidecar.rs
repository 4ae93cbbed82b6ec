//! The sidecar's container. Every field is written as the API server stores it, so that no diff shows drift.

use std::{collections::BTreeSet, path::Path};

use serde_json::{Value, json};

use super::{
    InjectTarget, Warnings,
    mounts::AppMount,
    options::{InjectionRecord, RECORD_VARIABLE, SidecarChoices, SidecarForm},
    resources::Allocation,
    user::{User, UserOrigin},
};
use crate::{
    commands::json::{self, JsonMap, items},
    manifest::Error,
    model::pod::SIDECAR,
    policy::annotations as names,
    runtime::METRICS_PORT,
    sidecar::STATE_DIR,
};

pub const STATE_VOLUME: &str = "reroll-state";
pub const TOKEN_VOLUME: &str = "reroll-token";

const BINARY: &str = "/reroll";
/// Each watched volume is mounted in a folder of its own name below this one.
const SOURCES_PATH: &str = "/sources";
pub const SERVICE_ACCOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The sidecar's own path that a mount at `mount_path` would hide, or be hidden by.
pub fn own_path_overlapping(mount_path: &str) -> Option<&'static str> {
    let overlaps = |own: &&str| Path::new(own).starts_with(mount_path) || Path::new(mount_path).starts_with(own);
    [BINARY, SOURCES_PATH, STATE_DIR, SERVICE_ACCOUNT_PATH].into_iter().find(overlaps)
}

/// The name that `scripts/image` gives its image. No registry has it.
pub const DEFAULT_IMAGE: &str = "reroll:dev";

/// The settings that `run` takes as flags of the same name.
const FLAGS: [&str; 9] = [
    names::WATCH,
    names::IGNORE,
    names::YAML,
    names::ACTION,
    names::PROCESS,
    names::SIGNAL,
    names::URL,
    names::DEBOUNCE,
    names::SUSPEND,
];

pub struct SidecarContainer<'a> {
    pub target: &'a InjectTarget<'a>,
    pub choices: &'a SidecarChoices,
    pub form: SidecarForm,
    pub user: User,
    pub record: InjectionRecord,
    pub metrics_port: u16,
    pub resources: Allocation,
    /// The application's mounts that the sidecar gets too.
    pub shared_mounts: Vec<AppMount<'a>>,
}

impl SidecarContainer<'_> {
    /// Starts from the sidecar that is there, so that what a user added to it stays.
    pub fn container(&self) -> Value {
        let is_native = self.form == SidecarForm::Native;
        let image = self.chosen_image().unwrap_or(DEFAULT_IMAGE);
        let mut fields = self.current().as_object().cloned().unwrap_or_default();
        fields.insert("name".into(), SIDECAR.into());
        fields.insert("image".into(), image.into());
        fields.insert("args".into(), self.args().into());
        json::set(&mut fields, "restartPolicy", is_native.then(|| "Always".into()));
        let wait_for_baseline = json!({"postStart": {"exec": {"command": [BINARY, "wait"]}}});
        json::set(&mut fields, "lifecycle", self.form.holds_the_application().then_some(wait_for_baseline));
        json::list(&mut fields, "env", |env| self.set_env(env));
        self.set_port(&mut fields);
        self.resources.write_to(&mut fields);
        fields.insert("securityContext".into(), self.security_context());
        fields.insert("volumeMounts".into(), self.mounts().into());
        fields.into()
    }

    /// `None` if neither this run nor the input names an image.
    pub fn chosen_image(&self) -> Option<&str> {
        self.choices.image.as_deref().or(self.current()["image"].as_str())
    }

    /// The sidecar in the input, or null.
    fn current(&self) -> &Value {
        json::container(self.target.pod_spec(), SIDECAR).unwrap_or(&Value::Null)
    }

    /// A sidecar that does not use the API cannot read annotations, so it gets its settings as flags.
    fn args(&self) -> Vec<String> {
        let mut args = vec!["run".to_owned()];
        if self.target.policy.needs_api() {
            return args;
        }
        for name in FLAGS {
            if let Some(text) = self.target.workload.setting(name) {
                // The kubelet expands `$(NAME)`, and turns `$$` into `$`.
                args.push(format!("--{}={}", name.trim_start_matches(names::PREFIX), text.replace('$', "$$")));
            }
        }
        args
    }

    fn set_env(&self, env: &mut Vec<Value>) {
        let own_name = json!({"fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.name"}});
        json::set_named(env, "REROLL_POD", Some(json!({"name": "REROLL_POD", "valueFrom": own_name})));
        let port_is_set = env.iter().any(|variable| variable["name"] == PORT_VARIABLE);
        let mut set = |name: &str, value: Option<String>| {
            json::set_named(env, name, value.map(|value| json!({"name": name, "value": value})));
        };
        if port_is_set || self.metrics_port != METRICS_PORT {
            set(PORT_VARIABLE, Some(self.metrics_port.to_string()));
        }
        let logging = [("REROLL_LOG_FORMAT", &self.choices.log_format), ("REROLL_LOG_LEVEL", &self.choices.log_level)];
        for (name, value) in logging.into_iter().filter(|(_, value)| value.is_some()) {
            set(name, value.clone());
        }
        set(RECORD_VARIABLE, self.record.text());
    }

    fn set_port(&self, fields: &mut JsonMap) {
        let mut port = json!({"name": PORT_NAME, "containerPort": self.metrics_port, "protocol": "TCP"});
        if self.target.pod_spec()["hostNetwork"] == true {
            port["hostPort"] = self.metrics_port.into();
        }
        let port = (self.metrics_port != 0).then_some(port);
        json::list(fields, "ports", |ports| json::set_named(ports, PORT_NAME, port));
    }

    fn security_context(&self) -> Value {
        let mut context = json!({
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
            "runAsNonRoot": self.user.id != 0,
        });
        if self.user.origin == UserOrigin::Pinned {
            context["runAsUser"] = self.user.id.into();
            context["runAsGroup"] = self.user.group.into();
        }
        if !self.record.omits_seccomp {
            context["seccompProfile"] = json!({"type": "RuntimeDefault"});
        }
        context
    }

    fn mounts(&self) -> Vec<Value> {
        let read_only = |name: &str, path: &str| json!({"name": name, "mountPath": path, "readOnly": true});
        let policy = &self.target.policy;
        let mut mounts = vec![json!({"name": STATE_VOLUME, "mountPath": STATE_DIR})];
        mounts.extend(policy.needs_api().then(|| read_only(TOKEN_VOLUME, SERVICE_ACCOUNT_PATH)));
        mounts.extend(policy.volumes().into_iter().map(|name| read_only(name, &format!("{SOURCES_PATH}/{name}"))));
        mounts.extend(self.shared_mounts.iter().map(AppMount::read_only_copy));
        mounts
    }
}

const PORT_NAME: &str = "reroll-metrics";
const PORT_VARIABLE: &str = "REROLL_METRICS_PORT";

/// `asked` is the value of `--metrics-port`. Port 0 turns the metrics off.
pub fn choose_metrics_port(
    target: &InjectTarget<'_>,
    asked: Option<u16>,
    warnings: &mut Warnings,
) -> Result<u16, Error> {
    let spec = target.pod_spec();
    let taken = application_ports(spec);
    let is_free = |port: &u16| *port == 0 || !taken.contains(&u64::from(*port));
    let chosen = match asked {
        Some(port) => Some(port),
        None => port_of_existing_sidecar(target)?,
    };
    match chosen {
        Some(port) if is_free(&port) => Ok(port),
        Some(port) => Err(target.about_object(format!(
            "the application declares port {port}, so the sidecar cannot use it; choose another with --metrics-port"
        ))),
        None if spec["hostNetwork"] == true => {
            let cause = "metrics are off, because their port would be opened on the node; \
                to turn them on, choose a free port with --metrics-port";
            warnings.add(target.about_pod_spec("hostNetwork", cause));
            Ok(0)
        }
        None => {
            let port = (METRICS_PORT..=u16::MAX).find(is_free).unwrap_or(0);
            if port != METRICS_PORT {
                let cause =
                    format!("the application declares port {METRICS_PORT}, so the sidecar's metrics use {port}");
                warnings.add(target.about_object(cause));
            }
            Ok(port)
        }
    }
}

fn application_ports(spec: &Value) -> BTreeSet<u64> {
    let containers = json::all_containers(spec).filter(|container| container["name"] != SIDECAR);
    let ports = containers.flat_map(|container| items(&container["ports"]));
    ports.filter_map(|port| port["containerPort"].as_u64()).collect()
}

fn port_of_existing_sidecar(target: &InjectTarget<'_>) -> Result<Option<u16>, Error> {
    let sidecar = json::container(target.pod_spec(), SIDECAR);
    let Some(variable) = sidecar.and_then(|sidecar| json::named(&sidecar["env"], PORT_VARIABLE)) else {
        return Ok(None);
    };
    match variable["value"].as_str().map(str::parse) {
        Some(Ok(port)) => Ok(Some(port)),
        _ => Err(target.about_object(format!(
            "the sidecar's {PORT_VARIABLE} is not a port number in quotes; set one with --metrics-port"
        ))),
    }
}
