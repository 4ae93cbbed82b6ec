//! Keys of Secrets that a setting refers to.

use proptest::prelude::*;

use super::{
    component::{ARGOCD_CM, ARGOCD_SECRET, Component},
    *,
};

const SSO: &str = "secret/sso";
const OIDC: &str = "issuer: $issuer\nclientSecret: $sso:secret";

fn server() -> Component {
    let keys = [(ARGOCD_CM, "oidc.config", OIDC), (ARGOCD_SECRET, "issuer", "1"), (SSO, "secret", "1")];
    Component::start("argocd-server", &keys)
}

#[test]
fn a_referred_key_counts_and_its_neighbours_do_not() {
    let mut server = server();
    assert!(server.set(SSO, "other", Some("2")).set(ARGOCD_SECRET, "secret", Some("2")).is_current());
    server.set(SSO, "secret", Some("2")).set(ARGOCD_SECRET, "issuer", None);
    assert_eq!(server.stale_keys(), ["secret/argocd-secret:issuer", "secret/sso:secret"]);
    assert!(server.rolls());
}

#[test]
fn a_new_reference_is_followed_from_then_on_and_a_dropped_one_is_not() {
    let mut server = Component::start("argocd-server", &[(SSO, "token", "1")]);
    server.set(SSO, "token", Some("2"));
    assert!(!server.watches(SSO));
    assert!(server.set(ARGOCD_CM, "extension.config.a", Some("header: $sso:token")).is_current());
    assert_eq!(server.set(SSO, "token", Some("3")).stale_keys(), ["secret/sso:token"]);
    assert!(server.set(ARGOCD_CM, "extension.config.a", None).is_current());
    assert!(!server.watches(SSO));
}

#[test]
fn a_key_that_changed_while_its_reference_was_away_is_not_missed() {
    let mut server = server();
    server.set(ARGOCD_CM, "oidc.config", Some("[")).set(SSO, "secret", Some("2"));
    assert_eq!(server.set(ARGOCD_CM, "oidc.config", Some(OIDC)).stale_keys(), ["secret/sso:secret"]);
}

#[test]
fn a_reference_in_a_secret_is_followed_and_a_password_like_one_goes_nowhere() {
    let keys = [
        (ARGOCD_SECRET, "webhook.github.secret", "$hooks:github"),
        (ARGOCD_SECRET, "webhook.gitlab.secret", "$canary"),
        ("secret/hooks", "github", "1"),
    ];
    let mut controller = Component::start("argocd-applicationset-controller", &keys);
    assert_eq!(controller.set("secret/hooks", "github", Some("2")).stale_keys(), ["secret/hooks:github"]);
    let kept =
        format!("{:?} {:?} {:?}", controller.step, controller.reconciler.pod.memory, controller.reconciler.wanted());
    assert!(!kept.contains("canary"), "{kept}");
}

#[test]
fn a_secret_that_goes_restarts_nothing_and_holds_nothing() {
    let mut server = server();
    assert!(server.delete(SSO).is_current());
    assert!(said(&server.step, Reason::SourceMissing).starts_with("secret/sso, which a setting refers to, is gone"));
    assert!(server.set(ARGOCD_CM, "exec.shells", Some("sh")).rolls());
}

#[test]
fn a_secret_that_cannot_be_read_is_reported_and_holds_nothing() {
    let mut server = server();
    server.denied.insert(SSO.parse().unwrap());
    server.upgrade(&[SSO]);
    assert!(said(&server.step, Reason::AccessDenied).contains(r#"resourceNames: ["sso"]"#));
    assert!(server.set(ARGOCD_CM, "exec.shells", Some("sh")).rolls());
}

#[test]
fn an_upgrade_takes_earlier_edits_of_referred_keys_for_no_change() {
    let mut server = server();
    server.set(SSO, "secret", Some("2")).set(ARGOCD_SECRET, "issuer", Some("2")).upgrade(&[SSO]);
    assert!(server.is_current());
    assert_eq!(server.set(SSO, "secret", Some("3")).stale_keys(), ["secret/sso:secret"]);
}

#[test]
fn too_many_references_are_reported_and_the_first_still_count() {
    let many: Vec<String> = (0..200).map(|n| format!("- $s{n}:key\n")).collect();
    let mut server = Component::start("argocd-server", &[(ARGOCD_CM, "dex.config", &many.concat())]);
    assert!(said(&server.step, Reason::AnnotationInvalid).contains("The rest are not watched"));
    assert_eq!(server.set("secret/s0", "key", Some("1")).stale_keys(), ["secret/s0:key"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

    /// Each edit sets one of four keys, of which two are referred to, and may restart the sidecar.
    #[test]
    fn the_pod_is_stale_exactly_while_a_referred_key_differs(edits in prop::collection::vec((0..4_usize, 1..4_u8, any::<bool>()), 1..16)) {
        let keys = [(ARGOCD_SECRET, "issuer"), (SSO, "secret"), (ARGOCD_SECRET, "other"), (SSO, "other")];
        let (mut server, mut values) = (server(), [1; 4]);
        for (index, value, restart) in edits {
            values[index] = value;
            server.set(keys[index].0, keys[index].1, Some(&value.to_string()));
            if restart {
                server.restart_the_sidecar(|_| ());
            }
            prop_assert_eq!(server.is_current(), values[..2] == [1, 1]);
        }
    }
}
