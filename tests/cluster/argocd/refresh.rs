//! Refreshing Applications, and waiting for their syncs. The sidecar has only the permissions that `inject` gives it.

use std::time::Duration;

use super::{ArgoCd, CONTROLLER, HEALTH, component, is_workload, small_install};
use crate::harness::{Applications, Fault, Namespace, Proxy, Value, ensure, json, text, until};

const ARGOCD_CM: &str = "configmap/argocd-cm";
const WORKLOAD: &str = "statefulset/controller";
const ROLE: &str = "role/controller-reroll";
const SCRIPT: &str = "return {status = 'Healthy'}";

/// The controller of a full install, with the Applications `widgets` and `gadgets`.
fn install(annotations: &Value) -> (ArgoCd, Applications) {
    let mut objects = small_install();
    objects.retain(|object| !is_workload(object) || component(object) == CONTROLLER);
    for object in &mut objects {
        if is_workload(object) {
            object["metadata"]["annotations"] = annotations.clone();
        } else if object["metadata"]["name"] == "argocd-secret" {
            object["stringData"]["server.secretkey"] = "key".into();
        }
    }
    let argo_cd = ArgoCd::inject_and_start(objects);
    let applications = Applications::in_namespace(&argo_cd.namespace.name);
    applications.create("widgets", &Applications::status("Widget", 1));
    applications.create("gadgets", &Applications::status("Gadget", 1));
    (argo_cd, applications)
}

fn without_restarts() -> Value {
    json!({"reroll/action": "refresh"})
}

impl ArgoCd {
    fn annotate_the_controller(&self, name: &str, value: Option<&str>) {
        self.namespace.patch(WORKLOAD, &json!({"metadata": {"annotations": {name: value}}}));
    }

    /// The pod that sent each successful patch of an Application.
    fn refreshing_pods(&self) -> Vec<String> {
        let is_refresh = |entry: &&Value| {
            entry["verb"] == "patch"
                && entry["objectRef"]["resource"] == "applications"
                && entry["responseStatus"]["code"] == 200
        };
        let sender = |entry: &Value| entry["sourceIPs"].to_string();
        self.namespace.requests().iter().filter(is_refresh).map(sender).collect()
    }

    #[track_caller]
    fn expect_hold(&self, reason: &str) {
        until(&format!("the change is held by {reason}"), || {
            let status = self.namespace.pods().first().ok_or("there is no pod")?.config_status()?;
            ensure(status["hold"] == reason, status.to_string())
        });
    }

    /// Leaves the Role as 0.1.0 wrote it.
    fn remove_the_rights_on(&self, resources: &[&str]) {
        let mut rules = self.namespace.get(ROLE)["rules"].as_array().unwrap().clone();
        rules.retain(|rule| !resources.contains(&text(&rule["resources"][0])));
        self.namespace.patch(ROLE, &json!({"rules": rules}));
    }
}

in_both_forms!(native_a_health_check_refreshes_its_applications_before_and_after_a_restart_that_waits_for_a_sync);
fn native_a_health_check_refreshes_its_applications_before_and_after_a_restart_that_waits_for_a_sync() {
    let (argo_cd, applications) = install(&json!({}));
    applications.set_syncing("gadgets", true);
    argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT));
    applications.expect_and_answer(&[("widgets", "normal")]);
    argo_cd.namespace.expect_one_event("ChangeDeferred", &[HEALTH, "/gadgets", "reroll/sync-timeout"]);
    argo_cd.expect_hold("syncing");
    assert_eq!(argo_cd.namespace.rollouts(), 0);

    argo_cd.expect_restarts(&[CONTROLLER], || applications.set_syncing("gadgets", false));
    applications.expect_and_answer(&[("widgets", "normal")]);
    argo_cd.namespace.expect_one_event("Refreshed", &[HEALTH, "1 Application:", "example.com/Widget"]);
    assert_eq!(argo_cd.refreshing_pods().len(), 2);
    assert_eq!(argo_cd.namespace.events("AccessDenied"), [Value::Null; 0]);
}

