//! Whether a CPU limit on the sidecar slows the pod's start, or makes the baseline late.

use jiff::Timestamp;

use crate::{
    Options, audit,
    harness::{App, Spec, text},
    speed::time_a_start,
    table::{Line, Outcome, Samples},
};

/// What `inject` chooses where the application has a CPU limit.
const CHOSEN: &str = "250m";
const LIMITS: [&str; 5] = ["none", "500m", CHOSEN, "100m", "20m"];

/// The starts of one Deployment.
struct Starts {
    limit: &'static str,
    app: App,
    times: Samples,
    late_baselines: usize,
}

impl Starts {
    fn new(limit: &'static str) -> Self {
        // Every sidecar has the same request, so that they differ only in the limit.
        let spec = Spec::shaped("deployment_volume").replicas(0).inject_flag("--cpu-request=1m");
        let app = spec.inject_flag(&format!("--cpu-limit={limit}")).deploy();
        Self { limit, app, times: Samples::default(), late_baselines: 0 }
    }

    fn take_one(&mut self) {
        let began = Timestamp::now();
        let time = time_a_start(&self.app);
        // The sidecar watches a source only after it has read it.
        let requests = audit::requests_since(&self.app, began);
        let watch = requests.iter().find(|it| it["verb"] == "watch" && text(&it["objectRef"]["name"]) == "config");
        let is_in_time = watch.is_some_and(|watch| audit::time(watch, "requestReceivedTimestamp") < began + time);
        self.late_baselines += usize::from(!is_in_time);
        self.times.add(time);
    }
}

pub fn measure(options: &Options) -> Outcome {
    let (mut all, rounds) = (LIMITS.map(Starts::new), options.size(7, 1));
    for _ in 0..rounds {
        all.iter_mut().for_each(Starts::take_one);
    }
    let [unlimited, limited @ ..] = &all;
    let line = |starts: &Starts| {
        let added = (starts.times.median() - unlimited.times.median()) / 1000.0;
        let figure = format!("Delay added to a pod's start by a CPU limit of {}", starts.limit);
        let result = format!("{added:.2} s; {} of {rounds} baselines late", starts.late_baselines);
        let met = (starts.limit == CHOSEN).then_some(added < 0.5 && starts.late_baselines == 0);
        Line::new(&figure, met.map_or("", |_| "under 0.5 s, and no late baseline"), result, met)
            .beside([format!("with the limit {}", starts.times), format!("without {}", unlimited.times)])
    };
    let method = "As for the row start, with the sidecars taking turns; the figure is the difference from the median \
                  of a sidecar with no CPU limit. A baseline is late if the audit log has no watch of the source from \
                  before the application's first log line.";
    Outcome { lines: limited.iter().map(line).collect(), method: method.into() }
}
