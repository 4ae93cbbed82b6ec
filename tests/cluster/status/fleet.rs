//! Many workloads: every kind of owner, selectors, and the dependents of a source.

use super::{expect, status, wait};
use crate::harness::{App, Spec, Value, ensure, items, json, programs, secret, text, until};

/// Adds a workload with the pod spec of `app`, which must be a bare Pod. `wrap` makes its `spec` from the pod template.
fn add(app: &App, api_version: &str, kind: &str, name: &str, wrap: impl Fn(Value) -> Value) -> Value {
    let metadata =
        json!({"labels": {"app": name, "team": "batch"}, "annotations": app.workload["metadata"]["annotations"]});
    let spec = wrap(json!({"metadata": metadata, "spec": app.workload["spec"]}));
    app.apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}))
}

/// Adds a Deployment that watches the Secrets whose names match `pattern`.
fn add_with_pattern(app: &App, name: &str, pattern: &str, replicas: u32) {
    let labels = json!({"app": name, "team": "shop"});
    let container = json!({"name": "app", "image": "busybox:test", "command": ["sleep", "2147483647"]});
    let annotations = json!({"secret.reloader.stakater.com/reload": pattern, "reroll/debounce": "2s"});
    let pod = json!({"containers": [container], "dnsPolicy": "Default", "terminationGracePeriodSeconds": 1});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment",
        "metadata": {"name": name, "namespace": app.name, "labels": labels, "annotations": annotations},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    });
    app.apply_all(&programs::inject(&[deployment], &[]));
}

#[track_caller]
fn listed(app: &App, arguments: &[&str]) -> Vec<String> {
    let (_, printed) = status(&[&["-n", &app.name, "-o", "json"], arguments].concat());
    let json: Value = serde_json::from_str(&printed).expect(&printed);
    items(&json["workloads"]).iter().map(|report| text(&report["workload"]).to_owned()).collect()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn every_kind_of_owner_is_listed_and_can_be_chosen_by_name_label_or_source() {
    let app = Spec::shaped("pod_env").deploy();
    let selector = |name: &str| json!({"matchLabels": {"app": name}});
    add(&app, "apps/v1", "ReplicaSet", "bare", |template| json!({"selector": selector("bare"), "template": template}));
    add(&app, "batch/v1", "CronJob", "nightly", |mut template| {
        template["spec"]["restartPolicy"] = "Never".into();
        json!({"schedule": "@yearly", "suspend": true, "jobTemplate": {"spec": {"template": template}}})
    });
    app.kubectl(&["create", "job", "nightly-1", "--from=cronjob/nightly"], &[]);
    // Like Argo Rollouts, this operator makes its pods through a ReplicaSet.
    add(&app, "apps/v1", "ReplicaSet", "made", |template| json!({"selector": selector("made"), "template": template}));
    let operator =
        json!({"apiVersion": "example.org/v1", "kind": "Gadget", "name": "one", "uid": "1", "controller": true});
    app.patch("replicaset/made", &json!({"metadata": {"ownerReferences": [operator]}}));
    app.apply(&secret("tls-a", &json!({"key": "canary"})));
    add_with_pattern(&app, "web", "tls-.*", 1);
    add_with_pattern(&app, "idle", "db-.*", 0);

    let others = ["gadget.example.org/one", "job/nightly-1", "pod/app", "replicaset/bare"];
    let all = [&["deployment/idle", "deployment/web"], &others[..]].concat();
    until("every owner is listed", || {
        let listed = listed(&app, &[]);
        ensure(listed == all, format!("{listed:?}"))
    });
    let (code, table) = wait(&app, &[]);
    let row = table.lines().find(|line| line.starts_with("job/")).expect(&table);
    let cells: Vec<&str> = row.split_whitespace().collect();
    assert_eq!(
        (code, cells),
        (0, vec!["job/nightly-1", "current", "1/1", "rollout", env!("CARGO_PKG_VERSION"), "-", "-"]),
        "{table}"
    );
    expect(status(&["-n", &app.name, "-o", "text"]), 0, &["pod/app in", "sidecar      version 0."]);

    assert_eq!(listed(&app, &["-l", "team=shop"]), all[..2]);
    assert_eq!(listed(&app, &["-l", "team in (batch),app!=made"]), ["job/nightly-1", "replicaset/bare"]);
    assert_eq!(listed(&app, &["cronjob/nightly", "gadget/one", "deploy/web", "deployment/web"]), all[1..4]);
    assert_eq!(listed(&app, &["configmap/config"]), others);
    assert_eq!(listed(&app, &["secret/tls-a"]), ["deployment/web"]);
    expect(
        status(&["-A", "secret/tls-a", "-l", "team=shop", "-o", "table"]),
        0,
        &["NAMESPACE", &app.name, "secret/tls-a: *"],
    );
    expect(status(&["-n", &app.name, "secret/tls"]), 0, &["Found no workload that watches secret/tls in"]);
    expect(wait(&app, &["secret/tls"]), 1, &["error: found no workload that watches secret/tls in"]);
    expect(status(&["-n", &app.name, "-l", "team=shop&limit=1"]), 2, &["cannot list", "shop&limit"]);
    expect(status(&["-n", &app.name, "job/absent"]), 2, &["job/absent is not the owner of any pod"]);
    expect(status(&["-l", "team=shop", "deploy/web"]), 2, &["cannot be used with --selector"]);
    expect(status(&["-A", "deploy/web"]), 2, &["cannot be used with --all-namespaces"]);

    app.apply(&secret("tls-a", &json!({"key": "rotated"})));
    expect(wait(&app, &["-l", "team=shop"]), 0, &["for secret/tls-a:key"]);
    assert_eq!(app.rollouts(), 1);

    app.set("a", "2");
    expect(wait(&app, &["pod/app"]), 1, &["error: pod/app in", "held (unrollable)"]);
    app.delete("cronjob/nightly");
}
