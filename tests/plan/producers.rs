//! A `SealedSecret` or an `ExternalSecret` behind a watched Secret.

use serde_json::{Value, json};

use crate::{Install, NOTHING, RESTARTS_ANYWAY, auto, auto_with, install, programs, run, to_yaml};

fn sealed(mut install: Install) -> Install {
    let spec = json!({"encryptedData": {"password": "canary", "unused": "AgB1"}});
    install.creds = json!({"apiVersion": "bitnami.com/v1alpha1", "kind": "SealedSecret", "metadata": {"name": "creds"}, "spec": spec});
    install
}

/// It takes every key of the Secret `name` from one entry of a store.
fn external_secret(name: &str, entry: &str) -> Value {
    let spec = json!({"target": {"name": name}, "dataFrom": [{"extract": {"key": entry}}]});
    json!({"apiVersion": "external-secrets.io/v1", "kind": "ExternalSecret", "metadata": {"name": "vault"}, "spec": spec})
}

fn external(install: Install) -> Install {
    Install { creds: external_secret("creds", "first"), ..install }
}

fn reseal(key: &'static str) -> impl Fn(&mut Install) {
    move |new| new.creds["spec"]["encryptedData"][key] = "second canary".into()
}

fn repoint(new: &mut Install) {
    new.creds = external_secret("creds", "second");
}

#[test]
fn a_resealed_key_may_restart_whoever_watches_it() {
    let expected = "deployment/app may restart\n  \
                    note: sealedsecret/creds changed, so secret/creds may change: password\n\n\
                    Workloads: 1 may restart, 0 unaffected.\n";
    assert_eq!(sealed(auto()).plan(reseal("password")), expected);
    let plan: Value = serde_json::from_str(&sealed(auto()).plan_with(&["-o=json"], reseal("password"))).unwrap();
    assert_eq!(plan["workloads"][0]["outcome"], "may_restart");
}

#[test]
fn what_cannot_reach_a_watched_key_affects_nothing() {
    assert_eq!(sealed(auto()).verdict(reseal("unused")), NOTHING);
    assert_eq!(sealed(auto()).verdict(|new| new.creds["metadata"]["labels"] = json!({"a": "b"})), NOTHING);
    assert_eq!(sealed(auto_with("reroll/ignore", "secret/creds")).verdict(reseal("password")), NOTHING);
    let for_another_secret = Install { creds: external_secret("other", "first"), ..auto() };
    assert_eq!(for_another_secret.verdict(|new| new.creds = external_secret("other", "second")), NOTHING);
}

#[test]
fn a_template_can_carry_any_key_into_a_watched_one() {
    let mut old = sealed(auto());
    old.creds["spec"]["template"] = json!({"data": {"password": "{{ .unused }}"}});
    assert_eq!(old.verdict(reseal("unused")), "may restart");
}

#[test]
fn an_external_secret_counts_for_its_target_however_that_is_watched() {
    let plan = external(auto()).plan(repoint);
    assert!(
        plan.starts_with(
            "deployment/app may restart\n  note: externalsecret/vault changed, so secret/creds may change\n"
        )
    );
    for (name, value) in [("reroll/watch", "secret/creds: tls.*"), ("secret.reloader.stakater.com/reload", "cre.*")] {
        assert_eq!(external(install(&json!({name: value}))).verdict(repoint), "may restart", "{name}");
    }
    let synced = |new: &mut Install| new.creds["metadata"]["annotations"] = json!({"force-sync": "1"});
    assert_eq!(external(auto()).verdict(synced), "may restart");
}

#[test]
fn a_key_that_argo_cds_settings_refer_to_may_restart_the_server() {
    let references = include_str!("../data/argocd-references.yaml").replace("$sso.secret", "$sso:id");
    let [old, new] = ["first", "second"].map(|entry| {
        to_yaml(&programs::inject(
            &[programs::from_yaml(&references), vec![external_secret("sso", entry)]].concat(),
            &[],
        ))
    });
    let plan = String::from_utf8(run(&old, &new, &[]).stdout).unwrap();
    assert!(plan.starts_with("deployment/argocd-server may restart\n"), "{plan}");
}

#[test]
fn a_mounted_secret_may_reload_in_place() {
    let mut old = sealed(auto_with("reroll/action", "http"));
    old.workload["metadata"]["annotations"]["reroll/url"] = "http://localhost:80/".into();
    old.workload["spec"]["template"]["spec"]["volumes"][0] = json!({"name": "v", "secret": {"secretName": "creds"}});
    assert_eq!(old.verdict(reseal("unused")), "may reload in place");
    assert_eq!(old.verdict(reseal("password")), "may restart", "it also arrives by env");
}

#[test]
fn what_holds_a_certain_change_holds_a_possible_one() {
    assert_eq!(sealed(auto_with("reroll/suspend", "true")).verdict(reseal("password")), "is held (suspended)");
    let closed = external(auto_with("reroll/window", "02:00-03:00")).plan_with(&["--at=2030-01-31T12:00:00Z"], repoint);
    assert!(closed.starts_with("deployment/app is held (window)"), "{closed}");
}

#[test]
fn a_certain_restart_stays_certain() {
    let plan = external(auto()).plan(|new| {
        repoint(new);
        new.set("b", "2");
    });
    assert!(plan.starts_with("deployment/app restarts\n  configmap/files: b\n  note: externalsecret/vault"), "{plan}");
}

#[test]
fn losing_a_needed_key_or_the_owner_of_the_secret_holds() {
    let dropped = |new: &mut Install| new.creds["spec"]["encryptedData"] = json!({"unused": "AgB1"});
    assert_eq!(sealed(auto()).verdict(dropped), "is held (source_missing)");
    let renamed = |new: &mut Install| new.creds["metadata"]["name"] = "other".into();
    assert_eq!(sealed(auto()).verdict(renamed), "is held (source_missing)");
}

#[test]
fn a_secret_that_a_producer_takes_over_is_not_gone() {
    assert_eq!(auto().verdict(repoint), "may restart");
    assert_eq!(sealed(auto()).verdict(repoint), "may restart");
}

#[test]
fn a_workload_that_restarts_anyway_is_told_only_what_is_certain() {
    let with_a_new_image = |encrypted: Value| {
        sealed(auto()).plan(|new| {
            new.creds["spec"]["encryptedData"] = encrypted;
            new.workload["spec"]["template"]["spec"]["containers"][0]["image"] = "app:2".into();
        })
    };
    assert_eq!(with_a_new_image(json!({"password": "AgB2", "unused": "AgB1"})), RESTARTS_ANYWAY);
    let plan = with_a_new_image(json!({"unused": "AgB1"}));
    assert!(
        plan.contains("secret/creds lacks the key password") && plan.contains("cannot hold this restart"),
        "{plan}"
    );
    assert!(!plan.contains("may "), "{plan}");
}
