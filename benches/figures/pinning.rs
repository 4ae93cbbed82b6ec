//! A config that crashes a service, and then a drain. Also what the webhook adds to a pod's creation.

use std::{
    thread::{self, sleep},
    time::{Duration, Instant},
};

use crate::{
    Options,
    contender::{Contender, Controller, wait_until_quiet},
    harness::{self, App, Namespace, Pod, Spec, api, budget, ensure, items, json, text, until},
    table::{Line, Outcome},
};

const REPLICAS: usize = 4;
const PORT: u16 = 8080;
const BETWEEN_REQUESTS: Duration = Duration::from_millis(100);
/// From the edit on.
const OBSERVED: Duration = Duration::from_secs(75);

/// The controller from its chart, with pinning.
struct PinningController(
    harness::Controller,
    #[expect(dead_code, reason = "its pods stop when it is dropped")] Namespace,
);

impl PinningController {
    fn install() -> Self {
        let home = Namespace::new();
        let controller = harness::Controller::at(&home.name);
        controller.install(json!({"pin": true, "replicas": 2}));
        Self(controller, home)
    }
}

impl Drop for PinningController {
    fn drop(&mut self) {
        self.0.helm(&["uninstall", "reroll"], "");
    }
}

fn service() -> Spec {
    let script = format!(
        "[ $a != fatal ] || exit 3; echo $a >/tmp/index.html; trap exit TERM; httpd -f -p {PORT} -h /tmp & wait"
    );
    let container = json!({
        "command": ["sh", "-c", script],
        "readinessProbe": {"httpGet": {"port": PORT}, "periodSeconds": 1},
        "lifecycle": {"preStop": {"exec": {"command": ["sleep", "2"]}}},
    });
    let spec = Spec::new().unannotated().without_sidecar().workload(json!({"replicas": REPLICAS}));
    spec.container(container).pod(json!({"terminationGracePeriodSeconds": 5}))
}

struct Damage {
    fewest_ready: usize,
    failed: usize,
    sent: usize,
    ready_at_the_end: usize,
    undrained: usize,
}

fn ready_pods(app: &App) -> Vec<Pod> {
    app.pods().into_iter().filter(Pod::is_ready).collect()
}

/// As a Service does, it sends each request to the next Ready pod.
fn be_a_client(app: &App, edited: Instant) -> (usize, usize, usize) {
    let (mut fewest_ready, mut failed, mut sent) = (REPLICAS, 0, 0);
    while edited.elapsed() < OBSERVED {
        let ready = ready_pods(app);
        fewest_ready = fewest_ready.min(ready.len());
        let answer = ready.get(sent % ready.len().max(1)).map(|pod| pod.http_get(PORT, "/"));
        (failed, sent) = (failed + usize::from(!matches!(answer, Some(Ok(_)))), sent + 1);
        sleep(BETWEEN_REQUESTS);
    }
    (fewest_ready, failed, sent)
}

fn break_and_drain(app: &App, has_a_budget: bool) -> Damage {
    if has_a_budget {
        app.apply(&budget(&json!({"minAvailable": 2})));
    }
    wait_until_quiet(app, Duration::from_secs(12));
    let (mut old, edited) = (app.pods(), Instant::now());
    thread::scope(|scope| {
        let client = scope.spawn(|| be_a_client(app, edited));
        app.set("a", "fatal");
        let has_crashed = |pod: &Pod| pod.status("app")["restartCount"].as_u64() > Some(0);
        until("a new pod has crashed", || ensure(app.pods().iter().any(has_crashed), "none has"));
        while edited.elapsed() < OBSERVED {
            old.retain(|pod| {
                let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod.name()}});
                let path = app.path(&format!("pod/{}/eviction", pod.name()));
                api::send("POST", &path, "application/json", Some(&eviction)).is_err_and(|it| it.starts_with("429"))
            });
            sleep(Duration::from_secs(1));
        }
        let (fewest_ready, failed, sent) = client.join().unwrap();
        Damage { fewest_ready, failed, sent, ready_at_the_end: ready_pods(app).len(), undrained: old.len() }
    })
}

