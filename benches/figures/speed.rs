//! How soon an edit takes effect, and how much later a pod starts.

use std::{thread::sleep, time::Duration};

use jiff::{SignedDuration, Timestamp};

use crate::{
    Options, audit,
    contender::{Contender, Controller, Tuning, with_configmap_reload},
    harness::{App, Namespace, Spec, api, config_map, ensure, json, until},
    in_parallel,
    table::{Line, Outcome, Samples},
};

/// More quick rollouts of one workload would meet reroll's backoff.
const EDITS_PER_WORKLOAD: usize = 3;
const RELOAD_URL: &str = "http://127.0.0.1:9090/-/reload";

/// Patches a Deployment's template as a service account, timed as the contenders' writes are.
fn bare_writes(count: usize) -> Samples {
    let mut app = Spec::new().replicas(0).prepare();
    app.workload["metadata"]["annotations"] = json!({});
    app.install();
    let mut config = api::config();
    config.auth_info.token = Some(app.token().into());
    let client = api::client(config);
    let mut samples = Samples::default();
    for round in 0..=count {
        let patch =
            json!({"spec": {"template": {"metadata": {"annotations": {"reroll/checksum": round.to_string()}}}}});
        let request =
            http::Request::patch(app.path("deployment/app")).header("content-type", "application/merge-patch+json");
        let request = request.body(patch.to_string().into_bytes()).unwrap();
        let sent = Timestamp::now();
        api::RUNTIME.block_on(client.request_text(request)).unwrap();
        // The first one opens the connection.
        if round > 0 {
            samples.add(audit::next_write(&app, &app.name, sent).duration_since(sent));
        }
        app.ready();
    }
    samples
}

pub fn edit_to_patch(options: &Options) -> Outcome {
    let controllers = Controller::start_all(options, Tuning::Lean);
    let peers = controllers.iter().map(|it| (it.contender, Some(&it.app.namespace), Samples::default()));
    let mut field: Vec<(Contender, Option<&Namespace>, Samples)> =
        std::iter::once((Contender::Reroll, None, Samples::default())).chain(peers).collect();
    for _ in 0..options.size(3, 1) {
        for (contender, client, samples) in &mut field {
            let app = contender.deploy(Spec::new());
            for edit in 0..options.size(EDITS_PER_WORKLOAD, 1) {
                let sent = Timestamp::now();
                app.set("a", &format!("edit-{edit}"));
                samples.add(audit::next_write(client.unwrap_or(&app), &app.name, sent).duration_since(sent));
                contender.wait_until_ready(&app);
            }
        }
    }
    let controller = field.pop().unwrap().2;
    let (own, peers, bare) = (&field[0].2, &field[1..], bare_writes(options.size(15, 3)));
    let ratio = own.median() / bare.median();
    let mut lines = vec![
        Line::new("Edit to patch", "3 times one API write", format!("{own}, {ratio:.1} times"), Some(ratio <= 3.0))
            .beside([format!("one API write {bare}")]),
    ];
    if !peers.is_empty() {
        let is_fastest = peers.iter().all(|(.., theirs)| own.median() <= theirs.median());
        let beside = peers.iter().map(|(peer, _, samples)| format!("{peer} {samples}"));
        lines.push(
            Line::new("Edit to patch", "no slower than a peer", own.to_string(), Some(is_fastest)).beside(beside),
        );
    }
    lines.push(Line::new("Edit to patch, by the controller", "", controller.to_string(), None));
    let method = "From just before the edit is sent until the audit log has the tool's write of the Deployment as \
                  complete, so it spans two writes; one replica, no debounce, the tools taking turns on fresh workloads. \
                  The bare write is a patch of a pod template, timed in the same way.";
    Outcome { lines, method: method.into() }
}

fn prometheus_config(interval: &str) -> String {
    format!("global: {{scrape_interval: {interval}}}")
}

fn prometheus() -> Spec {
    Spec::shaped("deployment_volume").source(config_map("config", &json!({"a": prometheus_config("11s")}))).container(
        json!({
            "image": "prometheus:test",
            "command": ["prometheus", "--config.file=/config/a", "--storage.tsdb.path=/tmp", "--web.enable-lifecycle"],
        }),
    )
}

