//! Peak memory with as many sources, bytes and keys as reroll accepts, and with more keys than that.

use crate::{
    Options,
    harness::{App, Spec, Value, config_map, json},
    load::{GOAL, judge, suspended},
    process::Process,
    table::{Line, Outcome},
};

struct Case {
    figure: &'static str,
    sources: usize,
    /// Each source's data, for a round of edits.
    data: fn(usize) -> Value,
    rounds: usize,
    /// Whether the sidecar is stopped during a round, so that it meets all edits at the same time.
    at_once: bool,
}

fn large_value(round: usize) -> Value {
    json!({"text": format!("{round:09}\n").repeat(90_000)})
}

/// Go writes each `<` as six bytes of JSON.
fn escapes(round: usize) -> Value {
    json!({"text": format!("{round}{}", "<".repeat(1_000_000))})
}

fn keys<const COUNT: usize>(round: usize) -> Value {
    (0..COUNT).map(|number| (format!("key-{number:05}"), round.to_string())).collect()
}

const CASES: [Case; 5] = [
    Case { figure: "64 sources of 900 KB, edited in turn", sources: 64, data: large_value, rounds: 1, at_once: false },
    Case { figure: "128 sources of 900 KB, edited at once", sources: 128, data: large_value, rounds: 1, at_once: true },
    Case {
        figure: "4 sources of 1 MB of escapes, edited at once",
        sources: 4,
        data: escapes,
        rounds: 2,
        at_once: true,
    },
    Case {
        figure: "4 sources of 10,000 keys, edited twice",
        sources: 4,
        data: keys::<10_000>,
        rounds: 2,
        at_once: false,
    },
    Case {
        figure: "12 sources of 10,000 keys, of which 7 are refused, edited twice",
        sources: 12,
        data: keys::<10_000>,
        rounds: 2,
        at_once: false,
    },
];

impl Case {
    fn measure(&self, options: &Options) -> Line {
        let count = options.size(self.sources, self.sources.min(6));
        let names: Vec<String> = (0..count).map(|number| format!("source-{number}")).collect();
        let spec = suspended(Spec::shaped("deployment")).annotate("reroll/watch", &names.join(", "));
        let app = names.iter().fold(spec, |spec, name| spec.source(config_map(name, &(self.data)(0)))).deploy();
        let pod = app.pod();
        let sidecar = Process::of(&pod, "reroll");
        for round in 1..=self.rounds {
            if self.at_once {
                pod.pause("reroll", || self.edit(&app, &names, round));
            } else {
                self.edit(&app, &names, round);
            }
            app.expect_stale();
        }
        let memory = sidecar.memory();
        let (limit, met) = judge(&app, memory.peak);
        for name in &names {
            app.delete(&format!("configmap/{name}"));
        }
        drop(app);
        crate::wait_for_an_empty_cluster();
        let said = format!("{:.1} MiB; {limit}; afterwards {memory}", memory.peak);
        Line::new(&format!("Peak with {}", self.figure), GOAL, said, met)
    }

    fn edit(&self, app: &App, names: &[String], round: usize) {
        let patch = json!({"data": (self.data)(round)});
        for name in names {
            app.patch(&format!("configmap/{name}"), &patch);
        }
    }
}

pub fn measure(options: &Options) -> Outcome {
    Outcome {
        lines: CASES.iter().map(|case| case.measure(options)).collect(),
        method: "VmHWM since the sidecar's start, once it has judged the last edit, while rollouts are suspended. \
                 Each edit changes every key. For edits at once, the sidecar is stopped while they are made."
            .into(),
    }
}
