//! Reloader's and Wave's annotations, taken as they are.

use crate::harness::{App, Spec, config_map, json, secret};

const AUTO: &str = "reloader.stakater.com/auto";
const WAVE: &str = "wave.pusher.com/update-on-config-change";

/// The pod uses `config` and the Secret `creds`. It does not use `flags-1`.
fn annotated(annotations: &[(&str, &str)]) -> Spec {
    let spec = Spec::shaped("deployment_env")
        .unannotated()
        .source(secret("creds", &json!({"password": "1"})))
        .source(config_map("flags-1", &json!({"flag": "1"})))
        .mount("/creds", &json!({"name": "creds", "secret": {"secretName": "creds"}}));
    annotations.iter().fold(spec, |spec, (name, value)| spec.annotate(name, value))
}

fn edit(app: &App, source: &str) {
    let field = if source.starts_with("secret/") { "stringData" } else { "data" };
    app.patch(source, &json!({field: {"edited": fastrand::u32(..).to_string()}}));
}

/// Both are edited, and the one rollout must be for the second alone.
#[track_caller]
fn expect_only_the_second_to_count(app: &App, ignored: &str, followed: &str) {
    edit(app, ignored);
    edit(app, followed);
    app.expect_rollouts(1);
    assert_eq!(app.last_change()["keys"], json!([format!("{followed}:edited")]));
}

in_both_forms!(reloaders_auto_follows_what_the_pod_uses);
fn reloaders_auto_follows_what_the_pod_uses() {
    expect_only_the_second_to_count(&annotated(&[(AUTO, "true")]).deploy(), "configmap/flags-1", "secret/creds");
}

in_both_forms!(reloaders_exclusions_are_honoured);
fn reloaders_exclusions_are_honoured() {
    let app = annotated(&[(AUTO, "true"), ("secrets.exclude.reloader.stakater.com/reload", "creds")]).deploy();
    expect_only_the_second_to_count(&app, "secret/creds", "configmap/config");
}

in_both_forms!(a_source_may_ask_to_be_ignored);
fn a_source_may_ask_to_be_ignored() {
    let app = annotated(&[(AUTO, "true")]).deploy();
    app.patch("secret/creds", &json!({"metadata": {"annotations": {"reloader.stakater.com/ignore": "true"}}}));
    expect_only_the_second_to_count(&app, "secret/creds", "configmap/config");
}

in_both_forms!(reloaders_search_follows_the_sources_that_match);
fn reloaders_search_follows_the_sources_that_match() {
    let app = annotated(&[("reloader.stakater.com/search", "true")]).deploy();
    app.patch("configmap/config", &json!({"metadata": {"annotations": {"reloader.stakater.com/match": "true"}}}));
    app.expect_rollouts(0);
    expect_only_the_second_to_count(&app, "secret/creds", "configmap/config");
}

in_both_forms!(reloaders_names_need_not_be_used_by_the_pod);
fn reloaders_names_need_not_be_used_by_the_pod() {
    let app = annotated(&[("configmap.reloader.stakater.com/reload", "flags-1")]).deploy();
    expect_only_the_second_to_count(&app, "configmap/config", "configmap/flags-1");
}

in_both_forms!(reloaders_name_patterns_are_followed);
fn reloaders_name_patterns_are_followed() {
    // The Secret gives the barrier a source that is watched by name.
    let names =
        [("configmap.reloader.stakater.com/reload", "flags-.*"), ("secret.reloader.stakater.com/reload", "creds")];
    expect_only_the_second_to_count(&annotated(&names).deploy(), "configmap/config", "configmap/flags-1");
}

in_both_forms!(our_ignore_wins_over_reloaders_auto);
fn our_ignore_wins_over_reloaders_auto() {
    let app = annotated(&[(AUTO, "true"), ("reroll/ignore", "secret/creds")]).deploy();
    expect_only_the_second_to_count(&app, "secret/creds", "configmap/config");
}

in_both_forms!(waves_annotation_follows_what_the_pod_uses);
fn waves_annotation_follows_what_the_pod_uses() {
    expect_only_the_second_to_count(&annotated(&[(WAVE, "true")]).deploy(), "configmap/flags-1", "configmap/config");
}

in_both_forms!(waves_extra_sources_are_followed);
fn waves_extra_sources_are_followed() {
    let app = annotated(&[(WAVE, "true"), ("wave.pusher.com/extra-configmaps", "flags-1")]).deploy();
    edit(&app, "configmap/flags-1");
    app.expect_rollouts(1);
}