in_both_forms!(native_a_stuck_sync_does_not_block_the_restart_and_the_refresh_can_be_turned_off);
fn native_a_stuck_sync_does_not_block_the_restart_and_the_refresh_can_be_turned_off() {
    let (argo_cd, applications) = install(&json!({"reroll/refresh": "false", "reroll/sync-timeout": "5s"}));
    applications.set_syncing("widgets", true);
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT)));
    argo_cd.namespace.expect_one_event("ChangeDeferred", &["/widgets"]);
    assert!(applications.requested().is_empty());
    assert_eq!(argo_cd.namespace.events("AccessDenied"), [Value::Null; 0]);
}

in_both_forms!(native_action_refresh_restarts_only_for_keys_that_argo_cd_does_not_pick_up);
fn native_action_refresh_restarts_only_for_keys_that_argo_cd_does_not_pick_up() {
    let (argo_cd, applications) = install(&without_restarts());
    applications.patch("gadgets", &json!({"status": {"sourceType": "Kustomize"}}));
    let both = [("gadgets", "normal"), ("widgets", "normal")];
    for (key, value, expected) in [
        (HEALTH, Some(SCRIPT), &both[1..]),
        (HEALTH, None, &both[1..]),
        ("resource.exclusions", Some("- kinds: [Event]"), &both),
        ("resource.exclusions", Some("# Too many.\n- kinds: [Event]"), &[]),
        ("ui.bannercontent", Some("Hello"), &[]),
        ("kustomize.buildOptions", Some("--enable-helm"), &[("gadgets", "hard")]),
    ] {
        argo_cd.expect_restarts(&[], || argo_cd.set(ARGOCD_CM, key, value));
        applications.expect_and_answer(expected);
    }
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, "resource.customLabels", Some("team")));

    // As on a core install.
    argo_cd.expect_restarts(&[], || argo_cd.set("secret/argocd-secret", "server.secretkey", None));
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT)));
}

in_both_forms!(native_what_was_picked_up_restarts_nothing_when_the_signing_key_is_lost_or_a_key_is_ignored);
fn native_what_was_picked_up_restarts_nothing_when_the_signing_key_is_lost_or_a_key_is_ignored() {
    let (argo_cd, applications) = install(&json!({"reroll/action": "refresh", "reroll/debounce": "2s"}));
    argo_cd.expect_restarts(&[], || argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT)));
    applications.expect_and_answer(&[("widgets", "normal")]);
    argo_cd.expect_restarts(&[], || argo_cd.set("secret/argocd-secret", "server.secretkey", None));
    for ignored in [Some(format!("argocd-cm: {HEALTH}")), None] {
        argo_cd.expect_restarts(&[], || argo_cd.annotate_the_controller("reroll/ignore", ignored.as_deref()));
    }
    assert_eq!(argo_cd.refreshing_pods().len(), 1);

    // The Pod started without the check, but its cache has it.
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, HEALTH, None));
}

