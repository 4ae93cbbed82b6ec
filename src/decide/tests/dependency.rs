//! A new password for Redis, which Redis must get first.

use super::{component::Component, *};
use crate::decide::preflight::DependencyPod;

const SECRET: &str = "secret/argocd-redis";

/// Its password changed at second 31.
fn client() -> Component {
    let mut client = Component::start("argocd-server", &[]);
    assert_eq!(client.reconciler.wanted().dependency, None);
    client.set(SECRET, "auth", Some("2"));
    assert_eq!(client.step.hold(), Some(Hold::Dependency), "before the pods are listed");
    client
}

/// A pod of the StatefulSet `redis`, whose init container and container take `key` and started at these times.
fn redis(key: &str, created: u64, [init, main]: [u64; 2]) -> Option<DependencyPod> {
    let env = json!([{"name": "P", "valueFrom": {"secretKeyRef": {"name": "argocd-redis", "key": key}}}]);
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "redis", "controller": true});
    let pod = json!({
        "metadata": {"creationTimestamp": at(created), "ownerReferences": [owner]},
        "spec": {"initContainers": [{"name": "init", "env": env}], "containers": [{"name": "redis", "env": env}]},
        "status": {
            "initContainerStatuses": [{"name": "init", "state": {"terminated": {"startedAt": at(init)}}}],
            "containerStatuses": [{"name": "redis", "state": {"running": {"startedAt": at(main)}}}],
        },
    });
    DependencyPod::of(&serde_json::from_value(pod).unwrap(), &SECRET.parse().unwrap())
}

fn see<'c>(client: &'c mut Component, pods: &[Option<DependencyPod>]) -> &'c mut Component {
    client.reconciler.observe(Observation::Dependency(pods.iter().flatten().cloned().collect()), at(client.now));
    client.wait()
}

#[test]
fn the_restart_waits_until_every_pod_of_redis_has_started_since_the_change() {
    let (mut client, old, new) = (client(), redis("auth", 0, [1, 2]), redis("auth", 40, [41, 42]));
    assert!(!see(&mut client, &[old, new.clone()]).rolls());
    assert!(said(&client.step, Reason::RolloutBlocked).contains("rollout restart statefulset/redis"));
    assert!(!see(&mut client, &[redis("auth", 0, [1, 50])]).rolls(), "its init container wrote the old password");
    assert!(see(&mut client, &[new]).rolls());
}

#[test]
fn a_pod_that_was_created_before_the_change_and_started_after_it_has_the_password() {
    assert!(see(&mut client(), &[redis("auth", 30, [32, 33])]).rolls());
}

#[test]
fn only_an_edit_of_the_password_puts_redis_behind_again() {
    let (mut client, new) = (client(), [redis("auth", 40, [41, 42])]);
    assert!(see(client.set(SECRET, "note", Some("1")), &new).rolls());
    assert!(!see(client.set(SECRET, "auth", Some("3")), &new).rolls());
}

#[test]
fn nothing_is_held_for_a_redis_that_is_elsewhere_or_takes_another_key() {
    assert!(see(&mut client(), &[]).rolls());
    assert!(see(&mut client(), &[redis("other", 0, [1, 2])]).rolls());
}

#[test]
fn a_list_that_is_forbidden_holds_nothing_and_one_that_fails_says_how_to_go_on() {
    let mut client = client();
    assert!(said(&client.wait().step, Reason::RolloutBlocked).contains("rollout restart deployment/app"));
    let access = Access { group: "", resource: "pods", name: None, verbs: "list" };
    client.reconciler.observe(Observation::Trouble(WatchSubject::Dependency, Trouble::Denied(access)), at(client.now));
    assert!(client.wait().rolls());
}

#[test]
fn going_back_to_the_old_password_ends_the_hold_and_the_listing() {
    let mut client = client();
    assert!(client.reconciler.wanted().dependency.is_some());
    assert!(client.set(SECRET, "auth", Some("1")).is_current());
    assert_eq!(client.reconciler.wanted().dependency, None);
}
