//! Memory and time under large input.

use std::{thread, time::Duration};

use crate::{
    Options,
    contender::{Controller, Tuning},
    harness::{App, Spec, Value, config_map, items, json, text},
    process::Process,
    table::{Line, Outcome},
};

pub const GOAL: &str = "16 MiB, and inside the container's limit";
const MEGABYTE: usize = 1_000_000;

/// Keeps the pod that is being measured from being replaced.
pub fn suspended(spec: Spec) -> Spec {
    spec.annotate("reroll/suspend", "true").annotate("reroll/debounce", "0s")
}

/// Whether `peak` meets the goal, and the words for that.
pub fn judge(app: &App, peak: f64) -> (String, Option<bool>) {
    let pod = app.pod();
    let containers = items(&pod.0["spec"]["initContainers"]).iter().chain(items(&pod.0["spec"]["containers"]));
    let limit = containers.map(|it| text(&it["resources"]["limits"]["memory"])).find_map(|it| it.strip_suffix("Mi"));
    let (limit, restarts): (f64, _) = (limit.unwrap().parse().unwrap(), pod.restarts("reroll"));
    (format!("limit {limit} MiB, {restarts} restarts"), Some(peak <= limit.min(16.0) && restarts == 0))
}

pub fn rewrite(options: &Options) -> Outcome {
    let controllers = Controller::start_all(options, Tuning::Lean);
    let content = |round: usize| format!("{round:09}\n").repeat(MEGABYTE / 10);
    let spec = Spec::shaped("deployment_volume").source(config_map("config", &json!({"a": "1", "b": content(0)})));
    let app = suspended(spec).deploy();
    let (sidecar, rounds) = (Process::of(&app.pod(), "reroll"), options.size(100, 5));
    for round in 1..=rounds {
        app.set("b", &content(round));
    }
    app.expect_stale();
    let peak = sidecar.memory().peak;
    let peers: Vec<_> =
        controllers.iter().map(|it| format!("{} {:.1} MiB", it.contender, it.process().memory().peak)).collect();
    let (limit, met) = judge(&app, peak);
    app.delete("configmap/config");
    let figure = format!("Peak while a 1 MB source is rewritten {rounds} times");
    Outcome {
        lines: vec![Line::new(&figure, GOAL, format!("{peak:.1} MiB; {limit}"), met).beside(peers)],
        method: "VmHWM once the sidecar has judged the last of the rewrites, which come back to back to a mounted \
                 ConfigMap while rollouts are suspended; the controllers see the same writes, and roll nothing either."
            .into(),
    }
}

fn health_check(bytes: usize, round: usize) -> String {
    let test = "if obj.status ~= nil and obj.status.phase == \"Ready\" then hs.status = \"Healthy\" end\n";
    format!("hs = {{round = {round}}}\n{}return hs\n", test.repeat(bytes / test.len()))
}

/// The ways in which an argocd-cm gets large. Each round changes every key.
fn large_argocd_cm(shape: &str, round: usize) -> Value {
    let check = |number, bytes| {
        (format!("resource.customizations.health.example.com_Kind{number}"), health_check(bytes, round))
    };
    match shape {
        "500 Lua checks" => (0..500).map(|number| check(number, MEGABYTE / 500 - 50)).collect(),
        "one Lua check" => Value::from_iter([check(0, MEGABYTE)]),
        _ => {
            let rule = |number| {
                format!("- apiGroups: [g{number:06}.example.com]\n  kinds: [Kind{round}]\n  clusters: ['*']\n")
            };
            json!({"resource.exclusions": (0..MEGABYTE / rule(0).len()).map(rule).collect::<String>()})
        }
    }
}

#[derive(Default)]
struct Peaks {
    /// The largest sum of proportional shares at one moment.
    together: f64,
    child: f64,
}

fn sample_while(sidecar: &Process, work: impl FnOnce() + Send) -> Peaks {
    let mut peaks = Peaks::default();
    thread::scope(|scope| {
        let worker = scope.spawn(work);
        while !worker.is_finished() {
            let child = sidecar.sibling("lint-worker");
            let share = child.as_ref().and_then(Process::proportional).unwrap_or_default();
            peaks.together = peaks.together.max(share + sidecar.proportional().unwrap_or_default());
            peaks.child = peaks.child.max(child.and_then(|child| child.try_memory()).map_or(0.0, |memory| memory.peak));
            thread::sleep(Duration::from_millis(1));
        }
    });
    peaks
}

