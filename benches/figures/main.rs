//! Measures reroll beside its peers in real pods, and prints one Markdown table. `scripts/bench` runs it.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used, reason = "a measurement fails by panicking")]
#![allow(clippy::cast_precision_loss, reason = "counts and sizes here are far below 2^52")]

#[path = "../../tests/cluster/harness/mod.rs"]
mod harness;

mod applications;
mod argocd;
mod audit;
mod connection;
mod contender;
mod cpu_limit;
mod crowd;
mod fleet;
mod footprint;
mod large;
mod large_cluster;
mod load;
mod manifests;
mod pinning;
mod process;
mod replicas;
mod scenario_table;
mod scenarios;
mod sources;
mod speed;
mod storm;
mod table;
mod turns;

use std::{
    path::PathBuf,
    process::ExitCode,
    thread,
    time::{Duration, Instant},
};

use clap::{Parser, ValueEnum};

use self::{
    harness::{api, ensure, items, until_within},
    table::{Line, Outcome},
};

#[derive(Parser)]
#[command(bin_name = "scripts/bench")]
pub struct Options {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// Reloader's binary, to compare rollouts with
    #[arg(long, value_name = "FILE")]
    reloader: Option<PathBuf>,
    /// Wave's binary, to compare rollouts with
    #[arg(long, value_name = "FILE")]
    wave: Option<PathBuf>,
    /// configmap-reload's binary, to compare reloads in place with
    #[arg(long, value_name = "FILE")]
    configmap_reload: Option<PathBuf>,
    /// Argo CD's binary, for the row argocd. It also needs a checkout of the same version in `ARGOCD_SOURCE`
    #[arg(long, value_name = "FILE", required_if_eq("rows", "argocd"))]
    argocd: Option<PathBuf>,
    /// Do a fraction of the work: shows that the rows run, and gives no figures worth keeping
    #[arg(long)]
    quick: bool,
    /// The folder in which scripts/image left the image and the static binary
    #[arg(long, hide = true, default_value = "target/image")]
    image_dir: PathBuf,
    /// Only check the arguments
    #[arg(long, hide = true)]
    check: bool,
    /// `cargo bench` passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

/// In the order of a run. The controllers cache the whole cluster, so their idle figures come before it fills.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Row {
    Image,
    Manifests,
    Idle,
    Connection,
    Latency,
    Start,
    Throttled,
    Reload,
    Rewrite,
    Gate,
    Sources,
    Applications,
    Scale,
    Scenarios,
    Outage,
    Admission,
    Argocd,
    Replicas,
    Turns,
    Unrelated,
    Storm,
    Fleet,
    Large,
}

impl Options {
    fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }

    fn wants(&self, row: Row) -> bool {
        if self.rows.is_empty() { row != Row::Argocd || self.argocd.is_some() } else { self.rows.contains(&row) }
    }

    fn architecture() -> &'static str {
        if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" }
    }

    fn binary(&self) -> PathBuf {
        self.image_dir.join(Self::architecture()).join("reroll")
    }

    fn archive(&self) -> PathBuf {
        self.image_dir.join(format!("reroll-{}.tar", Self::architecture()))
    }
}

/// Pods of the measurement before would take CPU, and share pages with the next sidecar.
fn wait_for_an_empty_cluster() {
    until_within(Duration::from_mins(10), "the cluster has no pods", || {
        ensure(items(&api::try_get("/api/v1/pods?limit=1")?["items"]).is_empty(), "it has")
    });
}

fn measure(row: Row, options: &Options) -> Outcome {
    wait_for_an_empty_cluster();
    match row {
        Row::Image => footprint::image(options),
        Row::Manifests => manifests::measure(options),
        Row::Idle => footprint::idle(options),
        Row::Connection => connection::measure(),
        Row::Latency => speed::edit_to_patch(options),
        Row::Start => speed::start_delay(options),
        Row::Throttled => cpu_limit::measure(options),
        Row::Reload => speed::edit_to_reload(options),
        Row::Rewrite => load::rewrite(options),
        Row::Gate => load::gate(options),
        Row::Sources => sources::measure(options),
        Row::Applications => applications::measure(options),
        Row::Scale => load::scale(options),
        Row::Scenarios => scenarios::measure(options),
        Row::Outage => pinning::outage(options),
        Row::Admission => pinning::admission(options),
        Row::Argocd => argocd::measure(options),
        Row::Replicas => replicas::measure(options),
        Row::Turns => turns::measure(options),
        Row::Storm => storm::measure(options),
        Row::Fleet => fleet::measure(options),
        Row::Large => large::measure(options),
        Row::Unrelated => footprint::unrelated(options),
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    if options.check {
        return ExitCode::SUCCESS;
    }
    if std::env::var_os("ONE_NODE_DIR").is_none() {
        eprintln!("skipped: the benchmark needs its cluster. Run scripts/bench");
        return ExitCode::SUCCESS;
    }
    let (setting, mut outcomes, mut code) = (table::setting(&options), Vec::new(), ExitCode::SUCCESS);
    println!("{}", table::HEAD);
    for row in Row::value_variants().iter().filter(|row| options.wants(**row)) {
        let (name, began) = (format!("{row:?}").to_lowercase(), Instant::now());
        // A row that fails must not cost the others. The thread's name also names its namespaces.
        let measured = thread::scope(|scope| {
            thread::Builder::new().name(name.clone()).spawn_scoped(scope, || measure(*row, &options)).unwrap().join()
        });
        eprintln!("bench: {name} took {:.0?}", began.elapsed());
        let outcome = measured.unwrap_or_else(|_| {
            code = ExitCode::FAILURE;
            let line = Line::new("FAILED", "", "not measured".into(), None);
            Outcome { lines: vec![line], method: "It failed; the reason is on standard error.".into() }
        });
        table::print_lines(&name, &outcome);
        outcomes.push((name, outcome));
    }
    table::print_methods(&setting, &outcomes);
    code
}

/// Runs `work` on each item, `at_once` at a time, and keeps the order.
fn in_parallel<T: Sync, R: Send>(items: &[T], at_once: usize, work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let queue = std::sync::Mutex::new(items.iter().enumerate());
    let next = || queue.lock().unwrap().next();
    let drain = || std::iter::from_fn(next).map(|(index, item)| (index, work(item))).collect::<Vec<_>>();
    let name = thread::current().name().unwrap_or_default().to_owned();
    let mut results: Vec<_> = thread::scope(|scope| {
        let start = |_| thread::Builder::new().name(name.clone()).spawn_scoped(scope, drain).unwrap();
        let workers: Vec<_> = (0..at_once).map(start).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
