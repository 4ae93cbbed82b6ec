//! The parts of the fleet that the simulation reaches rarely or never: queues, evictions, starts and the stored form.

use std::{collections::BTreeSet, time::Duration};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{
    WorkloadKey,
    cached_pod::CachedPod,
    records::Record,
    work_queue::{Capacity, WorkQueue},
};
use crate::{
    decide::{
        evictor::{Candidate, EvictionFacts, Evictor},
        notices::Names,
        output::{Alarm, Command, EvictionPermit},
        restart_loop::Edit,
    },
    model::{
        clock::{MAX_SKEW, Time},
        pod::Pod,
    },
    policy::{settings::Settings, turns::Parallelism},
};

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(13), failure_persistence: None, ..ProptestConfig::with_cases(300) }
}

fn key(namespace: u8, workload: u8) -> WorkloadKey {
    WorkloadKey { namespace: namespace.to_string().into(), uid: workload.to_string().into() }
}

/// Pods whose owner replaces each one that is evicted.
struct Herd {
    pods: Vec<Member>,
    evictor: Evictor,
    settings: Settings,
    now: Time,
    evicted: usize,
}

struct Member {
    record: CachedPod,
    is_stale: bool,
}

impl Member {
    fn new(name: usize, is_stale: bool, is_ready: bool, now: Time) -> Self {
        let pod = json!({
            "metadata": {"name": name.to_string(), "uid": format!("{name}-{is_stale}")},
            "status": {"conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]},
        });
        Self { record: CachedPod::new(serde_json::from_value(pod).unwrap(), None, true, "", now), is_stale }
    }
}

impl Herd {
    fn new(stale: &[bool], at_once: u32) -> Self {
        let mut settings = Settings::default();
        settings.turns.max_parallel = Some(Parallelism::Count(at_once));
        let pods = stale.iter().enumerate().map(|(name, is_stale)| Member::new(name, *is_stale, true, Time::EPOCH));
        let now = Time::EPOCH + Duration::from_hours(1);
        Self { pods: pods.collect(), evictor: Evictor::default(), settings, now, evicted: 0 }
    }

    fn step(&mut self) {
        self.now = self.now + Duration::from_secs(4);
        let edit = Edit { checksum: "new".into(), ..Edit::default() };
        let permit = EvictionPermit { edit, changes: String::new(), preconditions: Vec::new() };
        let pods = self.pods.iter().map(|it| Candidate {
            pod: it.record.replica(),
            is_stale: it.is_stale,
            is_due: it.is_stale,
        });
        let facts = EvictionFacts {
            pods: pods.collect(),
            permit: self.pods.iter().any(|pod| pod.is_stale).then_some(&permit),
            replicas: None,
            settings: &self.settings,
            deadline: Duration::from_mins(10),
            names: Names::default(),
        };
        for command in self.evictor.step(&facts, &mut Alarm::new(self.now)).commands {
            let Command::Evict { pod, .. } = command else { panic!("{command:?}") };
            let name: usize = pod.parse().unwrap();
            assert!(self.pods[name].is_stale, "pod {name} has the new config");
            self.evictor.finish(&pod, Ok(crate::policy::containers::Reach::Unknown), self.now);
            self.pods[name] = Member::new(name, false, false, self.now);
            self.evicted += 1;
        }
    }

    fn let_one_get_ready(&mut self) {
        if let Some(name) = self.pods.iter().position(|pod| !pod.record.health.is_ready) {
            self.pods[name] = Member::new(name, false, true, self.now);
        }
    }

