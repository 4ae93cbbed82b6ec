//! A changed health check takes effect. Argo CD's periodic refresh is a day away, so it cannot be the cause.
//! `scripts/bench argocd` measures how long each case takes.

use crate::harness::{
    Controller, json,
    real_argocd::{ARGOCD_CM, CONTROLLER, HEALTH, Install, RealArgoCd, SERVER, health_check, widget},
};

/// Makes a test of `fn $test(install: Install)` for the core install and for the full one.
macro_rules! on_both_installs {
    ($test:ident) => {
        mod $test {
            #[test]
            #[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
            fn upstream_core() {
                super::$test(super::Install::core());
            }

            #[test]
            #[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
            fn upstream_full() {
                super::$test(super::Install::full());
            }
        }
    };
}

fn start_with_check(install: Install, status: &str) -> RealArgoCd {
    install.without_periodic_refresh().set(ARGOCD_CM, HEALTH, &health_check(status)).start()
}

on_both_installs!(with_no_reloader_only_a_refresh_by_hand_helps);
fn with_no_reloader_only_a_refresh_by_hand_helps(install: Install) {
    let argo_cd = start_with_check(install.without_reroll(), "Degraded");
    let (edited, witness) = (argo_cd.widget_application("edited"), argo_cd.widget_application("witness"));
    edited.expect_health("Degraded");
    witness.wait_until_left_alone();

    argo_cd.set(ARGOCD_CM, HEALTH, Some(&health_check("Progressing")));
    witness.wait_until_left_alone();
    witness.refresh();
    witness.expect_health("Progressing");
    edited.wait_until_left_alone();
    assert_eq!(edited.health(), "Degraded", "the controller has the new check, and has not run it here");

    let waiting = argo_cd.waiting_application("waiting");
    waiting.wait_until_left_alone();
    argo_cd.set(ARGOCD_CM, HEALTH, None);
    waiting.wait_until_left_alone();
    assert_eq!(waiting.operation(), "Running");
    waiting.refresh();
    waiting.expect_synced();
}

on_both_installs!(an_edited_check_shows_and_holds_after_the_restart);
fn an_edited_check_shows_and_holds_after_the_restart(install: Install) {
    let argo_cd = start_with_check(install, "Healthy");
    let application = argo_cd.widget_application("edited");
    application.expect_health_in_tree("Healthy");
    application.wait_until_left_alone();

    argo_cd.set(ARGOCD_CM, HEALTH, Some(&health_check("Degraded")));
    application.expect_health("Degraded");
    argo_cd.expect_restarts(CONTROLLER, 1);
    application.expect_health_in_tree("Degraded");
    application.wait_until_left_alone();
    assert_eq!(application.health(), "Degraded");
    assert_eq!(argo_cd.rollouts(), 1, "only the controller restarts");
}

on_both_installs!(a_waiting_sync_finishes_before_the_restart_once_its_check_is_removed);
fn a_waiting_sync_finishes_before_the_restart_once_its_check_is_removed(install: Install) {
    let argo_cd = start_with_check(install, "Progressing");
    let application = argo_cd.waiting_application("waiting");
    application.wait_until_left_alone();

    argo_cd.set(ARGOCD_CM, HEALTH, None);
    let synced = application.expect_synced();
    argo_cd.expect_restarts(CONTROLLER, 1);
    let finished = synced["status"]["operationState"]["finishedAt"].as_str().unwrap().parse().unwrap();
    assert!(argo_cd.rollout_times()[0] >= finished, "the restart cut into the sync");
    application.expect_health("Healthy");
    application.expect_health_in_tree("");
}

on_both_installs!(the_action_refresh_carries_an_edit_and_a_removal_into_effect);
fn the_action_refresh_carries_an_edit_and_a_removal_into_effect(install: Install) {
    let install = install.annotate(CONTROLLER, "reroll/action", "refresh");
    let argo_cd = start_with_check(install.annotate(CONTROLLER, "reroll/min-interval", "0s"), "Degraded");
    let edited = argo_cd.widget_application("edited");
    edited.wait_until_left_alone();

    argo_cd.set(ARGOCD_CM, HEALTH, Some(&health_check("Progressing")));
    edited.expect_health("Progressing");
    edited.expect_health_in_tree("Progressing");
    argo_cd.settle();

    let waiting = argo_cd.waiting_application("waiting");
    waiting.wait_until_left_alone();
    argo_cd.set(ARGOCD_CM, HEALTH, None);
    waiting.expect_synced();
    edited.expect_health("Healthy");
    edited.expect_health_in_tree("");

    // Without the key that the server writes, only a restart brings a check into the controller's cache.
    let has_server = !argo_cd.pods_of(SERVER).is_empty();
    argo_cd.expect_restarts(CONTROLLER, if has_server { 0 } else { 2 });
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_an_edit_reaches_every_shard_and_another_namespace() {
    let argo_cd = start_with_check(Install::core().shards(2).with_other_namespace(), "Healthy");
    let (namespace, server) = (&argo_cd.other_namespace.as_ref().unwrap().name, argo_cd.cluster_of_shard(1));
    let elsewhere = json!({"metadata": {"namespace": namespace}, "spec": {"destination": {"server": server}}});
    let applications = [argo_cd.widget_application("near"), argo_cd.widget_application_with("far", elsewhere)];
    for application in &applications {
        application.wait_until_left_alone();
    }

    argo_cd.set(ARGOCD_CM, HEALTH, Some(&health_check("Degraded")));
    argo_cd.expect_restarts(CONTROLLER, 1);
    for application in &applications {
        application.expect_health("Degraded");
        application.expect_health_in_tree("Degraded");
    }
    argo_cd.expect_one_event("Refreshed", &["2 Applications"]);
}

/// A normal refresh would be answered from repo-server's cache, and kustomize would never see the option.
#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_new_options_for_kustomize_are_rendered_with_no_restart() {
    let argo_cd = Install::core().without_periodic_refresh().start();
    let files =
        [("built/kustomization.yaml", "resources: [widget.json]"), ("built/widget.json", &widget("built").to_string())];
    argo_cd.repository.commit(&files);
    let application = argo_cd.application("built", json!({}));
    application.expect_synced();
    application.wait_until_left_alone();

    argo_cd.set(ARGOCD_CM, "kustomize.buildOptions", Some("--no-such-option"));
    application.expect("kustomize has run with the option", |live| {
        live["status"]["conditions"].to_string().contains("--no-such-option")
    });
    argo_cd.expect_restarts(CONTROLLER, 0);
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_the_controller_carries_an_edit_and_a_removal_into_effect_with_no_sidecar() {
    Controller::use_the_shared_one();
    let install = Install::full().without_reroll().annotate(CONTROLLER, "reroll/profile", "argocd");
    let argo_cd = start_with_check(install, "Degraded");
    Controller::of_this_test().unwrap().serve(&argo_cd);
    argo_cd.expect_event("Watching", &["argocd-cm"]);
    let edited = argo_cd.widget_application("edited");
    edited.wait_until_left_alone();

    argo_cd.set(ARGOCD_CM, HEALTH, Some(&health_check("Progressing")));
    edited.expect_health("Progressing");
    argo_cd.expect_restarts(CONTROLLER, 1);
    edited.expect_health_in_tree("Progressing");

    let waiting = argo_cd.waiting_application("waiting");
    waiting.wait_until_left_alone();
    argo_cd.set(ARGOCD_CM, HEALTH, None);
    waiting.expect_synced();
    argo_cd.expect_restarts(CONTROLLER, 2);
    edited.expect_health("Healthy");
}
