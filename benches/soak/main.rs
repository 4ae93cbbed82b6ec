//! Plays random histories on real pods, and checks reroll's promise after each. `scripts/soak` runs it.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a soak fails by panicking")]

#[path = "../../tests/cluster/harness/mod.rs"]
mod harness;

mod history;
mod round;

use std::{
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use clap::Parser;

use self::history::{History, Strategy};

#[derive(Parser)]
#[command(bin_name = "scripts/soak")]
struct Options {
    /// Chooses the first round's steps; each later round takes the next number [default: random]
    #[arg(long)]
    seed: Option<u32>,
    /// The most rounds; each plays one history with rolling updates and one with recreate updates
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// No round begins after this long
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u64).range(1..=1440))]
    minutes: u64,
    /// Suspend reroll, to see the soak fail
    #[arg(long)]
    sabotage: bool,
    /// Only check the arguments
    #[arg(long, hide = true)]
    check: bool,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if options.check {
        return ExitCode::SUCCESS;
    }
    if std::env::var_os("ONE_NODE_DIR").is_none() {
        eprintln!("skipped: the soak needs its cluster. Run scripts/soak");
        return ExitCode::SUCCESS;
    }
    let (first, began) = (options.seed.unwrap_or_else(|| fastrand::u32(..)), Instant::now());
    println!("soak: seed {first}");
    let seeds = (0..options.rounds).map(|round| first.wrapping_add(round));
    let mut rounds = 0;
    for seed in seeds.take_while(|_| began.elapsed() < Duration::from_mins(options.minutes)) {
        let start = |strategy| {
            let history = History::random(seed, strategy);
            let named = thread::Builder::new().name(format!("soak-{seed}-{strategy:?}"));
            (history.clone(), named.spawn(move || round::play(&history, options.sabotage)).unwrap())
        };
        let mut has_failed = false;
        for (history, running) in [Strategy::RollingUpdate, Strategy::Recreate].map(start) {
            if let Ok(summary) = running.join() {
                println!("soak: seed {seed}, {:?}, {}: {summary}", history.strategy, history.shape);
            } else {
                eprintln!("soak: FAILED in {history:?}");
                has_failed = true;
            }
        }
        if has_failed {
            eprintln!(
                "soak: FAILED. The same steps, though never the same timing: scripts/soak --seed {seed} --rounds 1"
            );
            return ExitCode::FAILURE;
        }
        rounds += 1;
    }
    println!("soak: passed {rounds} rounds in {:.0?}", began.elapsed());
    ExitCode::SUCCESS
}
