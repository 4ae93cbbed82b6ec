//! Observations in, commands and notices out, for cases that are too slow or too exact for a real cluster.

use std::time::Duration;

use serde_json::json;

use super::{
    PodJudge, Step,
    baseline::timeline::Sighting,
    input::{Access, Observation, ObservedOrigin, ObservedSource, OriginName, Trouble, WatchSubject},
    memory::Memory,
    outcome::{Command, Expectation, Failure, Job, Patch},
    rule::{self, Hold},
    work::Receiver,
};
use crate::{
    argocd::profile::PROFILES,
    model::{
        clock::Time,
        digest::Digest,
        finding::{Finding, Severity},
        notice::Reason,
        objects::{
            Annotations, Owner,
            pod::{ContainerStatus, Pod, PodSpec},
            workload::{Workload, WorkloadKind, WorkloadName},
        },
        snapshot::Snapshot,
        source::Source,
    },
    policy::containers::Reach,
};

fn controller(kind: &str) -> Owner {
    Owner { api_version: "apps/v1".into(), kind: kind.into(), name: "app".into(), controller: true, ..Owner::default() }
}

pub fn source() -> Source {
    Source::config_map("config")
}

/// A Deployment whose container `app` may take the ConfigMap `config` by env or by volume.
#[derive(Clone, Default)]
pub struct Fixture {
    pub settings: Annotations,
    pub native: bool,
    pub env: bool,
    pub volume: bool,
    /// The checksum and the last change on the template.
    pub stamp: Option<(String, String)>,
}

impl Fixture {
    pub fn new(settings: &[(&str, &str)]) -> Self {
        let settings = settings.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect();
        Self { settings, native: true, env: true, ..Self::default() }
    }

    /// The pod's ReplicaSet, with the digest of its template.
    pub fn origin(template: Digest) -> Observation {
        let name = OriginName { kind: WorkloadKind::Deployment, name: "app".into() };
        let (controller, template) = (Some(controller("Deployment")), Some(template));
        Observation::Origin(ObservedOrigin { name, controller, template, read_for: None })
    }

    fn spec(&self) -> PodSpec {
        let mounts = self.volume.then(|| json!([{"name": "config", "mountPath": "/config"}]));
        let env = self.env.then(|| json!([{"configMapRef": {"name": "config"}}]));
        let (app, sidecar) = (
            json!({"name": "app", "envFrom": env, "volumeMounts": mounts}),
            json!({"name": "reroll", "restartPolicy": "Always", "volumeMounts": mounts}),
        );
        let (init, main) =
            if self.native { (json!([sidecar]), json!([app])) } else { (json!([]), json!([app, sidecar])) };
        serde_json::from_value(json!({"initContainers": init, "containers": main, "volumes": [{"name": "config", "configMap": {"name": "config"}}]})).unwrap()
    }

    fn stamps(&self) -> Annotations {
        self.stamp
            .iter()
            .flat_map(|(sum, change)| {
                [("reroll/checksum".into(), sum.clone()), ("reroll/last-change".into(), change.clone())]
            })
            .collect()
    }

    pub fn pod(&self, created: Time, started: Option<Time>, terminating: bool) -> Observation {
        let mut pod = Pod { spec: self.spec(), ..Pod::default() };
        pod.metadata.annotations = self.stamps();
        pod.metadata.creation_timestamp = Some(created);
        pod.metadata.deletion_timestamp = terminating.then_some(created);
        pod.metadata.owner_references.push(controller("ReplicaSet"));
        pod.metadata.labels.insert("pod-template-hash".into(), String::new());
        pod.status.start_time = Some(created);
        pod.status.init_container_statuses.push(ContainerStatus::running("reroll", created));
        pod.status.container_statuses.extend(started.map(|started| ContainerStatus::running("app", started)));
        Observation::Pod(Some(Box::new(pod)))
    }

    pub fn workload(&self, generation: i64, replicas: u32, template: Digest) -> Observation {
        let mut workload = Workload::default();
        workload.metadata.annotations.clone_from(&self.settings);
        workload.metadata.generation = generation;
        workload.spec.replicas = Some(replicas);
        workload.spec.template.digest = template;
        workload.spec.template.template.metadata.annotations = self.stamps();
        workload.spec.template.template.spec = self.spec();
        let name = WorkloadName { kind: WorkloadKind::Deployment, name: "app".into() };
        Observation::Workload(name, Some(Box::new(workload)))
    }
}

/// Seconds after the pod's creation.
fn at(seconds: u64) -> Time {
    Time::EPOCH + Duration::from_secs(1000 + seconds)
}

