//! Puts the sidecar and its volumes into a pod spec, and removes them again.

use serde_json::{Value, json};

use super::{
    choices::{Form, SidecarChoices},
    edit::{self, Fields},
    layout::{STATE_VOLUME, TOKEN_VOLUME},
    messages::Warnings,
    metrics, paths,
    record::{Record, Sharing},
    sidecar::Sidecar,
    signals,
    target::Target,
    tokens::{self, TokenFile},
    user::User,
};
use crate::{
    commands::workload::WorkloadManifest,
    manifest::Error,
    model::objects::pod::SIDECAR,
    policy::annotations::{PROFILE, WRITTEN},
};

const SHARE_PROCESSES: &str = "shareProcessNamespace";

pub fn add(
    value: &mut Value,
    target: &Target<'_>,
    choices: &SidecarChoices,
    user: User,
    tokens: &[TokenFile<'_>],
    mut record: Record,
    warnings: &mut Warnings,
) -> Result<(), Error> {
    let was_plain = edit::named(&target.pod_spec()["containers"], SIDECAR).is_some();
    let form = choices.form.unwrap_or(if was_plain { Form::Plain } else { Form::Native });
    check_can_run_sidecar(target, form)?;
    let mut shared_mounts = paths::mounts(target, warnings)?;
    tokens::add_mounts(target, tokens, &mut shared_mounts)?;
    let sends_signals = !signals::signalled(target).is_empty();
    let metrics_port = metrics::port(target, choices.metrics_port, warnings)?;
    edit::map_at(value, &[target.workload.template_path, &["spec"]].concat(), |spec| {
        record.sharing = share_processes(spec, sends_signals, record.sharing);
        let sidecar = Sidecar { target, choices, form, user, record, metrics_port, shared_mounts };
        place(spec, Some((form, sidecar.container())));
        edit::list(spec, "volumes", |volumes| {
            edit::set_named(volumes, STATE_VOLUME, Some(json!({"name": STATE_VOLUME, "emptyDir": {}})));
            edit::set_named(volumes, TOKEN_VOLUME, target.policy.needs_api().then(token_volume));
        });
    });
    Ok(())
}

pub fn remove(value: &mut Value, workload: &WorkloadManifest<'_>, record: Record) {
    if workload.spec.sidecar().is_none() {
        return;
    }
    edit::map_at(value, &[workload.template_path, &["spec"]].concat(), |spec| {
        place(spec, None);
        share_processes(spec, false, record.sharing);
        edit::list(spec, "volumes", |volumes| {
            volumes.retain(|volume| volume["name"] != STATE_VOLUME && volume["name"] != TOKEN_VOLUME);
        });
    });
    // A live object also has what the sidecar wrote.
    if WRITTEN.iter().any(|name| workload.template_annotations.contains_key(*name)) {
        remove_annotations(value, workload.template_path, &WRITTEN);
    }
    if record.profile {
        remove_annotations(value, &[], &[PROFILE]);
    }
}

fn remove_annotations(value: &mut Value, holder: &[&str], names: &[&str]) {
    edit::map_at(value, &[holder, &["metadata"]].concat(), |metadata| {
        let mut annotations = metadata.get("annotations").and_then(Value::as_object).cloned().unwrap_or_default();
        annotations.retain(|name, _| !names.contains(&name.as_str()));
        edit::set(metadata, "annotations", (!annotations.is_empty()).then(|| annotations.into()));
    });
}

fn check_can_run_sidecar(target: &Target<'_>, form: Form) -> Result<(), Error> {
    let (spec, workload) = (target.pod_spec(), &target.workload);
    let finishes = ["Job", "CronJob"].contains(&workload.object.kind)
        || matches!(spec["restartPolicy"].as_str(), Some("Never" | "OnFailure"));
    if form == Form::Plain && finishes {
        return Err(target.about_object("a plain sidecar would keep its pods from finishing; use --sidecar native"));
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
fn place(spec: &mut Fields, sidecar: Option<(Form, Value)>) {
    let (native, plain) = match sidecar {
        Some((Form::Native, container)) => (Some(container), None),
        Some((Form::Plain, container)) => (None, Some(container)),
        None => (None, None),
    };
    edit::list(spec, "initContainers", |containers| {
        containers.retain(|container| container["name"] != SIDECAR);
        containers.splice(..0, native);
    });
    edit::list(spec, "containers", |containers| edit::set_named(containers, SIDECAR, plain));
}

/// Turns `shareProcessNamespace` on, or restores what it was before `inject`. Returns what to record for the next run.
fn share_processes(spec: &mut Fields, wanted: bool, before: Sharing) -> Sharing {
    let (setting, now) = match (wanted, before, spec.get(SHARE_PROCESSES).and_then(Value::as_bool)) {
        (true, _, Some(true)) | (false, Sharing::Untouched, _) => return before,
        (true, _, Some(false)) => (Some(true), Sharing::SwitchedOn),
        (true, _, None) => (Some(true), Sharing::Added),
        (false, Sharing::Added, _) => (None, Sharing::Untouched),
        (false, Sharing::SwitchedOn, _) => (Some(false), Sharing::Untouched),
    };
    edit::set(spec, SHARE_PROCESSES, setting.map(Value::from));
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