pub fn gate(options: &Options) -> Outcome {
    let measure = |shape: &str| {
        let source = |data: &Value| {
            let mut source = config_map("argocd-cm", data);
            source["metadata"]["labels"] = json!({"app.kubernetes.io/part-of": "argocd"});
            source
        };
        let spec = Spec::shaped("deployment").unannotated().annotate("reroll/profile", "argocd-application-controller");
        let app = suspended(spec).source(source(&json!({}))).deploy();
        let sidecar = Process::of(&app.pod(), "reroll");
        let peaks = sample_while(&sidecar, || {
            for round in 0..options.size(3, 1) {
                app.apply(&source(&large_argocd_cm(shape, round)));
                app.expect_stale();
            }
        });
        assert!(peaks.child > 0.0, "the lint-worker was never seen, so the gate did not run");
        let own = sidecar.memory().peak;
        let peak = peaks.together.max(own);
        let (limit, met) = judge(&app, peak);
        let findings = app.events("ConfigSuspect").len() + app.events("ConfigInvalid").len();
        let said = format!("{peak:.1} MiB (sidecar {own:.1}, child {:.1}); {limit}; {findings} findings", peaks.child);
        app.delete("configmap/argocd-cm");
        drop(app);
        crate::wait_for_an_empty_cluster();
        Line::new(&format!("Peak while the gate checks a 1 MB argocd-cm: {shape}"), GOAL, said, met)
    };
    Outcome {
        lines: ["500 Lua checks", "one Lua check", "one YAML list"].map(measure).into(),
        method: "The Pss of the sidecar and its lint-worker, added up about every millisecond, so that a page both map \
                 counts once (no other pod runs the binary), or the sidecar's VmHWM if that is more; in brackets is each \
                 one's VmHWM, whose sum counts shared pages twice and is an upper bound. The input is valid, so a \
                 finding means that the child gave up on a key."
            .into(),
    }
}

/// CPU to start, CPU for one edit, and private memory.
fn cost_of(sources: usize, rounds: usize) -> [f64; 3] {
    let data = |round: usize| (0..100).map(|key| (format!("key-{key}"), format!("{round:064}"))).collect::<Value>();
    let names: Vec<String> = (0..sources).map(|number| format!("source-{number}")).collect();
    let spec = suspended(Spec::shaped("deployment")).annotate("reroll/watch", &names.join(", "));
    let app = names.iter().fold(spec, |spec, name| spec.source(config_map(name, &data(0)))).deploy();
    let sidecar = Process::of(&app.pod(), "reroll");
    let (to_start, private) = (sidecar.cpu_milliseconds(), sidecar.memory().private);
    for round in 1..=rounds {
        app.apply(&config_map(&names[0], &data(round)));
        app.expect_stale();
    }
    [to_start, (sidecar.cpu_milliseconds() - to_start) / rounds as f64, private]
}

pub fn scale(options: &Options) -> Outcome {
    let [usual, tenfold] = [5, 50].map(|sources| cost_of(sources, options.size(10, 2)));
    let figures = [("CPU to start", "ms"), ("CPU for one edit", "ms"), ("private memory", "MiB")];
    let line = |(index, (figure, unit)): (usize, (&str, &str))| {
        let (usual, tenfold) = (usual[index], tenfold[index]);
        let said = format!("{usual:.1} to {tenfold:.1} {unit}, {:.1} times", tenfold / usual);
        let figure = format!("From 5 sources and 500 keys to 50 and 5,000: {figure}");
        Line::new(&figure, "at most 10 times", said, Some(tenfold <= 10.0 * usual))
    };
    Outcome {
        lines: figures.into_iter().enumerate().map(line).collect(),
        method:
            "The sidecar's schedstat and RssAnon once it has judged every source, then its mean CPU over edits that \
                 change all 100 keys of one source; the CPU includes serving the metrics that tell when it is done."
                .into(),
    }
}
