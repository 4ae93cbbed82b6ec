//! What one leader after another does with the same cluster: records that are late or lost, ties, and the cap.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{
    Fleet, FleetSettings, WorkloadKey,
    records::{Checkpoint, Record, Shard},
    source_cache::{Arrived, SourceContent},
};
use crate::{
    argocd::profile::PROFILES,
    decide::{
        baseline::timeline::Sighting,
        hold::Hold,
        input::ObservedSource,
        output::Command,
        status::{ConfigStatus, Doubt},
    },
    model::{clock::Time, digest::Digest, notice::Reason, snapshot::Snapshot, source::Source},
    policy::{audience::Audience, containers::Reach, form::ScopeRules},
    workload::WorkloadKind,
};

const TICK: Duration = Duration::from_millis(250);

/// StatefulSets of one pod each, which all take the key `a` of one ConfigMap. No pod is replaced unless a test does it.
struct Cluster {
    now: Time,
    version: u64,
    config: Sighting,
    is_config_refused: bool,
    /// The workload and its pod, by name.
    apps: BTreeMap<String, (Value, Value)>,
    leader: Option<Fleet>,
    installed: Option<Time>,
    max_rollouts: Option<usize>,
    stored: BTreeMap<Shard, String>,
    can_store: bool,
    checkpoint: Checkpoint,
    statuses: BTreeMap<String, ConfigStatus>,
    warnings: Vec<Reason>,
    rolled: Vec<String>,
    evicted: Vec<String>,
}

fn source() -> Source {
    Source::config_map("config").in_namespace("shop")
}

impl Cluster {
    /// No controller is installed yet.
    fn new() -> Self {
        let now = Time::EPOCH + Duration::from_hours(1);
        let keys = Some(Snapshot::of(&[("a", "1"), ("other", "1")]));
        let config = Sighting { keys, version: "1".into(), edited: Some(now), created: Some(now), blind_since: None };
        Self {
            now: now + Duration::from_mins(10),
            version: 1,
            config,
            is_config_refused: false,
            apps: BTreeMap::new(),
            leader: None,
            installed: None,
            max_rollouts: None,
            stored: BTreeMap::new(),
            can_store: true,
            checkpoint: Checkpoint::default(),
            statuses: BTreeMap::new(),
            warnings: Vec::new(),
            rolled: Vec::new(),
            evicted: Vec::new(),
        }
    }

    /// A controller has long served these.
    fn serving(names: &[&str]) -> Self {
        let mut cluster = Self::new();
        cluster.lead();
        for name in names {
            cluster.deploy(name, true);
        }
        cluster.run(300);
        cluster
    }

    fn next_version(&mut self) -> String {
        self.version += 1;
        self.version.to_string()
    }

