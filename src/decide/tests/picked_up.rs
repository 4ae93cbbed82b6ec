//! A controller under `reroll/action: refresh` that loses the key without which it takes in no edits.

use super::component::{ARGOCD_CM, ARGOCD_SECRET, Component};

const HEALTH: &str = "resource.customizations.health.Pod";
const SIGNING_KEY: &str = "server.secretkey";

fn controller_with_an_edit_picked_up() -> Component {
    let annotations = [("reroll/profile", "argocd-application-controller"), ("reroll/action", "refresh")];
    let keys = [(ARGOCD_SECRET, SIGNING_KEY, "1"), (ARGOCD_CM, HEALTH, "at the start")];
    let mut controller = Component::start_annotated(&annotations, &keys);
    assert!(controller.set(ARGOCD_CM, HEALTH, Some("picked up")).is_current());
    controller
}

#[test]
fn what_it_has_picked_up_stays_its_baseline() {
    let mut controller = controller_with_an_edit_picked_up();
    assert!(controller.set(ARGOCD_SECRET, SIGNING_KEY, None).is_current());
    controller.restart_the_sidecar(|_| ());
    assert!(controller.is_current());
    for edit in 0..20 {
        assert!(!controller.set(ARGOCD_CM, HEALTH, Some(&edit.to_string())).is_current());
    }
    assert!(controller.set(ARGOCD_CM, HEALTH, Some("picked up")).is_current());
}

#[test]
fn going_back_to_the_value_of_its_start_is_a_change_until_the_key_returns() {
    let mut controller = controller_with_an_edit_picked_up();
    controller.set(ARGOCD_SECRET, SIGNING_KEY, None).set(ARGOCD_CM, HEALTH, Some("at the start"));
    assert_eq!(controller.stale_keys(), [format!("{ARGOCD_CM}:{HEALTH}")]);
    assert!(controller.set(ARGOCD_SECRET, SIGNING_KEY, Some("2")).is_current());
}
