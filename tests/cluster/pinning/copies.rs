//! The copies: how many there are, and what happens when others get at them.

use super::{copies, expect_held, is_pinned, name_of, pinned};
use crate::{
    controller::uids,
    harness::{App, Controller, Spec, api, config_map, ensure, json, programs, until},
};

#[track_caller]
fn expect_copies(app: &App, values: &[&str]) {
    until(&format!("the copies hold {values:?}"), || {
        let mut held: Vec<_> = copies(app, "configmap").iter().map(|it| it["data"]["a"].to_string()).collect();
        held.sort();
        ensure(held.iter().map(|value| value.trim_matches('"')).eq(values.iter().copied()), format!("{held:?}"))
    });
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_copy_is_bare_and_goes_with_its_revision() {
    let mut source = config_map("config", &json!({"a": "1"}));
    source["metadata"]["labels"] = json!({"app.kubernetes.io/instance": "shop"});
    source["metadata"]["annotations"] = json!({"argocd.argoproj.io/tracking-id": "shop"});
    let spec = pinned(Spec::new()).source(source).workload(json!({"revisionHistoryLimit": 1}));
    // The pattern would match each copy too.
    let app = spec.annotate("configmap.reloader.stakater.com/reload", ".*config").deploy();
    assert!(!json!(copies(&app, "configmap")).to_string().contains("shop"));
    for (rollouts, value) in [(1, "2"), (2, "3")] {
        app.set("a", value);
        app.expect_rollouts(rollouts);
    }
    expect_copies(&app, &["2", "3"]);
    app.delete("deployment/app");
    expect_copies(&app, &[]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_deleted_copy_is_restored_and_the_pods_of_an_altered_one_are_replaced() {
    let app = pinned(Spec::new()).annotate("reroll/suspend", "true").deploy();
    let (copy, pods) = (format!("configmap/{}", name_of(&copies(&app, "configmap")[0])), uids(&app));
    let started = app.pod().started_at("app").unwrap();
    until("the start is long past", || ensure(jiff::Timestamp::now().as_second() > started + 11, "it is not"));
    app.patch(&copy, &json!({"data": {"a": "altered"}}));
    app.expect_event("PinFailed", &["has restored it"]);
    expect_copies(&app, &["1"]);

    app.set("a", "2");
    app.delete(&copy);
    expect_copies(&app, &["1"]);
    expect_held(&app, "1", "suspended");
    assert_eq!(uids(&app), pods);

    // The pod still runs the old value, although its copy now agrees with the source.
    app.patch(&copy, &json!({"data": {"a": "2"}}));
    app.expect_event("PinFailed", &["cannot restore"]);
    app.annotate("reroll/suspend", None);
    app.expect_running("2");
    app.expect_rollouts(1);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_quota_or_a_stranger_with_a_copys_name_means_no_pin_and_an_event() {
    let app = pinned(Spec::new()).prepare();
    app.apply_all(&app.sources);
    let hard = json!({"hard": {"configmaps": "2"}});
    app.apply(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": hard}));
    until("the quota counts", || {
        ensure(app.get("resourcequota/few")["status"]["used"]["configmaps"] == "2", "not yet")
    });
    app.install();
    assert!(!is_pinned(&app.settle()[0]));
    app.expect_event("PinFailed", &["configmap/config is not pinned", "exceeded quota"]);
    app.delete("resourcequota/few");
    app.set("a", "2");
    app.expect_running("2");

    let name = name_of(copies(&app, "configmap").iter().find(|copy| copy["data"]["a"] == "2").unwrap());
    app.scale(0);
    until("it has no pod", || ensure(app.get("pod")["items"] == json!([]), "it has"));
    app.delete(&format!("configmap/{name}"));
    app.apply(&config_map(&name, &json!({"a": "forged"})));
    app.scale(1);
    app.expect_running("2");
    app.expect_event("PinFailed", &["reroll did not write", &name]);
    assert_eq!(app.get(&format!("configmap/{name}"))["data"]["a"], "forged");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_dry_run_creates_nothing_and_a_pod_cannot_have_another_source_copied() {
    let app = pinned(Spec::new()).auto().replicas(0).source(config_map("private", &json!({"a": "1"}))).deploy();
    let replica_set =
        until("there is a revision", || app.get("replicaset")["items"].get(0).cloned().ok_or(String::new()));
    let mut pod = replica_set["spec"]["template"].clone();
    let Some(uid) = replica_set["metadata"]["uid"].as_str() else { panic!("{replica_set}") };
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name_of(&replica_set), "uid": uid, "controller": true});
    (pod["metadata"]["name"], pod["metadata"]["ownerReferences"]) = ("forged".into(), json!([owner]));
    let tried = api::post(&format!("{}?dryRun=All", app.path("pod")), &pod);
    assert_eq!((&tried["metadata"]["annotations"]["reroll/pins"], copies(&app, "configmap")), (&json!("{}"), vec![]));
    pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"] = "private".into();
    assert_eq!(api::post(&app.path("pod"), &pod)["metadata"]["annotations"]["reroll/pins"], "{}");
    assert!(copies(&app, "configmap").iter().all(|copy| !name_of(copy).ends_with("private")));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_policy_lets_the_controller_write_only_its_copies() {
    let app = pinned(Spec::new()).replicas(0).deploy();
    let user = format!("--as=system:serviceaccount:{}:reroll", Controller::pinning().home);
    let refusal = |verb: &str, object: &serde_json::Value| {
        let mut kubectl = app.kubectl_command(&[verb, &user, "--dry-run=server", "-f", "-"]);
        String::from_utf8(programs::run(&mut kubectl, &object.to_string()).stderr).unwrap()
    };
    let name = "reroll-pin-0123456789ab-config";
    until("the policy applies", || {
        ensure(refusal("replace", &config_map("config", &json!({}))).contains("only reroll's own copies"), "not yet")
    });
    assert!(refusal("create", &config_map("new", &json!({}))).contains("only reroll's own copies"));
    assert_eq!(refusal("create", &config_map(name, &json!({}))), "");
    let token = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token",
        "metadata": {"name": name, "annotations": {"kubernetes.io/service-account.name": "app"}},
    });
    assert!(refusal("create", &token).contains("of the type Opaque"));

    let webhook = format!("mutatingwebhookconfiguration/{}.reroll-controller", Controller::pinning().home);
    let is_refused = |field: &str, value: serde_json::Value| {
        let patch = json!([{"op": "add", "path": format!("/webhooks/0/{field}"), "value": value}]).to_string();
        let mut kubectl =
            app.kubectl_command(&["patch", &webhook, &user, "--dry-run=server", "--type=json", "-p", &patch]);
        let output = programs::run(&mut kubectl, "");
        assert!(
            output.status.success() || String::from_utf8_lossy(&output.stderr).contains("only the webhook's caBundle")
        );
        !output.status.success()
    };
    assert!(!is_refused("clientConfig/caBundle", json!("AAAA")));
    assert!(
        is_refused("clientConfig/service/name", json!("other")) && is_refused("rules/0/resources", json!(["secrets"]))
    );
    assert!(is_refused("failurePolicy", json!("Fail")));
}