    fn deploy(&mut self, name: &str, is_annotated: bool) {
        let env = json!([{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "config", "key": "a"}}}]);
        let workload = json!({
            "metadata": {"name": name, "namespace": "shop", "uid": name, "generation": 1, "annotations": {}},
            "spec": {"replicas": 1, "template": {"spec": {"containers": [{"name": "app", "env": env}]}}},
            "status": {"observedGeneration": 1, "updateRevision": "1", "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1},
        });
        self.apps.insert(name.to_owned(), (workload, Value::Null));
        self.annotate(name, "reroll/auto", is_annotated.then_some("true"));
        self.replace_the_pod(name);
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut Value)) {
        let version = self.next_version();
        let workload = &mut self.apps.get_mut(name).unwrap().0;
        change(workload);
        workload["metadata"]["resourceVersion"] = version.into();
        if let Some(leader) = &mut self.leader {
            leader.observe_workload(
                WorkloadKind::StatefulSet,
                serde_json::from_value(workload.clone()).unwrap(),
                self.now,
            );
        }
    }

    fn annotate(&mut self, name: &str, annotation: &str, value: Option<&str>) {
        self.change(name, |workload| {
            let annotations = workload["metadata"]["annotations"].as_object_mut().unwrap();
            annotations.remove(annotation);
            annotations.extend(value.map(|value| (annotation.to_owned(), value.into())));
        });
    }

    /// The new pod is scheduled and starts at once.
    fn replace_the_pod(&mut self, name: &str) {
        let (version, second) = (self.next_version(), self.now.whole_second());
        let (workload, pod) = self.apps.get_mut(name).unwrap();
        let met = |kind: &str| json!({"type": kind, "status": "True", "lastTransitionTime": second});
        *pod = json!({
            "metadata": {
                "name": format!("{name}-0"), "namespace": "shop", "uid": version, "resourceVersion": version,
                "creationTimestamp": second, "annotations": workload["spec"]["template"]["metadata"]["annotations"],
                "labels": {"controller-revision-hash": workload["status"]["updateRevision"]},
                "ownerReferences": [{"apiVersion": "apps/v1", "kind": "StatefulSet", "name": name, "uid": name, "controller": true}],
            },
            "spec": workload["spec"]["template"]["spec"],
            "status": {
                "startTime": second, "conditions": [met("PodScheduled"), met("Ready")],
                "containerStatuses": [{"name": "app", "state": {"running": {"startedAt": second}}}],
            },
        });
        if let Some(leader) = &mut self.leader {
            leader.observe_pod(serde_json::from_value(pod.clone()).unwrap(), true, self.now);
        }
    }

    fn edit(&mut self, key: &str, value: &str) {
        let entry = Snapshot::of(&[(key, value)]);
        self.config.keys = Some(self.config.keys.as_ref().unwrap().iter().chain(entry.iter()).collect());
        (self.config.version, self.config.edited) = (self.next_version(), Some(self.now.whole_second()));
        self.tell_of_the_config(true);
    }

    fn tell_of_the_config(&mut self, is_watched: bool) {
        let Some(leader) = &mut self.leader else { return };
        if self.is_config_refused {
            return leader.refuse_source(&source(), "it has too many keys");
        }
        let digest = |_: &_| Some(ObservedSource { sighting: self.config.clone(), ..ObservedSource::default() });
        let content = Some(SourceContent { audience: Audience::default(), keys: 2, digest: &digest });
        leader.observe_source(&source(), &Arrived { as_of: self.version, is_watched, content }, self.now);
    }

    /// A new leader loads the records, and lists the cluster.
    fn lead(&mut self) {
        let settings = FleetSettings {
            salt: "salt".into(),
            profiles: &PROFILES,
            scope: ScopeRules::default(),
            progress_deadline: Duration::from_mins(1),
            max_rollouts: self.max_rollouts,
            installed: *self.installed.get_or_insert(self.now.whole_second()),
        };
        let mut leader = Fleet::standby(settings, None);
        leader.take_over(self.checkpoint.clone(), self.now);
        for content in self.stored.values() {
            leader.restore(serde_json::from_str(content).unwrap(), self.now);
        }
        for (workload, pod) in self.apps.values() {
            leader.observe_workload(
                WorkloadKind::StatefulSet,
                serde_json::from_value(workload.clone()).unwrap(),
                self.now,
            );
            leader.observe_pod(serde_json::from_value(pod.clone()).unwrap(), false, self.now);
        }
        self.leader = Some(leader);
    }

    fn crash(&mut self) {
        self.leader = None;
    }

    fn run(&mut self, seconds: u32) {
        for _ in 0..seconds * 4 {
            self.now = self.now + TICK;
            assert!((0..200).any(|_| !self.work()), "the leader never comes to rest");
            self.store();
        }
    }

    /// Reads one source, or reconciles one workload. Returns whether there was any.
    fn work(&mut self) -> bool {
        let Some(leader) = &mut self.leader else { return false };
        if !leader.next_unread().is_empty() {
            self.tell_of_the_config(false);
            return true;
        }
        let Some(id) = leader.next(|_| true, self.now) else {
            leader.note_survey(true, self.now);
            return false;
        };
        let result = leader.reconcile(&id, self.now).unwrap_or_default();
        self.statuses.extend(result.statuses.into_iter().map(|pod_set| (id.uid.to_string(), pod_set.status)));
        self.warnings.extend(result.notices.iter().map(|notice| notice.reason).filter(|reason| reason.is_warning()));
        for order in result.orders {
            self.perform(&id, &order.command);
        }
        true
    }

    fn perform(&mut self, id: &WorkloadKey, command: &Command) {
        self.leader.as_mut().unwrap().finish(id, &command.job(), Ok(Reach::Unknown), self.now);
        let Command::Roll(patch) = command else { return self.evict(&id.uid) };
        self.rolled.push(patch.name.clone());
        self.change(&id.uid, |workload| {
            let generation = patch.generation + 1;
            let stamp = json!({"reroll/checksum": patch.checksum, "reroll/last-change": patch.last_change});
            workload["spec"]["template"]["metadata"]["annotations"] = stamp;
            workload["metadata"]["generation"] = generation.into();
            workload["status"]["observedGeneration"] = generation.into();
            workload["status"]["updateRevision"] = generation.to_string().into();
            workload["status"]["updatedReplicas"] = 0.into();
        });
    }

    fn evict(&mut self, name: &str) {
        self.evicted.push(name.to_owned());
        let version = self.next_version();
        let pod = &mut self.apps.get_mut(name).unwrap().1;
        pod["metadata"]["deletionTimestamp"] = json!(self.now.whole_second());
        pod["metadata"]["resourceVersion"] = version.into();
        self.leader.as_mut().unwrap().observe_pod(serde_json::from_value(pod.clone()).unwrap(), true, self.now);
    }

    fn store(&mut self) {
        let Some(leader) = &mut self.leader else { return };
        for shard in leader.shards.unsaved().collect::<Vec<_>>() {
            if self.can_store {
                self.stored.insert(shard, json!(leader.content(shard)).to_string());
                leader.shards.note_stored(shard, leader.shards.unsaved_change(shard).unwrap());
            } else {
                leader.note_failure_to_store(shard);
            }
        }
        self.checkpoint = leader.shards.checkpoint();
    }

    fn restart(&mut self) {
        self.crash();
        self.lead();
        self.run(30);
    }

    fn hold_an_edit(&mut self) {
        self.annotate("app", "reroll/suspend", Some("true"));
        self.edit("a", "2");
        self.run(60);
        assert_eq!(self.statuses["app"].hold, Some(Hold::Suspended));
    }

    #[track_caller]
    fn expect_rollouts(&mut self, names: &[&str]) {
        self.run(30);
        self.rolled.sort();
        assert_eq!(self.rolled, names);
    }
}

