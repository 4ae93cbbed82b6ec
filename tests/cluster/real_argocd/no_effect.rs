//! Settings that `reroll check` says do nothing really do nothing, and they work once they are fixed as it says.

use crate::harness::{
    Value, ensure, json,
    real_argocd::{ARGOCD_CM, CONTROLLER, Install, PARAMS_CM, RealArgoCd, SERVER},
    text, until,
};

const MANAGERS: &str = "resource.customizations.ignoreDifferences";

/// What the server tells the UI of its settings.
fn served_settings(argo_cd: &RealArgoCd) -> Result<Value, String> {
    serde_json::from_str(&argo_cd.pod(SERVER).http_get(8080, "/api/v1/settings")?).map_err(|error| error.to_string())
}

#[track_caller]
fn expect_served(argo_cd: &RealArgoCd, pointer: &str, expected: &Value) {
    until(&format!("the server has {expected} at {pointer}"), || {
        let found = served_settings(argo_cd)?.pointer(pointer).cloned().unwrap_or_default();
        ensure(found == *expected, found.to_string())
    });
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_a_wrong_type_a_wrong_place_and_a_missing_label_do_nothing() {
    let argo_cd = Install::full()
        .without_reroll()
        .set(PARAMS_CM, "server.insecure", "true")
        .set(PARAMS_CM, "statusbadge.enabled", "true")
        .set(ARGOCD_CM, "exec.enabled", "True")
        .set(ARGOCD_CM, "timeout.reconciliation", "45sec")
        .set(ARGOCD_CM, "timeout.hard.reconciliation", "2d")
        .start();
    let log = argo_cd.pod(CONTROLLER).logs("argocd-application-controller").unwrap();
    assert!(log.contains("appResyncPeriod=2m0s, appHardResyncPeriod=48h0m0s"), "{log}");
    let served = served_settings(&argo_cd).unwrap();
    assert!(served["execEnabled"] != true && served["statusBadgeEnabled"] != true, "{served}");

    argo_cd.set(ARGOCD_CM, "exec.enabled", Some("true"));
    argo_cd.set(ARGOCD_CM, "statusbadge.enabled", Some("true"));
    expect_served(&argo_cd, "/execEnabled", &json!(true));
    expect_served(&argo_cd, "/statusBadgeEnabled", &json!(true));

    argo_cd
        .apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "sso"}, "stringData": {"id": "cd"}}));
    let oidc = "{name: Staff, issuer: 'http://127.0.0.1:1', clientID: '$sso:id'}";
    argo_cd.patch(ARGOCD_CM, &json!({"data": {"url": "http://127.0.0.1:8080", "oidc.config": oidc}}));
    expect_served(&argo_cd, "/oidcConfig/clientID", &json!("$sso:id"));
    argo_cd.patch("secret/sso", &json!({"metadata": {"labels": {"app.kubernetes.io/part-of": "argocd"}}}));
    expect_served(&argo_cd, "/oidcConfig/clientID", &json!("cd"));
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_field_managers_of_a_core_kind_count_only_after_an_underscore() {
    let argo_cd = Install::core().without_reroll().start();
    let note = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "note"}, "data": {"a": "git"}});
    argo_cd.repository.commit_objects("note", &[note]);
    let application = argo_cd.application("note", json!({}));
    application.expect_synced();

    let edited = argo_cd.patch("configmap/note", &json!({"data": {"a": "by hand"}}));
    let mut entries = edited["metadata"]["managedFields"].as_array().unwrap().iter();
    let manager = text(&entries.find(|entry| entry["fieldsV1"]["f:data"].get("f:a").is_some()).unwrap()["manager"]);
    let ignored = json!({"managedFieldsManagers": [manager]}).to_string();
    let expect_status = |status: &str| {
        until(&format!("the Application is {status}"), || {
            application.refresh();
            let is_refreshed = |live: &Value| live["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null();
            ensure(application.expect("it is refreshed", is_refreshed)["status"]["sync"]["status"] == status, "not yet")
        });
    };
    argo_cd.set(ARGOCD_CM, &format!("{MANAGERS}._ConfigMap"), Some(&ignored));
    expect_status("Synced");

    let bare = json!({format!("{MANAGERS}._ConfigMap"): null, format!("{MANAGERS}.ConfigMap"): ignored});
    argo_cd.patch(ARGOCD_CM, &json!({"data": bare}));
    expect_status("OutOfSync");
}
