//! When the wait ends. The time is always 10,000 s, and the timeout 300 s later.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    groups,
    refusals::Refusals,
    tracker::{Ending, Subject, Tracker},
    verdict::{Look, NEED_A_PERSON, Verdict},
    versions::{LiveSource, LiveSources},
};
use crate::{
    commands::status::{
        facts::WorkloadFacts, gap::Gap, metrics::SidecarMetrics, report::Report, workload::LiveWorkload,
    },
    model::{clock::Time, objects::workload::WorkloadKind, source::Source},
};

const NOW: i64 = 10_000;

fn at(seconds: i64) -> Time {
    Time(jiff::Timestamp::from_second(seconds).unwrap())
}

/// A Deployment whose one pod is Ready and has the live config. Every resourceVersion is 5.
struct Cluster {
    workload: Value,
    pods: Vec<Value>,
    pages: Vec<Result<String, Gap>>,
    sources: LiveSources,
    is_group_busy: bool,
}

fn page(lines: &str) -> String {
    let watch = |object: &str| {
        format!(
            "reroll_watch_last_contact_seconds{{object=\"{object}\"}} {NOW}\nreroll_watch_resource_version{{object=\"{object}\"}} 5\n"
        )
    };
    format!("{lines}\nreroll_stale 0\n{}", ["pod", "workload", "configmap/config"].map(watch).concat())
}

fn held(hold: &str) -> String {
    format!("reroll_stale 1\nreroll_held{{reason=\"{hold}\"}} 1")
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
        cluster.edited("5", 1).and_a_pod("")
    }

    fn saying(lines: &str) -> Self {
        Self { pages: vec![Ok(page(lines))], ..Self::new() }
    }

    fn and_a_pod(mut self, lines: &str) -> Self {
        let name = format!("p{}", self.pods.len());
        self.pods.push(json!({
            "metadata": {"name": name, "resourceVersion": "5", "creationTimestamp": at(NOW - 60), "labels": {"pod-template-hash": "h"}},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        }));
        self.pages.push(Ok(page(lines)));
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
        self.pods[0]["status"] =
            json!({"containerStatuses": [{"state": {"waiting": {"reason": reason}}, "lastState": last}]});
        self
    }

    fn facts(&self) -> WorkloadFacts {
        let ask = |(index, page): (usize, &Result<String, Gap>)| {
            (format!("p{index}"), page.clone().and_then(|page| SidecarMetrics::parse(&page)))
        };
        WorkloadFacts {
            workload: LiveWorkload::read(WorkloadKind::Deployment, self.workload.clone()).unwrap(),
            pods: Ok(serde_json::from_value(json!(self.pods)).unwrap()),
            sidecars: self.pages.iter().enumerate().map(ask).collect(),
            events: Ok(Vec::new()),
            missing_permissions: Ok(Vec::new()),
            templates: Vec::new(),
        }
    }

    fn verdict(&self) -> Verdict {
        let (facts, sources) = (self.facts(), Ok(self.sources.clone()));
        let report = Report::new(&facts, &[], at(NOW));
        Look {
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
        assert!(matches!(&verdict, Verdict::Waiting(reason) if reason.contains(words)), "{verdict:?}");
    }

    #[track_caller]
    fn is_blocked(&self, words: &str) {
        let verdict = self.verdict();
        assert!(matches!(&verdict, Verdict::Blocked(reason) if reason.contains(words)), "{verdict:?}");
    }
}

