//! What reroll costs while nothing that concerns it happens.

use std::{path::Path, process::Command, thread::sleep, time::Duration};

use jiff::Timestamp;

use crate::{
    Options, audit,
    contender::{Contender, Controller, Tuning, have_served, with_configmap_reload},
    harness::{App, Namespace, Spec, api, config_map, json, programs, secret},
    in_parallel,
    process::Process,
    table::{Line, Outcome},
};

pub fn image(options: &Options) -> Outcome {
    let megabytes = |file: &Path| {
        let output = programs::run(Command::new("gzip").arg("--stdout").arg(file), "");
        assert!(output.status.success(), "gzip cannot read {}", file.display());
        output.stdout.len() as f64 / 1e6
    };
    let size = megabytes(&options.archive());
    let peers = [Contender::Reloader, Contender::Wave, Contender::ConfigmapReload];
    let peers = peers.iter().filter_map(|peer| Some(format!("{peer} {:.1} MB", megabytes(peer.binary(options)?))));
    Outcome {
        lines: vec![
            Line::new("Compressed image, with both forms", "5 MB", format!("{size:.2} MB"), Some(size <= 5.0))
                .beside(peers),
        ],
        method: "The image's archive through gzip at its default level; for a peer, its binary alone.".into(),
    }
}

/// A pod with one mounted ConfigMap and one Secret in its environment.
pub fn typical() -> Spec {
    Spec::shaped("deployment_volume")
        .source(secret("creds", &json!({"password": "1"})))
        .container(json!({"envFrom": [{"secretRef": {"name": "creds"}}]}))
}

struct Subject<'a> {
    contender: Contender,
    process: Process,
    client: &'a Namespace,
}

/// reroll comes first.
fn subjects<'a>(app: &'a App, controllers: &'a [Controller]) -> Vec<Subject<'a>> {
    let own = Subject { contender: Contender::Reroll, process: Process::of(&app.pod(), "reroll"), client: app };
    let peer = |it: &'a Controller| Subject { contender: it.contender, process: it.process(), client: &it.app };
    std::iter::once(own).chain(controllers.iter().map(peer)).collect()
}

pub fn idle(options: &Options) -> Outcome {
    let controllers = Controller::start_all(options, Tuning::Lean);
    let _workloads: Vec<App> = controllers.iter().map(|it| it.contender.deploy(typical())).collect();
    let peer_pod = options.configmap_reload.as_ref().map(|_| {
        let app = with_configmap_reload(typical(), "http://127.0.0.1:9090/-/reload").prepare();
        app.install();
        (Process::of(&app.ready()[0], "peer"), app)
    });
    let app = Contender::Reroll.deploy(typical());
    let mut subjects = subjects(&app, &controllers);
    let (process, peer_app) = peer_pod.unzip();
    let peer = process.zip(peer_app.as_ref());
    subjects.extend(peer.map(|(process, app)| Subject { contender: Contender::ConfigmapReload, process, client: app }));

    let (window, began) = (Duration::from_secs(options.size(90, 5)), Timestamp::now());
    let cpu_before: Vec<f64> = subjects.iter().map(|it| it.process.cpu_milliseconds()).collect();
    sleep(window);
    let mut memory = Vec::new();
    let mut activity = Vec::new();
    for (subject, before) in subjects.iter().zip(cpu_before) {
        let millicores = (subject.process.cpu_milliseconds() - before) / window.as_secs_f64();
        let requests = audit::requests_since(subject.client, began);
        let others = requests.iter().filter(|it| it["verb"] != "watch").count();
        let said =
            format!("{millicores:.3} millicores, {} watches renewed, {others} other requests", requests.len() - others);
        activity.push((subject.contender, said, millicores < 1.0 && others == 0));
        memory.push((subject.contender, subject.process.memory()));
    }

    let own = memory[0].1;
    let mut lines = vec![
        Line::new(
            "Idle memory",
            "8 MiB resident, 2 private",
            own.to_string(),
            Some(own.resident <= 8.0 && own.private <= 2.0),
        )
        .beside(memory[1..].iter().map(|(peer, memory)| format!("{peer} {memory}"))),
        Line::new("Idle work", "under 1 millicore; only watch renewals", activity[0].1.clone(), Some(activity[0].2))
            .beside(activity[1..].iter().map(|(peer, said, _)| format!("{peer} {said}"))),
    ];
    let of = |contender| memory.iter().find(|(its, _)| *its == contender).map(|(_, memory)| *memory);
    if let Some((ours, theirs)) = of(Contender::RerollController).zip(of(Contender::Reloader)) {
        let share = ours.resident / theirs.resident;
        let figure = "The controller's resident memory as a share of Reloader's";
        lines.push(Line::new(figure, "a quarter", format!("{share:.2}"), Some(share <= 0.25)));
    }
    for (peer, theirs) in memory[1..].iter().filter(|(peer, _)| *peer != Contender::ConfigmapReload) {
        let share = own.resident / theirs.resident;
        let goal = (*peer == Contender::Reloader).then_some("a quarter");
        let figure = format!("Resident memory as a share of {peer}'s");
        let beside = format!(
            "{peer} uses less in total from {:.0} pods on separate nodes, or {:.0} on one, which share the binary's pages",
            (1.0 / share).floor() + 1.0,
            ((theirs.resident - (own.resident - own.private)) / own.private).floor() + 1.0,
        );
        lines.push(
            Line::new(&figure, goal.unwrap_or(""), format!("{share:.2}"), goal.map(|_| share <= 0.25)).beside([beside]),
        );
    }
    let method = format!(
        "Each tool serves one pod with a mounted ConfigMap and a Secret, and is left alone for {window:?}; CPU is its \
         threads' schedstat over that time, requests come from the audit log, and memory is VmRSS and RssAnon at the end."
    );
    Outcome { lines, method }
}

