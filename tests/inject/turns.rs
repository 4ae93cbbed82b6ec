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
fn each_lease_is_granted_by_its_name_and_only_for_turns() {
    let own = ["leases [reroll-deployment-app]: create get list watch patch"];
    assert_eq!([lease_rules(&RELOADED[..3]), lease_rules(&RELOADED)], [own; 2]);
    assert_eq!(lease_rules(&[&RELOADED[..3], &[("reroll/max-parallel", "100%")]].concat()), [""; 0]);
    assert_eq!(lease_rules(&RELOADED[..1]), [""; 0]);
    assert_eq!(
        lease_rules(&[("reroll/auto", "true"), ("reroll/group", "shop")]),
        ["leases [reroll-group-shop]: create get list watch patch"]
    );
}

#[test]
fn only_a_setting_that_could_not_stop_a_bad_reload_gets_a_warning() {
    let warnings = |settings: &[(&str, &str)], probe: &Value| {
        let mut workload = deployment(&[&RELOADED[..3], settings].concat());
        workload["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] = probe.clone();
        inject(&workload, &[]).warnings
    };
    let probe = json!({"httpGet": {"port": 80}});
    assert_eq!([warnings(&[], &probe), warnings(&[], &Value::Null)], [""; 2]);
    assert_says(&warnings(&RELOADED[3..], &Value::Null), "no container has a readinessProbe");
    assert_says(&warnings(&[("reroll/settle", "10s")], &probe), "a probe takes up to 31s to fail");
}

#[test]
fn a_setting_for_turns_that_can_have_no_effect_gets_a_warning() {
    let warnings = |name, value| inject(&deployment(&[("reroll/auto", "true"), (name, value)]), &[]).warnings;
    assert_says(&warnings("reroll/max-parallel", "1"), "no action is signal, http or evict");

    let mut job = deployment(&[]);
    (job["apiVersion"], job["kind"]) = ("batch/v1".into(), "Job".into());
    job["spec"]["template"]["metadata"]["annotations"] = RELOADED.into_iter().collect();
    let injected = inject(&job, &[]);
    assert_says(&injected.warnings, "only the kinds that reroll can roll take turns");
    assert!(injected.rules().iter().all(|rule| !rule.starts_with("leases")));
}