/// Polls without a pause worth measuring, which [`until`] does not.
fn time_a_reload(app: &App, interval: &str) -> SignedDuration {
    let pod = app.pod();
    let page = || pod.http_get(9090, "/api/v1/status/config");
    until("Prometheus answers", page);
    let sent = Timestamp::now();
    app.set("a", &prometheus_config(interval));
    loop {
        let has_reloaded = page().is_ok_and(|page| page.contains(&format!("scrape_interval: {interval}")));
        let taken = Timestamp::now().duration_since(sent);
        if has_reloaded {
            return taken;
        }
        assert!(taken.as_secs() < 180, "Prometheus was not reloaded");
        sleep((taken.unsigned_abs() / 100).max(Duration::from_millis(5)));
    }
}

/// Its time is the kubelet's, which syncs a pod every 60 to 90 s. So the edits are spread over that period.
/// None comes at once, when the syncs of the pod's start would carry it.
fn configmap_reload(options: &Options) -> Samples {
    let mut samples = Samples::default();
    let times = in_parallel(options.size(&[10, 25, 40, 55, 70], &[10][..]), 5, |offset| {
        let app = with_configmap_reload(prometheus(), RELOAD_URL).prepare();
        app.install();
        app.ready();
        sleep(Duration::from_secs(*offset));
        time_a_reload(&app, "22s")
    });
    for time in times {
        samples.add(time);
    }
    samples
}

pub fn edit_to_reload(options: &Options) -> Outcome {
    let settings = [("action", "http"), ("url", RELOAD_URL), ("fast-sync", "true"), ("debounce", "0s")];
    let app = settings
        .iter()
        .fold(prometheus(), |spec, (name, value)| spec.annotate(&format!("reroll/{name}"), value))
        .deploy();
    let mut own = Samples::default();
    for round in 0..options.size(9, 2) {
        own.add(time_a_reload(&app, &format!("{}s", 21 + round)));
        app.settle();
        // Lets the kubelet finish the sync that the last edit began.
        sleep(Duration::from_secs(2));
    }
    drop(app);
    let (figure, goal) = ("Edit to reloaded program, with fast-sync", "50 times faster than configmap-reload");
    let line = if options.configmap_reload.is_some() {
        let peer = configmap_reload(options);
        let ratio = peer.median() / own.median();
        Line::new(figure, goal, format!("{own}, {ratio:.1} times faster"), Some(ratio >= 50.0))
            .beside([format!("configmap-reload {peer}")])
    } else {
        Line::new(figure, goal, own.to_string(), None)
            .beside([format!("one API write {}", bare_writes(options.size(15, 3)))])
    };
    let method = "From just before the edit is sent until Prometheus serves the new config, polled every 5 ms or 1% of \
                  the wait, with no debounce; configmap-reload gets one edit in each of several pods, 15 s apart, so \
                  that they fall all over the kubelet's sync period.";
    Outcome { lines: vec![line], method: method.into() }
}

pub fn time_a_start(app: &App) -> SignedDuration {
    let sent = Timestamp::now();
    app.scale(1);
    let log = format!("{}/log?container=app&timestamps=true", app.path(&format!("pod/{}", app.pod().name())));
    let first_line: Timestamp = until("the application has printed a line", || {
        let page = api::send("GET", &log, "text/plain", None)?;
        page.split(' ').next().unwrap_or_default().parse().map_err(|_| format!("its log is {page:?}"))
    });
    app.scale(0);
    until("the pod is gone", || ensure(app.get("pod")["items"] == json!([]), "it is not"));
    first_line.duration_since(sent)
}

pub fn start_delay(options: &Options) -> Outcome {
    let spec = || Spec::shaped("deployment_volume").replicas(0);
    let apps = [spec().deploy(), spec().without_sidecar().deploy()];
    let [mut with, mut without] = [Samples::default(), Samples::default()];
    for _ in 0..options.size(7, 1) {
        with.add(time_a_start(&apps[0]));
        without.add(time_a_start(&apps[1]));
    }
    let added = (with.median() - without.median()) / 1000.0;
    let line = Line::new("Delay added to a pod's start", "under 1 s", format!("{added:.2} s"), Some(added < 1.0));
    Outcome {
        lines: vec![line.beside([format!("with the sidecar {with}"), format!("without {without}")])],
        method: "From scaling a Deployment up to the time stamp of the application's first log line, with and without \
                 the sidecar in turn, its image already on the node; the figure is the difference of the medians."
            .into(),
    }
}