struct Sidecar {
    judge: PodJudge,
    fixture: Fixture,
}

const QUICK: [(&str, &str); 3] =
    [("reroll/watch", "config: a"), ("reroll/debounce", "0s"), ("reroll/min-interval", "0s")];

const HTTP: [(&str, &str); 2] = [("reroll/action", "http"), ("reroll/url", "http://localhost/")];

impl Sidecar {
    /// Its application starts at second 3.
    fn new(fixture: Fixture, memory: Memory) -> Self {
        let mut judge = PodJudge::new(memory, &PROFILES, Duration::from_mins(10));
        for observation in [
            fixture.pod(at(0), Some(at(3)), false),
            Fixture::origin(Digest::default()),
            fixture.workload(1, 1, Digest::default()),
        ] {
            judge.observe(observation, at(1));
        }
        Self { judge, fixture }
    }

    fn unread(fixture: Fixture) -> Self {
        Self::new(fixture, Memory::new("salt".into(), at(1)))
    }

    /// It read `a: 1` before the application started.
    fn running(fixture: Fixture) -> Self {
        let mut sidecar = Self::unread(fixture);
        sidecar.see("1", 0, 1, Some(Time::EPOCH));
        sidecar.judge.step(at(4));
        sidecar
    }

    fn with(settings: &[(&str, &str)]) -> Self {
        Self::running(Fixture::new(&[&QUICK[..], settings].concat()))
    }

    fn see(&mut self, value: &str, edited: u64, now: u64, blind_since: Option<Time>) -> Step {
        let keys = Some(Snapshot::of(&[("a", value)]));
        let sighting =
            Sighting { keys, version: edited.to_string(), edited: Some(at(edited)), created: Some(at(0)), blind_since };
        self.judge
            .observe(Observation::Source(source(), ObservedSource { sighting, ..ObservedSource::default() }), at(now));
        self.judge.step(at(now))
    }

    fn edit(&mut self, value: &str, now: u64) -> Step {
        self.see(value, now, now, None)
    }

    /// Has `patch` land, and then be undone.
    fn land_and_undo(&mut self, patch: &Patch, now: u64) -> Step {
        self.judge.finish(&Job::Roll, Ok(Reach::Unknown), at(now));
        self.judge.observe(self.fixture.workload(patch.generation + 2, 1, Digest::default()), at(now));
        self.judge.step(at(now))
    }
}

fn command(step: &Step) -> Option<&Command> {
    step.orders.first().map(|order| &order.command)
}

#[expect(clippy::needless_pass_by_value, reason = "it reads better around a call")]
fn patch(step: Step) -> Patch {
    if let Some(Command::Roll(patch)) = command(&step) { patch.clone() } else { panic!("no rollout: {step:?}") }
}

fn said(step: &Step, reason: Reason) -> &str {
    &step
        .notices
        .iter()
        .find(|notice| notice.reason == reason)
        .unwrap_or_else(|| panic!("no {reason:?}: {step:?}"))
        .message
}

fn checksum_of(value: &str) -> String {
    let mut sidecar = Sidecar::unread(Fixture::new(&QUICK));
    sidecar.see("unlike any", 0, 1, None);
    patch(sidecar.edit(value, 10)).checksum
}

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
    let mut after = Sidecar::new(before.fixture, before.judge.memory);
    assert_eq!(after.see("1", 50, 60, Some(Time::EPOCH)).stale_since, None);
}

#[test]
fn an_undone_rollout_is_tried_again_after_five_minutes_and_then_ten() {
    let mut sidecar = Sidecar::with(&[]);
    let first = patch(sidecar.edit("2", 10));
    let held = sidecar.land_and_undo(&first, 11);
    assert_eq!((held.hold(), held.wake), (Some(Hold::Undone), Some(at(310))));
    assert!(said(&held, Reason::RolloutBlocked).contains("was undone"));
    let second = patch(sidecar.judge.step(at(310)));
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
            step = sidecar.judge.step(now);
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
    let mut after = Sidecar::new(before.fixture, before.judge.memory);
    assert_eq!(after.see("2", 10, 50, Some(Time::EPOCH)).notices, held.notices);
    patch(after.judge.step(held.wake.unwrap()));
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
    sidecar.judge.finish(&Job::Roll, Err(Failure::Unanswered(String::new(), None)), at(20));
    let landed = Fixture { stamp: Some((checksum, last_change)), ..sidecar.fixture.clone() };
    sidecar.judge.observe(landed.workload(2, 1, Digest::of("new")), at(21));
    let step = sidecar.judge.step(at(21));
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
    sidecar.judge.observe(broken.workload(2, 1, Digest::default()), at(5));
    assert_eq!(sidecar.edit("2", 10).hold(), Some(Hold::Suspended));
}

