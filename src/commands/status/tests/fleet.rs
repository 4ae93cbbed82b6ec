//! What is shown of many workloads, and of their sidecars.

use super::*;
use crate::commands::status::text;

fn page(version: &str, last_reload: Option<i64>) -> ConfigStatus {
    ConfigStatus { version: version.into(), last_reload: last_reload.map(at), ..current() }
}

#[test]
fn an_old_pod_is_held_only_if_the_rollout_will_not_reach_it() {
    let with = |spec: Value| {
        let mut json = watching().json;
        json["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
        let sidecars = vec![("app-1".to_owned(), Ok(stale(Hold::OldTemplate)))];
        WorkloadFacts { workload: LiveWorkload::read(WorkloadKind::StatefulSet, json).unwrap(), sidecars, ..facts(&[]) }
    };
    let partition = |count: u32| json!({"updateStrategy": {"rollingUpdate": {"partition": count}}});
    assert!(!expect(with(partition(1)), ConfigState::Rolling, &["1 rolling since", "app-1"]).contains("held"));
    expect(with(partition(2)), ConfigState::Held, &["held (old_template)"]);
    expect(with(json!({"updateStrategy": {"type": "OnDelete"}})), ConfigState::Held, &["held (old_template)"]);
}

#[test]
fn sidecars_of_different_versions_are_told_apart() {
    let lines = ["version 0.3.0: p0\n", "version 0.4.0: p1\n", "last reload  1970-01-01T02:30:00Z"];
    expect(facts(&[Ok(page("0.3.0", None)), Ok(page("0.4.0", Some(9000)))]), ConfigState::Current, &lines);
}

#[test]
fn the_table_has_one_line_for_each_workload_whatever_its_sidecar_says() {
    let all = [
        facts(&[
            Ok(page("1\u{1b}[m", Some(9000))),
            Ok(ConfigStatus { version: "1\u{1b}[m".into(), ..stale(Hold::Suspended) }),
        ]),
        facts(&[Err("no\nroute")]),
    ];
    let reports: Vec<_> =
        all.iter().map(|facts| Report { last_change: None, ..Report::new(facts, &[], at(10_000)) }).collect();
    let expected = "\
WORKLOAD        STATE    CURRENT  ACTION   SIDECAR  LAST ROLLOUT  LAST RELOAD  NOTE
deployment/app  held     1/2      rollout  1 [m     -             16m ago      suspended
deployment/app  unknown  0/1      rollout  -        -             -            no route
";
    assert_eq!(text::render_table(&reports, false, at(10_000)), expected);
}

#[test]
fn a_name_pattern_brings_in_only_the_sources_that_match_and_are_not_ignored() {
    let annotations = json!({"secret.reloader.stakater.com/reload": "tls-.*", "reroll/ignore": "secret/tls-b"});
    let asked = [Source::secret("tls-a"), Source::secret("tls-b"), Source::secret("db"), Source::config_map("tls-a")];
    let watched = deployment(&annotations, &["app"]).watches_among(&asked);
    assert_eq!(watched.into_iter().map(|(source, _)| source).collect::<Vec<_>>(), asked[..1]);
}

#[test]
fn waiting_for_a_turn_is_healthy_and_a_halt_is_told_once() {
    expect(facts(&[Ok(current()), Ok(stale(Hold::Turn))]), ConfigState::Rolling, &["1 rolling", "its turn to reload"]);

    let told = |seconds| event_with(&json!({"reroll/hold": "halted"}), "Warning", "ReloadFailed", seconds, "p0 failed");
    let halted = |event| WorkloadFacts { events: Ok(vec![event]), ..facts(&[Ok(current()), Ok(stale(Hold::Halted))]) };
    let text = expect(halted(told(9001)), ConfigState::Failing, &["1 held (halted)", "failing      p0 failed"]);
    assert_eq!(text.matches("p0 failed").count(), 1, "{text}");
    expect(halted(told(1)), ConfigState::Failing, &["a replica failed in its turn", "Fix or revert"]);
}
