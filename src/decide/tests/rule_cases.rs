//! The rule, its holds and its notices.

use super::*;
use crate::model::pod::Container;

#[test]
fn constant_churn_delays_a_rollout_by_twelve_debounces() {
    let mut sidecar = Sidecar::with(&[("reroll/debounce", "5s")]);
    assert_eq!((10..100).find(|now| sidecar.edit(&now.to_string(), *now).orders.len() == 1), Some(70));
}

#[test]
fn an_unsure_pod_is_stale_by_the_length_of_its_gap_the_edit_and_its_checksum() {
    let (same, other) = (Some(checksum_of("1")), Some(checksum_of("2")));
    let of_another_version = Some("v2:abc".to_owned());
    // The first reading, the last edit, the pod's checksum, and whether it is stale.
    let cases = [
        (5, 0, &None, false),
        (5, 0, &other, false),
        (5, 4, &same, false),
        (5, 4, &None, true),
        (5, 4, &other, true),
        (60, 0, &None, false),
        (60, 0, &same, false),
        (60, 0, &of_another_version, false),
        (60, 0, &other, true),
        (60, 30, &same, true),
    ];
    for (read, edited, checksum, stale) in cases {
        let stamp = checksum.clone().map(|checksum| (checksum, String::new()));
        let step = Sidecar::unread(Fixture { native: false, stamp, ..Fixture::new(&QUICK) }).see(
            "1",
            edited,
            read,
            Some(Time::EPOCH),
        );
        assert_eq!(step.orders.len() == 1, stale, "read at {read}, edited at {edited}, {checksum:?}");
    }
}

#[test]
fn an_edit_of_another_key_while_the_sidecar_is_down_restarts_nothing() {
    let before = Sidecar::with(&[]);
    let mut after = Sidecar::new(before.fixture, before.reconciler.pod.memory);
    assert_eq!(after.see("1", 50, 60, Some(Time::EPOCH)).stale_since(), None);
}

#[test]
fn an_undone_rollout_is_tried_again_after_five_minutes_and_then_ten() {
    let mut sidecar = Sidecar::with(&[]);
    let first = patch(sidecar.edit("2", 10));
    let held = sidecar.land_and_undo(&first, 11);
    assert_eq!((held.hold(), held.wake), (Some(Hold::Undone), Some(at(310))));
    assert!(said(&held, Reason::RolloutBlocked).contains("was undone"));
    let second = patch(sidecar.reconciler.step(at(310)));
    assert_eq!(sidecar.land_and_undo(&second, 311).wake, Some(at(910)));
    patch(sidecar.edit("3", 320));
}

#[test]
fn an_application_that_rewrites_its_config_at_each_start_gets_at_most_eight_rollouts_in_two_minutes() {
    let (mut rolled_at, mut stamp) = (vec![], None::<(String, String)>);
    for _ in 0..12 {
        // Each pod has its own clock, in which its rollout was at second 0. It needs only 4 s to start and write.
        let rebased = stamp.take().map(|(sum, change)| {
            (
                sum,
                json!({"time": at(0), "streak": serde_json::from_str::<serde_json::Value>(&change).unwrap()["streak"]})
                    .to_string(),
            )
        });
        let mut sidecar = Sidecar::running(Fixture { stamp: rebased, ..Fixture::new(&QUICK) });
        let mut step = sidecar.edit("2", 4);
        let mut now = at(4);
        if step.hold().is_some() {
            assert!(said(&step, Reason::RestartLoop).contains("configmap/config changed: a"));
        }
        while step.orders.is_empty() {
            now = step.wake.unwrap();
            step = sidecar.reconciler.step(now);
        }
        let Patch { checksum, last_change, .. } = patch(step);
        stamp = Some((checksum, last_change));
        rolled_at.push(rolled_at.last().unwrap_or(&0) + now.since(at(0)).as_secs());
    }
    assert_eq!(rolled_at, [4, 8, 12, 17, 27, 47, 87, 167, 327, 647, 1287, 2187]);
}

