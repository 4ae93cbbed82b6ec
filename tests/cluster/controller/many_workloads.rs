//! A namespace with enough workloads that the controller and `status` read it at once.

use super::Own;
use crate::harness::{App, Spec, Value, Webhook, api, config_map, ensure, items, json, next_second, text, until};

const WORKLOADS: usize = 8;

/// Each has a ConfigMap of its own, and all have the ConfigMap `shared`. Their names begin alike.
fn deploy(app: &App) -> Vec<String> {
    let names: Vec<_> = (1..=WORKLOADS).map(|length| "a".repeat(length)).collect();
    for name in names.iter().map(String::as_str).chain(["shared"]) {
        app.apply(&config_map(name, &json!({"a": "1"})));
    }
    next_second();
    for name in &names {
        let mut workload = app.workload.clone();
        workload["metadata"]["name"] = name.as_str().into();
        workload["spec"]["selector"]["matchLabels"]["app"] = name.as_str().into();
        let template = &mut workload["spec"]["template"];
        template["metadata"]["labels"]["app"] = name.as_str().into();
        let sources = [name, "shared"].map(|name| json!({"configMapRef": {"name": name}}));
        template["spec"]["containers"][0]["envFrom"] = json!(sources);
        app.apply(&workload);
    }
    until("all are Ready", || ensure(app.pods().iter().filter(|pod| pod.is_ready()).count() == WORKLOADS, "not yet"));
    names
}

/// Four patches that hang can take all the seats that the API server has for service accounts, also from other tests.
fn exempt_from_fairness(controller: &Own) {
    let account = json!({"kind": "ServiceAccount", "serviceAccount": {"namespace": controller.home.name, "name": "*"}});
    let patches = json!({"verbs": ["patch"], "apiGroups": ["apps"], "resources": ["*"], "namespaces": ["*"]});
    let rules = json!([{"subjects": [account], "resourceRules": [patches]}]);
    let spec = json!({"matchingPrecedence": 100, "priorityLevelConfiguration": {"name": "exempt"}, "rules": rules});
    let schema = json!({"metadata": {"name": controller.home.name}, "spec": spec});
    api::post(&api::path("", "flowschema"), &schema);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn they_are_read_in_one_list_and_a_freeze_or_a_revert_stops_the_rollouts_that_wait_for_their_turn() {
    let controller = Own::installed(json!({}));
    exempt_from_fairness(&controller);
    let spec = Spec::shaped("deployment").unannotated().without_sidecar();
    let spec = spec.annotate("reroll/auto", "true").annotate("reroll/debounce", "0s");
    let app = spec.annotate("reroll/min-interval", "0s").prepare();
    let names = deploy(&app);
    controller.while_down(|| controller.serve(&app));
    let status = |names: &[&str]| {
        let (_, output) = controller.reroll(&[&["status", "-n", &app.name, "-o", "json"], names].concat());
        output.parse::<Value>().map(|it| items(&it["workloads"]).to_vec()).map_err(|_| output)
    };
    let expect_states = |state: &str, count: usize| {
        until(&format!("{count} are {state}"), || {
            let reports = status(&[])?;
            ensure(reports.iter().filter(|it| it["state"] == state).count() == count, json!(reports).to_string())
        });
    };
    expect_states("current", WORKLOADS);
    let reads = app.requests().into_iter().filter(|it| it["objectRef"]["resource"] == "configmaps");
    assert_eq!(reads.map(|it| text(&it["verb"]).to_owned()).collect::<Vec<_>>(), ["list"]);

    let webhook = Webhook::hanging(&app, "UPDATE", "deployments");
    app.set_in("shared", "a", "2");
    until("four patches are under way", || ensure(webhook.calls() >= 4, "they are not"));
    let namespace = format!("namespace/{}", app.name);
    app.patch(&namespace, &json!({"metadata": {"annotations": {"reroll/suspend": "true"}}}));
    until("the controller has seen that", || ensure(controller.page("/scope")?.contains("reroll/suspend"), "not yet"));
    drop(webhook);
    expect_states("held", WORKLOADS - 4);
    expect_states("current", 4);
    assert_eq!(app.rollouts(), 4);
    until("each by itself gets the report that it has among all", || {
        let alone: Result<Vec<_>, _> = names.iter().map(|name| status(&[&format!("deployment/{name}")])).collect();
        let (alone, together) = (alone?.concat(), status(&[])?);
        ensure(alone == together, format!("{}\n{}", json!(alone), json!(together)))
    });

    app.patch(&namespace, &json!({"metadata": {"annotations": {"reroll/suspend": null}}}));
    expect_states("current", WORKLOADS);
    assert_eq!(app.rollouts(), WORKLOADS);

    let webhook = Webhook::hanging(&app, "UPDATE", "deployments");
    app.set_in("shared", "a", "3");
    until("four patches are under way", || ensure(webhook.calls() >= 4, "they are not"));
    app.set_in("shared", "a", "2");
    let version = app.get("configmap/shared")["metadata"]["resourceVersion"].take();
    until("the controller has seen that", || {
        let record = controller.record_of(&format!("{}/configmap/shared", app.name))?;
        ensure(record["source"]["history"]["version"] == version, "it has not")
    });
    drop(webhook);
    app.wait_for_rollouts(WORKLOADS + 4);
    expect_states("current", WORKLOADS);
    let deployments = app.get("deployment");
    assert_eq!(
        items(&deployments["items"]).iter().filter(|it| it["metadata"]["generation"] == 2).count(),
        WORKLOADS - 4
    );
}
