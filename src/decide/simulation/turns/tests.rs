//! The promise of turns holds in every history, and each known fault breaks it in some.

use super::{agent::TurnFault, history::TurnHistory};
use crate::decide::simulation::tests::number_in;

const HISTORIES: u64 = 300;
const MOST_HISTORIES_PER_FAULT: u64 = 3000;

#[test]
fn nobody_goes_out_of_turn_and_everybody_gets_the_last_edit() {
    if let Some(seed) = number_in("REROLL_SEED") {
        let mut history = TurnHistory::new(seed, TurnFault::None);
        let result = history.play();
        println!("{}", history.world.story);
        return result.unwrap();
    }

    let histories = number_in("REROLL_HISTORIES").unwrap_or(HISTORIES);
    let (mut turns, mut failures, mut violations) = (0, 0, Vec::new());
    for seed in 0..histories {
        let mut history = TurnHistory::new(seed, TurnFault::None);
        violations.extend(history.play().err().map(|what| format!("REROLL_SEED={seed}: {what}")));
        turns += history.referee.turns;
        failures += history.referee.failures;
    }
    println!("{turns} turns, {failures} of them not Ready for a while");
    assert!(violations.is_empty(), "{} histories broke the promise:\n{}", violations.len(), violations.join("\n"));
    assert!(turns > histories * 2 && failures > histories / 2, "the histories are too tame to prove anything");
}

/// The search begins at `likely_seed` only to save time.
fn assert_caught(fault: TurnFault, words: &str, likely_seed: u64) {
    let is_broken = |seed: &u64| TurnHistory::new(*seed, fault).play().is_err_and(|what| what.contains(words));
    let seed = (likely_seed..likely_seed + MOST_HISTORIES_PER_FAULT).find(is_broken).expect("the fault went unnoticed");
    println!("{fault:?} is caught in history {seed}");
    TurnHistory::new(seed, TurnFault::None).play().expect("the history fails without the fault too");
}

#[test]
fn acting_on_a_turn_that_was_lost_is_caught() {
    assert_caught(TurnFault::TurnIsNotConfirmed, "had settled", 71);
}

#[test]
fn ending_the_turn_of_a_pod_that_is_not_ready_is_caught() {
    assert_caught(TurnFault::ReadinessIsIgnored, "reloaded", 5);
}

#[test]
fn passing_a_workload_whose_pod_is_slow_to_start_is_caught() {
    assert_caught(TurnFault::SilenceEndsARollout, "rolled before", 7);
}

#[test]
fn waiting_for_a_holder_that_is_gone_is_caught() {
    assert_caught(TurnFault::SilentHolderIsAwaited, "never reached", 164);
}
