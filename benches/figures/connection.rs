//! What an idle sidecar asks of the API server, and how soon it notices that its connection has died.

use std::time::{Duration, Instant};

use jiff::Timestamp;

use crate::{
    audit,
    contender::Contender,
    footprint::typical,
    harness::{App, Relay, Spec, Value, ensure, until, until_within},
    process::Process,
    table::{Line, Outcome},
};

const PODS: f64 = 5000.0;
const LONGEST_WATCH: Duration = Duration::from_mins(10);

/// Of one sidecar.
struct Load {
    watches: usize,
    connections: usize,
    requests_per_second: f64,
}

impl Load {
    /// Waits until the server has ended a watch of each object. The rate follows from how long they lasted.
    fn of(app: &App, since: Timestamp) -> Self {
        let watches = app.pod().metrics().unwrap().0.into_iter();
        let watches = watches.filter(|(series, _)| series.starts_with("reroll_watch_last_contact_seconds")).count();
        let lifetimes = until_within(LONGEST_WATCH, "each watch has been renewed", || {
            let requests = app.requests();
            let ended = requests.iter().filter(|it| it["verb"] == "watch" && it["stage"] == "ResponseComplete");
            let lifetimes: Vec<f64> = ended.map(seconds_taken).collect();
            ensure(lifetimes.len() >= watches, "some has not").map(|()| lifetimes)
        });
        let mean_lifetime = lifetimes.iter().sum::<f64>() / lifetimes.len() as f64;
        let others = audit::requests_since(app, since).iter().filter(|it| it["verb"] != "watch").count();
        let idle_seconds = Timestamp::now().duration_since(since).as_secs_f64();
        Self {
            watches,
            connections: Process::of(&app.pod(), "reroll").connections_to_the_api(),
            requests_per_second: watches as f64 / mean_lifetime + others as f64 / idle_seconds,
        }
    }

    fn at_scale(&self) -> String {
        let [watches, connections] = [self.watches, self.connections].map(|count| count as f64 * PODS);
        format!(
            "{watches} watches, {connections} connections, {:.0} requests a second",
            self.requests_per_second * PODS
        )
    }
}

fn seconds_taken(request: &Value) -> f64 {
    let [began, ended] = ["requestReceivedTimestamp", "stageTimestamp"].map(|field| audit::time(request, field));
    ended.duration_since(began).as_secs_f64()
}

/// The connection dies right after it has carried something, which is the worst moment.
fn time_to_notice(spec: Spec) -> Duration {
    let relay = Relay::start();
    let _app = Contender::Reroll.deploy(spec.relayed(&relay));
    let (accepted, frozen) = (relay.accepted(), Instant::now());
    relay.freeze();
    until("the sidecar connects again", || ensure(relay.accepted() > accepted, "it has not"));
    frozen.elapsed()
}

pub fn measure() -> Outcome {
    let without_http2 = || typical().sidecar_env("DISABLE_HTTP2", "true");
    let (app, plain_app) = (Contender::Reroll.deploy(typical()), Contender::Reroll.deploy(without_http2()));
    let idle_since = Timestamp::now();
    let (noticed, plain_noticed) = (time_to_notice(typical()), time_to_notice(without_http2()));
    let (load, plain) = (Load::of(&app, idle_since), Load::of(&plain_app, idle_since));

    let share = load.requests_per_second / plain.requests_per_second;
    let beside = |figure: String| [format!("over HTTP/1.1: {figure}")];
    let lines = vec![
        Line::new("Connections of a sidecar", "1", load.connections.to_string(), Some(load.connections == 1))
            .beside(beside(plain.connections.to_string())),
        Line::new("Requests, as a share of those over HTTP/1.1", "a fifth", format!("{share:.2}"), Some(share <= 0.2)),
        Line::new("A dead connection is noticed", "90 s", format!("{noticed:.0?}"), Some(noticed.as_secs() < 90))
            .beside(beside(format!("{plain_noticed:.0?}"))),
        Line::new("5,000 such pods, multiplied from one", "", load.at_scale(), None).beside(beside(plain.at_scale())),
    ];
    let method = "The pod of the row idle, with and without DISABLE_HTTP2, is left alone until each watch has been \
        renewed. Lifetimes and other requests come from the audit log, and connections from /proc. For the dead \
        connection, a TCP relay stops passing bytes and closes nothing; the clock stops when the sidecar connects again.";
    Outcome { lines, method: method.into() }
}
