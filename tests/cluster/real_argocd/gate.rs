//! Each error of the gate stops the real programs that it names, and no others.

#[path = "../../common/start_up_cases.rs"]
mod start_up_cases;

use std::time::Duration;

use self::start_up_cases::{COMPONENTS, Case, SERVER_TLS, cases, key_pair};
use crate::harness::{
    Value, ensure, json,
    real_argocd::{ARGOCD_CM, CONTROLLER, Edit, Install, PARAMS_CM, SERVER, Start, Trials},
    secret, until,
};

const PARAMS_TABLE: &str = include_str!("../../../src/argocd/lint/params/table.txt");

/// Starts a component with all of these cases at once.
fn start(trials: &Trials, component: &str, cases: &[&Case]) -> Start {
    let (certificate, edits): (Vec<Edit>, _) =
        cases.iter().flat_map(|case| case.edits()).partition(|(source, ..)| *source == SERVER_TLS);
    trials.set(&edits);
    if cases.iter().any(|case| case.unlabelled) {
        trials.argo_cd.patch(ARGOCD_CM, &json!({"metadata": {"labels": {"app.kubernetes.io/part-of": null}}}));
    }
    if certificate.is_empty() {
        return trials.start(component);
    }
    let keys: Value = certificate.into_iter().map(|(_, key, value)| (key, value)).collect();
    trials.argo_cd.apply(&secret("argocd-server-tls", &keys));
    let outcome = trials.start(component);
    trials.argo_cd.delete(SERVER_TLS);
    outcome
}

/// Groups in which no key comes twice, so that each group can share one start.
fn share_starts<'a>(cases: impl Iterator<Item = &'a Case>) -> Vec<Vec<&'a Case>> {
    let overlap = |one: &Case, other: &Case| {
        one.edits().iter().any(|(source, key, _)| other.edits().iter().any(|it| (it.0, it.1) == (*source, *key)))
    };
    let mut groups: Vec<Vec<&Case>> = Vec::new();
    for case in cases {
        match groups.iter_mut().find(|group| !group.iter().any(|other| overlap(case, other))) {
            Some(group) => group.push(case),
            None => groups.push(vec![case]),
        }
    }
    groups
}

/// Whether the component gets any of the case. repo-server and commit-server do not use the API.
fn reaches(trials: &Trials, component: &str, case: &Case) -> bool {
    let uses_the_api = !["repo-server", "commit-server"].contains(&component);
    let is_read = |(source, key, _): &Edit| match *source {
        PARAMS_CM => trials.readers_of(source, key).contains(&component),
        _ => uses_the_api,
    };
    case.edits().iter().any(is_read) || (case.unlabelled && uses_the_api)
}

