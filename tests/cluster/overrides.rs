//! Keys that the container never sees, because something later in the pod spec has the same name.

use crate::harness::{App, Spec, config_map, json};

/// Of the keys of `config`, the container sees only `visible`, and `quoted` by way of `$(quoted)`.
fn with_overridden_variables() -> App {
    let config = json!({"a": "1", "by_env": "1", "x_by_prefix": "1", "visible": "1", "quoted": "1"});
    Spec::shaped("deployment")
        .auto()
        .source(config_map("config", &config))
        .source(config_map("later", &json!({"a": "later"})))
        .source(config_map("prefixed", &json!({"by_prefix": "later", "visible": "later"})))
        .container(json!({
            "envFrom": [
                {"configMapRef": {"name": "config"}},
                {"configMapRef": {"name": "later"}},
                {"configMapRef": {"name": "prefixed"}, "prefix": "x_"},
            ],
            "env": [
                {"name": "by_env", "value": "fixed"},
                {"name": "copy", "value": "$(quoted)"},
                {"name": "quoted", "value": "fixed"},
            ],
        }))
        .deploy()
}

fn remove_the_override(app: &App) {
    app.patch("configmap/later", &json!({"data": {"a": null}}));
}

in_both_forms!(an_overridden_variable_rolls_nothing_until_the_override_goes);
fn an_overridden_variable_rolls_nothing_until_the_override_goes() {
    let app = with_overridden_variables();
    for hidden in ["a", "by_env", "x_by_prefix"] {
        app.set(hidden, "2");
        app.expect_rollouts(0);
    }
    app.expect_running("later");

    remove_the_override(&app);
    app.expect_rollouts(1);
    app.expect_running("2");
}

in_both_forms!(a_variable_that_only_looks_overridden_is_rolled_out);
fn a_variable_that_only_looks_overridden_is_rolled_out() {
    let app = with_overridden_variables();
    app.set("visible", "2");
    app.expect_rollouts(1);
    app.set("quoted", "2");
    app.expect_rollouts(2);
}

in_both_forms!(an_overridden_file_rolls_nothing_until_the_override_goes);
fn an_overridden_file_rolls_nothing_until_the_override_goes() {
    let sources = json!([{"configMap": {"name": "config"}}, {"configMap": {"name": "later"}}]);
    let app = Spec::shaped("deployment")
        .auto()
        .source(config_map("later", &json!({"a": "later"})))
        .mount("/config", &json!({"name": "config", "projected": {"sources": sources}}))
        .deploy();
    app.set("a", "2");
    app.expect_rollouts(0);
    app.expect_running("later");

    remove_the_override(&app);
    app.expect_rollouts(1);
    app.expect_running("2");
}
