//! What `inject` writes, as the API server and kubectl see it.

use std::process::Command;

use crate::harness::{Namespace, Spec, Value, ensure, items, json, programs, secret, text, until};

/// Panics unless `stored` has every field of `written`, with the same value.
fn assert_kept(written: &Value, stored: &Value, at: &str) {
    match written {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, value)| assert_kept(value, &stored[name], &format!("{at}.{name}")));
        }
        Value::Array(list) => {
            assert_eq!(list.len(), items(stored).len(), "{at}");
            list.iter().zip(items(stored)).for_each(|(written, stored)| assert_kept(written, stored, at));
        }
        _ => assert_eq!(written, stored, "{at}"),
    }
}

fn no_diff_after_a_rollout(side: &str) {
    let app = Spec::shaped("deployment_volume").inject_flag("--admission-policy").prepare();
    let objects = [&app.rbac[..], std::slice::from_ref(&app.workload)].concat();
    app.apply_all(&app.sources);
    app.let_edits_age();
    app.kubectl(&["apply", side, "-f", "-"], &objects);
    app.settle();
    app.set("a", "2");
    app.expect_rollouts(1);

    assert_eq!(app.kubectl(&["diff", side, "-f", "-"], &objects), "");
    let stored: Value = serde_json::from_str(&app.kubectl(&["get", "-o", "json", "-f", "-"], &objects)).unwrap();
    assert_kept(&objects.into(), &stored["items"], "");
    app.kubectl(&["delete", "-f", "-"], &app.rbac);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rollout_leaves_no_client_side_diff() {
    no_diff_after_a_rollout("--server-side=false");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rollout_leaves_no_server_side_diff() {
    no_diff_after_a_rollout("--server-side=true");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_live_native_injection_is_unchanged_by_a_second_run_and_can_be_removed() {
    let app = Spec::shaped("deployment_volume_native").replicas(0).prepare();
    app.install();
    let live = app.kubectl(&["get", "deployment,role,rolebinding", "-o", "yaml"], &[]);
    let inject = |flags: &[&str]| programs::stdout(Command::new(programs::REROLL).arg("inject").args(flags), &live);
    assert_eq!(inject(&[]), live);

    let mut removed = programs::from_yaml(&inject(&["--remove"]));
    removed[0]["items"][0]["metadata"].as_object_mut().unwrap().remove("resourceVersion");
    app.kubectl(&["replace", "-f", "-"], &removed);
    let pod = &app.live()["spec"]["template"]["spec"];
    assert_eq!((&pod["initContainers"], items(&pod["volumes"]).len()), (&Value::Null, 1));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_sidecar_sees_a_token_that_is_mounted_with_sub_path() {
    let app = Spec::shaped("deployment_volume")
        .source(secret("token", &json!({"bearer": "open-sesame"})))
        .mount("/etc/app/token", &json!({"name": "token", "secret": {"secretName": "token"}}))
        .container(json!({"volumeMounts": [{"name": "token", "subPath": "bearer"}]}))
        .annotate("reroll/containers", "app: {action: http, url: 'http://localhost:8080', tokenFile: /etc/app/token}")
        .deploy();
    let seen = format!("/proc/{}/root/etc/app/token", app.pod().pid("reroll").as_raw_nonzero());
    assert_eq!(std::fs::read_to_string(seen).unwrap(), "open-sesame");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_native_example_rolls_under_restricted_pod_security() {
    let namespace = Namespace::new();
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    namespace.patch(&format!("namespace/{}", namespace.name), &restricted);
    let example = include_str!("../../manifests/example/injected.yaml").replace("busybox:1", "busybox:test");
    namespace.kubectl(&["apply", "-f", "-"], &programs::from_yaml(&example));
    let expect_greeting = |greeting: &str| {
        until(&format!("the only pod says {greeting}"), || match namespace.pods().as_slice() {
            [pod] => ensure(pod.start_is_past() && pod.logs("app")?.trim() == greeting, "it does not"),
            _ => Err("there is not exactly one".to_owned()),
        });
    };
    expect_greeting("hello");
    namespace.patch("configmap/app", &json!({"data": {"greeting": "again"}}));
    expect_greeting("again");
    let event = namespace.expect_one_event("RolloutTriggered", &["greeting"]);
    assert_eq!(text(&event["involvedObject"]["name"]), "app");
}