#[test]
fn a_shared_source_keeps_its_past_until_all_its_readers_are_known() {
    for replaced in ["first", "last"] {
        let mut cluster = Cluster::serving(&["first", "last", "middle"]);
        cluster.crash();
        cluster.edit("a", "2");
        cluster.run(20);
        cluster.replace_the_pod(replaced);
        cluster.run(240);
        cluster.lead();
        let others: Vec<_> = ["first", "last", "middle"].into_iter().filter(|name| *name != replaced).collect();
        cluster.expect_rollouts(&others);
        // Only the history can name the key.
        let stamp = cluster.apps["middle"].0["spec"]["template"]["metadata"].to_string();
        assert!(stamp.contains("configmap/config:a"), "{stamp}");
    }
}

#[test]
fn a_held_edit_outlives_the_loss_of_any_records_and_two_crashes_in_a_row() {
    for (lost, steps) in (0..4_usize).flat_map(|lost| (0..5).map(move |steps| (lost, steps))) {
        let mut cluster = Cluster::serving(&["app"]);
        cluster.hold_an_edit();
        assert_eq!(cluster.stored.len(), 2);
        let mut bits = [lost & 1, lost & 2].into_iter();
        cluster.stored.retain(|_, _| bits.next() == Some(0));
        cluster.crash();
        cluster.lead();
        for _ in 0..steps {
            cluster.work();
        }
        cluster.store();
        cluster.restart();
        cluster.annotate("app", "reroll/suspend", None);
        cluster.expect_rollouts(&["app"]);
    }
}

