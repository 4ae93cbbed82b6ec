//! The controllers among 1,000 workloads with 5,000 pods, all in one namespace.

use std::{ops::Range, thread::sleep, time::Duration};

use jiff::Timestamp;

use crate::{
    Options, audit,
    contender::{Contender, Controller, have_served},
    crowd::mark_as_running,
    harness::{App, Pod, Spec, api, config_map, ensure, items, json, until, until_within},
    in_parallel,
    process::Memory,
    table::{Line, Outcome, Samples},
};

const REPLICAS: usize = 5;
const PATIENCE: Duration = Duration::from_mins(15);
/// Lets the rollout before come to rest, and stays under Wave's rate limit.
const BETWEEN_EDITS: Duration = Duration::from_millis(1100);

struct Cost {
    contender: Contender,
    memory: Memory,
    cpu_to_start: f64,
    edit_to_patch: Samples,
}

fn name(number: usize) -> String {
    format!("app-{number}")
}

/// Each workload has a ConfigMap of its own, and Reloader's annotation, which reroll takes as it is.
fn grow(app: &App, numbers: Range<usize>) {
    in_parallel(&numbers.clone().collect::<Vec<_>>(), 4, |number| {
        let (name, mut workload) = (name(*number), app.workload.clone());
        let keys = (0..10).map(|key| (format!("KEY_{key}"), "x".repeat(100))).collect();
        api::post(&app.path("configmap"), &config_map(&name, &keys));
        workload["metadata"]["name"] = name.as_str().into();
        workload["spec"]["selector"]["matchLabels"]["app"] = name.as_str().into();
        let template = &mut workload["spec"]["template"];
        template["metadata"]["labels"]["app"] = name.as_str().into();
        template["spec"]["containers"][0]["envFrom"] = json!([{"configMapRef": {"name": name}}]);
        api::post(&app.path("deployment"), &workload);
    });
    let pending = format!("{}?fieldSelector=status.phase%3DPending&limit=250", app.path("pod"));
    let mut left = numbers.len() * REPLICAS;
    until_within(PATIENCE, "every pod runs", || {
        let pods: Vec<Pod> = items(&api::try_get(&pending)?["items"]).iter().cloned().map(Pod).collect();
        in_parallel(&pods, 4, |pod| mark_as_running(app, pod));
        left -= pods.len();
        ensure(left == 0, format!("{left} are left"))
    });
    for number in numbers {
        until_within(PATIENCE, "the Deployment is available", || {
            ensure(app.get(&format!("deployment/{}", name(number)))["status"]["readyReplicas"] == REPLICAS, "it is not")
        });
    }
}

fn annotate(app: &App, numbers: Range<usize>, annotation: &str, value: &str) {
    for number in numbers {
        app.patch(&format!("deployment/{}", name(number)), &json!({"metadata": {"annotations": {annotation: value}}}));
    }
}

/// Starts the contender by itself, and then edits the ConfigMap of each of `edited` once.
fn cost_of(contender: Contender, app: &App, workloads: usize, edited: Range<usize>) -> Cost {
    if contender == Contender::Wave {
        annotate(app, edited.clone(), "wave.pusher.com/update-on-config-change", "true");
    }
    let controller = Controller::start(contender, false);
    if contender.is_ours() {
        until("it serves every workload", || {
            let served = controller.app.pod().metrics()?.sum("reroll_controller_workloads");
            ensure(served == Some(workloads as f64), format!("{served:?}"))
        });
    }
    for _ in 0..2 {
        sleep(Duration::from_secs(5));
        controller.wait_until_caught_up();
    }
    let (memory, cpu_to_start) = (controller.process().memory(), controller.process().cpu_milliseconds());

    // The audit log is read afterwards, so that reading it takes no time from the contender.
    let edit = |number| {
        let sent = Timestamp::now();
        app.set_in(&name(number), "KEY_0", "edited");
        sleep(BETWEEN_EDITS);
        (name(number), sent)
    };
    let edits: Vec<_> = edited.map(edit).collect();
    let mut edit_to_patch = Samples::default();
    for (name, sent) in edits {
        let written = until("the workload is written", || {
            let mut writes = audit::requests_since(&controller.app, sent).into_iter();
            let is_it =
                |it: &_| audit::writes_a_workload(it) && audit::succeeded(it) && it["objectRef"]["name"] == name;
            writes.find(is_it).ok_or("it is not".into())
        });
        edit_to_patch.add(audit::time(&written, "stageTimestamp").duration_since(sent));
    }
    Cost { contender, memory, cpu_to_start, edit_to_patch }
}

pub fn measure(options: &Options) -> Outcome {
    let (workloads, samples) = (options.size(1000, 20), options.size(50, 3));
    let spec = Spec::shaped("deployment").unannotated().without_sidecar().pod(json!({"schedulerName": "none"}));
    let spec = spec.annotate("reloader.stakater.com/auto", "true").annotate("reroll/debounce", "0s");
    let app = spec.workload(json!({"replicas": REPLICAS})).prepare();
    have_served(&app);

    let empty = cost_of(Contender::RerollController, &app, 0, 0..0);
    grow(&app, 0..workloads / 10);
    let tenth = cost_of(Contender::RerollController, &app, workloads / 10, 0..0);
    grow(&app, workloads / 10..workloads);
    let in_turn = Controller::field(options).into_iter().enumerate();
    let mut peers: Vec<Cost> =
        in_turn.map(|(turn, it)| cost_of(it, &app, workloads, turn * samples..(turn + 1) * samples)).collect();
    let own = peers.pop().unwrap();

    let beside = |say: fn(&Cost) -> String| peers.iter().map(move |it| format!("{} {}", it.contender, say(it)));
    let memory = |it: &Cost| format!("{}, {:.1} at the peak", it.memory, it.memory.peak);
    let reloader = peers.iter().find(|it| it.contender == Contender::Reloader);
    let is_a_third = reloader.map(|theirs| own.memory.resident <= theirs.memory.resident / 3.0);
    let is_fastest = peers.iter().all(|theirs| own.edit_to_patch.median() < theirs.edit_to_patch.median());
    let growth = |figure: &str, unit: &str, of: fn(&Cost) -> f64| {
        let share = (of(&tenth) - of(&empty)) / (of(&own) - of(&empty));
        let said = format!("{share:.2}: {:.1}, {:.1} and {:.1} {unit}", of(&empty), of(&tenth), of(&own));
        Line::new(
            &format!("{figure} that a tenth of them adds, as a share"),
            "about a tenth",
            said,
            Some(share <= 0.15),
        )
    };
    let lines = vec![
        Line::new(&format!("Memory with {workloads} workloads"), "a third of Reloader's", memory(&own), is_a_third)
            .beside(beside(memory)),
        growth("Private memory", "MiB", |it| it.memory.private),
        growth("CPU to start", "ms", |it| it.cpu_to_start).beside(beside(|it| format!("{:.0} ms", it.cpu_to_start))),
        Line::new(
            "Edit to patch among them",
            "faster than both",
            own.edit_to_patch.to_string(),
            reloader.map(|_| is_fastest),
        )
        .beside(beside(|it| it.edit_to_patch.to_string())),
    ];
    let method = "Each Deployment has five pods with no node and a status written for them, Reloader's annotation, and a \
                  ConfigMap of ten keys. Each controller starts by itself, and is measured once it makes no requests; \
                  reroll's also with no workload and with a tenth of them. Then ConfigMaps are edited, each once, with \
                  no debounce, and timed as in the row latency. Only the workloads that Wave is timed on have its \
                  annotation, since it would restart each.";
    Outcome { lines, method: method.into() }
}