#[test]
fn churn_does_not_restart_a_replicas_wait_for_its_turn() {
    let mut sidecar = Sidecar::with(&[]);
    sidecar.judge.observe(sidecar.fixture.workload(2, 100_000, Digest::default()), at(5));
    let turn = sidecar.edit("2", 10).wake.unwrap();
    assert!(turn > at(11));
    assert_eq!(sidecar.edit("3", 11).wake, Some(turn));
}

#[test]
fn a_revert_after_a_refused_reload_is_reloaded_too() {
    let settings = [&QUICK[..], &HTTP[..]].concat();
    let mut sidecar = Sidecar::running(Fixture { env: false, ..Fixture::new(&settings) });
    assert!(sidecar.edit("2", 10).orders.len() == 1);
    sidecar.judge.finish(&Job::Reload(Receiver::Default), Err(Failure::Refused("500".into())), at(11));
    assert!(matches!(command(&sidecar.edit("1", 20)), Some(Command::Reload(..))));
    sidecar.judge.finish(&Job::Reload(Receiver::Default), Ok(Reach::Unknown), at(21));
    assert_eq!(sidecar.judge.step(at(21)).stale_since, None);
}

#[test]
fn an_error_in_argocd_cm_that_was_fixed_holds_when_it_returns() {
    let mut sidecar = Sidecar::unread(Fixture::new(&[("reroll/profile", "argocd-server"), QUICK[0], QUICK[1]]));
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
        for source in [&argocd_cm, &Source::secret("argocd-secret")] {
            sidecar.judge.observe(Observation::Source(source.clone(), live.clone()), at(now));
        }
        sidecar.judge.observe(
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
    sidecar.judge.observe(Observation::Discovered(flags.clone()), at(5));
    sidecar.judge.observe(Observation::Source(flags.clone(), ObservedSource::default()), at(5));
    let watched = [10, 100].map(|now| {
        sidecar.judge.step(at(now));
        sidecar.judge.wanted().objects.contains_key(&flags)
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
    sidecar.judge.observe(Observation::Pod(Some(pod)), at(1));
    let files =
        Sighting { keys: Some(Snapshot::of(&[("a", "the Secret's")])), edited: Some(at(0)), ..Sighting::default() };
    sidecar.judge.observe(Observation::Volume("config".into(), files), at(1));
    let step = sidecar.see("1", 0, 1, None);
    assert!(step.is_settled() && step.stale_since.is_none(), "{step:?}");
}

/// Pods keep their baseline file through an upgrade of the sidecar's image, so this file must open for ever.
#[test]
fn a_version_1_baseline_still_knows_what_the_pod_started_with() {
    let reopened = || {
        Sidecar::new(
            Fixture::new(&QUICK),
            serde_json::from_str(include_str!("../../tests/data/baseline-v1.json")).unwrap(),
        )
    };
    assert_eq!(reopened().see("1", 50, 600, Some(Time::EPOCH)).stale_since, None);
    assert_eq!(reopened().see("3", 50, 600, Some(Time::EPOCH)).stale_since, Some(at(10)));
}

#[test]
fn an_upgrade_keeps_the_reload_that_the_first_release_recorded_for_the_whole_pod() {
    let mut stored: serde_json::Value =
        serde_json::from_str(include_str!("../../tests/data/baseline-v1.json")).unwrap();
    stored["baseline"]["reloaded"] = json!({"from": at(20), "to": at(21)});
    let fixture = Fixture { env: false, ..Fixture::new(&[&QUICK[..], &HTTP[..]].concat()) };
    let mut upgraded = Sidecar::new(fixture, serde_json::from_value(stored).unwrap());
    let step = upgraded.see("2", 10, 600, Some(Time::EPOCH));
    assert_eq!((step.stale_since, step.orders), (None, vec![]));
    assert!(matches!(command(&upgraded.edit("3", 700)), Some(Command::Reload(..))));
}

#[test]
fn an_upgrade_casts_no_new_doubt_on_a_start_that_the_first_release_judged() {
    // The edit came at second 10. The container started at second 30, and nothing shows when it was prepared.
    let is_stale = |stored: &str| {
        let fixture = Fixture::new(&QUICK);
        let mut judge = PodJudge::new(serde_json::from_str(stored).unwrap(), &PROFILES, Duration::MAX);
        let pod = fixture.pod(at(0), Some(at(30)), false);
        for observation in [pod, Fixture::origin(Digest::default()), fixture.workload(1, 1, Digest::default())] {
            judge.observe(observation, at(600));
        }
        Sidecar { judge, fixture }.see("2", 10, 600, Some(Time::EPOCH)).stale_since.is_some()
    };
    let released = include_str!("../../tests/data/baseline-v1.json");
    let starts = r#""starts": {"containers": {}, "preparations": [], "is_migrating": false}, "salt""#;
    assert_eq!([is_stale(released), is_stale(&released.replacen(r#""salt""#, starts, 1))], [false, true]);
}

#[test]
fn a_change_stays_known_while_its_source_is_denied_even_after_a_restart() {
    let deny = |sidecar: &mut Sidecar, now| {
        let access = Access { group: "", resource: "configmaps", name: None, verbs: "watch" };
        sidecar.judge.observe(Observation::Trouble(WatchSubject::Source(source()), Trouble::Denied(access)), at(now));
        let step = sidecar.judge.step(at(now));
        assert_eq!((step.stale_since, step.hold()), (Some(at(10)), Some(Hold::Unreachable)));
    };
    let mut before = Sidecar::with(&[("reroll/suspend", "true")]);
    before.edit("2", 10);
    deny(&mut before, 20);
    let mut after = Sidecar::new(Fixture::new(&QUICK), before.judge.memory);
    deny(&mut after, 30);
    patch(after.see("2", 10, 40, Some(Time::EPOCH)));
}

#[test]
fn a_verdict_on_an_earlier_version_does_not_open_the_gate() {
    let mut sidecar = Sidecar::unread(Fixture::new(&[("reroll/profile", "argocd-repo-server"), QUICK[0], QUICK[1]]));
    let argocd_cm = Source::config_map("argocd-cm");
    let sighting = Sighting { keys: Some(Snapshot::default()), version: "2".into(), ..Sighting::default() };
    sidecar.judge.observe(
        Observation::Source(argocd_cm.clone(), ObservedSource { sighting, ..ObservedSource::default() }),
        at(1),
    );
    sidecar.see("1", 0, 1, Some(Time::EPOCH));
    sidecar.edit("2", 10);
    let mut check = |version: &str| {
        let checked = Observation::Checked { source: argocd_cm.clone(), version: version.into(), findings: Ok(vec![]) };
        sidecar.judge.observe(checked, at(11));
        sidecar.judge.step(at(11))
    };
    assert_eq!(check("1").hold(), Some(Hold::Unreachable));
    assert!(check("2").orders[0].expects.contains(&Expectation::Version(argocd_cm, "2".into())));
}

#[test]
fn a_first_reading_after_the_hook_has_ended_does_not_vouch_for_a_slow_start() {
    let is_stale = |hook_ends_early: bool| {
        let mut sidecar = Sidecar::unread(Fixture::new(&QUICK));
        if hook_ends_early {
            sidecar.judge.observe(Observation::Trouble(WatchSubject::Source(source()), Trouble::Unreachable), at(1));
            assert!(sidecar.judge.step(at(1)).is_settled());
        }
        sidecar.see("2", 2, 3, Some(Time::EPOCH)).stale_since.is_some()
    };
    assert!(is_stale(true));
    assert!(!is_stale(false));
}

#[test]
fn an_upgrade_does_not_make_a_second_container_stale_for_what_the_first_release_let_pass() {
    // The edit came at second 10, and `app` restarted onto it. `other` has run since second 3.
    let is_stale = |was_pending: bool| {
        let mut memory: Memory = serde_json::from_str(include_str!("../../tests/data/baseline-v1.json")).unwrap();
        memory.pending.take_if(|_| !was_pending);
        let fixture = Fixture::new(&QUICK);
        let Observation::Pod(Some(mut pod)) = fixture.pod(at(0), Some(at(30)), false) else { unreachable!() };
        pod.spec.containers.push(serde_json::from_value(json!({"name": "other"})).unwrap());
        pod.status.container_statuses.push(ContainerStatus::running("other", at(3)));
        let Observation::Workload(name, Some(mut workload)) = fixture.workload(1, 1, Digest::default()) else {
            unreachable!()
        };
        workload.spec.template.template.spec = pod.spec.clone();
        let mut judge = PodJudge::new(memory, &PROFILES, Duration::MAX);
        let workload = Observation::Workload(name, Some(workload));
        for observation in [Observation::Pod(Some(pod)), Fixture::origin(Digest::default()), workload] {
            judge.observe(observation, at(600));
        }
        Sidecar { judge, fixture }.see("2", 10, 600, Some(Time::EPOCH)).stale_since.is_some()
    };
    assert_eq!([is_stale(false), is_stale(true)], [false, true]);
}
