//! A revision keeps the config that it was made with.

mod copies;
mod holds;
mod install;
mod rollbacks;

use crate::harness::{App, Controller, Pod, Spec, Value, api, ensure, items, json, text, until};

fn pinned(spec: Spec) -> Spec {
    spec.served_by(&Controller::pinning())
}

/// `kind` is `configmap` or `secret`.
fn copies(app: &App, kind: &str) -> Vec<Value> {
    items(&api::get(&format!("{}?labelSelector=reroll/copy-for", app.path(kind)))["items"]).to_vec()
}

fn name_of(object: &Value) -> String {
    text(&object["metadata"]["name"]).to_owned()
}

fn is_pinned(pod: &Pod) -> bool {
    pod.0["spec"].to_string().contains("reroll-pin-")
}

/// Deletes the pods, as a drain would, and waits until none of them is left.
#[track_caller]
fn drain(app: &App, pods: &[Pod]) {
    for pod in pods {
        app.delete(&format!("pod/{}", pod.name()));
    }
    until("they are gone", || ensure(app.pods().iter().all(|it| pods.iter().all(|old| old.uid() != it.uid())), ""));
}

fn rollout(app: &App, verb: &str) {
    app.kubectl(&["rollout", verb, &app.reference()], &[]);
}

fn change_the_template(app: &App, value: &str) {
    app.patch_spec(&json!({"template": {"metadata": {"labels": {"version": value}}}}));
}

/// Waits until the workload is rolled out, and each of its pods runs `value` and has that hold.
#[track_caller]
fn expect_held(app: &App, value: &str, hold: &str) {
    app.expect_running(value);
    until(&format!("each pod has the hold {hold}"), || {
        app.pods().iter().try_for_each(|pod| {
            let status = app.status_once_judged(&app.reference(), pod)?;
            ensure(status["hold"] == hold, status.to_string())
        })
    });
    app.expect_running(value);
}
