//! When the wait ends. The time is always 10,000 s, and the timeout 300 s later.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    LiveSource, LiveSources, Tracker, WaitResult, WaitTarget,
    verdict::{self, Refusals, WaitVerdict, WorkloadPoll},
};
use crate::{
    commands::status::{
        ReadFailure,
        gather::WorkloadFacts,
        objects::LiveWorkload,
        report::Report,
        tests::{current, stale},
    },
    decide::{
        hold::Hold,
        status::{ConfigStatus, Doubt, ObjectStatus},
    },
    model::{clock::Time, source::Source},
    workload::WorkloadKind,
};

const NOW: i64 = 10_000;

fn at(seconds: i64) -> Time {
    Time(jiff::Timestamp::from_second(seconds).unwrap())
}

/// A Deployment whose one pod is Ready and has the live config. Every resourceVersion is 5.
struct Cluster {
    workload: Value,
    pods: Vec<Value>,
    pages: Vec<Result<ConfigStatus, ReadFailure>>,
    sources: LiveSources,
    is_group_busy: bool,
}

fn page(status: &ConfigStatus) -> ConfigStatus {
    let reconciled = ObjectStatus { version: Some(5), heard: Some(at(NOW)), is_refused: false };
    let objects = ["pod", "workload", "configmap/config"].map(|name| (name.to_owned(), reconciled.clone()));
    ConfigStatus { objects: objects.into(), ..status.clone() }
}

fn reloaded(ago: i64) -> ConfigStatus {
    ConfigStatus { last_reload: Some(at(NOW - ago)), ..current() }
}

impl Cluster {
    fn new() -> Self {
        let app = json!({"name": "app", "envFrom": [{"configMapRef": {"name": "config"}}]});
        let workload = json!({
            "metadata": {"name": "app", "namespace": "ns", "resourceVersion": "5", "annotations": {"reroll/watch": "config"}},
            "spec": {"replicas": 1, "template": {"spec": {"containers": [app, {"name": "reroll"}]}}},
            "status": {"replicas": 1, "updatedReplicas": 1, "availableReplicas": 1},
        });
        let cluster =
            Self { workload, pods: Vec::new(), pages: Vec::new(), sources: LiveSources::new(), is_group_busy: false };
        cluster.edited("5", 1).and_a_pod(&current())
    }

    fn saying(status: &ConfigStatus) -> Self {
        Self { pages: vec![Ok(page(status))], ..Self::new() }
    }

