//! Drives the real decision code through random histories of a simulated cluster.
//!
//! Once all is quiet every pod must run the live config, and no pod that was sure may have patched for nothing.
//! `REROLL_SEED=N` replays one history and prints it.

mod cluster;
mod pod;

use std::time::Duration;

use fastrand::Rng;

use self::cluster::{Cluster, Shape, Way};

const HISTORIES: u64 = 1500;

/// The code under test, which a test may break on purpose.
#[derive(Clone, Copy)]
struct Subject {
    /// Taken off each start time that the sidecar is told of.
    misread_starts_by: Duration,
}

const REAL: Subject = Subject { misread_starts_by: Duration::ZERO };

fn play(seed: u64, recreate: bool, subject: Subject) -> Result<Cluster, String> {
    let mut rng = Rng::with_seed(seed);
    let shape = Shape {
        recreate,
        native: rng.u8(..4) > 0,
        way: rng.choice([Way::Env, Way::Volume, Way::Api]).unwrap(),
        debounce: rng.choice(["0s", "1s", "5s"]).unwrap(),
        min_interval: rng.choice(["0s", "30s"]).unwrap(),
    };
    let mut cluster = Cluster::new(shape, subject, rng.fork());
    for _ in 0..rng.usize(3..20) {
        cluster.run_for(Duration::from_millis(rng.choice([0, 250, 500, 1000, 3000, 8000, 40_000]).unwrap()))?;
        match rng.u8(..20) {
            0..=4 => cluster.edit(rng.choice(["a", "b"]).unwrap(), Some(rng.u8(..3))),
            5 => cluster.edit("other", Some(rng.u8(..))),
            6 => cluster.edit("b", None),
            7..=9 => cluster.revert(),
            10 => cluster.scale(rng.u32(..4)),
            11 => cluster.change_template(),
            12 => cluster.undo_rollout(),
            13 => cluster.with_a_pod("delete", pod::SimPod::delete),
            14 | 15 => cluster.with_a_pod("crash the application", pod::SimPod::crash_application),
            16 => cluster.with_a_pod("kill the sidecar", pod::SimPod::kill_sidecar),
            17 => cluster.with_a_pod("lose the baseline", pod::SimPod::lose_baseline),
            18 => cluster.with_a_pod("break the watch", pod::SimPod::break_watch),
            _ => cluster.with_a_pod("lag", pod::SimPod::lag),
        }
    }
    cluster.run_until_quiet()?;
    Ok(cluster)
}

fn holds_for_all(recreate: bool) {
    let replay = std::env::var("REROLL_SEED").ok().map(|seed| seed.parse().unwrap());
    let (mut rollouts, mut pods, mut excused) = (0, 0, 0);
    for seed in replay.map_or(0..HISTORIES, |seed| seed..seed + 1) {
        let cluster = play(seed, recreate, REAL).unwrap_or_else(|fault| panic!("REROLL_SEED={seed}: {fault}"));
        rollouts += cluster.rollouts;
        pods += cluster.pods.len();
        excused += cluster.excused;
    }
    println!("{rollouts} rollouts; of {pods} last pods, {excused} were stale within the documented limits");
    if replay.is_none() {
        assert!(rollouts > HISTORIES / 2, "the histories are too tame to prove anything");
        assert!(excused * 200 < pods, "the documented limits should be rare");
    }
}

#[test]
fn with_rolling_updates_no_change_is_missed_and_no_sure_pod_patches_for_nothing() {
    holds_for_all(false);
}

#[test]
fn with_recreate_updates_no_change_is_missed_and_no_sure_pod_patches_for_nothing() {
    holds_for_all(true);
}

fn first_fault(subject: Subject) -> String {
    let mut faults = (0..HISTORIES).filter_map(|seed| play(seed, seed % 2 == 0, subject).err());
    faults.next().expect("a broken rule went unnoticed")
}

#[test]
fn judging_by_the_wrong_start_is_caught() {
    assert!(first_fault(Subject { misread_starts_by: Duration::from_secs(20) }).starts_with("needless"));
}
