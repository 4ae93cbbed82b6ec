//! The ledger and the wait for syncs, through random histories.

use std::{collections::BTreeMap, time::Duration};

use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

use super::{
    Activity, REFRESH_GRACE, SyncWait, Wait,
    ledger::{self, KeyDigests, KeySet, Ledger, RefreshGoal, RestartState},
};
use crate::{
    decide::{
        hold::{Held, Hold},
        output::Failure,
        rule::Decision,
    },
    model::{
        clock::Time,
        digest::Digest,
        snapshot::{Entry, Snapshot},
        source::Source,
    },
    policy::{keys::Keys, watched::Watched},
};

const KEYS: usize = 6;
const DEPENDENTS: usize = 4;

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(10), failure_persistence: None, ..ProptestConfig::with_cases(2000) }
}

fn goal(values: &KeyDigests, restart: RestartState) -> RefreshGoal {
    let (source, keys) = (Source::config_map("settings"), Keys::from_iter(["key.*"]));
    RefreshGoal {
        source,
        values: values.clone(),
        keys,
        ignored: Keys::default(),
        restarts_for: Watched::everything(),
        restart,
        outdated: KeySet::new(),
    }
}

#[derive(Clone, Debug)]
enum Event {
    Edit(usize, Option<u8>),
    /// The runner gets this many steps, and then dies before or after a checkpoint.
    Work(usize, bool),
    /// The refresh is held, and the program looks at this dependent by itself.
    Held(usize),
    Restart,
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        (0..KEYS, proptest::option::of(0..2_u8)).prop_map(|(key, value)| Event::Edit(key, value)),
        (0..6_usize, any::<bool>()).prop_map(|(steps, is_saved)| Event::Work(steps, is_saved)),
        (0..DEPENDENTS).prop_map(Event::Held),
        Just(Event::Restart),
    ]
}

/// A program whose caches keep the config that it started with, and dependents that show what their last refresh found.
#[derive(Default)]
struct World {
    live: KeyDigests,
    cached: KeyDigests,
    stored: Ledger,
    /// By dependent and key: the live and the cached value.
    shown: BTreeMap<(usize, String), [Option<String>; 2]>,
    refreshes: usize,
}

impl World {
    fn play(&mut self, event: &Event) {
        match event {
            Event::Edit(key, Some(value)) => drop(self.live.insert(format!("key.{key}"), value.to_string())),
            Event::Edit(key, None) => drop(self.live.remove(&format!("key.{key}"))),
            Event::Work(steps, is_saved) => self.work(*steps, *is_saved),
            Event::Held(dependent) => {
                self.stored.note_held(&goal(&self.live, RestartState::Done), &KeySet::new());
                for key in (0..KEYS).map(|key| format!("key.{key}")) {
                    self.shown.entry((*dependent, key.clone())).or_default()[0] = self.live.get(&key).cloned();
                }
            }
            Event::Restart => self.cached.clone_from(&self.live),
        }
    }

    fn work(&mut self, steps: usize, is_saved: bool) {
        let restart = if self.cached == self.live { RestartState::Done } else { RestartState::Outstanding };
        let outdated = Ledger::new(self.cached.clone(), KeySet::new()).due_keys(&goal(&self.live, restart));
        self.stored.take_on(&RefreshGoal { outdated, ..goal(&self.live, restart) });
        let mut ledger = self.stored.clone();
        for _ in 0..steps {
            let Some(pass) = ledger.next_pass() else { break };
            let next = pass.cursor.as_ref().map_or(0, |last| last.parse::<usize>().unwrap() + 1);
            if next == DEPENDENTS {
                ledger.finish_pass();
                continue;
            }
            for key in &pass.keys {
                self.shown.insert((next, key.clone()), [&self.live, &self.cached].map(|from| from.get(key).cloned()));
            }
            self.refreshes += 1;
            ledger.note_progress(next.to_string(), false);
        }
        if is_saved {
            self.stored = serde_json::from_str(&serde_json::to_string(&ledger).unwrap()).unwrap();
        }
    }
}

fn activity() -> impl Strategy<Value = Activity> {
    let all =
        [Activity::Idle, Activity::Refreshing, Activity::Syncing(String::new()), Activity::Unknown(Failure::Outdated)];
    proptest::sample::select(all.to_vec())
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_dependent_ends_up_with_the_live_config_and_is_then_left_alone(events in vec(event(), 0..40)) {
        let mut world = World::default();
        for event in events.iter().chain(&[Event::Restart, Event::Work(100, true)]) {
            world.play(event);
        }
        for (dependent, key) in (0..DEPENDENTS).flat_map(|it| (0..KEYS).map(move |key| (it, format!("key.{key}")))) {
            let live = world.live.get(&key).cloned();
            prop_assert_eq!(world.shown.get(&(dependent, key)).cloned().unwrap_or_default(), [live.clone(), live]);
        }
        let refreshes = world.refreshes;
        world.play(&Event::Restart);
        world.play(&Event::Work(100, true));
        prop_assert_eq!(world.refreshes, refreshes);
    }

    #[test]
    fn a_rollout_never_cuts_into_a_known_sync_before_the_timeout_and_never_waits_past_it(
        seconds in vec((activity(), any::<bool>(), any::<bool>()), 40),
    ) {
        let (mut sync_wait, mut ready_since) = (SyncWait::default(), None);
        let sync_timeout = Duration::from_secs(20);
        for (second, (activity, is_refreshing, is_edited)) in (0..).zip(seconds) {
            let now = Time::EPOCH + Duration::from_secs(second);
            let is_debouncing = is_edited && second > 0;
            let holds = Vec::from_iter(is_debouncing.then_some(Held { hold: Hold::Debounce, until: None }));
            let decision = Decision { roll: !is_debouncing, holds, ..Decision::default() };
            sync_wait.hear(activity.clone());
            let held = sync_wait.step(&decision, Wait { is_refreshing, sync_timeout }, &mut ready_since, now);

            if now >= Time::EPOCH + sync_timeout {
                prop_assert_eq!(held, None);
            } else if matches!(activity, Activity::Syncing(_)) || (is_refreshing && now < Time::EPOCH + REFRESH_GRACE) {
                prop_assert!(held.is_some() || is_debouncing);
            }
        }
    }
}