#[test]
fn a_hold_that_is_released_before_the_first_look_does_not_make_a_workload_new() {
    let mut cluster = Cluster::serving(&["app"]);
    cluster.hold_an_edit();
    cluster.stored.clear();
    cluster.lead();
    cluster.annotate("app", "reroll/suspend", None);
    cluster.expect_rollouts(&["app"]);
}

#[test]
fn records_that_cannot_be_written_are_reported_and_lose_no_edit() {
    let mut cluster = Cluster::new();
    cluster.can_store = false;
    cluster.lead();
    cluster.deploy("app", true);
    cluster.run(60);
    cluster.hold_an_edit();
    assert_eq!(cluster.warnings, [Reason::SidecarFault]);
    cluster.restart();
    cluster.annotate("app", "reroll/suspend", None);
    cluster.expect_rollouts(&["app"]);
}

#[test]
fn an_edit_in_the_second_of_the_scheduling_keeps_its_order_across_a_restart() {
    let play = |is_edited_first: bool, is_watched: bool| {
        let mut cluster = Cluster::serving(&["app"]);
        cluster.annotate("app", "reroll/suspend", Some("true"));
        if !is_watched {
            cluster.crash();
        }
        if is_edited_first {
            cluster.edit("a", "2");
        }
        cluster.replace_the_pod("app");
        if !is_edited_first {
            cluster.edit("a", "2");
        }
        cluster.run(10);
        cluster.restart();
        cluster.restart();
        cluster.statuses["app"].stale_since.is_some()
    };
    assert_eq!([play(true, true), play(false, true)], [false, true]);
    assert_eq!([play(true, false), play(false, false)], [true, true], "a tie that nobody saw is a change");
}

#[test]
fn an_edit_of_a_source_that_could_not_be_read_is_delivered_once_it_can() {
    let mut cluster = Cluster::new();
    cluster.is_config_refused = true;
    cluster.lead();
    cluster.deploy("app", true);
    cluster.run(60);
    assert!(cluster.statuses["app"].objects["configmap/config"].is_refused);
    cluster.edit("a", "2");
    cluster.run(600);
    cluster.restart();
    cluster.is_config_refused = false;
    cluster.leader.as_mut().unwrap().tidy(cluster.now);
    cluster.expect_rollouts(&["app"]);
}

#[test]
fn an_edit_from_before_the_install_or_the_annotation_is_unknown_and_restarts_nothing() {
    for is_installed_first in [false, true] {
        let mut cluster = Cluster::new();
        cluster.deploy("app", !is_installed_first);
        cluster.run(60);
        if is_installed_first {
            cluster.lead();
            cluster.run(2);
        }
        cluster.edit("other", "2");
        let edited = cluster.now.whole_second();
        cluster.run(1);
        if is_installed_first {
            cluster.annotate("app", "reroll/auto", Some("true"));
        } else {
            cluster.lead();
        }
        for _ in 0..2 {
            cluster.expect_rollouts(&[]);
            let source = Source::config_map("config");
            assert_eq!(cluster.statuses["app"].doubt, Some(Doubt::EditedUnserved { source, edited }));
            cluster.restart();
        }
        cluster.edit("a", "2");
        cluster.expect_rollouts(&["app"]);
        cluster.replace_the_pod("app");
        cluster.run(1);
        assert_eq!(cluster.statuses["app"].doubt, None);
    }
}

#[test]
fn a_workload_that_is_annotated_between_two_leaders_is_not_restarted_for_an_earlier_edit() {
    let mut cluster = Cluster::serving(&[]);
    cluster.deploy("app", false);
    cluster.run(60);
    cluster.edit("other", "2");
    cluster.run(60);
    cluster.crash();
    cluster.annotate("app", "reroll/auto", Some("true"));
    cluster.restart();
    cluster.expect_rollouts(&[]);
}

#[test]
fn a_workload_that_came_and_was_edited_while_nobody_led_is_rolled() {
    let mut cluster = Cluster::serving(&[]);
    cluster.crash();
    cluster.deploy("app", true);
    cluster.run(60);
    cluster.edit("a", "2");
    cluster.run(600);
    cluster.restart();
    cluster.expect_rollouts(&["app"]);
}

