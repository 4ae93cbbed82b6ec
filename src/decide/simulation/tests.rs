//! The promise holds in every history, and each known fault breaks it in some.

use std::collections::BTreeMap;

use super::{
    effects::Counts,
    faults::Fault,
    history::History,
    oracle::{Ending, Kind},
};

const HISTORIES: u64 = 900;
/// A fault is looked for in more histories, since the search ends at the first that shows it.
const MOST_HISTORIES_PER_FAULT: u64 = 3000;

pub(super) fn number_in(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap())
}

#[test]
fn reroll_as_a_sidecar_misses_no_change_and_acts_only_when_it_should() {
    assert_the_promise_holds(true);
}

#[test]
fn reroll_as_a_controller_misses_no_change_and_acts_only_when_it_should() {
    assert_the_promise_holds(false);
}

fn assert_the_promise_holds(has_sidecar: bool) {
    if let Some(seed) = number_in("REROLL_SEED") {
        let mut history = History::new(has_sidecar, seed, Fault::None);
        let endings = history.play();
        println!("{}{endings:?}", history.cluster.server.story());
        assert!(endings.is_ok());
        return;
    }

    let histories = number_in("REROLL_HISTORIES").unwrap_or(HISTORIES);
    let (mut counts, mut endings, mut violations) = (Vec::new(), BTreeMap::new(), Vec::new());
    for seed in 0..histories {
        let mut history = History::new(has_sidecar, seed, Fault::None);
        match history.play() {
            Ok(pods) => pods.into_iter().for_each(|ending| *endings.entry(ending).or_insert(0) += 1),
            Err(violation) => violations.push(format!("REROLL_SEED={seed}: {:?}: {}", violation.kind, violation.what)),
        }
        counts.push(history.cluster.counts);
    }
    let total = |count: fn(&Counts) -> u64| counts.iter().map(count).sum::<u64>();
    let (by_a_change, by_doubt) = (total(|it| it.justified.by_a_change), total(|it| it.justified.by_doubt));
    println!("pods at the end: {endings:?}\norders: {by_a_change} for a change, {by_doubt} in doubt");
    assert!(violations.is_empty(), "{} histories broke the promise:\n{}", violations.len(), violations.join("\n"));

    let of_both = [("rollouts", total(|it| it.rollouts), histories / 2)];
    let of_the_sidecar = [
        ("reverts", total(|it| it.reverts), histories / 200),
        ("reloads", total(|it| it.reloads), histories / 4),
        ("failed reloads", total(|it| it.failed_reloads), histories / 20),
        ("unconfirmed orders", total(|it| it.unconfirmed), histories / 200),
        ("pods that report stale", endings.get(&Ending::ReportedStale).copied().unwrap_or(0), histories / 50),
    ];
    for (what, count, at_least) in of_both.into_iter().chain(of_the_sidecar.into_iter().filter(|_| has_sidecar)) {
        println!("{what}: {count}");
        assert!(count >= at_least, "with {count} {what}, the histories are too tame to prove anything");
    }
    let excused: u64 = endings.iter().filter(|(it, _)| matches!(it, Ending::Excused(_))).map(|(_, count)| count).sum();
    assert!(excused * 100 < endings.values().sum(), "the blind spots should be rare");
    if !has_sidecar {
        for (blind_spot, count) in endings.iter().filter(|(ending, _)| matches!(ending, Ending::Excused(_))) {
            assert!(count * 200 < endings.values().sum(), "{blind_spot:?} should be rare");
        }
    }
    assert!(by_doubt * if has_sidecar { 3 } else { 5 } < by_a_change, "most orders should be for a real change");
}

/// Some history must break the promise in this way with the fault, and keep it without.
///
/// The search begins at `likely_seed` only to save time. If a change to the code moves the history, it goes on.
fn assert_caught(fault: Fault, kind: Kind, likely_seed: u64) {
    let has_sidecar = !matches!(
        fault,
        Fault::RecordsAreIgnored | Fault::LostRecordsGoUnnoticed | Fault::BirthIsLate | Fault::BirthIsEarly
    );
    let history = |seed, fault| History::new(has_sidecar, seed, fault);
    let is_broken = |seed: &u64| history(*seed, fault).play().is_err_and(|violation| violation.kind == kind);
    let seed = (likely_seed..likely_seed + MOST_HISTORIES_PER_FAULT).find(is_broken).expect("the fault went unnoticed");
    println!("{fault:?} is caught in history {seed}");
    history(seed, Fault::None).play().expect("the history fails without the fault too");
}

#[test]
fn counting_a_signal_for_every_container_is_caught() {
    assert_caught(Fault::SignalReachesAll, Kind::Missed, 65);
}

#[test]
fn assuming_that_a_container_starts_within_two_seconds_is_caught() {
    assert_caught(Fault::FixedLeadOfTheKubelet, Kind::Missed, 587);
}

#[test]
fn judging_a_named_key_by_another_container_is_caught() {
    assert_caught(Fault::NameIsExplainedByAnotherContainer, Kind::Missed, 18);
}

#[test]
fn not_following_a_new_owner_is_caught() {
    assert_caught(Fault::OrphanStaysOrphan, Kind::Missed, 210);
}

#[test]
fn patching_from_a_released_pod_is_caught() {
    assert_caught(Fault::ReleaseGoesUnnoticed, Kind::ReleasedPodPatched, 78);
}

#[test]
fn acting_on_outdated_settings_is_caught() {
    assert_caught(Fault::SettingsAreTrusted, Kind::ActedWhileSuspended, 32);
}

#[test]
fn forgetting_a_change_when_its_source_is_denied_is_caught() {
    assert_caught(Fault::DeniedSourceIsForgotten, Kind::FreshWhileDenied, 434);
}

#[test]
fn trusting_the_templates_checksum_is_caught() {
    assert_caught(Fault::ChecksumIsTrusted, Kind::Missed, 155);
}

#[test]
fn dropping_a_held_change_is_caught() {
    assert_caught(Fault::HeldChangeIsDropped, Kind::Missed, 164);
}

#[test]
fn patching_from_an_old_template_is_caught() {
    assert_caught(Fault::EveryPodIsCurrent, Kind::OldPodPatched, 4);
}

#[test]
fn judging_by_the_wrong_start_is_caught() {
    assert_caught(Fault::WrongStart, Kind::Needless, 3);
}

#[test]
fn a_leader_that_starts_without_the_records_is_caught() {
    assert_caught(Fault::RecordsAreIgnored, Kind::Needless, 2);
}

#[test]
fn taking_a_lost_record_for_one_that_never_was_is_caught() {
    assert_caught(Fault::LostRecordsGoUnnoticed, Kind::Missed, 1396);
}

#[test]
fn taking_a_pod_to_be_younger_than_it_is_is_caught() {
    assert_caught(Fault::BirthIsLate, Kind::Missed, 65);
}

#[test]
fn judging_a_pod_by_a_state_from_before_its_birth_is_caught() {
    assert_caught(Fault::BirthIsEarly, Kind::Needless, 20);
}
