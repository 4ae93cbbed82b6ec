//! One Job for a change of a CronJob's config.

use std::process::Command;

use super::Own;
use crate::harness::{Namespace, Value, config_map, ensure, items, json, next_second, programs, text, until};

/// Its Job prints the key `a`, and ends at once unless that is "slow". It fails on "bad".
fn cron_job(name: &str, annotations: &Value) -> Value {
    let container = json!({
        "name": "job",
        "image": "busybox:test",
        "command": ["sh", "-c", "echo a=$a; [ $a != slow ] || sleep 3600; [ $a != bad ]"],
        "envFrom": [{"configMapRef": {"name": "config"}}],
    });
    let pod = json!({
        "restartPolicy": "Never", "dnsPolicy": "Default", "terminationGracePeriodSeconds": 0, "containers": [container],
    });
    json!({
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {
            "schedule": "0 0 1 6 *", "suspend": true, "concurrencyPolicy": "Forbid",
            "jobTemplate": {"spec": {"backoffLimit": 0, "template": {"spec": pod}}},
        },
    })
}

#[track_caller]
fn expect_jobs(namespace: &Namespace, count: usize) -> Vec<Value> {
    until(&format!("there are {count} Jobs"), || {
        let jobs = items(&namespace.get("job")["items"]).to_vec();
        ensure(jobs.len() == count, format!("there are {}", jobs.len())).map(|()| jobs)
    })
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_cron_job_gets_one_job_for_a_change_once_the_controller_may_create_it() {
    let (controller, namespace) = (Own::installed(json!({})), Namespace::new());
    controller.serve(&namespace);
    let set = |value: &str| namespace.apply(&config_map("config", &json!({"a": value})));
    let status_with = |flags: &[&str]| {
        let place = ["status", "-n", &namespace.name, "--controller-namespace", &controller.controller.home];
        Command::new(programs::REROLL).args(place).args(flags).output().unwrap()
    };
    let status = || status_with(&[]);
    let wait = |timeout: &str| {
        let output = status_with(&["cronjob/sync", "--wait", "--timeout", timeout]);
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    set("1");
    let quick = json!({"reloader.stakater.com/auto": "true", "reroll/debounce": "1s", "reroll/min-interval": "0s"});
    namespace.apply(&cron_job("sync", &quick));
    // It does not ask for Jobs.
    namespace.apply(&cron_job("other", &json!({"reroll/auto": "true"})));
    namespace.expect_event("AccessDenied", &["permissions.jobs"]);
    let said = String::from_utf8(status().stdout).unwrap();
    assert!(said.contains("cronjob/sync") && said.contains("permissions.jobs") && !said.contains("other"), "{said}");

    // An edit from before the permission gets no Job once that is there.
    next_second();
    set("early");
    namespace.expect_event("ChangeDetected", &["create job NAME --from=cronjob/sync"]);
    controller.install(json!({"permissions": {"jobs": true}}));
    assert!(status().status.success());
    set("slow");
    let slow = expect_jobs(&namespace, 1).remove(0);
    assert_eq!(slow["metadata"]["ownerReferences"][0]["name"], "sync");
    until("it has that edit", || {
        ensure(namespace.pods().first().ok_or("no pod")?.readings_of("job")? == ["slow"], "it has not")
    });
    namespace.expect_event("RolloutTriggered", &["configmap/config changed: a", "gets one Job"]);

    // A new leader neither repeats that Job, nor starts the next beside it.
    controller.while_down(|| drop(set("2")));
    namespace.expect_event("ChangeDeferred", &["is still running", "Forbid"]);
    expect_jobs(&namespace, 1);
    let (code, said) = wait("1s");
    assert!(code != Some(0) && said.contains("held (running_job)") && !said.contains("rollout\n"), "{said}");
    namespace.delete(&format!("job/{}", text(&slow["metadata"]["name"])));
    until("the next Job has the change", || {
        let readings: Vec<_> =
            namespace.pods().iter().filter_map(|pod| pod.readings_of("job").ok()).flatten().collect();
        ensure(readings == ["2"], format!("{readings:?}"))
    });
    expect_jobs(&namespace, 1);
    assert_eq!(namespace.events("RolloutTriggered").len(), 2);
    let (code, said) = wait("60s");
    assert_eq!(code, Some(0), "{said}");

    set("bad");
    let (code, said) = wait("60s");
    assert!(code == Some(1) && said.contains("has failed (BackoffLimitExceeded)"), "{said}");
    namespace.expect_event("RolloutFailed", &["has failed", "configmap/config:a"]);
}
