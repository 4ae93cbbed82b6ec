//! The sidecar's requests and limits. `tests/cluster/fit` has the API server judge them.

use super::*;

fn sized(resources: &Value) -> Value {
    let mut workload = auto();
    workload["spec"]["template"]["spec"]["containers"][0]["resources"] = resources.clone();
    workload
}

fn guaranteed() -> Value {
    sized(&json!({"limits": {"cpu": 2, "memory": "1Gi"}}))
}

fn burstable() -> Value {
    sized(&json!({"requests": {"cpu": "100m", "memory": "64Mi"}}))
}

fn under(namespace: &str, item: &Value, mut workload: Value) -> String {
    workload["metadata"]["namespace"] = "shop".into();
    let metadata = json!({"name": "range", "namespace": namespace});
    to_yaml(&[
        json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": metadata, "spec": {"limits": [item]}}),
        workload,
    ])
}

/// As `CPU request/CPU limit memory request/memory limit`.
fn amounts(injected: &Injected) -> String {
    let resources = &injected.sidecar()["resources"];
    let pair = |name: &str| ["requests", "limits"].map(|list| resources[list][name].as_str().unwrap_or("-")).join("/");
    format!("{} {}", pair("cpu"), pair("memory"))
}

#[test]
fn the_sidecar_follows_the_applications_shape() {
    let limited = json!({"requests": {"cpu": "500m", "memory": "1Gi"}, "limits": {"cpu": 1, "memory": "2Gi"}});
    for (workload, expected) in [
        (auto(), "-/- -/-"),
        (burstable(), "1m/- 8Mi/32Mi"),
        (guaranteed(), "250m/250m 32Mi/32Mi"),
        (sized(&json!({"limits": {"cpu": "150m", "memory": "1Gi"}})), "250m/250m 32Mi/32Mi"),
        (sized(&limited), "125m/250m 16Mi/32Mi"),
        (with_pod(burstable(), &json!({"resources": {"limits": {"cpu": 1}}})), "-/- -/-"),
    ] {
        let injected = inject(&workload, &[]);
        assert_eq!((amounts(&injected).as_str(), injected.warnings.as_str()), (expected, ""));
        assert_eq!(injected.again(&[]).text, injected.text);
        assert_eq!(injected.again(&["--remove"]).objects(), [workload]);
    }
}

#[test]
fn a_second_run_follows_an_application_that_has_changed() {
    let mut objects = inject(&guaranteed(), &[]).objects();
    objects[GENERATED.len()]["spec"]["template"]["spec"]["containers"] =
        burstable()["spec"]["template"]["spec"]["containers"].take();
    assert_eq!(inject_text(&to_yaml(&objects), &[]).objects(), inject(&burstable(), &[]).objects());
}

#[test]
fn a_flag_holds_until_auto_gives_the_choice_back() {
    let set = inject(&burstable(), &["--memory-limit=64Mi", "--cpu-request=none"]);
    assert_eq!(amounts(&set.again(&[])), "-/- 8Mi/64Mi");
    assert_eq!(amounts(&set.again(&["--memory-limit=auto"])), "-/- 8Mi/32Mi");
    assert_eq!(amounts(&inject(&guaranteed(), &["--cpu-limit=0.5"])), "500m/500m 32Mi/32Mi");
}

#[test]
fn flags_that_cost_the_class_or_starve_the_sidecar_give_a_warning() {
    assert_says(&inject(&guaranteed(), &["--cpu-limit=none"]).warnings, "can make a Guaranteed pod Burstable");
    assert_says(&inject(&burstable(), &["--cpu-limit=20m"]).warnings, "can slow the pod's start");
    assert_says(&inject(&burstable(), &["--memory-limit=16Mi"]).warnings, "can get it killed");
}

#[test]
fn amounts_that_cannot_work_are_refused() {
    assert_says(&refusal(&auto(), &["--cpu-request=2", "--cpu-limit=1"]), "its request is above its limit");
    assert_says(
        &refusal(&sized(&json!({"limits": {"cpu": "lots"}})), &[]),
        "the container app: limits.cpu is \"lots\"",
    );
    for flag in ["--memory-limit=64", "--memory-limit=64MB", "--cpu-limit=-1", "--cpu-limit=1Gi", "--run-as-user=0"] {
        let output = programs::run(Command::new(REROLL).args(["inject", flag]), "");
        assert_eq!(output.status.code(), Some(2), "{flag}");
        assert_says(&String::from_utf8(output.stderr).unwrap(), "expected");
    }
}

#[test]
fn only_a_limit_range_of_the_same_namespace_counts() {
    let minimum = json!({"type": "Container", "min": {"cpu": "50m", "memory": "64Mi"}});
    assert_eq!(amounts(&inject_text(&under("shop", &minimum, burstable()), &[])), "50m/- 64Mi/64Mi");
    assert_eq!(amounts(&inject_text(&under("other", &minimum, burstable()), &[])), "1m/- 8Mi/32Mi");
    let error = refusal_of_text(&under("shop", &minimum, burstable()), &["--cpu-request=1m"]);
    assert_says(&error, "limitrange/range sets a cpu minimum of 50m for each container");
}

#[test]
fn a_limit_range_from_the_flag_counts_and_is_not_printed() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, under("shop", &json!({"type": "Container", "min": {"cpu": "50m"}}), auto())).unwrap();
    let injected = inject(&burstable(), &["--limit-ranges", file.path().to_str().unwrap()]);
    assert_eq!(amounts(&injected), "50m/- 8Mi/32Mi");
    assert_eq!(injected.kinds(), [&GENERATED[..], &["Deployment"]].concat());
    assert_says(&refusal(&auto(), &["--limit-ranges=absent.yaml"]), "absent.yaml: cannot read it");
}

#[test]
fn a_request_that_would_become_the_whole_pods_is_left_out_or_refused() {
    let workload = with_pod(auto(), &json!({"resources": {"limits": {"cpu": 1, "memory": "1Gi"}}}));
    let input = under("shop", &json!({"type": "Container", "default": {"memory": "64Mi"}}), workload);
    assert_eq!(amounts(&inject_text(&input, &[])), "-/- -/-");
    assert_says(&refusal_of_text(&input, &["--memory-request=8Mi"]), "give the pod requests of its own");
}

#[test]
fn a_bound_on_ephemeral_storage_that_the_sidecar_may_break_gives_a_warning() {
    let mut objects = from_yaml(&under("shop", &json!({"type": "Pod", "max": {"ephemeral-storage": "1Gi"}}), auto()));
    assert_eq!(inject_text(&to_yaml(&objects), &[]).warnings, "");
    let default = json!({"type": "Container", "default": {"ephemeral-storage": "600Mi"}});
    objects[0]["spec"]["limits"].as_array_mut().unwrap().push(default);
    assert_says(&inject_text(&to_yaml(&objects), &[]).warnings, "can take the pod over its maximum");
}
