//! Puts the sidecar and its volumes into a pod spec, and removes them again.

use serde_json::{Value, json};

use super::{
    account, autoscaler,
    form::SidecarForm,
    layout::{STATE_VOLUME, TOKEN_VOLUME},
    mesh,
    record::{InjectionRecord, Sharing},
    sidecar::SidecarContainer,
    signals,
    target::InjectTarget,
};
use crate::{
    commands::{
        json::{self, JsonMap},
        workload::WorkloadManifest,
    },
    manifest::Error,
    model::objects::{LAST_APPLIED, pod::SIDECAR},
    policy::annotations::{CHECKSUM, PROFILE, WRITTEN},
};

const SHARE_PROCESSES: &str = "shareProcessNamespace";

/// Returns what `inject` has done to the pod's `shareProcessNamespace`, in this run or an earlier one.
pub fn add(value: &mut Value, mut sidecar: SidecarContainer<'_>) -> Sharing {
    let target = sidecar.target;
    let sends_signals = !signals::signalled(target).is_empty();
    sidecar.record.default_container =
        mesh::keep_default_container(value, target, sidecar.form, sidecar.record.default_container);
    json::map_at(value, &[target.workload.template_path, &["spec"]].concat(), |spec| {
        sidecar.record.sharing = share_processes(spec, sends_signals, sidecar.record.sharing);
        place(spec, &sidecar);
        json::list(spec, "volumes", |volumes| {
            json::set_named(volumes, STATE_VOLUME, Some(json!({"name": STATE_VOLUME, "emptyDir": {}})));
            json::set_named(volumes, TOKEN_VOLUME, target.policy.needs_api().then(token_volume));
        });
    });
    autoscaler::allow_eviction(value, &target.workload);
    // `kubectl apply` keeps what a manifest never had. But if it applied the stamp from this output, it would remove it
    // with the workload's own manifest later, and so restart the pods.
    if target.workload.annotations.get(LAST_APPLIED).is_some_and(|manifest| !manifest.contains(CHECKSUM)) {
        remove_the_stamp(value, &target.workload);
    }
    sidecar.record.sharing
}

pub fn remove(value: &mut Value, workload: &WorkloadManifest<'_>, mut record: InjectionRecord) {
    if workload.spec.sidecar().is_none() {
        return;
    }
    json::map_at(value, &[workload.template_path, &["spec"]].concat(), |spec| {
        take_out(spec, "initContainers");
        take_out(spec, "containers");
        share_processes(spec, false, record.sharing);
        json::list(spec, "volumes", |volumes| {
            volumes.retain(|volume| volume["name"] != STATE_VOLUME && volume["name"] != TOKEN_VOLUME);
        });
    });
    account::restore(value, workload, &mut record);
    autoscaler::undo(value, workload);
    if record.default_container {
        mesh::set_default_container(value, workload, None);
    }
    remove_the_stamp(value, workload);
    if record.profile {
        remove_annotations(value, &[], &[PROFILE]);
    }
}

/// A live object has what the sidecar wrote.
fn remove_the_stamp(value: &mut Value, workload: &WorkloadManifest<'_>) {
    if WRITTEN.iter().any(|name| workload.template_annotations.contains_key(*name)) {
        remove_annotations(value, workload.template_path, &WRITTEN);
    }
}

fn remove_annotations(value: &mut Value, holder: &[&str], names: &[&str]) {
    for name in names {
        json::set_annotation(value, holder, name, None);
    }
}

pub fn check_can_run_sidecar(target: &InjectTarget<'_>, form: SidecarForm) -> Result<(), Error> {
    let (spec, workload) = (target.pod_spec(), &target.workload);
    let finishes = ["Job", "CronJob"].contains(&workload.object.kind)
        || matches!(spec["restartPolicy"].as_str(), Some("Never" | "OnFailure"));
    if form.is_ordinary_container() && finishes {
        let cause = "as an ordinary container, the sidecar would keep its pods from finishing; use --sidecar native";
        return Err(target.about_object(cause));
    }
    if spec["os"]["name"] == "windows" || spec["nodeSelector"]["kubernetes.io/os"] == "windows" {
        return Err(target.about_object("the sidecar runs only on Linux; remove the annotations from this workload"));
    }
    if spec["hostPID"] == true
        && let Some(signalled) = signals::signalled(target).first()
    {
        let cause = "with hostPID a signal could reach any process on the node; use http or rollout";
        return Err(target.about_setting(signalled.annotation, cause));
    }
    let containers = workload.spec.all_containers().filter(|container| container.name != SIDECAR);
    for mount in containers.flat_map(|container| &container.volume_mounts) {
        if [STATE_VOLUME, TOKEN_VOLUME].contains(&mount.name.as_str()) {
            let cause = format!("the sidecar needs the volume name {}; rename your volume", mount.name);
            return Err(target.about_pod_spec("volumes", cause));
        }
    }
    Ok(())
}

/// A native sidecar goes first, to take its baseline before anything reads the config.
/// A plain one goes last, so that `kubectl logs` and `exec` still default to the application.
fn place(spec: &mut JsonMap, sidecar: &SidecarContainer<'_>) {
    let container = sidecar.container();
    match sidecar.form {
        SidecarForm::Native => {
            take_out(spec, "containers");
            move_to(spec, "initContainers", 0, container);
        }
        SidecarForm::Plain => {
            take_out(spec, "initContainers");
            if SidecarForm::current(sidecar.target) == SidecarForm::Mesh {
                take_out(spec, "containers");
            }
            json::list(spec, "containers", |containers| json::set_named(containers, SIDECAR, Some(container)));
        }
        SidecarForm::Mesh => {
            take_out(spec, "initContainers");
            move_to(spec, "containers", mesh::position(sidecar.target), container);
        }
    }
}

fn move_to(spec: &mut JsonMap, list: &str, position: usize, sidecar: Value) {
    json::list(spec, list, |containers| {
        containers.retain(|container| container["name"] != SIDECAR);
        containers.insert(position.min(containers.len()), sidecar);
    });
}

fn take_out(spec: &mut JsonMap, list: &str) {
    json::list(spec, list, |containers| containers.retain(|container| container["name"] != SIDECAR));
}

/// Turns `shareProcessNamespace` on, or restores what it was before `inject`. Returns what to record for the next run.
fn share_processes(spec: &mut JsonMap, wanted: bool, before: Sharing) -> Sharing {
    let (setting, now) = match (wanted, before, spec.get(SHARE_PROCESSES).and_then(Value::as_bool)) {
        (true, _, Some(true)) | (false, Sharing::Untouched, _) => return before,
        (true, _, Some(false)) => (Some(true), Sharing::SwitchedOn),
        (true, _, None) => (Some(true), Sharing::Added),
        (false, Sharing::Added, _) => (None, Sharing::Untouched),
        (false, Sharing::SwitchedOn, _) => (Some(false), Sharing::Untouched),
    };
    json::set(spec, SHARE_PROCESSES, setting.map(Value::from));
    now
}

/// The sidecar always gets a token of its own: a ServiceAccount that is not in the input may switch automount off.
fn token_volume() -> Value {
    let namespace = json!({"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}});
    json!({
        "name": TOKEN_VOLUME,
        "projected": {
            "defaultMode": 0o644,
            "sources": [
                {"serviceAccountToken": {"path": "token", "expirationSeconds": 3600}},
                {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
                {"downwardAPI": {"items": [namespace]}},
            ],
        },
    })
}
