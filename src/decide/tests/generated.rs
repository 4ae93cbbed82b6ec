//! Keys that only a start of the server writes.

use super::component::{ARGOCD_CM, ARGOCD_SECRET, Component};

const GENERATED: [&str; 4] = ["admin.password", "server.secretkey", "tls.crt", "tls.key"];

/// It started with nothing, and has written its keys.
fn server() -> Component {
    let mut server = Component::start("argocd-server", &[]);
    for key in GENERATED {
        assert!(server.set(ARGOCD_SECRET, key, Some("generated")).is_current(), "the first write of {key}");
    }
    server
}

#[test]
fn the_loss_of_a_generated_key_restarts_the_server_and_a_new_value_does_not() {
    for key in GENERATED {
        let mut server = server();
        assert!(server.set(ARGOCD_SECRET, key, Some("another")).is_current());
        assert!(server.set(ARGOCD_SECRET, key, None).rolls());
        server.restart_the_sidecar(|_| ());
        assert_eq!(server.stale_keys(), [format!("{ARGOCD_SECRET}:{key}")]);
        assert!(server.set(ARGOCD_SECRET, key, Some("written by the next pod")).is_current());
    }
}

#[test]
fn a_server_that_started_without_a_key_is_not_restarted_for_it_again() {
    let mut server = Component::start("argocd-server", &[]);
    assert!(server.set(ARGOCD_SECRET, "other", Some("1")).is_current());
}

#[test]
fn an_empty_password_is_lost_but_an_empty_signing_key_is_kept() {
    assert!(server().set(ARGOCD_SECRET, "admin.password", Some("")).rolls());
    assert!(server().set(ARGOCD_SECRET, "server.secretkey", Some("")).is_current());
}

#[test]
fn the_password_is_needed_only_once_the_admin_is_enabled() {
    let mut server = server();
    server.set(ARGOCD_CM, "admin.enabled", Some("false"));
    assert!(server.set(ARGOCD_SECRET, "admin.password", None).is_current());
    assert_eq!(
        server.set(ARGOCD_CM, "admin.enabled", Some("true")).stale_keys(),
        ["secret/argocd-secret:admin.password"]
    );
}

#[test]
fn a_certificate_from_elsewhere_makes_the_generated_one_needless() {
    let mut server = server();
    server.set("secret/argocd-server-tls", "tls.crt", Some("issued"));
    assert!(server.set(ARGOCD_SECRET, "tls.crt", None).set(ARGOCD_SECRET, "tls.key", None).is_current());
}

#[test]
fn an_upgrade_does_not_restart_for_an_earlier_loss() {
    let mut server = server();
    server.set(ARGOCD_SECRET, "admin.password", None).upgrade(&[]);
    assert!(server.is_current());
}

#[test]
fn the_first_signing_key_restarts_only_an_applicationset_controller_that_has_webhook_secrets() {
    let webhook = [(ARGOCD_SECRET, "webhook.github.secret", "1")];
    let after_the_first_write = |profile, keys| {
        let mut component = Component::start(profile, keys);
        component.set(ARGOCD_SECRET, "server.secretkey", Some("generated"));
        component
    };
    assert!(after_the_first_write("argocd-application-controller", &webhook).is_current());
    assert!(after_the_first_write("argocd-applicationset-controller", &[]).is_current());
    let mut controller = after_the_first_write("argocd-applicationset-controller", &webhook);
    assert_eq!(controller.stale_keys(), ["secret/argocd-secret:server.secretkey"]);
    controller.upgrade(&[]);
    assert!(controller.is_current());
}