#[test]
fn a_wider_scope_after_a_long_downtime_restarts_nothing() {
    let mut cluster = Cluster::serving(&[]);
    cluster.crash();
    cluster.deploy("app", true);
    cluster.run(60);
    cluster.edit("other", "2");
    cluster.run(2);
    let note = json!(Checkpoint { scope: Some(Digest::of("narrow")), ..cluster.checkpoint.clone() }).to_string();
    assert_eq!(Checkpoint::inherit(&note, Digest::of("narrow"), cluster.now).until, cluster.checkpoint.until);
    cluster.checkpoint = Checkpoint::inherit(&note, Digest::of("wide"), cluster.now);
    cluster.restart();
    cluster.expect_rollouts(&[]);
    assert!(cluster.statuses["app"].doubt.is_some());
}

#[test]
fn an_edit_in_the_second_of_the_annotation_counts_only_if_it_came_later() {
    for (is_edited_first, expected) in [(true, &[][..]), (false, &["app"])] {
        let mut cluster = Cluster::serving(&[]);
        cluster.deploy("app", false);
        cluster.run(60);
        cluster.now = cluster.now + TICK;
        if is_edited_first {
            cluster.edit("a", "2");
        }
        cluster.annotate("app", "reroll/auto", Some("true"));
        if !is_edited_first {
            cluster.edit("a", "2");
        }
        cluster.expect_rollouts(expected);
    }
}

#[test]
fn a_late_reader_whose_state_was_pruned_is_unknown() {
    let mut cluster = Cluster::serving(&["early"]);
    cluster.edit("other", "2");
    cluster.run(30);
    cluster.deploy("late", false);
    cluster.run(60);
    cluster.edit("other", "3");
    cluster.run(300);
    cluster.edit("other", "4");
    cluster.run(60);
    cluster.annotate("late", "reroll/auto", Some("true"));
    cluster.expect_rollouts(&[]);
    assert!(cluster.statuses["late"].doubt.is_some() && cluster.statuses["early"].doubt.is_none());
}

#[test]
fn a_tie_in_a_record_of_format_1_restarts_nothing_and_its_held_edit_is_delivered() {
    let mut cluster = Cluster::serving(&["held", "tied"]);
    cluster.annotate("held", "reroll/suspend", Some("true"));
    cluster.edit("a", "2");
    cluster.replace_the_pod("tied");
    cluster.run(10);
    let mut records =
        cluster.stored.values().filter_map(|it| it.parse::<Value>().unwrap()["records"].as_array().cloned());
    let mut record = records.find_map(|all| all.into_iter().find(|it| it["source"].is_object())).unwrap();
    let history = record["source"]["history"].as_object_mut().unwrap();
    history.remove("first_version");
    history["gaps"] = json!([]);

    cluster.stored.clear();
    cluster.checkpoint = Checkpoint::inherit(&cluster.now.to_string(), Digest::default(), cluster.now);
    cluster.lead();
    let record: Record = serde_json::from_value(record).unwrap();
    cluster.leader.as_mut().unwrap().migrate(record, cluster.now);
    cluster.run(1);
    cluster.restart();
    cluster.annotate("held", "reroll/suspend", None);
    cluster.expect_rollouts(&["held"]);
}

/// `a` has the only place under the cap, and `b` waits for it.
fn under_a_cap(prepare: impl FnOnce(&mut Cluster)) -> Cluster {
    let mut cluster = Cluster::serving(&["a", "b"]);
    cluster.max_rollouts = Some(1);
    cluster.restart();
    cluster.annotate("b", "reroll/debounce", Some("10s"));
    prepare(&mut cluster);
    cluster.edit("a", "2");
    cluster.run(20);
    assert_eq!(cluster.statuses["b"].hold, Some(Hold::Capacity));
    cluster
}

