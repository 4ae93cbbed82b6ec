//! Many replicas reload in turn: how the requests grow with their number, and how long it takes.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};

use jiff::Timestamp;

use crate::{
    Options, audit,
    crowd::{self, Crowd},
    harness::{Spec, api, ensure, until},
    table::{Line, Outcome},
};

const SETTLE: Duration = Duration::from_millis(200);
/// Linear growth keeps the requests for each replica the same. Growth with the square would make them 4 times as many.
const MOST_GROWTH: f64 = 1.25;

struct Round {
    replicas: u32,
    requests: u32,
    conflicts: usize,
    watch_renewals: usize,
    lease_events: f64,
    seconds: f64,
    /// Between two reloads.
    least_gap: Duration,
}

impl Round {
    fn requests_each(&self) -> f64 {
        f64::from(self.requests) / f64::from(self.replicas)
    }

    fn describe(&self) -> String {
        format!(
            "{} requests, {:.1} each, of which {} lost a race for the Lease; {} watch renewals; {} watch events of the Lease; all reloaded after \
             {:.1} s, at least {} ms apart",
            self.requests,
            self.requests_each(),
            self.conflicts,
            self.watch_renewals,
            self.lease_events,
            self.seconds,
            self.least_gap.as_millis()
        )
    }
}

/// Stands in for the programs: it accepts every reload. Gives its URL, and the time of each reload.
fn listen_for_reloads() -> (String, Receiver<Timestamp>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (sender, reloads) = mpsc::channel();
    thread::spawn(move || {
        for mut connection in listener.incoming().flatten() {
            BufReader::new(&connection).lines().map_while(Result::ok).find(String::is_empty);
            sender.send(Timestamp::now()).ok();
            connection.write_all(b"HTTP/1.1 204 No Content\r\n\r\n").ok();
        }
    });
    (url, reloads)
}

/// How many the API server has sent to all watches of Leases.
fn lease_events() -> f64 {
    let metrics = api::send("GET", "/metrics", "text/plain", None).unwrap();
    let is_it =
        |line: &&str| line.starts_with("apiserver_watch_events_total") && line.to_lowercase().contains(r#"="lease"#);
    metrics.lines().filter(is_it).map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}

fn round(options: &Options, replicas: u32, max_parallel: Option<&str>) -> Round {
    let (url, reloads) = listen_for_reloads();
    let mut spec = Spec::shaped("deployment").annotate("reroll/action", "http").annotate("reroll/url", &url);
    spec = spec.annotate("reroll/settle", &format!("{SETTLE:?}"));
    if let Some(max_parallel) = max_parallel {
        spec = spec.annotate("reroll/max-parallel", max_parallel);
    }
    let mut crowd = Crowd::start(options, spec, replicas);
    let (sent, events_before) = (Timestamp::now(), lease_events());
    crowd.app.set("a", "2");
    let times: Vec<Timestamp> = (0..replicas).map(|_| reloads.recv_timeout(Duration::from_mins(2)).unwrap()).collect();
    until("the last turn has ended", || {
        let lease = api::try_get(&crowd.app.path("lease/reroll-deployment-app")).unwrap_or_default();
        ensure(lease["spec"]["holderIdentity"].is_null(), "it has not")
    });
    crowd.assert_all_run();
    assert!(reloads.try_recv().is_err(), "a replica reloaded twice");

    let (watches, requests): (Vec<_>, Vec<_>) =
        audit::requests_since(&crowd.app, sent).into_iter().partition(|request| request["verb"] == "watch");
    let on_the_lease = requests.iter().filter(|request| request["objectRef"]["resource"] == "leases");
    Round {
        replicas,
        requests: requests.len().try_into().unwrap(),
        conflicts: on_the_lease.filter(|request| !audit::succeeded(request)).count(),
        watch_renewals: watches.len(),
        lease_events: lease_events() - events_before,
        seconds: times.last().unwrap().duration_since(sent).as_secs_f64(),
        least_gap: times.windows(2).map(|pair| pair[1].duration_since(pair[0]).unsigned_abs()).min().unwrap(),
    }
}

pub fn measure(options: &Options) -> Outcome {
    let most = options.size(200, 20);
    let one_by_one = [most / 4, most / 2, most].map(|replicas| round(options, replicas, Some("1")));
    let mut lines = Vec::new();
    for round in &one_by_one {
        let figure = format!("{} replicas, one at a time", round.replicas);
        lines.push(Line::new(
            &figure,
            "no two within reroll/settle",
            round.describe(),
            Some(round.least_gap >= SETTLE),
        ));
    }
    let growth = one_by_one[2].requests_each() / one_by_one[0].requests_each();
    let (figure, goal) = ("Requests for each, with 4 times the replicas", format!("at most {MOST_GROWTH} times"));
    lines.push(Line::new(figure, &goal, format!("{growth:.2} times"), Some(growth <= MOST_GROWTH)));
    for (how, max_parallel) in [("10% at a time", Some("10%")), ("one first, which is the default", None)] {
        lines.push(Line::new(
            &format!("{most} replicas, {how}"),
            "",
            round(options, most, max_parallel).describe(),
            None,
        ));
    }
    let method = format!(
        "{}, and with a reroll/settle of {SETTLE:?}. One HTTP server stands in for every program, and times the reloads. \
         Counts are the audit log's, from the edit until the last turn has ended. Watches are renewed with or without a \
         change, so they are counted apart.",
        crowd::METHOD
    );
    Outcome { lines, method }
}
