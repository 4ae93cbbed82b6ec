//! The action `signal` without the pod settings that it needs.

use serde_json::{Value, json};

use crate::injected::{Injected, NO_FINDINGS};

const NOT_SHARED: &str = "error: a signal needs shareProcessNamespace: true, and the pod does not have it";
const OTHER_USER: &str = "the sidecar runs as another user than the container app";

fn signalled() -> Injected {
    Injected::annotated(&json!({"reroll/auto": "true", "reroll/action": "signal", "reroll/process": "app"}))
}

/// With these `securityContext`s for the sidecar and the application.
fn findings_with(sidecar: Value, application: Value) -> Vec<String> {
    let mut install = signalled();
    install.pod()["initContainers"][0]["securityContext"] = sidecar;
    install.pod()["containers"][0]["securityContext"] = application;
    install.findings()
}

#[test]
fn a_signal_chosen_after_inject_is_an_error() {
    let rolled = Injected::annotated(&json!({"reroll/auto": "true"}));
    let no_turns = "note: the Role app-reroll does not let the service account app create, get, list, watch, patch \
        leases/reroll-deployment-app";
    let expected = [no_turns, NOT_SHARED];
    assert_eq!(rolled.clone().with("reroll/action", "signal").with("reroll/process", "app").findings(), expected);
    assert_eq!(rolled.with("reroll/containers", "app: {action: signal, process: app}").findings(), expected);
}

#[test]
fn the_processes_of_the_host_are_shared_too() {
    let mut install = signalled();
    install.pod()["shareProcessNamespace"] = false.into();
    assert_eq!(install.findings(), [NOT_SHARED]);
    install.pod()["hostPID"] = true.into();
    assert_eq!(install.findings(), NO_FINDINGS);
}

#[test]
fn another_user_is_an_error_only_where_the_signal_is_sure_to_fail() {
    let user = |id: u32| json!({"runAsUser": id});
    let (error, warning) = ([format!("error: {OTHER_USER}")], [format!("warning: {OTHER_USER}")]);
    assert_eq!(findings_with(user(1000), user(1001)), error);
    assert_eq!(findings_with(json!({"runAsUser": 0, "capabilities": {"drop": ["ALL"]}}), user(1001)), error);
    assert_eq!(findings_with(json!({}), user(1001)), warning);
    assert_eq!(findings_with(user(65532), user(0)), warning);
    assert_eq!(findings_with(user(0), user(1001)), NO_FINDINGS);
    assert_eq!(findings_with(user(101), json!({})), NO_FINDINGS);
}
