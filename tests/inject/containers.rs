//! Pods with several containers, and `reroll/containers`.

use super::*;

const SIGNAL_TO_NGINX: [(&str, &str); 2] = [("reroll/action", "signal"), ("reroll/process", "nginx")];
const TOKEN: &str = "web: {action: http, url: 'https://localhost:1', tokenFile: /etc/token/bearer}";

/// The containers `web` (user 1) and `worker` (user 2), which both mount the watched ConfigMap.
fn two_containers(annotations: &[(&str, &str)]) -> Value {
    let container = |name: &str, user: u32| {
        let mounts = json!([{"name": "files", "mountPath": "/etc/app"}]);
        json!({"name": name, "image": name, "securityContext": {"runAsUser": user}, "volumeMounts": mounts})
    };
    let workload = deployment(&[&[("reroll/watch", "files")], annotations].concat());
    with_pod(workload, &json!({"containers": [container("web", 1), container("worker", 2)]}))
}

fn with_actions(actions: &str) -> Value {
    two_containers(&[("reroll/containers", actions)])
}

fn container(workload: &mut Value, index: usize) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]["containers"][index]
}

/// Adds a volume, and mounts it in the container at `index`.
fn with_mount(mut workload: Value, index: usize, mut mount: Value, volume: Value) -> Value {
    mount["name"] = volume["name"].clone();
    container(&mut workload, index)["volumeMounts"].as_array_mut().unwrap().push(mount);
    workload["spec"]["template"]["spec"]["volumes"].as_array_mut().unwrap().push(volume);
    workload
}

fn secret(name: &str) -> Value {
    json!({"name": name, "secret": {"secretName": name}})
}

fn with_token(mount: Value, volume: Value) -> Value {
    with_mount(with_actions(TOKEN), 0, mount, volume)
}

fn last_mount(injected: &Injected) -> Value {
    injected.sidecar()["volumeMounts"].as_array().unwrap().last().unwrap().clone()
}

#[test]
fn a_signal_to_any_container_takes_a_shared_process_namespace_and_that_containers_user() {
    let workload = with_actions("worker: {action: signal, process: w}");
    let injected = inject(&workload, &[]);
    assert_eq!(injected.pod()["shareProcessNamespace"], true);
    assert_eq!(injected.sidecar()["securityContext"]["runAsUser"], 2);
    assert_eq!(injected.again(&["--remove"]).objects(), std::slice::from_ref(&workload));
    assert_says(&refusal(&with_pod(workload, &json!({"hostPID": true})), &[]), "reroll/containers: with hostPID");
    assert_eq!(inject(&with_actions("worker: {action: none}"), &[]).pod().get("shareProcessNamespace"), None);
}

#[test]
fn signalled_containers_must_run_as_one_user() {
    let mut workload = with_actions("web: {action: signal, process: a}\nworker: {action: signal, process: b}");
    assert_says(&refusal(&workload, &[]), "the containers web, worker differ in runAsUser");
    container(&mut workload, 1)["securityContext"]["runAsUser"] = 1.into();
    assert_eq!(inject(&workload, &[]).sidecar()["securityContext"]["runAsUser"], 1);
}

#[test]
fn the_signalled_container_is_found_by_its_image_and_the_other_needs_patch() {
    let mut workload = two_containers(&SIGNAL_TO_NGINX);
    container(&mut workload, 1)["image"] = "nginx:1".into();
    let injected = inject(&workload, &[]);
    assert_eq!(injected.sidecar()["securityContext"]["runAsUser"], 2);
    assert!(injected.may_roll());
    assert!(injected.warnings.lines().all(|line| line.contains("must be PID 1")), "{}", injected.warnings);

    workload["metadata"]["annotations"]["reroll/containers"] = "web: {action: none}".into();
    assert!(!inject(&workload, &[]).may_roll());
}

#[test]
fn a_reload_whose_container_cannot_be_told_gets_a_warning() {
    let http = [("reroll/action", "http"), ("reroll/url", "http://localhost:9090/")];
    let mut workload = two_containers(&http);
    assert_says(&inject(&workload, &[]).warnings, "does not show which of the containers web, worker");
    container(&mut workload, 0)["ports"] = json!([{"containerPort": 9090}]);
    assert_eq!(inject(&workload, &[]).warnings, "");
}

#[test]
fn unreadable_files_need_patch_only_if_their_container_is_reloaded() {
    let may_roll = |actions: &str| {
        let workload = two_containers(&[("reroll/action", "report"), ("reroll/containers", actions)]);
        let volumes = json!([{"name": "files", "configMap": {"name": "files", "defaultMode": 0o400}}]);
        inject(&with_pod(workload, &json!({"volumes": volumes})), &[]).may_roll()
    };
    assert!(may_roll("web: {action: http, url: 'http://localhost'}"));
    assert!(!may_roll("web: {action: none}"));
}

