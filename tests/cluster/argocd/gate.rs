//! The check of argocd-cm that comes before a restart.

use super::{ArgoCd, CONTROLLER, HEALTH};
use crate::harness::{ensure, until};

const ARGOCD_CM: &str = "configmap/argocd-cm";
const EXCLUSIONS: &str = "resource.exclusions";
const BROKEN: &str = "- kinds: [Event]\n- kinds: [Lease\n";
const SOUND: &str = "- kinds: [Event]\n- kinds: [Lease]\n";

#[track_caller]
fn expect_held(argo_cd: &ArgoCd) {
    until("the restart is held", || {
        let metrics = argo_cd.namespace.pods().first().ok_or("there is no pod")?.metrics()?;
        ensure(metrics.0.get(r#"reroll_held{reason="config_invalid"}"#).is_some_and(|held| *held > 0.0), "it is not")
    });
    assert_eq!(argo_cd.namespace.rollouts(), 0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_an_error_holds_the_restart_until_it_is_fixed() {
    let argo_cd = ArgoCd::alone(CONTROLLER, EXCLUSIONS, "- kinds: [Event]");
    argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some(BROKEN));
    argo_cd.namespace.expect_one_event("ConfigInvalid", &[EXCLUSIONS, "line"]);
    expect_held(&argo_cd);
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some(SOUND)));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_an_error_holds_a_restart_that_another_source_caused() {
    let argo_cd = ArgoCd::alone("server", "dex.config", "connectors: []");
    argo_cd.expect_restarts(&[], || argo_cd.set(ARGOCD_CM, "accounts.ci.enabled", Some("yes")));
    argo_cd.set("configmap/argocd-cmd-params-cm", "server.insecure", Some("true"));
    argo_cd.namespace.expect_event("ConfigInvalid", &["accounts.ci.enabled"]);
    expect_held(&argo_cd);
    // This error stops only the controller.
    argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some(BROKEN));
    argo_cd.expect_restarts(&["server"], || argo_cd.set(ARGOCD_CM, "accounts.ci.enabled", None));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_a_warning_is_reported_and_holds_nothing() {
    let argo_cd = ArgoCd::alone(CONTROLLER, HEALTH, "return {}");
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, HEALTH, Some("if then")));
    argo_cd.namespace.expect_event("ConfigSuspect", &[HEALTH]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_an_error_that_the_pod_started_with_holds_nothing() {
    let argo_cd = ArgoCd::alone(CONTROLLER, EXCLUSIONS, BROKEN);
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, HEALTH, Some("return {}")));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_a_comment_in_a_yaml_key_restarts_nothing() {
    let argo_cd = ArgoCd::alone(CONTROLLER, EXCLUSIONS, SOUND);
    let restyled = "# Too many of these.\n- kinds:\n  - Event\n- {kinds: [Lease]}\n";
    argo_cd.expect_restarts(&[], || argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some(restyled)));
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some("- kinds: [Event]")));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_bombs_in_values_neither_stall_the_sidecar_nor_hide_an_error() {
    let argo_cd = ArgoCd::alone(CONTROLLER, EXCLUSIONS, "- kinds: [Event]");
    let pod = argo_cd.namespace.pods().remove(0);
    let level = |n: u32| format!("a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 9].join(", "));
    let aliases = format!("a0: &a0 x\n{}", (1..30).map(level).collect::<Vec<_>>().concat());
    argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some(BROKEN));
    argo_cd.set(ARGOCD_CM, "resource.compareoptions", Some(&aliases));
    argo_cd.set(ARGOCD_CM, "resource.inclusions", Some(&"[".repeat(100_000)));
    argo_cd.set(ARGOCD_CM, HEALTH, Some(&format!("return {}", "(".repeat(100_000))));
    let filter = format!("jqPathExpressions: ['{}']", "(".repeat(100_000));
    argo_cd.set(ARGOCD_CM, "resource.customizations.ignoreDifferences.all", Some(&filter));
    until("the bombs are judged", || ensure(argo_cd.is_stale(&argo_cd.workloads[CONTROLLER], &pod)?, "not stale"));
    expect_held(&argo_cd);
    assert_eq!(pod.refreshed().restarts("reroll"), 0);

    argo_cd.expect_restarts(&[CONTROLLER], || {
        for key in ["resource.compareoptions", "resource.inclusions", EXCLUSIONS] {
            argo_cd.set(ARGOCD_CM, key, None);
        }
    });
}
