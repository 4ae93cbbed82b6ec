//! Metrics, the health check and the log.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use jiff::Timestamp;

use crate::harness::{Spec, Value, ensure, http, programs, until};

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn metrics_tell_of_a_held_change_without_naming_its_key() {
    let spec = Spec::new().annotate("reroll/watch", "config: telltale").annotate("reroll/suspend", "true");
    let app = spec.sidecar_env("REROLL_METRICS_PORT", "9100").deploy();
    let pod = app.pod();
    assert_eq!(pod.metrics().unwrap().sum("reroll_build_info"), Some(1.0));
    pod.http_get(9100, "/healthz").unwrap();

    let before = Timestamp::now().as_duration().as_secs_f64() - 1.0;
    app.set("telltale", "1");
    pod.expect_metric("reroll_held", |held| held > 0.0);
    let metrics = pod.metrics().unwrap();
    assert_eq!(metrics.sum("reroll_stale"), Some(1.0));
    assert_eq!(metrics.sum("reroll_rollouts_total"), Some(0.0));
    assert!(metrics.sum("reroll_stale_since_seconds").unwrap() >= before);
    assert!(metrics.0[r#"reroll_watch_last_contact_seconds{object="configmap/config"}"#] >= before);
    assert!(!pod.http_get(9100, "/metrics").unwrap().contains("telltale"));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn a_rollout_is_counted_and_prometheus_can_parse_the_page() {
    // OnDelete keeps the pod that did the counting.
    let strategy = serde_json::json!({"updateStrategy": {"type": "OnDelete"}});
    let app = Spec::shaped("statefulset_env").workload(strategy).deploy();
    app.set("a", "2");
    let pod = app.pod();
    pod.expect_metric("reroll_rollouts_total", |rollouts| rollouts > 0.0);
    let page = pod.http_get(pod.metrics_port(), "/metrics").unwrap();
    let verdict = programs::run(Command::new("promtool").args(["check", "metrics"]), &page);
    // 3 is for matters of style, which promtool judges by the older text format.
    assert!(matches!(verdict.status.code(), Some(0 | 3)), "{}", String::from_utf8_lossy(&verdict.stderr));
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn the_json_log_has_an_object_on_every_line() {
    let log = Spec::new().sidecar_env("REROLL_LOG_FORMAT", "json").deploy().pod().logs("reroll").unwrap();
    assert!(log.contains("config"), "{log}");
    for line in log.lines() {
        assert!(serde_json::from_str::<Value>(line).is_ok_and(|line| line.is_object()), "{line}");
    }
}

/// Reads until the server has hung up, or the connection's own timeout has passed.
fn is_closed(stream: &mut TcpStream) -> bool {
    !stream.read_to_end(&mut Vec::new()).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn slow_requests_neither_tie_up_the_port_nor_delay_a_change() {
    let app = Spec::new().annotate("reroll/suspend", "true").deploy();
    let pod = app.pod();
    let address = pod.address(pod.metrics_port()).unwrap();
    let mut slow: Vec<_> = (0..40).map(|_| http::connect(address).unwrap()).collect();
    for stream in &mut slow {
        // The server may have turned this one away already.
        let _ = stream.write_all(b"GET /metrics HTTP/1.1\r\nHost: ");
    }
    app.set("a", "2");
    app.expect_event("ChangeDeferred", &[]);
    app.expect_stale();
    until("the server hangs up on them", || ensure(slow.iter_mut().all(is_closed), "one is open"));
    assert_eq!(app.pod().restarts("reroll"), 0);
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn oversized_requests_are_cut_off() {
    let app = Spec::new().deploy();
    let pod = app.pod();
    let megabyte = vec![b'x'; 1 << 20];
    for start in
        ["GET /", "GET /metrics HTTP/1.1\r\nPadding: ", "POST /metrics HTTP/1.1\r\nContent-Length: 999999999\r\n\r\n"]
    {
        let mut stream = http::connect(pod.address(pod.metrics_port()).unwrap()).unwrap();
        stream.write_all(start.as_bytes()).unwrap();
        assert!((0..128).any(|_| stream.write_all(&megabyte).is_err()), "128 MiB were accepted after {start:?}");
    }
    until("it answers as before", || pod.http_get(pod.metrics_port(), "/healthz"));
    assert_eq!(app.pod().restarts("reroll"), 0);
}
