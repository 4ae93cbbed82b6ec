//! In-place actions, and paths as sources.

use super::*;

const HTTP: [(&str, &str); 2] = [("reroll/action", "http"), ("reroll/url", "http://localhost:9090/-/reload")];

fn over_http(watch: &str) -> Value {
    deployment(&[HTTP[0], HTTP[1], ("reroll/watch", watch)])
}

fn signalled(pod: &Value) -> Value {
    with_pod(deployment(&[("reroll/watch", "files"), ("reroll/action", "signal"), ("reroll/process", "nginx")]), pod)
}

#[test]
fn an_in_place_action_gets_patch_only_for_keys_that_it_cannot_reload() {
    assert!(!inject(&over_http("files"), &[]).may_roll());
    assert!(inject(&over_http("files, secret/creds"), &[]).may_roll());
}

#[test]
fn files_that_the_sidecar_cannot_read_need_patch() {
    let volumes = json!({"volumes": [{"name": "files", "configMap": {"name": "files", "defaultMode": 0o400}}]});
    let private = with_pod(over_http("files"), &volumes);
    assert!(inject(&private, &[]).may_roll());
    assert!(!inject(&with_pod(private, &json!({"securityContext": {"fsGroup": 5}})), &[]).may_roll());
}

#[test]
fn a_signal_takes_a_shared_process_namespace_and_the_applications_user() {
    let injected = inject(&signalled(&json!({"securityContext": {"runAsUser": 101}})), &[]);
    assert_eq!(injected.pod()["shareProcessNamespace"], true);
    assert_eq!(injected.sidecar()["securityContext"]["runAsUser"], 101);
}

#[test]
fn remove_restores_the_process_namespace_as_it_was() {
    for mut pod in [json!({}), json!({"shareProcessNamespace": false}), json!({"shareProcessNamespace": true})] {
        pod["securityContext"] = json!({"runAsUser": 101});
        assert_eq!(inject(&signalled(&pod), &[]).again(&[]).again(&["--remove"]).objects(), [signalled(&pod)]);
    }
}

#[test]
fn a_signal_to_an_unknown_user_is_refused_with_what_is_missing() {
    assert_says(
        &refusal(&signalled(&json!({})), &[]),
        "set securityContext.runAsUser on the pod or on the container app",
    );
}

#[test]
fn a_signal_to_root_gives_a_root_sidecar_and_a_warning() {
    let injected = inject(&signalled(&json!({"securityContext": {"runAsUser": 0}})), &[]);
    assert_eq!(injected.sidecar()["securityContext"]["runAsNonRoot"], false);
    assert_says(&injected.warnings, "runs as root");
}

#[test]
fn the_user_is_that_of_the_container_named_like_the_process() {
    let container = |name: &str, user: u32| json!({"name": name, "securityContext": {"runAsUser": user}});
    let beside_a_proxy = |name| signalled(&json!({"containers": [container("proxy", 1), container(name, 2)]}));
    assert_eq!(inject(&beside_a_proxy("nginx"), &[]).sidecar()["securityContext"]["runAsUser"], 2);
    assert_says(&refusal(&beside_a_proxy("web"), &[]), "proxy, web differ in runAsUser");
}

#[test]
fn only_paths_and_an_in_place_action_need_no_rights_and_no_token() {
    let injected = inject(&over_http("/etc/app/$(HOME)"), &[]);
    assert_eq!(injected.titles(), ["Deployment/app"]);
    assert_eq!(names(&injected.pod()["volumes"]), ["files", "reroll-state"]);
    let sidecar = injected.sidecar();
    let args = ["run", "--watch=/etc/app/$$(HOME)", "--action=http", "--url=http://localhost:9090/-/reload"];
    assert_eq!(sidecar["args"], json!(args));
    assert_eq!(sidecar["volumeMounts"][1], json!({"name": "files", "mountPath": "/etc/app", "readOnly": true}));
}

#[test]
fn a_path_that_the_sidecar_could_not_see_is_refused() {
    assert_says(&refusal(&over_http("/etc/application"), &[]), "no volume holds /etc/application");
    let mut frozen = over_http("/etc/app");
    frozen["spec"]["template"]["spec"]["containers"][0]["volumeMounts"][0]["subPath"] = "key".into();
    assert_says(&refusal(&frozen, &[]), "a subPath mount never changes");
}

#[test]
fn bad_settings_are_refused_all_at_once() {
    let wrong = [("reroll/wacth", "files"), HTTP[0], ("reroll/url", "http://example.com/"), ("reroll/signal", "KILL")];
    let errors = refusal(&deployment(&wrong), &[]);
    assert_says(&errors, "<stdin>:6: deployment/app: reroll/wacth");
    assert_says(&errors, "not this pod's loopback");
    assert_says(&errors, "\"KILL\" is not a signal");
}