pub fn unrelated(options: &Options) -> Outcome {
    /// The allocator takes or returns a few pages whatever happens.
    const NOISE: f64 = 0.1;
    let controllers = Controller::start_all(options, Tuning::Lean);
    let app = Contender::Reroll.deploy(typical());
    have_served(&app);
    let running = subjects(&app, &controllers);
    let before: Vec<_> = running.iter().map(|it| it.process.memory()).collect();

    let numbers: Vec<u32> = (0..options.size(10_000, 200)).collect();
    in_parallel(&numbers, 4, |number| {
        let (name, data) = (format!("unrelated-{number}"), json!({"key": "x".repeat(1024)}));
        let (kind, object) =
            if number % 2 == 0 { ("configmap", config_map(&name, &data)) } else { ("secret", secret(&name, &data)) };
        api::post(&app.path(kind), &object);
    });
    // A controller gives no sign that it has caught up.
    sleep(Duration::from_secs(options.size(10, 1)));
    app.settle();
    let after: Vec<_> = running.iter().map(|it| it.process.memory()).collect();
    app.delete("pod");
    let fresh = Process::of(&app.settle()[0], "reroll").memory();

    let growth = after[0].private.max(fresh.private) - before[0].private;
    let said = format!(
        "private {:.2} to {:.2} MiB, and {:.2} in a new pod",
        before[0].private, after[0].private, fresh.private
    );
    let peers = running.iter().zip(before.iter().zip(&after)).skip(1);
    let peers = peers
        .map(|(it, (before, after))| format!("{} {:.1} to {:.1} MiB", it.contender, before.private, after.private));
    let figure = format!("With {} unrelated ConfigMaps and Secrets", numbers.len());
    let mut lines = vec![Line::new(&figure, "no growth", said, Some(growth <= NOISE)).beside(peers)];
    drop(controllers);
    lines.extend(start_among_unrelated_objects(options));
    app.delete("configmap");
    app.delete("secret");
    Outcome {
        lines,
        method: format!(
            "RssAnon before and after the objects, of 1 KiB each, are created in the pod's namespace, and then of a pod \
             that starts among them; up to {NOISE} MiB counts as no growth. Then each controller starts among \
             them by itself, and has 10 s to settle; the peak is VmHWM."
        ),
    }
}

fn start_among_unrelated_objects(options: &Options) -> [Line; 2] {
    let measure = |contender| {
        let controller = Controller::start(contender, false);
        sleep(Duration::from_secs(options.size(10, 1)));
        (contender, controller.process().memory())
    };
    let mut peers: Vec<_> = Controller::field(options).into_iter().map(measure).collect();
    let (_, own) = peers.pop().unwrap();
    let reloader = peers.iter().find(|(peer, _)| *peer == Contender::Reloader);
    let is_a_tenth = reloader.map(|(_, theirs)| own.private <= theirs.private / 10.0);
    [
        Line::new(
            "The controller's private memory among them",
            "a tenth of Reloader's",
            format!("{:.1} MiB", own.private),
            is_a_tenth,
        )
        .beside(peers.iter().map(|(peer, memory)| format!("{peer} {:.1} MiB", memory.private))),
        Line::new(
            "Its peak while it starts among them",
            "16 MiB",
            format!("{:.1} MiB", own.peak),
            Some(own.peak <= 16.0),
        )
        .beside(peers.iter().map(|(peer, memory)| format!("{peer} {:.1} MiB", memory.peak))),
    ]
}
