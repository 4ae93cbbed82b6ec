//! A webhook mounts a folder of secrets as Vault's injector does, and assigns the pod's user as OpenShift does.

use std::{fs, os::unix::fs::MetadataExt};

use crate::harness::{App, Folder, Pod, Spec, Value, Webhook, json, until};

const ASSIGNED_USER: u32 = 1_000_680_000;

fn guaranteed() -> Value {
    json!({"requests": {"cpu": "50m", "memory": "32Mi"}, "limits": {"cpu": "50m", "memory": "32Mi"}})
}

/// The agent is an init container that comes after the sidecar. It writes a file that only the pod's user can read.
fn additions(vault: &Folder) -> Value {
    let mount = json!({"name": "secrets", "mountPath": "/vault/secrets"});
    let agent = json!({
        "name": "agent",
        "image": "busybox:test",
        "command": ["sh", "-c", "umask 077; cat /server/a >/vault/secrets/a"],
        "resources": guaranteed(),
        "volumeMounts": [mount, {"name": "server", "mountPath": "/server"}],
    });
    json!([
        {"op": "add", "path": "/spec/securityContext", "value": {"runAsUser": ASSIGNED_USER, "fsGroup": ASSIGNED_USER}},
        {"op": "add", "path": "/spec/volumes/-", "value": {"name": "secrets", "emptyDir": {"medium": "Memory"}}},
        {"op": "add", "path": "/spec/volumes/-", "value": vault.volume("server")},
        {"op": "add", "path": "/spec/containers/0/volumeMounts/-", "value": mount},
        {"op": "add", "path": "/spec/initContainers/0/volumeMounts/-", "value": mount},
        {"op": "add", "path": "/spec/initContainers/-", "value": agent},
    ])
}

/// Starts a pod with the secret "1", and then changes that to "2".
fn rotate_in(spec: Spec, check: impl FnOnce(&App, &Pod)) {
    let vault = Folder::new();
    vault.write("a", "1");
    let app = spec
        .container(json!({"env": [{"name": "FILE", "value": "/vault/secrets/a"}], "resources": guaranteed()}))
        .annotate("reroll/watch", "/vault/secrets")
        .inject_flag("--webhook-mounts")
        .prepare();
    assert!(!app.workload.to_string().contains("runAsUser"), "OpenShift would refuse {}", app.workload);
    let _webhook = Webhook::patching(&app, "CREATE", "pods", additions(&vault));
    app.install();
    app.expect_running("1");
    let pod = app.pod();
    until("the sidecar is up", || pod.metrics());
    assert_eq!(pod.0["status"]["qosClass"], "Guaranteed");
    assert_eq!(fs::metadata(format!("/proc/{}", pod.pid("reroll").as_raw_nonzero())).unwrap().uid(), ASSIGNED_USER);

    vault.write("a", "2");
    app.kubectl(&["exec", pod.name(), "-c", "app", "--", "sh", "-c", "printf 2 >/vault/secrets/a"], &[]);
    app.expect_running("2");
    check(&app, &pod);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_native_sidecar_signals_as_the_assigned_user() {
    let spec = Spec::shaped("deployment_native").annotate("reroll/action", "signal").annotate("reroll/process", "ash");
    rotate_in(spec.inject_flag("--run-as-user=assigned"), |app, first| {
        assert_eq!(app.pod().uid(), first.uid());
        let first_process = app.kubectl(&["exec", first.name(), "-c", "app", "--", "cat", "/proc/1/cmdline"], &[]);
        assert!(!first_process.starts_with("ash"), "the application is PID 1, though inject warns that it is not");
    });
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_native_sidecar_rolls_once_for_a_new_secret_and_not_for_the_agents_first_write() {
    rotate_in(Spec::shaped("deployment_native"), |app, _| app.expect_no_rollout_for_a_while(1));
}
