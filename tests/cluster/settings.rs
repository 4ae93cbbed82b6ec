//! Annotations: where they go, changing them live, and getting them wrong.

use crate::harness::{Spec, config_map, json};

in_shapes!(widening_the_watch_rolls_only_for_a_key_that_has_changed + statefulset_volume_controller);
fn widening_the_watch_rolls_only_for_a_key_that_has_changed(spec: Spec) {
    let app = spec.annotate("reroll/watch", "config: a").deploy();
    app.set("other", "2");
    app.annotate("reroll/watch", "config: a, b");
    app.expect_rollouts(0);
    app.annotate("reroll/watch", "config: a, b, other");
    app.expect_rollouts(1);
    app.expect_one_event("RolloutTriggered", &["other"]);
}

in_both_forms!(ignore_and_debounce_are_read_live);
fn ignore_and_debounce_are_read_live() {
    let app = Spec::new().annotate("reroll/debounce", "1h").deploy();
    app.set("b", "2");
    app.expect_stale();
    app.annotate("reroll/ignore", "config: b");
    app.expect_rollouts(0);

    app.set("a", "2");
    app.expect_stale();
    app.annotate("reroll/debounce", "1s");
    app.expect_rollouts(1);
}

in_both_forms!(the_workloads_annotations_win_over_the_templates);
fn the_workloads_annotations_win_over_the_templates() {
    let annotations = json!({"reroll/watch": "config: other", "reroll/ignore": "config: b"});
    let app = Spec::new().workload(json!({"template": {"metadata": {"annotations": annotations}}})).deploy();
    app.set("other", "2");
    app.set("b", "2");
    app.expect_rollouts(0);
    app.set("a", "2");
    app.expect_rollouts(1);
}

in_both_forms!(a_key_compared_as_yaml_ignores_comments_and_layout);
fn a_key_compared_as_yaml_ignores_comments_and_layout() {
    let source = config_map("config", &json!({"a": "list: [1, 2]"}));
    let app = Spec::shaped("deployment_volume").source(source).annotate("reroll/yaml", "config: a").deploy();
    app.set("a", "# two of them\nlist:\n  - 1\n  - 2\n");
    app.expect_rollouts(0);
    app.set("a", "list: [1, 3]");
    app.expect_rollouts(1);
}

in_both_forms!(an_unknown_name_is_reported_with_its_likely_spelling);
fn an_unknown_name_is_reported_with_its_likely_spelling() {
    let app = Spec::new().deploy();
    app.annotate("reroll/debonce", "1h");
    app.expect_one_event("AnnotationInvalid", &["reroll/debonce", "reroll/debounce"]);
    app.set("a", "2");
    app.wait_for_rollouts(1);
    app.expect_running("2");
}

in_both_forms!(a_mistyped_setting_leaves_the_last_good_one_in_force);
fn a_mistyped_setting_leaves_the_last_good_one_in_force() {
    let app = Spec::new().annotate("reroll/action", "report").deploy();
    app.annotate("reroll/action", "rolout");
    app.expect_one_event("AnnotationInvalid", &["rolout", "rollout"]);
    app.set("a", "2");
    app.expect_event("ChangeDetected", &["config"]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn bad_reload_settings_are_reported_by_a_running_pod() {
    let app = Spec::shaped("deployment_volume").deploy();
    app.annotate("reroll/action", "signal");
    app.expect_event("AnnotationInvalid", &["reroll/process"]);
    app.annotate("reroll/process", "ash");
    app.annotate("reroll/signal", "HOOP");
    app.expect_event("AnnotationInvalid", &["HOOP"]);
    app.annotate("reroll/signal", None);
    // The test cluster's own bridge: off the pod, yet ours, should the guard ever fail.
    app.annotate("reroll/url", "http://10.244.0.1:9/reload");
    app.annotate("reroll/action", "http");
    app.expect_event("AnnotationInvalid", &["reroll/url"]);
    assert_eq!(app.pod().restarts("reroll"), 0);
}