#[test]
fn a_job_is_warned_of_a_container_that_no_reload_reaches() {
    let warnings = |actions: &str| {
        let mut job = with_actions(actions);
        (job["apiVersion"], job["kind"]) = ("batch/v1".into(), "Job".into());
        job["spec"]["template"]["metadata"]["annotations"] = job["metadata"]["annotations"].take();
        inject(&job, &[]).warnings
    };
    assert_says(&warnings("web: {action: none}"), "a container that no reload reaches");
    assert_eq!(warnings("web: {action: none}\nworker: {action: http, url: 'http://localhost'}"), "");
}

#[test]
fn a_token_files_volume_is_mounted_read_only_as_its_container_has_it() {
    for mut mount in [json!({"mountPath": "/etc/token"}), json!({"mountPath": "/etc/token/bearer", "subPath": "key"})] {
        // The other container has a different volume at the same path.
        let workload = with_mount(with_token(mount.clone(), secret("mine")), 1, mount.clone(), secret("theirs"));
        let injected = inject(&workload, &[]);
        (mount["name"], mount["readOnly"]) = ("mine".into(), true.into());
        assert_eq!((last_mount(&injected), injected.warnings.as_str()), (mount, ""));
        assert_eq!(injected.again(&[]).text, injected.text);
        assert_eq!(injected.again(&["--remove"]).objects(), [workload]);
    }
}

#[test]
fn two_tokens_can_share_a_path_only_if_they_share_the_volume() {
    let mount = json!({"name": "mine", "mountPath": "/etc/token"});
    let both = with_actions(&format!("{TOKEN}\n{}", TOKEN.replace("web", "worker")));
    let mut workload = with_mount(both, 0, mount.clone(), secret("mine"));
    for path in ["/etc/token", "/etc/token/bearer"] {
        let clashing = with_mount(workload.clone(), 1, json!({"mountPath": path, "subPath": "s"}), secret("theirs"));
        assert_says(&refusal(&clashing, &[]), &format!("both the volume theirs at {path} and web's volume mine"));
    }
    container(&mut workload, 1)["volumeMounts"].as_array_mut().unwrap().push(mount);
    assert_eq!(
        names(&inject(&workload, &[]).sidecar()["volumeMounts"]),
        ["reroll-state", "reroll-token", "files", "mine"]
    );
}

#[test]
fn a_token_that_the_sidecar_could_not_get_is_refused_with_the_cause() {
    assert_says(&refusal(&with_actions(TOKEN), &[]), "web: tokenFile /etc/token/bearer: no volume of that container");
    let claim = json!({"name": "v", "persistentVolumeClaim": {"claimName": "v"}});
    for (mount, volume, cause) in [
        (json!({"mountPath": "/etc/token/bearer"}), secret("v"), "name the file inside it"),
        (json!({"mountPath": "/etc/token", "subPathExpr": "$(A)"}), secret("v"), "subPathExpr"),
        (json!({"mountPath": "/etc/token", "subPath": "a"}), json!({"name": "v", "emptyDir": {}}), "as a folder"),
        (json!({"mountPath": "/etc/token/bearer", "subPath": "a"}), claim, "as a folder"),
    ] {
        assert_says(&refusal(&with_token(mount, volume), &[]), cause);
    }
}

#[test]
fn only_the_token_files_own_mode_counts() {
    let with_modes = |default: u32, token: Option<u32>| {
        let items =
            json!([{"key": "a", "path": "bearer", "mode": token}, {"key": "b", "path": "other", "mode": 0o400}]);
        let volume = json!({"name": "v", "secret": {"secretName": "v", "defaultMode": default, "items": items}});
        with_token(json!({"mountPath": "/etc/token"}), volume)
    };
    assert_says(&refusal(&with_modes(0o440, None), &[]), "its mode 0440 keeps out the sidecar");
    assert_says(&refusal(&with_modes(0o644, Some(0o400)), &[]), "set securityContext.fsGroup");
    let with_group = with_pod(with_modes(0o400, None), &json!({"securityContext": {"fsGroup": 5}}));
    for readable in [with_modes(0o644, None), with_modes(0o400, Some(0o444)), with_group] {
        assert_eq!(last_mount(&inject(&readable, &[]))["name"], "v");
    }
}

#[test]
fn a_token_that_a_program_writes_is_read_as_its_containers_user_or_gets_a_warning() {
    let mut workload = with_token(json!({"mountPath": "/etc/token"}), json!({"name": "v", "emptyDir": {}}));
    let injected = inject(&workload, &[]);
    assert_eq!((&injected.sidecar()["securityContext"]["runAsUser"], injected.warnings.as_str()), (&json!(1), ""));
    container(&mut workload, 0)["securityContext"].take();
    assert_says(&inject(&workload, &[]).warnings, "runs as user 65532; make sure that this user can read the file");
}

#[test]
fn the_service_accounts_token_needs_no_further_mount() {
    let actions = TOKEN.replace("/etc/token/bearer", "/var/run/secrets/kubernetes.io/serviceaccount/token");
    let workload = with_mount(with_actions(&actions), 0, json!({"mountPath": "/var/run"}), json!({"name": "run"}));
    assert_eq!(names(&inject(&workload, &[]).sidecar()["volumeMounts"]), ["reroll-state", "reroll-token", "files"]);
}