in_both_forms!(native_a_refresh_waits_for_suspend_and_for_a_valid_argocd_cm);
fn native_a_refresh_waits_for_suspend_and_for_a_valid_argocd_cm() {
    let (argo_cd, applications) = install(&json!({"reroll/action": "refresh", "reroll/suspend": "true"}));
    argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT));
    argo_cd.namespace.expect_one_event("ChangeDeferred", &[HEALTH, "until the suspension ends"]);
    argo_cd.set(ARGOCD_CM, "resource.exclusions", Some("["));
    argo_cd.expect_hold("config_invalid");
    argo_cd.annotate_the_controller("reroll/suspend", None);
    until("the sidecar has judged that", || argo_cd.is_stale(WORKLOAD, &argo_cd.namespace.pods()[0]));
    assert!(applications.requested().is_empty());

    // Argo CD may have met the error with any Application.
    argo_cd.expect_restarts(&[], || argo_cd.set(ARGOCD_CM, "resource.exclusions", None));
    applications.expect_and_answer(&[("gadgets", "normal"), ("widgets", "normal")]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_a_pod_that_starts_with_an_error_refreshes_nothing_until_the_edit_is_undone() {
    let (argo_cd, applications) = install(&without_restarts());
    argo_cd.set(ARGOCD_CM, "resource.compareoptions", Some("["));
    until("the ledger has the edit", || {
        let lease = argo_cd.namespace.kubectl(&["get", "leases", "-o", "json"], &[]);
        ensure(lease.contains("resource.compareoptions"), lease)
    });
    argo_cd.namespace.delete(&format!("pod/{}", argo_cd.namespace.pods()[0].name()));
    argo_cd.namespace.expect_event("ConfigSuspect", &["resource.compareoptions"]);
    argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT));
    argo_cd.namespace.expect_event("ChangeDeferred", &[HEALTH, "The refresh is held", "ConfigSuspect"]);
    assert!(argo_cd.refreshing_pods().is_empty());

    argo_cd.expect_restarts(&[], || argo_cd.set(ARGOCD_CM, "resource.compareoptions", None));
    applications.expect_and_answer(&[("gadgets", "normal"), ("widgets", "normal")]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_without_the_permissions_the_restart_happens_and_the_refresh_follows_once_they_are_there() {
    let (argo_cd, applications) = install(&json!({}));
    let role = argo_cd.namespace.get(ROLE);
    argo_cd.remove_the_rights_on(&["applications", "leases"]);
    argo_cd.expect_restarts(&[CONTROLLER], || argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT)));
    argo_cd.namespace.expect_one_event("AccessDenied", &["argoproj.io", "verbs: [list, patch]"]);
    assert!(applications.requested().is_empty());

    // Argo CD's own Role has this rule, and none for Leases.
    let mut rules = role["rules"].as_array().unwrap().clone();
    rules.retain(|rule| rule["resources"][0] != "leases");
    argo_cd.namespace.patch(ROLE, &json!({"rules": rules}));
    applications.expect_and_answer(&[("widgets", "normal")]);
    argo_cd.namespace.expect_event("AccessDenied", &["leases"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_an_edit_that_no_sidecar_saw_is_refreshed_for_by_the_next_pod() {
    let (argo_cd, applications) = install(&json!({}));
    until("the ledger is stored", || {
        let leases = argo_cd.namespace.kubectl(&["get", "leases", "-o", "name"], &[]);
        ensure(leases.contains("reroll-refresh"), leases)
    });
    argo_cd.namespace.patch(WORKLOAD, &json!({"spec": {"replicas": 0}}));
    until("the pod is gone", || ensure(argo_cd.namespace.get("pod")["items"] == json!([]), "it is not"));
    argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT));
    argo_cd.expect_restarts(&[], || drop(argo_cd.namespace.patch(WORKLOAD, &json!({"spec": {"replicas": 1}}))));
    applications.expect_and_answer(&[("widgets", "normal")]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_a_refresh_goes_on_where_it_was_after_the_sidecar_and_then_the_pod_die() {
    const COUNT: usize = 40;
    let (argo_cd, applications) = install(&without_restarts());
    for number in 2..COUNT {
        applications.create(&format!("more-{number}"), &Applications::status("Widget", 1));
    }
    let reach = |least: usize| {
        until("the refresh gets on", || ensure(argo_cd.refreshing_pods().len() >= least, "it has not"));
    };
    argo_cd.set(ARGOCD_CM, "kustomize.enable", Some("true"));
    reach(8);
    let pod = argo_cd.namespace.pods().remove(0);
    pod.crash("reroll", || ());
    reach(20);
    argo_cd.namespace.delete(&format!("pod/{}", pod.name()));

    argo_cd.namespace.expect_one_event("Refreshed", &[&format!("{COUNT} Applications"), "hard"]);
    assert_eq!(applications.requested().len(), COUNT);
    let senders = argo_cd.refreshing_pods();
    assert_ne!(senders.first(), senders.last(), "the first pod finished the refresh");
    assert!(senders.len() < COUNT + 8, "{} patches", senders.len());
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_shards_refresh_each_application_once_and_only_those_of_their_own_argo_cd() {
    let (argo_cd, applications) = install(&without_restarts());
    let team = Namespace::new();
    let elsewhere = Applications::in_namespace(&team.name);
    for (name, controller) in [("ours", argo_cd.namespace.name.as_str()), ("theirs", "another-argo-cd")] {
        elsewhere.create(name, &Applications::status("Widget", 1));
        elsewhere.patch(name, &json!({"status": {"controllerNamespace": controller}}));
    }
    applications.create("skipped", &Applications::status("Widget", 1));
    applications.patch("skipped", &json!({"metadata": {"annotations": {"argocd.argoproj.io/skip-reconcile": "true"}}}));
    grant_applications_everywhere(&argo_cd.namespace);
    argo_cd.namespace.patch(WORKLOAD, &json!({"spec": {"replicas": 3}}));
    until("all shards run", || ensure(argo_cd.namespace.get(WORKLOAD)["status"]["readyReplicas"] == 3, "they do not"));

    argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT));
    argo_cd.namespace.expect_event("Refreshed", &["2 Applications"]);
    for pod in argo_cd.namespace.pods() {
        until("the shard is done", || ensure(!argo_cd.is_stale(WORKLOAD, &pod)?, "it is stale"));
    }
    applications.expect_and_answer(&[("widgets", "normal")]);
    elsewhere.expect_and_answer(&[("ours", "normal")]);
    assert_eq!((argo_cd.refreshing_pods().len(), argo_cd.namespace.events("Refreshed").len()), (2, 1));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_a_slow_list_or_patch_does_not_make_a_second_shard_refresh_too() {
    let (proxy, (argo_cd, applications)) = (Proxy::start(), install(&without_restarts()));
    let namespace = &argo_cd.namespace;
    namespace.kubectl(&["patch", WORKLOAD, "--patch", &proxy.detour().to_string()], &[]);
    namespace.patch(WORKLOAD, &json!({"spec": {"replicas": 2}}));
    namespace.kubectl(&["rollout", "status", WORKLOAD, "--timeout", "150s"], &[]);

    // Each step takes longer than a shard waits for a silent holder of the Lease. Finding the Applications takes two
    // lists, as the one of all namespaces is refused.
    for (method, seconds) in [("GET", 6), ("PATCH", 12)] {
        let delay = Fault::Delay(Duration::from_secs(seconds));
        proxy.fail(delay, move |request| request.method == method && request.uri.contains("/applications"));
    }
    argo_cd.set(ARGOCD_CM, HEALTH, Some(SCRIPT));
    namespace.expect_one_event("Refreshed", &["1 Application"]);
    applications.expect_and_answer(&[("widgets", "normal")]);
    proxy.expect_faults(3);
    assert_eq!(argo_cd.refreshing_pods().len(), 1);
}

/// As Argo CD's own cluster role does.
fn grant_applications_everywhere(namespace: &Namespace) {
    let (api_version, metadata) = ("rbac.authorization.k8s.io/v1", json!({"name": namespace.name}));
    let rule = json!({"apiGroups": ["argoproj.io"], "resources": ["applications"], "verbs": ["*"]});
    namespace.apply(&json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": [rule]}));
    namespace.apply(&json!({
        "apiVersion": api_version,
        "kind": "ClusterRoleBinding",
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": namespace.name},
        "subjects": [{"kind": "ServiceAccount", "name": "controller", "namespace": namespace.name}],
    }));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_huge_applications_fit_in_memory_and_one_that_is_refused_does_not_stop_the_others() {
    let (argo_cd, applications) = install(&without_restarts());
    for number in 0..8 {
        applications.create(&format!("huge-{number}"), &Applications::status("Widget", 9000));
    }
    let namespace = &argo_cd.namespace;
    let api_version = "admissionregistration.k8s.io/v1";
    let rule = json!({"apiGroups": ["argoproj.io"], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["applications"], "resourceNames": ["gadgets"]});
    let selector = json!({"matchLabels": {"kubernetes.io/metadata.name": namespace.name}});
    let constraints = json!({"namespaceSelector": selector, "resourceRules": [rule]});
    let name = format!("frozen-{}", namespace.name);
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": constraints, "validations": [{"expression": "false", "message": "frozen"}]}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ] {
        namespace.apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}));
    }
    until("the policy applies", || {
        ensure(applications.try_patch("gadgets", &json!({"status": {"sourceType": "Helm"}})).is_err(), "not yet")
    });

    argo_cd.set(ARGOCD_CM, "resource.compareoptions", Some("ignoreAggregatedRoles: true"));
    namespace.expect_one_event("Refreshed", &["9 Applications"]);
    namespace.expect_one_event("RefreshFailed", &["1 Application,", "/gadgets", "frozen"]);
    assert_eq!(namespace.pods()[0].restarts("reroll"), 0);
    applications.delete_all();
}