fn last_line(start: &Start) -> String {
    match start {
        Start::Ready => "it gets ready".to_owned(),
        Start::Exited(log) => format!("it exits: {:.300}", log.lines().last().unwrap_or_default()),
        Start::NeverReady(log) => format!("it never gets ready: {:.300}", log.lines().last().unwrap_or_default()),
    }
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_each_error_of_the_gate_stops_exactly_the_programs_that_it_names() {
    let mut trials = Trials::new(&COMPONENTS.map(|(_, label)| label));
    let cases: Vec<Case> = cases().into_iter().filter(|case| !case.with_application).collect();
    let mut wrong = Vec::new();
    for (_, component) in COMPONENTS {
        let (fatal, harmless): (Vec<&Case>, _) = cases.iter().partition(|case| case.stopped().contains(&component));
        // An exit ends the wait, and some come only after the program has begun to answer.
        trials.linger = Duration::from_secs(15);
        for case in fatal {
            let outcome = start(&trials, component, &[case]);
            if !matches!(outcome, Start::Exited(_)) {
                wrong.push(format!("{component} should exit with {}, but {}", case.title(), last_line(&outcome)));
            }
        }
        trials.linger = Duration::from_secs(2);
        for group in share_starts(harmless.into_iter().filter(|case| reaches(&trials, component, case))) {
            let outcome = start(&trials, component, &group);
            if !outcome.is_ready() {
                let titles: Vec<String> = group.iter().map(|case| case.title()).collect();
                wrong.push(format!("{component} should start with {titles:#?}, but {}", last_line(&outcome)));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_the_errors_that_need_an_application_keep_the_controller_from_reading_its_cluster() {
    let mut trials = Trials::new(&[CONTROLLER]);
    trials.linger = Duration::from_secs(20);
    for (index, case) in cases().iter().filter(|case| case.with_application).enumerate() {
        let application = trials.argo_cd.application(&format!("probe-{index}"), json!({}));
        let outcome = start(&trials, CONTROLLER, &[case]);
        // No repo-server runs, so every comparison leaves conditions.
        let conditions = application.live()["status"]["conditions"].to_string();
        assert!(!outcome.is_ready() || conditions.contains("Failed to load"), "it was not compared: {conditions}");
        let works = outcome.is_ready() && !conditions.contains("Failed to load live state");
        assert_eq!(works, case.stopped().is_empty(), "{}: {}; {conditions}", case.title(), last_line(&outcome));
        trials.argo_cd.delete(&format!("application/{}", application.name));
    }
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_no_parameter_that_the_table_calls_harmless_stops_a_program() {
    let rows = PARAMS_TABLE.lines().filter(|line| !line.starts_with('#'));
    let rows: Vec<Vec<&str>> = rows.map(|line| line.split_whitespace().collect()).collect();
    // Any text is a list of namespaces, and whether that is fatal depends on permissions and other keys.
    let is_plain = |key: &str| !key.ends_with("namespaces");
    let trials = Trials::new(&COMPONENTS.map(|(_, label)| label));
    let mut wrong = Vec::new();
    for (_, component) in COMPONENTS {
        for value in ["wrong value\n", "-1"] {
            let keys = rows.iter().filter(|row| row[1] == component && row[3] != "fatal" && is_plain(row[0]));
            trials.set(&keys.map(|row| (PARAMS_CM, row[0], Some(value))).collect::<Vec<_>>());
            let outcome = trials.start(component);
            if !outcome.is_ready() {
                wrong.push(format!("{component} with {value:?}: {}", last_line(&outcome)));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_a_fatal_parameter_leaves_the_controller_working_while_the_server_restarts() {
    let argo_cd = Install::namespaced().start();
    argo_cd.patch(PARAMS_CM, &json!({"data": {"controller.log.level": "verbose", "server.log.level": "debug"}}));
    argo_cd.expect_event("ConfigInvalid", &["controller.log.level"]);
    argo_cd.wait_for_rollouts(1);
    argo_cd.widget_application("meanwhile").expect_synced();
    assert_eq!(argo_cd.restarts(CONTROLLER), 0);

    argo_cd.set(PARAMS_CM, "controller.log.level", Some("debug"));
    argo_cd.expect_restarts(CONTROLLER, 1);
    argo_cd.expect_restarts(SERVER, 1);
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_strict_tls_for_dex_holds_the_server_until_there_is_a_certificate() {
    const STRICT: &str = "server.dex.server.strict.tls";
    let trials = Trials::new(&[SERVER]);
    trials.set(&[(PARAMS_CM, STRICT, Some("true"))]);
    let start = trials.start(SERVER);
    assert!(matches!(&start, Start::Exited(log) if log.contains("tls.crt")), "{start:?}");
    drop(trials);

    let argo_cd = Install::namespaced().start();
    argo_cd.set(PARAMS_CM, STRICT, Some("true"));
    argo_cd.expect_event("ConfigInvalid", &[STRICT]);
    assert_eq!(argo_cd.restarts(SERVER), 0);
    let [certificate, key] = key_pair(&["rsa:2048"]);
    argo_cd.apply(&secret("argocd-dex-server-tls", &json!({"tls.crt": certificate, "tls.key": key})));
    argo_cd.expect_restarts(SERVER, 1);
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_an_application_that_met_a_fatal_edit_recovers_once_the_edit_is_undone() {
    let argo_cd = Install::core().without_periodic_refresh().start();
    let application = argo_cd.widget_application("met");
    application.expect_synced();
    let has_status = |status: &'static str| move |live: &Value| live["status"]["sync"]["status"] == status;

    argo_cd.set(ARGOCD_CM, "resource.compareoptions", Some("["));
    argo_cd.expect_event("ConfigInvalid", &["resource.compareoptions"]);
    application.refresh();
    application.expect("it has met the error", has_status("Unknown"));
    application.wait_until_left_alone();

    argo_cd.set(ARGOCD_CM, "resource.compareoptions", None);
    application.expect("it has recovered", has_status("Synced"));
    argo_cd.expect_restarts(CONTROLLER, 0);
}

#[test]
#[ignore = "needs a cluster and Argo CD: run scripts/test upstream_"]
fn upstream_a_bad_url_stops_the_running_server_with_no_restart_by_reroll() {
    let argo_cd = Install::namespaced().start();
    argo_cd.set(ARGOCD_CM, "url", Some("https://argocd.test:port"));
    argo_cd.expect_event("ConfigInvalid", &["url"]);
    until("the server has exited", || ensure(argo_cd.pods_of(SERVER)[0].restarts("argocd-server") > 0, "it has not"));
    assert_eq!(argo_cd.restarts(SERVER), 0);
}
