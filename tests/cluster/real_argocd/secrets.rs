//! The keys that the server generates, and the password of Redis.

use std::net::TcpStream;

use crate::harness::{
    Value, ensure, json,
    real_argocd::{
        APPLICATIONSET, ARGOCD_CM, ARGOCD_SECRET, CONTROLLER, HEALTH, Install, REDIS, REPO_SERVER, RealArgoCd, SERVER,
        component, health_check, is_workload,
    },
    until,
};

const GENERATED: [&str; 4] = ["admin.password", "server.secretkey", "tls.crt", "tls.key"];
const WEBHOOK_PORT: u16 = 7000;

fn expect_generated_keys(argo_cd: &RealArgoCd) {
    until("the server has written its keys", || {
        let secret = argo_cd.get(ARGOCD_SECRET);
        GENERATED.iter().try_for_each(|key| ensure(secret["data"][key].is_string(), format!("{key} is missing")))
    });
}

fn expect_in_the_log(argo_cd: &RealArgoCd, component: &str, words: &str) {
    until(&format!("{component} logs {words:?}"), || {
        ensure(argo_cd.pod(component).logs(&format!("argocd-{component}"))?.contains(words), "it has not")
    });
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_wiped_keys_are_written_again_by_one_restart() {
    let argo_cd = Install::full().annotate(SERVER, "reroll/suspend", "true").start();
    expect_generated_keys(&argo_cd);
    argo_cd.patch(ARGOCD_SECRET, &json!({"data": null}));
    argo_cd.expect_event("ChangeDeferred", &GENERATED);
    expect_in_the_log(&argo_cd, SERVER, "server.secretkey is missing");
    assert_eq!(argo_cd.get(ARGOCD_SECRET)["data"], Value::Null, "a running server writes nothing");

    argo_cd.annotate(SERVER, "reroll/suspend", None);
    argo_cd.expect_restarts(SERVER, 1);
    expect_generated_keys(&argo_cd);
    argo_cd.settle();
    assert_eq!(argo_cd.rollouts(), 1);
}

/// The application controller needs no restart for that. The `ApplicationSet` controller does, for its webhooks.
#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_controllers_that_start_before_the_secret_end_up_working() {
    let argo_cd = Install::full()
        .with(APPLICATIONSET)
        .set(ARGOCD_SECRET, "webhook.github.secret", "shared")
        .annotate(APPLICATIONSET, "reroll/suspend", "true")
        .prepare();
    let is_the_secret = |object: &Value| object["metadata"]["name"] == "argocd-secret";
    let comes_later = |object: &Value| is_workload(object) && [SERVER, APPLICATIONSET].contains(&component(object));
    let apply = |picks: &dyn Fn(&Value) -> bool| {
        argo_cd.apply_all(&argo_cd.objects.iter().filter(|object| picks(object)).cloned().collect::<Vec<_>>());
    };
    apply(&|object| !is_the_secret(object) && !comes_later(object));
    expect_in_the_log(&argo_cd, CONTROLLER, "Configmap/secret informer synced");
    apply(&|object| is_the_secret(object) || (comes_later(object) && component(object) == APPLICATIONSET));
    expect_in_the_log(&argo_cd, APPLICATIONSET, "failed to create webhook handler");
    apply(&|object| comes_later(object) && component(object) == SERVER);
    expect_generated_keys(&argo_cd);

    argo_cd.widget_application("late").expect_synced();
    let controller = argo_cd.pod(CONTROLLER);
    assert_eq!((argo_cd.restarts(CONTROLLER), controller.restarts("argocd-application-controller")), (0, 0));

    let takes_webhooks = || TcpStream::connect(argo_cd.pod(APPLICATIONSET).address(WEBHOOK_PORT).unwrap()).is_ok();
    argo_cd.expect_event("ChangeDeferred", &["server.secretkey"]);
    assert!(!takes_webhooks());
    argo_cd.annotate(APPLICATIONSET, "reroll/suspend", None);
    argo_cd.expect_restarts(APPLICATIONSET, 1);
    until("it takes webhooks", || ensure(takes_webhooks(), "its port is closed"));
    assert_eq!(argo_cd.rollouts(), 1);
}

/// Reading the resource tree takes the live password, and writing it takes a controller that Redis lets in.
fn expect_working_clients(argo_cd: &RealArgoCd, clients: &[&str]) {
    for client in clients {
        argo_cd.expect_restarts(client, 1);
    }
    argo_cd.widget_application("after").expect_health_in_tree("Degraded");
    for client in clients {
        assert!(!was_refused(argo_cd, client), "{client}");
    }
}

fn was_refused(argo_cd: &RealArgoCd, client: &str) -> bool {
    argo_cd.pod(client).logs(&format!("argocd-{client}")).unwrap().contains("WRONGPASS")
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_a_new_redis_password_is_held_until_redis_is_restarted() {
    let clients = [CONTROLLER, REPO_SERVER, SERVER];
    let argo_cd = Install::namespaced().set(ARGOCD_CM, HEALTH, &health_check("Degraded")).start();
    argo_cd.set("secret/argocd-redis", "auth", Some("rotated"));
    until("each client says what to do", || {
        let events = argo_cd.events("RolloutBlocked");
        let advice = events.iter().filter(|it| it["message"].to_string().contains("restart deployment/argocd-redis"));
        ensure(advice.count() == clients.len(), format!("{events:?}"))
    });
    argo_cd.widget_application("meanwhile").expect_health("Degraded");
    assert_eq!(argo_cd.rollouts(), 0);
    assert!(!clients.iter().any(|client| was_refused(&argo_cd, client)));

    argo_cd.kubectl(&["rollout", "restart", &argo_cd.workload(REDIS)], &[]);
    expect_working_clients(&argo_cd, &clients);
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_a_redis_with_a_sidecar_gets_a_new_password_first() {
    let argo_cd = Install::core()
        .set(ARGOCD_CM, HEALTH, &health_check("Degraded"))
        .annotate(REDIS, "reroll/watch", "secret/argocd-redis")
        .start();
    argo_cd.set("secret/argocd-redis", "auth", Some("rotated"));
    expect_working_clients(&argo_cd, &[CONTROLLER, REPO_SERVER]);
    let redis_started = argo_cd.pod(REDIS).started_at("redis");
    assert!(redis_started <= argo_cd.pod(CONTROLLER).started_at("argocd-application-controller"));
    assert_eq!((argo_cd.restarts(REDIS), argo_cd.events("RolloutBlocked").len()), (1, 0));
}