    fn unsettled(&self) -> usize {
        let has_settled = |since: Time| since + self.settings.turns.settle <= self.now;
        self.pods.iter().filter(|pod| !pod.record.ready_since.is_some_and(has_settled)).count()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn each_stale_pod_is_evicted_once_and_never_too_many_at_a_time(
        stale in vec(any::<bool>(), 1..8),
        at_once in 1..4_u32,
        events in vec((any::<bool>(), any::<bool>()), 0..30),
    ) {
        let mut herd = Herd::new(&stale, at_once);
        for (gets_ready, has_a_new_leader) in events.into_iter().chain([(true, false); 40]) {
            if has_a_new_leader {
                herd.evictor = Evictor::new(herd.evictor.round.clone(), herd.now);
            }
            herd.step();
            prop_assert!(herd.unsettled() <= at_once as usize);
            if gets_ready {
                herd.let_one_get_ready();
            }
        }
        prop_assert_eq!(herd.evicted, stale.iter().filter(|is_stale| **is_stale).count());
        prop_assert!(!herd.evictor.is_busy);
    }

    #[test]
    fn the_cap_is_never_passed_and_every_workload_gets_its_rollout(
        limit in 1..4_usize,
        edits in vec((0..3_u8, 0..5_u8, any::<bool>()), 0..40),
    ) {
        let mut capacity = Capacity::new(Some(limit));
        capacity.note_survey();
        let (mut waiting, mut rolling) = (BTreeSet::new(), BTreeSet::new());
        let edits = edits.into_iter().map(|(namespace, workload, ends)| (Some(key(namespace, workload)), ends));
        for (edited, one_ends) in edits.chain(std::iter::repeat_n((None, true), 20)) {
            if let Some(done) = one_ends.then(|| rolling.pop_first()).flatten() {
                capacity.note(&done, false, false);
            }
            // As in the fleet, a workload is reconciled only after an edit, or once it is admitted.
            for reconciled in edited.into_iter().chain(capacity.admitted().cloned().collect::<Vec<_>>()) {
                let has_room = capacity.has_room_for(&reconciled);
                capacity.note(&reconciled, has_room, !has_room);
                waiting.remove(&reconciled);
                if has_room { &mut rolling } else { &mut waiting }.insert(reconciled);
            }
            prop_assert!(rolling.len() <= limit);
        }
        prop_assert_eq!(waiting, BTreeSet::new());
    }

    #[test]
    fn a_busy_namespace_delays_another_by_one_workload_at_most(busy in 1..50_u8, reconciled in 0..5_usize) {
        let (mut queue, mut capacity) = (WorkQueue::default(), Capacity::new(Some(2)));
        for id in (0..busy).map(|workload| key(0, workload)) {
            capacity.note(&id, false, true);
            queue.add(id);
        }
        let next = |queue: &mut WorkQueue| queue.next(|_| true, Time::EPOCH);
        (0..reconciled).for_each(|_| drop(next(&mut queue)));

        let quiet = key(1, 0);
        queue.add(quiet.clone());
        capacity.note(&quiet, false, true);
        prop_assert!(!capacity.has_room_for(&quiet), "the rollouts of the last leader are not known yet");
        capacity.note_survey();
        prop_assert!(capacity.has_room_for(&quiet));
        prop_assert!([next(&mut queue), next(&mut queue)].contains(&Some(quiet)));
    }
}

#[test]
fn a_survey_takes_one_namespace_after_another_but_an_edit_or_churn_keeps_none_waiting() {
    let mut queue = WorkQueue::default();
    queue.begin_a_survey();
    (0..4).flat_map(|namespace| [key(namespace, 0), key(namespace, 1)]).for_each(|key| queue.add(key));
    let next = |queue: &mut WorkQueue| queue.next(|namespace| namespace != "1", Time::EPOCH);
    assert_eq!((next(&mut queue), queue.namespace_under_survey()), (Some(key(0, 0)), Some("0")));

    queue.add(key(0, 0));
    queue.hurry("3");
    let rest: Vec<_> = std::iter::from_fn(|| next(&mut queue)).collect();
    assert_eq!(rest, [(3, 0), (0, 1), (2, 0), (3, 1), (0, 0), (2, 1)].map(|(namespace, it)| key(namespace, it)));

    assert!(queue.has_any_in("1"));
    queue.end_the_survey();
    assert_eq!(queue.next(|_| true, Time::EPOCH), Some(key(1, 0)));
}

#[test]
fn a_replacement_that_never_gets_ready_stops_the_evictions_for_good() {
    let mut herd = Herd::new(&[true; 4], 1);
    (0..500).for_each(|_| herd.step());
    assert_eq!(herd.evicted, 1);
}

fn at(millis: u64) -> Time {
    Time::EPOCH + Duration::from_millis(millis)
}

/// A pod whose `containers` all started in second 100, by its node's clock.
fn running(containers: &[&str], version: &str) -> Pod {
    let status = |name| json!({"name": name, "state": {"running": {"startedAt": at(100_000)}}});
    let statuses: Vec<Value> = containers.iter().map(status).collect();
    let pod = json!({"metadata": {"resourceVersion": version}, "status": {"containerStatuses": statuses}});
    serde_json::from_value(pod).unwrap()
}

fn latest_read(pod: &CachedPod) -> Time {
    pod.exposure.reads.last().unwrap().span.to
}

#[test]
fn a_second_start_in_the_same_second_is_bounded_by_its_own_status() {
    let first = CachedPod::new(running(&["web"], "1"), None, true, "", at(100_100));
    let second = CachedPod::new(running(&["web", "worker"], "2"), Some(&first), true, "", at(100_900));
    let nothing_new = CachedPod::new(running(&["worker"], "3"), Some(&second), true, "", at(105_000));
    assert_eq!([&first, &second, &nothing_new].map(latest_read), [at(100_100), at(100_900), at(100_900)]);
}

#[test]
fn a_listed_start_allows_for_a_node_whose_clock_is_behind() {
    let listed = CachedPod::new(running(&["web"], "1"), None, false, "", at(500_000));
    assert_eq!(latest_read(&listed), at(101_000) + MAX_SKEW);
}

#[test]
fn the_records_of_format_1_open_whole() {
    for line in include_str!("../../../tests/data/controller-records-v1.jsonl").lines() {
        let record: Record = serde_json::from_str(line).unwrap();
        assert_eq!(json!(record), serde_json::from_str::<Value>(line).unwrap());
    }
}
