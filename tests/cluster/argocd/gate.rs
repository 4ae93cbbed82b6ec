//! The check of Argo CD's settings that comes before a restart.

use super::{ArgoCd, CONTROLLER, HEALTH, small_install};
use crate::harness::{config_map, ensure, json, until};

const ARGOCD_CM: &str = "configmap/argocd-cm";
const PARAMS_CM: &str = "configmap/argocd-cmd-params-cm";
const EXCLUSIONS: &str = "resource.exclusions";
const BROKEN: &str = "- kinds: [Event]\n- kinds: [Lease\n";
const SOUND: &str = "- kinds: [Event]\n- kinds: [Lease]\n";

#[track_caller]
fn expect_held(argo_cd: &ArgoCd) {
    until("the restart is held", || {
        let status = argo_cd.namespace.pods().first().ok_or("there is no pod")?.config_status()?;
        ensure(status["hold"] == "config_invalid", status.to_string())
    });
    assert_eq!(argo_cd.namespace.rollouts(), 0);
}

in_both_forms!(native_an_error_holds_the_restart_until_it_is_fixed);
fn native_an_error_holds_the_restart_until_it_is_fixed() {
    let argo_cd = ArgoCd::alone(CONTROLLER, EXCLUSIONS, "- kinds: [Event]");
    argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some(BROKEN));
    argo_cd.namespace.expect_one_event("ConfigInvalid", &[EXCLUSIONS, "line"]);
    expect_held(&argo_cd);
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some(SOUND)));
}

in_both_forms!(native_an_error_holds_a_restart_that_another_source_caused);
fn native_an_error_holds_a_restart_that_another_source_caused() {
    let argo_cd = ArgoCd::alone("server", "dex.config", "connectors: []");
    argo_cd.expect_restarts(&[], || argo_cd.set(ARGOCD_CM, "accounts.ci.enabled", Some("yes")));
    argo_cd.set(PARAMS_CM, "server.insecure", Some("true"));
    argo_cd.namespace.expect_event("ConfigInvalid", &["accounts.ci.enabled"]);
    expect_held(&argo_cd);
    // This error stops only the controller.
    argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some(BROKEN));
    argo_cd.expect_restarts(&["server"], || argo_cd.set(ARGOCD_CM, "accounts.ci.enabled", None));
}

in_both_forms!(native_a_fatal_parameter_holds_only_the_component_that_takes_it);
fn native_a_fatal_parameter_holds_only_the_component_that_takes_it() {
    let argo_cd = ArgoCd::inject_and_start(small_install());
    let both = json!({"data": {"controller.log.level": "verbose", "server.insecure": "true"}});
    argo_cd.namespace.patch(PARAMS_CM, &both);
    argo_cd.namespace.expect_one_event("ConfigInvalid", &["controller.log.level", "verbose"]);
    argo_cd.namespace.wait_for_rollouts(1);
    assert_eq!(argo_cd.rolled(), ["server"]);
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(PARAMS_CM, "controller.log.level", Some("debug")));
}

in_both_forms!(native_errors_in_the_policy_and_the_secret_hold_the_server_and_show_no_secret_value);
fn native_errors_in_the_policy_and_the_secret_hold_the_server_and_show_no_secret_value() {
    const VALUE: &str = "a-value-that-must-not-show";
    let argo_cd = ArgoCd::alone("server", "ui.bannercontent", "Hello");
    argo_cd.namespace.apply(&config_map("argocd-rbac-cm", &json!({})));
    argo_cd.expect_restarts(&[], || {
        argo_cd.set("configmap/argocd-rbac-cm", "policy.csv", Some("g, auditors role:readonly"));
        argo_cd.set("secret/argocd-secret", "admin.tokens", Some(VALUE));
    });
    argo_cd.set(PARAMS_CM, "server.insecure", Some("true"));
    argo_cd.namespace.expect_event("ConfigInvalid", &["policy.csv", "line 1"]);
    expect_held(&argo_cd);

    argo_cd.set("configmap/argocd-rbac-cm", "policy.csv", Some("g, auditors, role:readonly"));
    argo_cd.namespace.expect_event("ConfigInvalid", &["admin.tokens"]);
    expect_held(&argo_cd);
    let said = [argo_cd.namespace.get("event").to_string(), argo_cd.namespace.pods()[0].reroll_log().unwrap()];
    assert!(said.iter().all(|text| text.contains("admin.tokens") && !text.contains(VALUE)), "{said:?}");
    argo_cd.expect_restarts(&["server"], || argo_cd.set("secret/argocd-secret", "admin.tokens", None));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_a_role_that_does_not_grant_a_checked_source_still_restarts() {
    let argo_cd = ArgoCd::alone("server", "ui.bannercontent", "Hello");
    let mut rules = argo_cd.namespace.get("role/server-reroll")["rules"].take();
    for names in rules.as_array_mut().unwrap().iter_mut().filter_map(|rule| rule.get_mut("resourceNames")) {
        names.as_array_mut().unwrap().retain(|name| name != "argocd-rbac-cm" && name != "argocd-server-tls");
    }
    argo_cd.namespace.patch("role/server-reroll", &json!({"rules": rules}));
    argo_cd.namespace.delete(&format!("pod/{}", argo_cd.namespace.pods()[0].name()));
    argo_cd.settle();
    argo_cd.expect_restarts(&["server"], || argo_cd.set(PARAMS_CM, "server.insecure", Some("true")));
}

in_both_forms!(native_a_warning_is_reported_and_holds_nothing);
fn native_a_warning_is_reported_and_holds_nothing() {
    let argo_cd = ArgoCd::alone(CONTROLLER, HEALTH, "return {}");
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, HEALTH, Some("if then")));
    argo_cd.namespace.expect_event("ConfigSuspect", &[HEALTH]);
}

in_both_forms!(native_an_error_that_the_pod_started_with_holds_nothing);
fn native_an_error_that_the_pod_started_with_holds_nothing() {
    let argo_cd = ArgoCd::alone(CONTROLLER, EXCLUSIONS, BROKEN);
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, HEALTH, Some("return {}")));
}

in_both_forms!(native_a_comment_in_a_yaml_key_restarts_nothing);
fn native_a_comment_in_a_yaml_key_restarts_nothing() {
    let argo_cd = ArgoCd::alone(CONTROLLER, EXCLUSIONS, SOUND);
    let restyled = "# Too many of these.\n- kinds:\n  - Event\n- {kinds: [Lease]}\n";
    argo_cd.expect_restarts(&[], || argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some(restyled)));
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, EXCLUSIONS, Some("- kinds: [Event]")));
}

in_both_forms!(native_bombs_in_values_neither_stall_the_sidecar_nor_hide_an_error);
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
    assert_eq!(pod.reroll_restarts(), 0);

    argo_cd.expect_restarts(&[CONTROLLER], || {
        for key in ["resource.compareoptions", "resource.inclusions", EXCLUSIONS] {
            argo_cd.set(ARGOCD_CM, key, None);
        }
    });
}
