//! The output: the table, the machine, and how each row was measured.

use std::{fmt, fs};

use crate::{
    Options,
    contender::Contender,
    harness::{api, text},
};

pub struct Outcome {
    pub lines: Vec<Line>,
    pub method: String,
}

pub struct Line {
    figure: String,
    goal: String,
    reroll: String,
    /// `None` where there is no goal, or nothing to judge it by.
    met: Option<bool>,
    beside: Vec<String>,
}

impl Line {
    pub fn new(figure: &str, goal: &str, reroll: String, met: Option<bool>) -> Self {
        Self { figure: figure.into(), goal: goal.into(), reroll, met, beside: Vec::new() }
    }

    pub fn beside(self, others: impl IntoIterator<Item = String>) -> Self {
        Self { beside: others.into_iter().collect(), ..self }
    }
}

/// Times, in milliseconds.
#[derive(Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn add(&mut self, time: jiff::SignedDuration) {
        self.0.push(time.as_millis_f64());
        self.0.sort_by(f64::total_cmp);
    }

    pub fn median(&self) -> f64 {
        f64::midpoint(self.0[(self.0.len() - 1) / 2], self.0[self.0.len() / 2])
    }
}

impl fmt::Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (unit, scale, digits) = if self.median() < 500.0 { ("ms", 1.0, 1) } else { ("s", 1000.0, 2) };
        let [median, least, most] = [self.median(), self.0[0], self.0[self.0.len() - 1]].map(|time| time / scale);
        write!(f, "{median:.digits$} {unit} ({least:.digits$} to {most:.digits$}, n={})", self.0.len())
    }
}

/// Taken before the run, so that the load is that of whatever else uses the machine.
pub fn setting(options: &Options) -> String {
    let read = |file: &str| fs::read_to_string(file).unwrap();
    let field = |file: &str, name: &str| {
        let found = read(file).lines().find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.to_owned()));
        found.unwrap_or("unknown".into()).trim().to_owned()
    };
    let mebibytes = crate::process::field(&read("/proc/meminfo"), "MemTotal").unwrap();
    let mut setting = format!(
        "Hardware: {} cores of {}, {:.0} GiB, Linux {}, load {} at the start. Kubernetes {} on this one machine, \
         with etcd's fsync off. Times are medians, with the range and the number of samples.\n",
        std::thread::available_parallelism().unwrap(),
        field("/proc/cpuinfo", "model name"),
        mebibytes / 1024.0,
        read("/proc/sys/kernel/osrelease").trim(),
        read("/proc/loadavg").split(' ').next().unwrap(),
        text(&api::get("/version")["gitVersion"]),
    );
    setting = format!("{setting}\n- {}: {}", Contender::RerollController, Contender::RerollController.settings());
    for peer in [Contender::Reloader, Contender::Wave, Contender::ConfigmapReload] {
        let how = if peer.binary(options).is_some() { peer.settings() } else { "not given, so not compared." };
        setting = format!("{setting}\n- {peer}: {how}");
    }
    if options.quick {
        setting += "\n\n**A quick run: these figures only show that the rows work.**";
    }
    setting
}

pub const HEAD: &str = "| Row | Figure | Goal | reroll | Met | Beside it |\n|---|---|---|---|---|---|";

pub fn print_lines(name: &str, outcome: &Outcome) {
    for Line { figure, goal, reroll, met, beside } in &outcome.lines {
        let met = met.map_or("", |met| if met { "yes" } else { "**no**" });
        println!("| {name} | {figure} | {goal} | {reroll} | {met} | {} |", beside.join("; "));
    }
}

pub fn print_methods(setting: &str, outcomes: &[(String, Outcome)]) {
    println!("\n{setting}\n\nMethod:\n");
    for (name, outcome) in outcomes {
        println!("- **{name}**: {}", outcome.method);
    }
}