#[test]
fn a_rollout_keeps_its_place_while_it_makes_progress_and_no_longer() {
    let mut cluster = under_a_cap(|cluster| cluster.change("a", |it| it["status"]["replicas"] = 9.into()));
    for updated in 1..6 {
        cluster.change("a", |workload| workload["status"]["updatedReplicas"] = updated.into());
        cluster.run(10);
        cluster.restart();
    }
    assert_eq!(cluster.rolled, ["a"]);
    for ready in [0, 1, 0] {
        cluster.change("a", |workload| workload["status"]["readyReplicas"] = ready.into());
        cluster.run(10);
    }
    assert_eq!(cluster.rolled, ["a", "b"]);
}

#[test]
fn no_time_that_is_written_on_a_workload_holds_up_another() {
    let mut cluster = under_a_cap(|_| ());
    let far_off = json!({"time": cluster.now + Duration::from_hours(1000)}).to_string();
    cluster.change("a", |workload| {
        workload["spec"]["minReadySeconds"] = 1_000_000.into();
        workload["spec"]["template"]["metadata"]["annotations"]["reroll/last-change"] = far_off.into();
    });
    cluster.run(30);
    cluster.expect_rollouts(&["a", "b"]);
}

#[test]
fn a_round_of_evictions_keeps_its_place_at_a_change_of_leader() {
    let mut cluster = under_a_cap(|cluster| cluster.annotate("a", "reroll/action", Some("evict")));
    assert_eq!(cluster.evicted, ["a"]);
    cluster.apps.get_mut("a").unwrap().1["metadata"]["deletionTimestamp"] = json!(cluster.now);
    cluster.restart();
    assert_eq!((cluster.statuses["b"].hold, cluster.rolled.len()), (Some(Hold::Capacity), 0));
    cluster.replace_the_pod("a");
    cluster.expect_rollouts(&["b"]);
}

#[test]
fn a_pod_that_sits_out_min_ready_seconds_is_no_failed_rollout() {
    let mut cluster = Cluster::serving(&["app"]);
    cluster.change("app", |workload| workload["spec"]["minReadySeconds"] = 120.into());
    cluster.edit("a", "2");
    cluster.run(170);
    assert_eq!(cluster.warnings, []);
    cluster.run(30);
    assert_eq!(cluster.warnings, [Reason::RolloutFailed]);
}

#[test]
fn a_workload_is_reconciled_again_after_a_panic() {
    let mut cluster = Cluster::serving(&["app"]);
    cluster.edit("a", "2");
    let leader = cluster.leader.as_mut().unwrap();
    let id = leader.next(|_| true, cluster.now).unwrap();
    leader.retry_after_a_panic(&id, cluster.now);
    cluster.run(30);
    cluster.expect_rollouts(&["app"]);
}

/// One random history of workloads that share a source, under a cap. Some are rolled, and some are evicted.
struct SharedHistory {
    cluster: Cluster,
    rng: fastrand::Rng,
    live: u32,
    /// The value that each pod got, and whether its start was too close to an edit to be put in order with it.
    pods: BTreeMap<String, (u32, bool)>,
    /// When each pod that has been rolled or evicted is replaced.
    replacements: BTreeMap<String, Time>,
    last_edit: Time,
    /// Records were lost or could not be written, so the cap and the history may have been forgotten.
    has_lost_records: bool,
    orders: (usize, usize),
}

