//! The permissions and the advice for taking turns.

use super::*;

const RELOADED: [(&str, &str); 4] = [
    ("reroll/watch", "files"),
    ("reroll/action", "http"),
    ("reroll/url", "http://localhost/reload"),
    ("reroll/max-parallel", "1"),
];

fn lease_rules(annotations: &[(&str, &str)]) -> Vec<String> {
    inject(&deployment(annotations), &[]).rules().into_iter().filter(|rule| rule.starts_with("leases")).collect()
}

#[test]
fn only_the_settings_for_turns_get_a_lease() {
    assert_eq!(lease_rules(&RELOADED[..3]), [""; 0]);
    assert_eq!(lease_rules(&RELOADED), ["leases [reroll-deployment-app]: get list watch patch", "leases: create"]);
    assert_eq!(
        lease_rules(&[("reroll/auto", "true"), ("reroll/group", "shop")]),
        ["leases [reroll-group-shop]: get list watch patch delete", "leases: create"]
    );
}

#[test]
fn a_probe_that_could_not_stop_a_bad_reload_gets_a_warning() {
    let warnings = |probe: Value| {
        let mut workload = deployment(&RELOADED);
        workload["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe;
        inject(&workload, &[]).warnings
    };
    assert_says(&warnings(Value::Null), "no container has a readinessProbe");
    assert_says(&warnings(json!({"httpGet": {"port": 80}})), "set reroll/settle to more than 30s");
    assert_eq!(warnings(json!({"httpGet": {"port": 80}, "periodSeconds": 2})), "");
}

#[test]
fn a_setting_for_turns_that_can_have_no_effect_gets_a_warning() {
    let warnings = |name, value| inject(&deployment(&[("reroll/auto", "true"), (name, value)]), &[]).warnings;
    assert_says(&warnings("reroll/max-parallel", "1"), "no action is signal, http or evict");
    assert_says(&warnings("reroll/settle", "1s"), "no effect without");

    let mut job = deployment(&[]);
    (job["apiVersion"], job["kind"]) = ("batch/v1".into(), "Job".into());
    job["spec"]["template"]["metadata"]["annotations"] = RELOADED.into_iter().collect();
    let injected = inject(&job, &[]);
    assert_says(&injected.warnings, "only the kinds that reroll can roll take turns");
    assert!(injected.rules().iter().all(|rule| !rule.starts_with("leases")));
}
