//! Quotas, limit ranges and the pod's class, judged by the API server in dry runs.

use std::process::Command;

use crate::harness::{Namespace, Value, api, ensure, json, programs, text, until};

const CPU: [&str; 4] = ["50m", "100m", "150m", "1"];
const MEMORY: [&str; 4] = ["64Mi", "100M", "128Mi", "1Gi"];
const RANDOM_PODS: usize = 12;

fn limits(cpu: &str, memory: &str) -> Value {
    json!({"limits": {"cpu": cpu, "memory": memory}})
}

fn burstable() -> Value {
    json!({"requests": {"cpu": "100m", "memory": "100Mi"}, "limits": {"cpu": "150m", "memory": "128Mi"}})
}

/// `own` is the pod's own `resources`, and may be null.
fn pod(containers: &[Value], own: &Value) -> Value {
    let container =
        |(index, resources)| json!({"name": format!("c{index}"), "image": "busybox:test", "resources": resources});
    let containers: Vec<Value> = containers.iter().enumerate().map(container).collect();
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "app", "annotations": {"reroll/watch": "config", "reroll/action": "report"}},
        "spec": {"serviceAccountName": "app", "resources": own, "containers": containers},
    })
}

fn random_resources(random: &mut fastrand::Rng) -> Value {
    let mut resources = json!({});
    for (name, amounts) in [("cpu", CPU), ("memory", MEMORY)] {
        let request = random.usize(..amounts.len());
        for (list, amount) in [("requests", request), ("limits", random.usize(request..amounts.len()))] {
            if random.u8(..4) > 0 {
                resources[list][name] = amounts[amount].into();
            }
        }
    }
    resources
}

fn pods() -> Vec<Value> {
    let none = Value::Null;
    let mut pods = vec![
        pod(&[json!({})], &none),
        pod(&[limits("100m", "128Mi")], &none),
        pod(&[limits("1", "1Gi"), limits("50m", "64Mi")], &none),
        pod(&[burstable()], &none),
    ];
    if api::minor_version() >= 34 {
        pods.extend([
            pod(&[json!({})], &limits("1", "1Gi")),
            pod(&[json!({})], &burstable()),
            pod(&[limits("100m", "128Mi")], &limits("100m", "128Mi")),
            pod(&[burstable()], &limits("1", "1Gi")),
        ]);
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..RANDOM_PODS {
        let containers: Vec<Value> = (0..random.u8(1..3)).map(|_| random_resources(&mut random)).collect();
        pods.push(pod(&containers, &none));
    }
    pods
}

/// The class that the pod would get, or why it is refused.
fn dry_run(namespace: &Namespace, pod: &Value) -> Result<String, String> {
    let reply = api::send("POST", &format!("{}?dryRun=All", namespace.path("pod")), "application/json", Some(pod))?;
    Ok(text(&serde_json::from_str::<Value>(&reply).unwrap()["status"]["qosClass"]).to_owned())
}

fn namespace_with(policy: &Value) -> Namespace {
    let namespace = Namespace::new();
    namespace.apply(policy);
    let extreme = json!({"requests": {"cpu": "1m", "memory": "1Mi"}, "limits": {"cpu": "100", "memory": "100Gi"}});
    until("the policy is in force", || {
        dry_run(&namespace, &pod(&[burstable()], &Value::Null))?;
        ensure(dry_run(&namespace, &pod(std::slice::from_ref(&extreme), &Value::Null)).is_err(), "it refuses nothing")
    });
    namespace
}

fn limit_range(item: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "range"}, "spec": {"limits": [item]}})
}

/// Injects each pod that the namespace admits, with `beside` in the input. Returns the pods that `inject` refuses.
fn refused_by_inject(namespace: &Namespace, beside: &[Value]) -> Vec<Value> {
    refused_among(pods(), namespace, beside)
}

fn refused_among(pods: impl IntoIterator<Item = Value>, namespace: &Namespace, beside: &[Value]) -> Vec<Value> {
    let (mut kept, mut refused) = (0, Vec::new());
    for pod in pods {
        let Ok(class) = dry_run(namespace, &pod) else { continue };
        let input = programs::to_yaml(&[beside, std::slice::from_ref(&pod)].concat());
        let output = programs::run(Command::new(programs::REROLL).arg("inject"), &input);
        if output.status.success() {
            let injected = programs::from_yaml(&String::from_utf8(output.stdout).unwrap()).pop().unwrap();
            assert_eq!(injected["spec"]["initContainers"][0]["name"], "reroll");
            assert_eq!(dry_run(namespace, &injected), Ok(class), "{beside:?}\n{}", injected["spec"]);
            kept += 1;
        } else {
            let error = String::from_utf8(output.stderr).unwrap();
            assert!(error.contains("the pod would be refused"), "{error}");
            refused.push(pod);
        }
    }
    assert!(kept >= 2, "only {kept} pods were tried with {beside:?}");
    refused
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_native_sidecar_keeps_the_class_and_passes_policies_that_are_not_in_the_input() {
    let hard = json!({"requests.cpu": "10", "limits.cpu": "10", "requests.memory": "10Gi", "limits.memory": "10Gi"});
    let quota =
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "quota"}, "spec": {"hard": hard}});
    let ratio = limit_range(&json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "2", "memory": "1.5"}}));
    assert_eq!(refused_by_inject(&Namespace::new(), &[]), [Value::Null; 0]);
    assert_eq!(refused_by_inject(&namespace_with(&quota), &[]), [Value::Null; 0]);
    // Inside a pod's own budget the sidecar names nothing, which a ratio forbids. That takes the LimitRange as input.
    let without_a_budget = pods().into_iter().filter(|pod| pod["spec"]["resources"].is_null());
    assert_eq!(refused_among(without_a_budget, &namespace_with(&ratio), &[]), [Value::Null; 0]);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_native_sidecar_fits_a_limit_range_in_the_input_unless_the_pods_own_budget_is_full() {
    let items = [
        json!({"type": "Container", "min": {"cpu": "50m", "memory": "64Mi"}}),
        json!({"type": "Container", "maxLimitRequestRatio": {"cpu": "1.7", "memory": "1.3"}}),
        json!({"type": "Container", "max": {"cpu": "150m", "memory": "1Gi"}, "defaultRequest": {"cpu": "50m"}}),
        json!({"type": "Container", "default": {"cpu": "100m", "memory": "64Mi"}, "max": {"cpu": "1"}}),
        json!({"type": "Pod", "min": {"memory": "100Mi"}, "maxLimitRequestRatio": {"cpu": "2"}}),
    ];
    for range in items.iter().map(limit_range) {
        for pod in refused_by_inject(&namespace_with(&range), std::slice::from_ref(&range)) {
            assert!(!pod["spec"]["resources"].is_null(), "{range}\n{pod}");
        }
    }
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_pod_with_no_room_for_a_native_sidecar_under_a_limit_range_is_refused_by_inject() {
    let range = limit_range(&json!({"type": "Pod", "max": {"cpu": "1050m", "memory": "2Gi"}}));
    let refused = refused_by_inject(&namespace_with(&range), std::slice::from_ref(&range));
    assert!(refused.contains(&pod(&[limits("1", "1Gi"), limits("50m", "64Mi")], &Value::Null)), "{refused:?}");
}
