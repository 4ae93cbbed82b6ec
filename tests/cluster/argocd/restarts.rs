//! Which edit restarts which component.

use super::{ArgoCd, CHART, CONTROLLER, HEALTH, UPSTREAM};

const ARGOCD_CM: &str = "configmap/argocd-cm";

fn each_edit_restarts_only_who_needs_it(file: &str) {
    let argo_cd = ArgoCd::install(file, |_| ());
    assert_eq!(argo_cd.workloads.len(), 6);
    assert_eq!(argo_cd.rolled(), [""; 0], "the first install");

    for script in [Some("return {status = 'Healthy'}"), Some("return {status = 'Degraded'}"), None] {
        argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, HEALTH, script));
    }
    argo_cd
        .expect_restarts(&[CONTROLLER, "repo-server"], || argo_cd.set(ARGOCD_CM, "timeout.reconciliation", Some("7m")));
    argo_cd.expect_restarts(&["server"], || {
        argo_cd.set("configmap/argocd-cmd-params-cm", "server.insecure", Some("true"));
    });
    argo_cd.expect_restarts(&[], || {
        argo_cd.set("configmap/argocd-ssh-known-hosts-cm", "ssh_known_hosts", Some("git.example ssh-ed25519 AAAA"));
        argo_cd.set(ARGOCD_CM, "accounts.alice", Some("login"));
        argo_cd.set("secret/argocd-secret", "admin.password", Some("new"));
        argo_cd.set(ARGOCD_CM, "resource.customizations.actions.example.com_Widget", Some("discovery.lua: return {}"));
    });
    for reason in
        ["AccessDenied", "AnnotationInvalid", "ConfigInvalid", "ConfigSuspect", "RolloutFailed", "SourceMissing"]
    {
        assert!(argo_cd.namespace.events(reason).is_empty(), "{reason}");
    }
}

in_both_forms!(shared_native_edits_to_the_manifests_restart_only_who_needs_it);
fn shared_native_edits_to_the_manifests_restart_only_who_needs_it() {
    each_edit_restarts_only_who_needs_it(UPSTREAM);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn shared_native_edits_to_the_chart_restart_only_who_needs_it() {
    each_edit_restarts_only_who_needs_it(CHART);
}