    fn and_a_pod(mut self, status: &ConfigStatus) -> Self {
        let name = format!("p{}", self.pods.len());
        self.pods.push(json!({
            "metadata": {"name": name, "resourceVersion": "5", "creationTimestamp": at(NOW - 60), "labels": {"pod-template-hash": "h"}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }));
        self.pages.push(Ok(page(status)));
        self
    }

    fn edited(mut self, version: &str, time: i64) -> Self {
        let source = LiveSource { version: version.into(), edited: Some(at(time)) };
        self.sources.insert(Source::config_map("config"), Some(source));
        self
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    /// `reason` is why the first pod's container waits. Its last run began 30 s ago.
    fn failing(mut self, reason: &str) -> Self {
        let last = json!({"terminated": {"exitCode": 1, "startedAt": at(NOW - 30)}});
        self.pods[0]["status"] = json!({"containerStatuses": [{"restartCount": 1, "state": {"waiting": {"reason": reason}}, "lastState": last}]});
        self
    }

    fn facts(&self) -> WorkloadFacts {
        let ask = |(index, page): (usize, &Result<ConfigStatus, ReadFailure>)| (format!("p{index}"), page.clone());
        WorkloadFacts {
            workload: LiveWorkload::read(WorkloadKind::Deployment, self.workload.clone()).unwrap(),
            pods: Ok(serde_json::from_value(json!(self.pods)).unwrap()),
            sidecars: self.pages.iter().enumerate().map(ask).collect(),
            events: Ok(Vec::new()),
            missing_permissions: Ok(Vec::new()),
            last_job: Ok(None),
            templates: Vec::new(),
        }
    }

    fn verdict(&self) -> WaitVerdict {
        let (facts, sources) = (self.facts(), Ok(self.sources.clone()));
        let report = Report::new(&facts, &[], at(NOW));
        WorkloadPoll {
            facts: &facts,
            report: &report,
            sources: &sources,
            refused: &[],
            is_group_busy: self.is_group_busy,
            now: at(NOW),
            deadline: at(NOW + 300),
        }
        .verdict()
    }

    #[track_caller]
    fn waits(&self, words: &str) {
        let verdict = self.verdict();
        assert!(matches!(&verdict, WaitVerdict::Waiting(reason) if reason.contains(words)), "{verdict:?}");
    }

    #[track_caller]
    fn is_blocked(&self, words: &str) {
        let verdict = self.verdict();
        assert!(matches!(&verdict, WaitVerdict::Blocked(reason) if reason.contains(words)), "{verdict:?}");
    }
}

#[test]
fn nothing_counts_until_the_sidecar_has_reconciled_the_live_versions() {
    assert_eq!(Cluster::new().verdict(), WaitVerdict::Live);
    assert_eq!(Cluster::new().edited("4", 1).verdict(), WaitVerdict::Live);
    for status in [current(), stale(Hold::Suspended)] {
        Cluster::saying(&status).edited("10", 1).waits("latest version of configmap/config");
        Cluster::saying(&status).edited("opaque", 1).waits("latest version of configmap/config");
        Cluster::saying(&status)
            .with(|it| it.workload["metadata"]["resourceVersion"] = "6".into())
            .waits("its workload");
        Cluster::saying(&status).with(|it| it.pods[0]["metadata"]["resourceVersion"] = "6".into()).waits("its pod");
    }
}

#[test]
fn a_source_that_matches_a_pattern_must_have_been_found_by_the_sidecar() {
    let mut cluster = Cluster::new();
    cluster.workload["metadata"]["annotations"]["secret.reloader.stakater.com/reload"] = "tls-.*".into();
    cluster.sources.insert(Source::secret("tls-new"), Some(LiveSource { version: "1".into(), edited: None }));
    cluster.waits("does not watch secret/tls-new");
}

#[test]
fn a_hold_blocks_only_if_it_needs_a_person() {
    let needs_a_person = "aborted annotation_invalid config_invalid group_halted immutable paused report source_missing \
        suspended undone unrollable flagger rolled_back taken_back dry_run";
    let ends_by_itself = "debounce min_interval window restart_loop unreachable files dependency refreshing syncing turn \
        group capacity disruption_budget release running_job";
    for &hold in Hold::ALL.iter().filter(|hold| ![Hold::Halted, Hold::OldTemplate].contains(hold)) {
        let name = hold.name();
        assert_eq!(json!(hold), name);
        if needs_a_person.split(' ').any(|word| word == name) {
            Cluster::saying(&stale(hold)).is_blocked(name);
        } else {
            assert!(ends_by_itself.split(' ').any(|word| word == name), "does {name} end by itself?");
            Cluster::saying(&stale(hold)).waits(name);
        }
    }
    Cluster::saying(&stale(Hold::OldTemplate)).waits("getting the change");
    let on_delete = |it: &mut Cluster| it.workload["spec"]["strategy"] = json!({"type": "OnDelete"});
    Cluster::saying(&stale(Hold::OldTemplate)).with(on_delete).is_blocked("old_template");
}

#[test]
fn a_halted_reload_blocks_unless_there_is_a_further_edit() {
    let beside_a_halted_pod = |status: &ConfigStatus| Cluster::saying(&stale(Hold::Halted)).and_a_pod(status);
    for status in [stale(Hold::Files), stale(None), reloaded(0)] {
        beside_a_halted_pod(&status).is_blocked("failed in its turn");
    }
    beside_a_halted_pod(&stale(Hold::Debounce)).waits("held");
}

#[test]
fn a_failed_turn_that_holds_nobody_blocks_only_while_a_pod_shows_the_failure() {
    let with = |status| Cluster::saying(&ConfigStatus { reloads_halted: Some(true), ..status });
    let unready = |it: &mut Cluster| it.pods[0]["status"] = json!({});
    with(stale(None)).is_blocked("failed in its turn");
    with(reloaded(60)).with(unready).is_blocked("failed in its turn");
    with(current()).with(unready).waits("p0 is not Ready");
    assert_eq!(with(current()).verdict(), WaitVerdict::Live);
}

#[test]
fn the_pods_must_stay_ready_for_a_while_after_a_reload() {
    let reloaded = |ago: i64| Cluster::saying(&reloaded(ago));
    reloaded(9).waits("reroll/settle");
    assert_eq!(reloaded(10).verdict(), WaitVerdict::Live);
    reloaded(10)
        .with(|it| it.workload["metadata"]["annotations"]["reroll/settle"] = "1m".into())
        .waits("reroll/settle");
}

#[test]
fn a_halted_group_does_not_block_while_another_member_may_be_getting_its_fix() {
    let is_busy_beside = |status: &ConfigStatus, group: &str| {
        let member = |status: &ConfigStatus, group: &str| {
            let join = |it: &mut Cluster| it.workload["metadata"]["annotations"]["reroll/group"] = group.into();
            Cluster::saying(status).with(join).facts()
        };
        let all = [member(&stale(Hold::GroupHalted), "db"), member(status, group)];
        let reports: Vec<_> = all.iter().map(|facts| Report::new(facts, &[], at(NOW))).collect();
        verdict::groups_are_busy(&all, &reports)[0]
    };
    assert!(is_busy_beside(&stale(Hold::Debounce), "db"));
    assert!(!is_busy_beside(&stale(Hold::Debounce), "another"));
    assert!(!is_busy_beside(&stale(Hold::GroupHalted), "db") && !is_busy_beside(&current(), "db"));
    Cluster::saying(&stale(Hold::GroupHalted)).with(|it| it.is_group_busy = true).waits("group_halted");
}

#[test]
fn a_window_or_an_interval_blocks_only_if_it_ends_after_the_timeout() {
    let held = |hold, second| Cluster::saying(&ConfigStatus { held_until: Some(at(second)), ..stale(hold) });
    held(Hold::Window, NOW + 200).waits("window");
    held(Hold::Window, NOW + 500).is_blocked("reroll/window opens at 1970-01-01T02:55:00Z");
    held(Hold::MinInterval, NOW + 240).waits("min_interval");
    held(Hold::MinInterval, NOW + 360).is_blocked("reroll/min-interval ends");
}

#[test]
fn a_failure_from_before_the_latest_edit_does_not_block() {
    let crashing = || Cluster::new().failing("CrashLoopBackOff");
    crashing().edited("5", NOW - 31).is_blocked("keeps exiting");
    crashing().edited("5", NOW - 30).waits("before the latest edit");
    Cluster::saying(&stale(Hold::Debounce)).failing("CrashLoopBackOff").waits("debounce");
    Cluster::saying(&stale(Hold::Suspended)).failing("CrashLoopBackOff").edited("5", NOW).is_blocked("suspended");

    let mut cannot_start = Cluster::new().failing("CreateContainerConfigError").edited("5", NOW - 10);
    cannot_start.pods[0]["metadata"]["creationTimestamp"] = json!(at(NOW - 500));
    cannot_start.waits("before the latest edit");
    cannot_start.edited("5", NOW - 200).is_blocked("cannot start");
}

#[test]
fn a_sidecar_that_cannot_be_asked_is_never_taken_to_be_current() {
    let silent = |read_failure: ReadFailure| Cluster::new().with(|it| it.pages[0] = Err(read_failure));
    silent(ReadFailure::passing("no route")).waits("cannot tell: p0: no route");
    silent(ReadFailure::lasting("metrics are off")).is_blocked("cannot tell: p0: metrics are off");
    silent(ReadFailure::lasting("metrics are off"))
        .with(|it| it.workload["status"]["replicas"] = 2.into())
        .waits("under way");
}

#[test]
fn the_rollout_must_be_complete_and_the_old_pods_gone() {
    Cluster::new().with(|it| it.workload["metadata"]["generation"] = 1.into()).waits("under way");
    Cluster::new().with(|it| it.workload["spec"]["replicas"] = 2.into()).waits("under way");
    Cluster::new().with(|it| it.workload["status"]["availableReplicas"] = 0.into()).waits("under way");
    Cluster::new().with(|it| it.pods[0]["status"] = json!({})).waits("p0 is not Ready");
    let killed_at = |time| {
        Cluster::new().with(|it| it.pods.push(json!({"metadata": {"name": "old", "deletionTimestamp": at(time)}})))
    };
    killed_at(NOW + 20).waits("old is terminating");
    assert_eq!(killed_at(NOW - 60).verdict(), WaitVerdict::Live);
}

#[test]
fn a_deleted_source_blocks_if_the_pods_need_it_and_is_no_proof_otherwise() {
    let without = |name: &str| Cluster::new().with(|it| drop(it.sources.insert(Source::config_map(name), None)));
    without("config").is_blocked("configmap/config does not exist");
    assert_eq!(without("optional").verdict(), WaitVerdict::SeemsLive);
}

#[test]
fn a_pod_that_may_have_old_config_blocks() {
    let doubt = Some(Doubt::KubeletCache { source: Source::config_map("config") });
    Cluster::saying(&ConfigStatus { doubt, ..current() }).is_blocked("cannot tell: p0: configmap/config was immutable");
}

#[test]
fn a_reload_is_refused_only_once_it_fails_again_for_the_same_config() {
    let mut refusals = Refusals::default();
    let mut is_refused = |failed_tries: u32, version: &str| {
        let mut cluster = Cluster::saying(&ConfigStatus { failed_tries, ..stale(None) });
        cluster.pages[0].as_mut().unwrap().objects.get_mut("configmap/config").unwrap().version = version.parse().ok();
        !refusals.note(&cluster.facts()).is_empty()
    };
    let looks = [(3, "5"), (3, "5"), (4, "5"), (4, "5"), (5, "6"), (6, "6")];
    assert_eq!(looks.map(|(failures, version)| is_refused(failures, version)), [false, false, true, true, false, true]);
}

#[test]
fn only_a_verdict_that_stands_at_every_look_ends_the_wait() {
    use WaitResult::{Failed, Live, TimedOut};
    let endings = |looks: &[&WaitVerdict]| -> Vec<WaitResult> {
        let mut tracker = Tracker::default();
        let other = WaitTarget { workload: Some("other".into()), ..WaitTarget::default() };
        let note = |(verdict, seconds): (&&WaitVerdict, u64)| {
            let verdicts = vec![(WaitTarget::default(), (*verdict).clone()), (other.clone(), WaitVerdict::Live)];
            tracker.note(verdicts, Duration::from_secs(2 * seconds)).result
        };
        looks.iter().zip(0..).map(note).collect()
    };
    let (blocked, waiting, seems) =
        (&WaitVerdict::Blocked(String::new()), &WaitVerdict::Waiting(String::new()), &WaitVerdict::SeemsLive);
    assert_eq!(
        endings(&[blocked, waiting, blocked, blocked, blocked]),
        [TimedOut, TimedOut, TimedOut, TimedOut, Failed]
    );
    assert_eq!(endings(&[blocked, seems, seems, seems]), [TimedOut, TimedOut, TimedOut, Live]);
    assert_eq!(endings(&[&WaitVerdict::Live]), [Live]);
}