impl SharedHistory {
    const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];
    /// More than the controller allows for clocks that differ, and for the kubelet's cache.
    const CLOSE: Duration = Duration::from_secs(15);

    fn new(seed: u64) -> Self {
        let (mut rng, mut cluster) = (fastrand::Rng::with_seed(seed), Cluster::new());
        cluster.max_rollouts = Some(rng.usize(1..4));
        cluster.lead();
        for name in Self::NAMES {
            cluster.deploy(name, true);
            cluster.annotate(name, "reroll/action", rng.bool().then_some("evict"));
            cluster.annotate(name, "reroll/settle", Some("2s"));
        }
        cluster.run(60);
        let pods = Self::NAMES.map(|name| (name.to_owned(), (1, false))).into();
        let (replacements, last_edit) = (BTreeMap::new(), Time::EPOCH);
        Self { cluster, rng, live: 1, pods, replacements, last_edit, has_lost_records: false, orders: (0, 0) }
    }

    fn disturb(&mut self) -> Result<(), String> {
        let cluster = &mut self.cluster;
        match self.rng.u8(..10) {
            0..3 => {
                (self.live, self.last_edit) = (self.live + 1, cluster.now);
                cluster.edit("a", &self.live.to_string());
            }
            3 => cluster.edit("other", &self.rng.u32(..).to_string()),
            4 => self.replace(self.rng.clone().choice(Self::NAMES).unwrap()),
            5..9 if cluster.leader.is_none() => cluster.lead(),
            5..9 => cluster.crash(),
            _ => {
                self.has_lost_records = true;
                cluster.can_store = self.rng.bool();
                cluster.stored.retain(|_, _| self.rng.bool());
            }
        }
        let seconds = self.rng.choice([1, 3, 20, 60, 240]).unwrap();
        self.run(seconds)
    }

    fn replace(&mut self, name: &str) {
        self.replacements.remove(name);
        self.pods.insert(name.to_owned(), (self.live, self.cluster.now < self.last_edit + Self::CLOSE));
        self.cluster.replace_the_pod(name);
        self.cluster.change(name, |workload| workload["status"]["updatedReplicas"] = 1.into());
    }

    fn run(&mut self, seconds: u32) -> Result<(), String> {
        for _ in 0..seconds {
            self.cluster.run(1);
            let (now, cluster) = (self.cluster.now, &mut self.cluster);
            self.orders = (self.orders.0 + cluster.rolled.len(), self.orders.1 + cluster.evicted.len());
            for name in cluster.rolled.drain(..).chain(cluster.evicted.drain(..)) {
                let (got, is_in_doubt) = self.pods[&name];
                if got == self.live && !is_in_doubt && !self.has_lost_records {
                    return Err(format!("{name} was restarted for nothing"));
                }
                self.replacements.entry(name).or_insert(now + Duration::from_secs(self.rng.u64(1..20)));
            }
            if Some(self.replacements.len()) > cluster.max_rollouts && !self.has_lost_records {
                return Err(format!("the cap was passed: {:?}", self.replacements));
            }
            for (name, _) in self.replacements.clone().iter().filter(|(_, due)| **due <= now) {
                self.replace(name);
            }
        }
        Ok(())
    }

    fn play(&mut self) -> Result<(), String> {
        (0..12).try_for_each(|_| self.disturb())?;
        self.cluster.can_store = true;
        if self.cluster.leader.is_none() {
            self.cluster.lead();
        }
        self.run(1200)?;
        match self.pods.iter().find(|(_, (got, _))| *got != self.live) {
            Some((name, _)) => Err(format!("{name} missed the last edit: {:?}", self.cluster.statuses[name])),
            None => Ok(()),
        }
    }
}

#[test]
fn workloads_that_share_a_source_all_get_it_within_the_cap_whatever_happens_to_the_leader() {
    const HISTORIES: u64 = 100;
    let (mut rollouts, mut evictions, mut violations) = (0, 0, Vec::new());
    for seed in 0..HISTORIES {
        let mut history = SharedHistory::new(seed);
        violations.extend(history.play().err().map(|violation| format!("seed {seed}: {violation}")));
        (rollouts, evictions) = (rollouts + history.orders.0, evictions + history.orders.1);
    }
    assert!(violations.is_empty(), "{}", violations.join("\n"));
    assert!(rollouts > 300 && evictions > 300, "{rollouts} rollouts and {evictions} evictions prove too little");
}

#[test]
fn a_new_leader_does_not_start_a_pause_period_again() {
    let mut cluster = Cluster::serving(&["app"]);
    cluster.annotate("app", "deployment.reloader.stakater.com/pause-period", Some("100s"));
    cluster.edit("a", "2");
    cluster.run(60);
    cluster.restart();
    assert!(cluster.rolled.is_empty());
    cluster.expect_rollouts(&["app"]);
}
