//! Argo CD's Secrets: referred keys, generated keys and the password of Redis.

use std::{fs, process::Command};

use super::{ArgoCd, component, is_workload, small_install};
use crate::harness::{Value, ensure, json, next_second, programs, secret, until};

const ARGOCD_CM: &str = "configmap/argocd-cm";
const ARGOCD_SECRET: &str = "secret/argocd-secret";

fn labelled_secret(name: &str, data: &Value) -> Value {
    let mut secret = secret(name, data);
    secret["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "argocd"});
    secret
}

fn status(argo_cd: &ArgoCd) -> String {
    let mut command = Command::new(programs::REROLL);
    let output = programs::run(command.args(["status", "-n", &argo_cd.namespace.name, "deployment/server"]), "");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn native_references_are_followed_as_they_change_and_as_far_as_the_role_allows() {
    let argo_cd = ArgoCd::alone("server", "extension.config", "header: $granted:token");
    let namespace = &argo_cd.namespace;
    argo_cd.expect_restarts(&["server"], || {
        namespace.apply(&labelled_secret("granted", &json!({"token": "canary"})));
    });
    argo_cd.expect_restarts(&[], || argo_cd.set("secret/granted", "other", Some("canary")));

    // The Role does not cover the new Secret. That holds nothing.
    argo_cd.expect_restarts(&["server"], || {
        argo_cd.set(ARGOCD_CM, "extension.config", None);
        argo_cd.set(ARGOCD_SECRET, "webhook.azuredevops.password", Some("$canary"));
        argo_cd.set(ARGOCD_CM, "oidc.config", Some("clientID: $later:id"));
    });
    namespace.expect_one_event("AccessDenied", &[r#"resourceNames: ["later"]"#, "server-reroll"]);
    let printed = status(&argo_cd);
    assert!(printed.contains("secret/later: the keys named in oidc.config"), "{printed}");
    assert!(printed.contains("secrets/later") && !printed.contains("secret/granted: "), "{printed}");
    argo_cd.expect_restarts(&[], || argo_cd.set("secret/granted", "token", Some("second canary")));

    let pod = namespace.pods().remove(0);
    let baseline = fs::read_to_string(pod.baseline_file()).unwrap();
    for written in [pod.logs("reroll").unwrap(), baseline, namespace.get("event").to_string(), printed] {
        assert!(!written.contains("canary"), "{written}");
    }
}

in_both_forms!(native_wiping_generated_keys_restarts_the_server_once);
fn native_wiping_generated_keys_restarts_the_server_once() {
    let argo_cd = ArgoCd::alone("server", "admin.enabled", "true");
    let write = |value: Value| {
        let data = json!({"data": {"server.secretkey": value, "admin.password": value}});
        argo_cd.namespace.patch(ARGOCD_SECRET, &data);
    };
    argo_cd.expect_restarts(&[], || write("MQ==".into()));
    argo_cd.expect_restarts(&[], || write("Mg==".into()));
    // The stand-in does not write them again, and that must not go on for ever.
    argo_cd.expect_restarts(&["server"], || write(Value::Null));
    argo_cd.namespace.expect_one_event("RolloutTriggered", &["admin.password, server.secretkey"]);
}

in_both_forms!(native_a_new_password_waits_for_redis_and_then_goes_by_itself);
fn native_a_new_password_waits_for_redis_and_then_goes_by_itself() {
    let redis = programs::from_yaml(include_str!("../../data/argocd-redis.yaml")).remove(1);
    let mut objects = small_install();
    objects.retain(|object| !is_workload(object) || component(object) == "server");
    let server = objects.iter_mut().find(|object| is_workload(object)).unwrap();
    let password = redis["spec"]["template"]["spec"]["containers"][0]["env"][0].clone();
    server["spec"]["template"]["spec"]["containers"][0]["env"].as_array_mut().unwrap().push(password);
    let argo_cd = ArgoCd::inject_and_start(objects);
    let namespace = &argo_cd.namespace;
    namespace.apply(&redis);
    until("Redis runs", || {
        ensure(namespace.get("deployment/argocd-redis")["status"]["readyReplicas"] == 1, "it does not")
    });
    next_second();

    argo_cd.set("secret/argocd-redis", "auth", Some("2"));
    namespace.expect_one_event("RolloutBlocked", &["rollout restart deployment/argocd-redis"]);
    let printed = status(&argo_cd);
    assert!(printed.contains("Held until Redis has restarted"), "{printed}");
    assert_eq!(namespace.rollouts(), 0);
    argo_cd.expect_restarts(&["server"], || {
        namespace.kubectl(&["rollout", "restart", "deployment/argocd-redis"], &[]);
    });
}