#[test]
fn a_held_change_says_until_when_in_the_same_words_after_a_restart() {
    // Second 0 is 00:16:40.
    let mut before = Sidecar::with(&[("reroll/window", "01:00-02:00")]);
    let held = before.edit("2", 10);
    assert!(said(&held, Reason::ChangeDeferred).contains("until 1970-01-01T01:00:00Z"));
    let mut after = Sidecar::new(before.fixture, before.reconciler.pod.memory);
    assert_eq!(after.see("2", 10, 50, Some(Time::EPOCH)).notices, held.notices);
    patch(after.reconciler.step(held.wake.unwrap()));
}

#[test]
fn a_last_change_from_the_far_future_holds_nothing() {
    let stamp = Some(("v1:x".into(), r#"{"time":"9999-01-01T00:00:00Z","streak":4294967295}"#.into()));
    patch(Sidecar::running(Fixture { stamp, ..Fixture::new(&QUICK) }).edit("2", 10));
}

#[test]
fn a_patch_whose_reply_is_lost_is_announced_once_the_template_shows_it() {
    let mut sidecar = Sidecar::with(&[]);
    let Patch { checksum, last_change, .. } = patch(sidecar.edit("2", 10));
    sidecar.reconciler.finish(&Job::Roll, Err(Failure::Unanswered(String::new(), None)), at(20));
    let landed = Fixture { stamp: Some((checksum, last_change)), ..sidecar.fixture.clone() };
    sidecar.reconciler.observe(landed.workload(2, 1, Digest::of("new")), at(21));
    let step = sidecar.reconciler.step(at(21));
    assert_eq!(
        (said(&step, Reason::RolloutTriggered), command(&step)),
        ("configmap/config changed: a. Rolling the pods.", None)
    );
}

#[test]
fn with_no_last_good_settings_a_broken_restraint_holds_and_a_broken_debounce_does_not() {
    assert_eq!(Sidecar::with(&[("reroll/window", "nightly")]).edit("2", 10).hold(), Some(Hold::AnnotationInvalid));
    patch(Sidecar::with(&[("reroll/debonce", "1s")]).edit("2", 10));
}

#[test]
fn one_replica_never_waits_and_of_two_hundred_few_go_in_the_first_second() {
    assert_eq!(rule::stagger(1, 0.99), Duration::ZERO);
    let waits: Vec<_> = (0..200).map(|rank| rule::stagger(200, f64::from(rank) / 200.0)).collect();
    assert_eq!(waits.iter().filter(|wait| **wait < Duration::from_secs(1)).count(), 4);
    assert!(waits.iter().all(|wait| *wait < Duration::from_secs(4)));
}

#[test]
fn suspend_works_beside_a_broken_setting() {
    let mut sidecar = Sidecar::with(&[]);
    let broken = Fixture::new(&[QUICK[0], ("reroll/debounce", "1 s"), ("reroll/suspend", "true")]);
    sidecar.reconciler.observe(broken.workload(2, 1, Digest::default()), at(5));
    assert_eq!(sidecar.edit("2", 10).hold(), Some(Hold::Suspended));
}

#[test]
fn churn_does_not_restart_a_replicas_wait_for_its_turn() {
    let mut sidecar = Sidecar::with(&[]);
    sidecar.reconciler.observe(sidecar.fixture.workload(2, 100_000, Digest::default()), at(5));
    let turn = sidecar.edit("2", 10).wake.unwrap();
    assert!(turn > at(11));
    assert_eq!(sidecar.edit("3", 11).wake, Some(turn));
}

#[test]
fn a_revert_after_a_refused_reload_is_reloaded_too() {
    let settings = [&QUICK[..], &HTTP[..]].concat();
    let mut sidecar = Sidecar::running(Fixture { env: false, ..Fixture::new(&settings) });
    assert!(sidecar.edit("2", 10).orders.len() == 1);
    sidecar.reconciler.finish(&Job::Reload(ReloadReceiver::Default), Err(Failure::Refused("500".into())), at(11));
    assert!(matches!(command(&sidecar.edit("1", 20)), Some(Command::Reload(..))));
    sidecar.reconciler.finish(&Job::Reload(ReloadReceiver::Default), Ok(Reach::Unknown), at(21));
    assert_eq!(sidecar.reconciler.step(at(21)).stale_since(), None);
}

#[test]
fn an_error_in_argocd_cm_that_was_fixed_holds_when_it_returns() {
    let profile = ("reroll/profile", "argocd-application-controller");
    let mut sidecar = Sidecar::unread(Fixture::new(&[profile, ("reroll/sync-timeout", "0s"), QUICK[0], QUICK[1]]));
    let argocd_cm = Source::config_map("argocd-cm");
    let mut check = |broken: bool, now| {
        let findings = broken.then(|| Finding {
            severity: Severity::Error,
            ..crate::argocd::lint::unchecked("resource.exclusions", "")
        });
        let live = ObservedSource {
            sighting: Sighting { keys: Some(Snapshot::default()), ..Sighting::default() },
            ..ObservedSource::default()
        };
        sidecar.reconciler.observe(Observation::Source(argocd_cm.clone(), live), at(now));
        sidecar.reconciler.observe(
            Observation::Checked {
                source: argocd_cm.clone(),
                version: String::new(),
                findings: Ok(findings.into_iter().collect()),
            },
            at(now),
        );
        sidecar.see("1", 0, now, None).notices.iter().any(|notice| notice.reason == Reason::ConfigInvalid)
    };
    assert_eq!([check(true, 1), check(false, 2), check(true, 10)], [false, false, true]);
}

#[test]
fn a_deleted_source_that_only_a_pattern_named_loses_its_watch() {
    let mut sidecar = Sidecar::with(&[("configmap.reloader.stakater.com/reload", "flags-.*")]);
    let flags = Source::config_map("flags-1");
    sidecar.reconciler.observe(Observation::Discovered(flags.clone()), at(5));
    sidecar.reconciler.observe(Observation::Source(flags.clone(), ObservedSource::default()), at(5));
    let watched = [10, 100].map(|now| {
        sidecar.reconciler.step(at(now));
        sidecar.reconciler.wanted().objects.contains_key(&flags)
    });
    assert_eq!(watched, [true, false]);
}

#[test]
fn a_projected_file_that_an_unwatched_source_hides_is_no_change() {
    let fixture = Fixture { env: false, volume: true, ..Fixture::new(&QUICK) };
    let Observation::Pod(Some(mut pod)) = fixture.pod(at(0), Some(at(3)), false) else { unreachable!() };
    let parts = json!([{"configMap": {"name": "config"}}, {"secret": {"name": "unwatched"}}]);
    pod.spec.volumes = serde_json::from_value(json!([{"name": "config", "projected": {"sources": parts}}])).unwrap();
    let mut sidecar = Sidecar::unread(fixture);
    sidecar.reconciler.observe(Observation::Pod(Some(pod)), at(1));
    let files =
        Sighting { keys: Some(Snapshot::of(&[("a", "the Secret's")])), edited: Some(at(0)), ..Sighting::default() };
    sidecar.reconciler.observe(Observation::Volume("config".into(), files), at(1));
    let step = sidecar.see("1", 0, 1, None);
    assert!(step.is_settled() && step.stale_since().is_none(), "{step:?}");
}

#[test]
fn a_change_stays_known_while_its_source_is_denied_even_after_a_restart() {
    let deny = |sidecar: &mut Sidecar, now| {
        let access = Access { group: "", resource: "configmaps", name: None, verbs: "watch" };
        sidecar
            .reconciler
            .observe(Observation::Trouble(WatchSubject::Source(source()), Trouble::Denied(access)), at(now));
        let step = sidecar.reconciler.step(at(now));
        assert_eq!((step.stale_since(), step.hold()), (Some(at(10)), Some(Hold::Unreachable)));
    };
    let mut before = Sidecar::with(&[("reroll/suspend", "true")]);
    before.edit("2", 10);
    deny(&mut before, 20);
    let mut after = Sidecar::new(Fixture::new(&QUICK), before.reconciler.pod.memory);
    deny(&mut after, 30);
    patch(after.see("2", 10, 40, Some(Time::EPOCH)));
}

#[test]
fn a_verdict_on_an_earlier_version_does_not_open_the_gate() {
    let profile = ("reroll/profile", "argocd-application-controller");
    let mut sidecar = Sidecar::unread(Fixture::new(&[profile, ("reroll/sync-timeout", "0s"), QUICK[0], QUICK[1]]));
    let argocd_cm = Source::config_map("argocd-cm");
    let sighting = Sighting { keys: Some(Snapshot::default()), version: "2".into(), ..Sighting::default() };
    sidecar.reconciler.observe(
        Observation::Source(argocd_cm.clone(), ObservedSource { sighting, ..ObservedSource::default() }),
        at(1),
    );
    sidecar.see("1", 0, 1, Some(Time::EPOCH));
    sidecar.edit("2", 10);
    let mut check = |version: &str| {
        let checked = Observation::Checked { source: argocd_cm.clone(), version: version.into(), findings: Ok(vec![]) };
        sidecar.reconciler.observe(checked, at(11));
        sidecar.reconciler.step(at(11))
    };
    assert_eq!(check("1").hold(), Some(Hold::Unreachable));
    assert!(check("2").orders[0].preconditions.contains(&Precondition::Version(argocd_cm, "2".into())));
}

#[test]
fn a_first_reading_after_the_hook_has_ended_does_not_vouch_for_a_slow_start() {
    let is_stale = |hook_ends_early: bool| {
        let mut sidecar = Sidecar::unread(Fixture::new(&QUICK));
        if hook_ends_early {
            sidecar
                .reconciler
                .observe(Observation::Trouble(WatchSubject::Source(source()), Trouble::Unreachable), at(1));
            assert!(sidecar.reconciler.step(at(1)).is_settled());
        }
        sidecar.see("2", 2, 3, Some(Time::EPOCH)).stale_since().is_some()
    };
    assert!(is_stale(true));
    assert!(!is_stale(false));
}

#[test]
fn a_signal_whose_container_cannot_be_told_is_followed_by_a_rollout() {
    let signal = [("reroll/action", "signal"), ("reroll/process", "server"), ("reroll/max-parallel", "100%")];
    let fixture = Fixture { env: false, volume: true, ..Fixture::new(&[&QUICK[..], &signal].concat()) };
    let Observation::Pod(Some(mut pod)) = fixture.pod(at(0), Some(at(3)), false) else { unreachable!() };
    let Observation::Workload(name, Some(mut workload)) = fixture.workload(1, 1, Digest::default()) else {
        unreachable!()
    };
    pod.spec.containers.push(Container { name: "second".into(), ..pod.spec.containers[0].clone() });
    pod.status.container_statuses.push(ContainerStatus::running("second", at(3)));
    workload.spec.template.template.spec = pod.spec.clone();
    let mut sidecar = Sidecar::unread(fixture);
    sidecar.reconciler.observe(Observation::Pod(Some(pod)), at(1));
    sidecar.reconciler.observe(Observation::Workload(name, Some(workload)), at(1));
    for (value, now) in [("1", 1), ("2", 10)] {
        let keys = Some(Snapshot::of(&[("a", value)]));
        let files = Sighting { keys, version: value.into(), edited: Some(at(now - 1)), ..Sighting::default() };
        sidecar.reconciler.observe(Observation::Volume("config".into(), files), at(now));
        sidecar.see(value, now - 1, now, None);
    }
    sidecar.reconciler.finish(&Job::Locate, Ok(Reach::Unknown), at(10));
    assert!(matches!(command(&sidecar.reconciler.step(at(10))), Some(Command::Reload(..))));
    sidecar.reconciler.finish(&Job::Reload(ReloadReceiver::Default), Ok(Reach::Unknown), at(11));
    patch(sidecar.reconciler.step(at(11)));
}