/// Without a budget, and with one.
fn damage(spec: impl Fn() -> Spec + Sync) -> Vec<Damage> {
    crate::in_parallel(&[false, true], 2, |has_a_budget| {
        let app = spec().prepare();
        app.install();
        break_and_drain(&app, *has_a_budget)
    })
}

pub fn outage(options: &Options) -> Outcome {
    let mut all = Vec::new();
    for contender in Controller::field(options) {
        let damage = if contender.is_ours() {
            let controller = PinningController::install();
            damage(|| service().served_by(&controller.0).annotate("reroll/auto", "true"))
        } else {
            let _running = Controller::start(contender, false);
            let auto = if contender == Contender::Wave {
                "wave.pusher.com/update-on-config-change"
            } else {
                "reloader.stakater.com/auto"
            };
            damage(|| service().annotate(auto, "true"))
        };
        all.push((contender, damage));
    }
    let line = |place: usize, title: &str, goal: &str| {
        let describe = |(contender, damage): &(Contender, Vec<Damage>)| {
            let Damage { fewest_ready, failed, sent, ready_at_the_end, undrained } = damage[place];
            format!(
                "{contender}: at worst {fewest_ready} Ready, {failed} of {sent} requests failed, {ready_at_the_end} Ready \
                 at the end, {undrained} not drained"
            )
        };
        let ours = &all.last().unwrap().1[place];
        let is_met = ours.ready_at_the_end == REPLICAS && ours.undrained == 0 && (place == 0 || ours.failed == 0);
        Line::new(title, goal, all.iter().map(describe).collect::<Vec<_>>().join("; "), Some(is_met))
    };
    Outcome {
        lines: vec![
            line(0, "A config that crashes, and a drain of all old Pods at once", "full health, with no human step"),
            line(1, "The same under a PodDisruptionBudget", "also no failed request"),
        ],
        method: format!(
            "A Deployment of {REPLICAS} replicas with a readiness probe and the default strategy. Each tool has only its \
             annotation, and reroll's controller has `pin`. The drain begins at the first crash, and tries each eviction \
             once a second. The budget is `minAvailable: 2`. For {OBSERVED:?} from the edit, a client asks the next Ready \
             Pod every {BETWEEN_REQUESTS:?}."
        ),
    }
}

pub fn admission(options: &Options) -> Outcome {
    let (controller, count) = (PinningController::install(), options.size(300, 20));
    let app = Spec::new().served_by(&controller.0).deploy();
    let replica_set = app.get("replicaset")["items"][0].take();
    let mut pinned = replica_set["spec"]["template"].clone();
    pinned["metadata"]["name"] = "timed".into();
    pinned["metadata"]["ownerReferences"] = app.pod().0["metadata"]["ownerReferences"].clone();
    let mut plain = pinned.clone();
    plain["metadata"]["labels"] = json!({"app": "app"});

    let (path, mut times) = (format!("{}?dryRun=All", app.path("pod")), [Vec::new(), Vec::new()]);
    for _ in 0..count {
        for ((pod, is_pinned), times) in [(&pinned, true), (&plain, false)].into_iter().zip(&mut times) {
            let began = Instant::now();
            let created = api::post(&path, pod);
            times.push(began.elapsed().as_secs_f64() * 1000.0);
            let source = &items(&created["spec"]["containers"][0]["envFrom"])[0]["configMapRef"]["name"];
            assert_eq!(text(source).starts_with("reroll-pin-"), is_pinned);
        }
    }
    let [pinned, plain] = times.map(|mut times| {
        times.sort_by(f64::total_cmp);
        times[count / 2]
    });
    let said = format!("{:.1} ms: {pinned:.1} ms with the webhook, {plain:.1} ms without", pinned - plain);
    Outcome {
        lines: vec![Line::new(
            "Admission of a Pod whose copy exists",
            "under 5 ms more",
            said,
            Some(pinned - plain < 5.0),
        )],
        method: format!(
            "The medians of {count} dry runs each, in turn, for a Pod with one ConfigMap. The other Pod lacks the revision \
             label, so the API server does not call the webhook."
        ),
    }
}