#[test]
fn nothing_counts_until_the_sidecar_has_judged_the_live_versions() {
    assert_eq!(Cluster::new().verdict(), Verdict::Live);
    assert_eq!(Cluster::new().edited("4", 1).verdict(), Verdict::Live);
    for lines in [String::new(), held("suspended")] {
        Cluster::saying(&lines).edited("10", 1).waits("latest version of configmap/config");
        Cluster::saying(&lines).edited("opaque", 1).waits("latest version of configmap/config");
        Cluster::saying(&lines)
            .with(|it| it.workload["metadata"]["resourceVersion"] = "6".into())
            .waits("its workload");
        Cluster::saying(&lines).with(|it| it.pods[0]["metadata"]["resourceVersion"] = "6".into()).waits("its pod");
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
    for hold in NEED_A_PERSON {
        Cluster::saying(&held(hold)).is_blocked(hold);
    }
    for hold in ["debounce", "files", "turn", "group", "unreachable", "restart_loop", "from_a_later_release"] {
        Cluster::saying(&held(hold)).waits(hold);
    }
    Cluster::saying(&held("old_template")).waits("getting the change");
    let on_delete = |it: &mut Cluster| it.workload["spec"]["strategy"] = json!({"type": "OnDelete"});
    Cluster::saying(&held("old_template")).with(on_delete).is_blocked("old_template");
}

#[test]
fn a_halted_reload_blocks_unless_there_is_a_further_edit() {
    let beside_a_halted_pod = |lines: &str| Cluster::saying(&held("halted")).and_a_pod(lines);
    for lines in [held("files"), "reroll_stale 1".into(), format!("reroll_last_reload_seconds {NOW}")] {
        beside_a_halted_pod(&lines).is_blocked("failed in its turn");
    }
    beside_a_halted_pod(&held("debounce")).waits("held");
}

#[test]
fn a_failed_turn_that_holds_nobody_blocks_only_while_a_pod_shows_the_failure() {
    let with = |lines: &str| Cluster::saying(&format!("reroll_turn_failed{{lease=\"reloads\"}} 1\n{lines}"));
    let unready = |it: &mut Cluster| it.pods[0]["status"] = json!({});
    with("reroll_stale 1").is_blocked("failed in its turn");
    with("reroll_reloads_total 1").with(unready).is_blocked("failed in its turn");
    with("").with(unready).waits("p0 is not Ready");
    assert_eq!(with("").verdict(), Verdict::Live);
}

#[test]
fn the_pods_must_stay_ready_for_a_while_after_a_reload() {
    let reloaded = |ago: i64| Cluster::saying(&format!("reroll_last_reload_seconds{{}} {}", NOW - ago));
    reloaded(9).waits("reroll/settle");
    assert_eq!(reloaded(10).verdict(), Verdict::Live);
    reloaded(10)
        .with(|it| it.workload["metadata"]["annotations"]["reroll/settle"] = "1m".into())
        .waits("reroll/settle");
}

#[test]
fn a_halted_group_does_not_block_while_another_member_may_be_getting_its_fix() {
    let is_busy_beside = |lines: &str, group: &str| {
        let member = |lines: &str, group: &str| {
            let join = |it: &mut Cluster| it.workload["metadata"]["annotations"]["reroll/group"] = group.into();
            Cluster::saying(lines).with(join).facts()
        };
        let all = [member(&held("group_halted"), "db"), member(lines, group)];
        let reports: Vec<_> = all.iter().map(|facts| Report::new(facts, &[], at(NOW))).collect();
        groups::are_busy(&all, &reports)[0]
    };
    assert!(is_busy_beside(&held("debounce"), "db"));
    assert!(!is_busy_beside(&held("debounce"), "another"));
    assert!(!is_busy_beside(&held("group_halted"), "db") && !is_busy_beside("", "db"));
    Cluster::saying(&held("group_halted")).with(|it| it.is_group_busy = true).waits("group_halted");
}

#[test]
fn a_window_or_an_interval_blocks_only_if_it_ends_after_the_timeout() {
    // 10,000 s is 02:46:40.
    let window = |text: &str| {
        Cluster::saying(&held("window"))
            .with(|it| it.workload["metadata"]["annotations"]["reroll/window"] = text.into())
    };
    window("02:50-03:00").waits("window");
    window("02:55-03:00").is_blocked("reroll/window opens at 1970-01-01T02:55:00Z");
    let interval = |text: &str| {
        let mut cluster = Cluster::saying(&held("min_interval"));
        cluster.workload["metadata"]["annotations"]["reroll/min-interval"] = text.into();
        let change = json!({"time": at(NOW - 60)}).to_string();
        cluster.workload["spec"]["template"]["metadata"]["annotations"]["reroll/last-change"] = change.into();
        cluster
    };
    interval("5m").waits("min_interval");
    interval("7m").is_blocked("reroll/min-interval ends");
}

#[test]
fn a_failure_from_before_the_latest_edit_does_not_block() {
    let crashing = || Cluster::new().failing("CrashLoopBackOff");
    crashing().edited("5", NOW - 31).is_blocked("keeps exiting");
    crashing().edited("5", NOW - 30).waits("before the latest edit");
    Cluster::saying(&held("debounce")).failing("CrashLoopBackOff").waits("debounce");
    Cluster::saying(&held("suspended")).failing("CrashLoopBackOff").edited("5", NOW).is_blocked("suspended");

    let mut cannot_start = Cluster::new().failing("CreateContainerConfigError").edited("5", NOW - 10);
    cannot_start.pods[0]["metadata"]["creationTimestamp"] = json!(at(NOW - 500));
    cannot_start.waits("before the latest edit");
    cannot_start.edited("5", NOW - 200).is_blocked("cannot start");
}

#[test]
fn a_sidecar_that_cannot_be_asked_is_never_taken_to_be_current() {
    let silent = |gap: Gap| Cluster::new().with(|it| it.pages[0] = Err(gap));
    silent(Gap::passing("no route")).waits("cannot tell: p0: no route");
    silent(Gap::lasting("metrics are off")).is_blocked("cannot tell: p0: metrics are off");
    silent(Gap::lasting("metrics are off")).with(|it| it.workload["status"]["replicas"] = 2.into()).waits("under way");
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
    assert_eq!(killed_at(NOW - 60).verdict(), Verdict::Live);
}

#[test]
fn a_deleted_source_blocks_if_the_pods_need_it_and_is_no_proof_otherwise() {
    let without = |name: &str| Cluster::new().with(|it| drop(it.sources.insert(Source::config_map(name), None)));
    without("config").is_blocked("configmap/config does not exist");
    assert_eq!(without("optional").verdict(), Verdict::SeemsLive);
}

#[test]
fn a_reload_that_the_sidecar_does_not_date_must_be_confirmed() {
    assert_eq!(Cluster::saying("reroll_reloads_total 1").verdict(), Verdict::SeemsLive);
    assert_eq!(Cluster::saying("reroll_reloads_total 1\nreroll_last_reload_seconds 1").verdict(), Verdict::Live);
}

#[test]
fn a_reload_is_refused_only_once_it_fails_again_for_the_same_config() {
    let mut refusals = Refusals::default();
    let mut is_refused = |failures: u32, version: &str| {
        let mut cluster =
            Cluster::saying(&format!("reroll_stale 1\nreroll_failures_total{{reason=\"ReloadFailed\"}} {failures}"));
        cluster.pages[0] =
            cluster.pages[0].clone().map(|page| page.replace("config\"} 5", &format!("config\"}} {version}")));
        !refusals.note(&cluster.facts()).is_empty()
    };
    let looks = [(3, "5"), (3, "5"), (4, "5"), (4, "5"), (5, "6"), (6, "6")];
    assert_eq!(looks.map(|(failures, version)| is_refused(failures, version)), [false, false, true, true, false, true]);
}

#[test]
fn only_a_verdict_that_stands_at_every_look_ends_the_wait() {
    use Ending::{Failed, Live, TimedOut};
    let endings = |looks: &[&Verdict]| -> Vec<Ending> {
        let mut tracker = Tracker::default();
        let other = Subject { workload: Some("other".into()), ..Subject::default() };
        let note = |(verdict, seconds): (&&Verdict, u64)| {
            let verdicts = vec![(Subject::default(), (*verdict).clone()), (other.clone(), Verdict::Live)];
            tracker.note(verdicts, Duration::from_secs(2 * seconds)).result
        };
        looks.iter().zip(0..).map(note).collect()
    };
    let (blocked, waiting, seems) =
        (&Verdict::Blocked(String::new()), &Verdict::Waiting(String::new()), &Verdict::SeemsLive);
    assert_eq!(
        endings(&[blocked, waiting, blocked, blocked, blocked]),
        [TimedOut, TimedOut, TimedOut, TimedOut, Failed]
    );
    assert_eq!(endings(&[blocked, seems, seems, seems]), [TimedOut, TimedOut, TimedOut, Live]);
    assert_eq!(endings(&[&Verdict::Live]), [Live]);
}
