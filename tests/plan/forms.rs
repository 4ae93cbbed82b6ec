//! Plans for the controller, and for Argo Rollouts.

use super::{Install, NOTHING, auto, auto_with, install, json, run};

/// The plan for manifests that have no sidecar.
fn plan(old: &Install, flags: &[&str], change: impl FnOnce(&mut Install)) -> String {
    let mut new = old.clone();
    change(&mut new);
    let output = run(&old.raw(), &new.raw(), &[&["--controller"], flags].concat());
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn the_controller_needs_no_sidecar_and_its_flags_change_the_plan() {
    let planned = plan(&auto(), &[], Install::new_password);
    assert!(planned.starts_with("deployment/app restarts\n") && !planned.contains("sidecar"), "{planned}");
    assert_eq!(plan(&auto(), &["--no-secrets"], Install::new_password).trim(), NOTHING);

    let mut only_secrets = auto();
    only_secrets.workload["spec"]["template"]["spec"]["containers"][0]["volumeMounts"] = json!([]);
    let checked = super::programs::run(
        std::process::Command::new(super::REROLL).args(["check", "--controller", "--no-secrets", "-"]),
        &only_secrets.raw(),
    );
    assert!(String::from_utf8_lossy(&checked.stdout).contains("uses only Secrets"), "{checked:?}");

    let unannotated = install(&json!({}));
    assert!(!plan(&unannotated, &[], Install::new_password).contains("restarts"));
    assert!(plan(&unannotated, &["--auto-reload-all"], Install::new_password).starts_with("deployment/app restarts"));
    assert!(
        !plan(&auto_with("reroll/auto", "false"), &["--auto-reload-all"], Install::new_password).contains("restarts")
    );
}

#[test]
fn the_controller_only_reports_a_reload_and_evicts_where_it_cannot_roll() {
    let http = install(&json!({"reroll/auto": "true", "reroll/action": "http", "reroll/url": "http://localhost/"}));
    assert!(plan(&http, &[], |new| new.set("b", "2")).starts_with("deployment/app only reports the change"));

    let mut bare = auto();
    bare.workload["kind"] = "ReplicaSet".into();
    let annotations = bare.workload["metadata"].as_object_mut().unwrap().remove("annotations").unwrap();
    bare.workload["spec"]["template"]["metadata"]["annotations"] = annotations;
    assert!(plan(&bare, &[], Install::new_password).starts_with("replicaset/app is held (unrollable)"));
    bare.workload["spec"]["template"]["metadata"]["annotations"]["reroll/action"] = "evict".into();
    let planned = plan(&bare, &[], Install::new_password);
    assert!(planned.starts_with("replicaset/app restarts") && planned.contains("evict"), "{planned}");
}

#[test]
#[ignore = "reads ../shared: run scripts/test"]
fn shared_a_deployment_that_lends_its_template_restarts_the_rollouts_pods() {
    let old =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/cases/Reloader-1090.yaml")).unwrap();
    let planned = String::from_utf8(run(&old, &old.replace("mode: one", "mode: two"), &[]).stdout).unwrap();
    assert!(planned.starts_with("deployment/cart restarts") && planned.contains("rollout/cart"), "{planned}");
}

#[test]
fn a_cron_job_that_asks_for_it_gets_one_job() {
    let mut cron_job = auto_with("reroll/action", "run");
    let template = cron_job.workload["spec"]["template"].take();
    (cron_job.workload["apiVersion"], cron_job.workload["kind"]) = ("batch/v1".into(), "CronJob".into());
    cron_job.workload["spec"] = json!({"jobTemplate": {"spec": {"template": template}}});
    let planned = plan(&cron_job, &[], Install::new_password);
    assert!(planned.starts_with("cronjob/app restarts\n") && planned.contains("by one Job"), "{planned}");
    assert_eq!(plan(&cron_job, &["--resources-to-ignore=secrets"], Install::new_password).trim(), NOTHING);
}

#[test]
fn with_pins_the_plan_and_the_check_say_which_source_is_not_pinned() {
    let unnamed = "is not pinned: a Secret is pinned only if reroll/pin names it";
    assert!(plan(&auto(), &["--pin"], Install::new_password).contains(unnamed));
    assert!(!plan(&auto(), &["--pin"], |new| new.set("b", "2")).contains("pinned"));
    assert!(!plan(&auto(), &[], Install::new_password).contains("pinned"));

    let check = |install: &Install, flags: &[&str]| {
        let mut command = std::process::Command::new(super::REROLL);
        let output = super::programs::run(command.args(["check", "--controller"]).args(flags).arg("-"), &install.raw());
        String::from_utf8(output.stdout).unwrap()
    };
    assert!(check(&auto(), &["--pin"]).contains(unnamed));
    let named = auto_with("reroll/pin", "secret/creds");
    assert!(check(&named, &[]).contains("nothing is pinned"));
    assert!(check(&named, &["--pin"]).contains("permissions.pinSecrets"));
    assert!(!check(&named, &["--pin", "--pin-secrets"]).contains("pinned"));
    assert!(check(&auto_with("reroll/pin", "no"), &["--pin"]).contains("write true, false, or the Secrets"));
}
