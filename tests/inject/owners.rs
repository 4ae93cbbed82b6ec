//! Owners that reroll cannot roll, and the annotations of other reloaders.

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
    assert_says(&inject(&deployment(&wave), &[]).warnings, "its sources there are not watched");
    let source = json!({"kind": "ConfigMap", "metadata": {"name": "c", "annotations": {"reroll/auto": "true"}}});
    assert_says(&inject(&source, &[]).warnings, "configmap/c: reroll/auto: it has no effect");
}
