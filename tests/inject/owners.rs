//! Less common owners, sources in other namespaces, and the annotations of other reloaders.

use super::*;

fn job(annotations: &[(&str, &str)]) -> Value {
    let mut job = deployment(annotations);
    (job["apiVersion"], job["kind"]) = ("batch/v1".into(), "Job".into());
    job
}

fn on_the_template(mut workload: Value) -> Value {
    workload["spec"]["template"]["metadata"]["annotations"] = workload["metadata"]["annotations"].take();
    workload
}

#[test]
fn settings_on_a_jobs_own_metadata_are_refused_with_the_place_for_them() {
    assert_says(&refusal(&job(&[("reroll/auto", "true")]), &[]), "move it to spec.template.metadata.annotations");
}

#[test]
fn reloaders_annotations_on_a_job_give_a_warning_and_no_sidecar() {
    let job = job(&[("reloader.stakater.com/auto", "true")]);
    for job in [job.clone(), on_the_template(job)] {
        let injected = inject(&job, &[]);
        assert_eq!(injected.objects(), [job]);
        assert_says(&injected.warnings, "keep the other reloader");
    }
}

#[test]
fn a_rollout_asked_of_a_job_gives_a_warning_and_no_rights_on_it() {
    let injected = inject(&on_the_template(job(&[("reroll/watch", "files")])), &[]);
    assert_eq!(injected.rules(), ["configmaps [files]: get list watch", "pods: get list watch", "events: create"]);
    assert_says(&injected.warnings, "cannot roll this kind");
}

#[test]
fn a_plain_sidecar_is_refused_for_a_job() {
    assert_says(&refusal(&on_the_template(job(&[("reroll/auto", "true")])), &["--sidecar=plain"]), "from finishing");
}

#[test]
fn pods_cron_jobs_and_other_kinds_with_a_template_reload_in_place() {
    let settings = [("reroll/watch", "files"), ("reroll/action", "http"), ("reroll/url", "http://localhost/")];
    let spec = on_the_template(deployment(&settings))["spec"].take();
    let owner = |version, kind, spec: &Value| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "app"}, "spec": spec});
    let mut pod = owner("v1", "Pod", &spec["template"]["spec"]);
    pod["metadata"] = json!({"generateName": "app-", "annotations": spec["template"]["metadata"]["annotations"]});
    let cron_job = owner("batch/v1", "CronJob", &json!({"jobTemplate": {"spec": spec}}));
    for owner in [pod, cron_job, owner("argoproj.io/v1alpha1", "Rollout", &spec)] {
        let injected = inject(&owner, &[]);
        assert_eq!((injected.titles()[0].as_str(), injected.warnings.as_str()), ("Role/app-reroll", ""));
        assert_eq!(injected.sidecar()["name"], "reroll");
    }
}

#[test]
fn what_a_controller_made_is_left_to_it() {
    let mut replica_set = auto();
    replica_set["kind"] = "ReplicaSet".into();
    replica_set["metadata"]["ownerReferences"] = json!([{"kind": "Deployment", "name": "app", "controller": true}]);
    assert_eq!(inject(&replica_set, &[]).objects(), [replica_set]);
}

#[test]
fn reloaders_and_waves_annotations_are_enough_unless_they_watch_nothing() {
    for name in ["reloader.stakater.com/auto", "wave.pusher.com/update-on-config-change"] {
        assert_eq!(inject(&deployment(&[(name, "true")]), &[]).rules(), inject(&auto(), &[]).rules());
        assert_eq!(inject(&deployment(&[(name, "false")]), &[]).titles(), ["Deployment/app"]);
    }
}

#[test]
fn what_reroll_lacks_is_reported() {
    let wave = [("wave.pusher.com/update-on-config-change", "true"), ("wave.pusher.com/extra-secrets", "other/s")];
    assert_says(&refusal(&deployment(&wave), &[]), "set metadata.namespace, or pass --namespace");
    assert!(inject(&deployment(&wave), &["-n", "shop"]).titles().contains(&"Role/shop.app-reroll".to_owned()));
    let source = json!({"kind": "ConfigMap", "metadata": {"name": "c", "annotations": {"reroll/auto": "true"}}});
    assert_says(&inject(&source, &[]).warnings, "configmap/c: reroll/auto: it has no effect");
}

#[test]
fn an_argo_rollout_may_patch_itself_or_the_deployment_that_lends_its_template() {
    let mut rollout = auto();
    (rollout["apiVersion"], rollout["kind"]) = ("argoproj.io/v1alpha1".into(), "Rollout".into());
    let rules = inject(&rollout, &[]).rules();
    assert!(rules.contains(&"rollouts [app]: patch reroll-annotations-only".to_owned()), "{rules:?}");

    rollout["metadata"] = json!({"name": "canary"});
    rollout["spec"] = json!({"workloadRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "app"}});
    let injected = inject_text(&to_yaml(&[rollout.clone(), auto()]), &[]);
    assert!(injected.may_roll() && injected.sidecar()["name"] == "reroll");
    assert!(injected.rules().contains(&"rollouts [canary]: get list watch".to_owned()), "{:?}", injected.rules());
    assert_eq!(injected.again(&[]).text, injected.text);

    // The Lease is named after the workload that has the pods.
    for limit in ["", "2"] {
        let http = [("reroll/action", "http"), ("reroll/url", "http://localhost"), ("reroll/max-parallel", limit)];
        let lender = deployment(&[&http[..], &[("reroll/auto", "true")]].concat());
        let rules = inject_text(&to_yaml(&[rollout.clone(), lender]), &[]).rules();
        assert!(rules.iter().any(|rule| rule.starts_with("leases [reroll-rollout-canary]")), "{rules:?}");
    }
}

#[test]
fn a_source_in_another_namespace_gets_a_role_there_that_goes_with_the_sidecar() {
    let mut workload = deployment(&[("reroll/watch", "certs/secret/ca")]);
    workload["metadata"]["namespace"] = "shop".into();
    let injected = inject(&workload, &[]);
    let there: Vec<_> = injected.objects().into_iter().filter(|it| it["metadata"]["namespace"] == "certs").collect();
    let rule = json!({"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["ca"], "verbs": ["get", "list", "watch"]});
    assert_eq!((there.len(), &there[0]["rules"]), (2, &json!([rule])));
    assert_eq!(there[1]["subjects"], json!([{"kind": "ServiceAccount", "name": "app", "namespace": "shop"}]));
    assert_eq!(injected.again(&[]).text, injected.text);
    assert_eq!(injected.again(&["--remove"]).objects(), [workload]);
}

#[test]
fn a_workload_that_asks_for_evictions_is_left_to_the_controller() {
    let injected = inject(&deployment(&[("reroll/auto", "true"), ("reroll/action", "evict")]), &[]);
    assert_eq!(injected.titles(), ["Deployment/app"]);
    assert_says(&injected.warnings, "controller");
}