fn one(key: &str, value: &str) -> KeyDigests {
    [(key.to_owned(), value.to_owned())].into()
}

#[test]
fn with_several_replicas_the_second_pass_waits_for_a_new_template() {
    let (old, new) = (RestartState::RolledOut(Digest::of("old")), RestartState::RolledOut(Digest::of("new")));
    let (mut ledger, live) = (Ledger::default(), one("key.a", "1"));
    ledger.take_on(&goal(&live, old));
    let first = ledger.finish_pass().unwrap();
    for restart in [old, RestartState::Outstanding] {
        ledger.take_on(&goal(&live, restart));
        assert_eq!(ledger.next_pass(), None);
    }
    ledger.take_on(&goal(&live, new));
    assert_eq!(ledger.finish_pass(), Some(first));
}

#[test]
fn a_later_change_goes_first_and_the_earlier_pass_keeps_its_place() {
    let (mut ledger, mut live) = (Ledger::default(), one("key.slow", "1"));
    ledger.take_on(&goal(&live, RestartState::Done));
    ledger.note_progress("half".to_owned(), false);
    live.append(&mut one("key.quick", "1"));
    ledger.take_on(&goal(&live, RestartState::Done));
    assert_eq!(ledger.finish_pass().unwrap().keys, KeySet::from(["key.quick".to_owned()]));
    assert_eq!(ledger.finish_pass().unwrap().cursor.as_deref(), Some("half"));
}

#[test]
fn an_error_in_a_key_that_is_not_tracked_is_refreshed_for_once_it_is_fixed() {
    let (mut ledger, live) = (Ledger::default(), goal(&KeyDigests::new(), RestartState::Done));
    let faulty = KeySet::from(["label".to_owned()]);
    ledger.note_held(&live, &faulty);
    ledger.take_on(&live);
    assert_eq!(ledger.finish_pass().unwrap().keys, faulty);
    assert!(!ledger.owes(&live));
}

#[test]
fn to_ignore_a_key_and_to_count_it_again_is_no_change() {
    let mut ledger = Ledger::new(one("key.a", "1"), KeySet::new());
    let ignoring = |values| RefreshGoal { ignored: Keys::from_iter(["key.a"]), ..goal(&values, RestartState::Done) };
    assert!(!ledger.owes(&ignoring(KeyDigests::new())));
    ledger.take_on(&ignoring(one("key.b", "1")));
    assert_eq!(ledger.finish_pass().unwrap().keys, KeySet::from(["key.b".to_owned()]));

    let counting = |a| goal(&one("key.a", a).into_iter().chain(one("key.b", "1")).collect(), RestartState::Done);
    assert!(!ledger.owes(&counting("1")));
    assert!(ledger.owes(&counting("edited meanwhile")));
}

#[test]
fn the_ledger_fits_an_annotation_however_many_keys_come_and_go() {
    let mut ledger = Ledger::default();
    for (round, count) in [300, 12_000, 12_000].into_iter().chain([300; 20]).enumerate() {
        let live: Snapshot = (0..count).map(|key| (format!("key.{round}.{key:>9}"), Entry::of(b"", false))).collect();
        let values = ledger::key_digests(&live, &Keys::from_iter(["key.*"]), &Watched::everything());
        let goal = goal(&values, RestartState::Outstanding);
        assert!(ledger.owes(&goal));
        if round % 8 < 3 {
            ledger.take_on(&goal);
        } else {
            ledger.note_held(&goal, &KeySet::new());
        }
        assert!(serde_json::to_string(&ledger).unwrap().len() < 64 << 10);
    }
}

#[test]
fn the_stored_form_of_a_ledger_still_opens() {
    let change = Digest::of("change");
    let stored = format!(
        r#"{{"values":{{"key.a":"1"}},"change":"{change}","afterRestart":["key.b"],"template":null,
            "passes":[{{"keys":["key.a"],"change":"{change}","cursor":"team/app","refreshed":7,"refused":0}}]}}"#
    );
    let mut ledger: Ledger = serde_json::from_str(&stored).unwrap();
    ledger.take_on(&goal(&one("key.a", "1"), RestartState::Done));
    assert_eq!(ledger.finish_pass().unwrap().keys, KeySet::from(["key.b".to_owned()]));
    assert_eq!(ledger.finish_pass().unwrap().refreshed, 7);
}
