//! Messages to a chat.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use super::Own;
use crate::harness::{Value, api, ensure, json, secret, text, until};

const TOKEN: &str = "/hooks/token-9d41f0";

/// Waits for the next request, and leaves it unanswered.
#[track_caller]
fn receive(listener: &TcpListener) -> (TcpStream, Value) {
    let (stream, _) = until("a message arrives", || listener.accept().map_err(|error| error.to_string()));
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> = reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
    assert_eq!(head[0], format!("POST {TOKEN} HTTP/1.1"));
    assert!(head.iter().any(|line| line.starts_with("content-type: application/json")), "{head:?}");
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
    let body = serde_json::from_reader(reader.take(length)).unwrap();
    (stream, body)
}

#[track_caller]
fn answer(listener: &TcpListener, status: &str) -> String {
    let (mut stream, body) = receive(listener);
    write!(stream, "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: 0\r\n\r\n").unwrap();
    assert_eq!(body.as_object().unwrap().len(), 1, "{body}");
    text(&body["text"]).to_owned()
}

fn install(format: &str) -> (TcpListener, Own) {
    let listener = TcpListener::bind((api::NODE_IP, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let controller = Own::new();
    controller
        .home
        .apply(&secret("chat", &json!({"url": format!("http://{}{TOKEN}", listener.local_addr().unwrap())})));
    controller.install(json!({"webhook": {"secretName": "chat", "format": format}}));
    (listener, controller)
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn teams_gets_a_card_with_no_secret_value_and_its_retry_after_is_followed() {
    let (listener, controller) = install("teams");
    let spec = controller.spec().source(secret("creds", &json!({"password": "1"})));
    let app = spec.annotate("reroll/watch", "secret/creds").deploy();
    app.patch("secret/creds", &json!({"stringData": {"password": "canary"}}));

    let (mut stream, message) = receive(&listener);
    let refused = Instant::now();
    write!(stream, "HTTP/1.1 429 Too Many Requests\r\nretry-after: 4\r\ncontent-length: 0\r\n\r\n").unwrap();
    assert_eq!(receive(&listener).1, message);
    assert!(refused.elapsed() >= Duration::from_secs(4));
    let line = text(&message["attachments"][0]["content"]["body"][0]["inlines"][0]["text"]);
    assert!(line.starts_with("RolloutTriggered") && line.contains("secret/creds changed: password"), "{message}");
    assert!(!message.to_string().contains("canary"), "{message}");
}

#[test]
#[ignore = "needs a cluster: run scripts/test"]
fn rollouts_and_failures_reach_the_webhook_and_a_dead_one_delays_nothing() {
    let (listener, controller) = install("text");
    let app = controller.spec().crashing_after(0).deploy();

    app.set("a", "2");
    let told = answer(&listener, "503 Service Unavailable");
    assert!(
        told.starts_with(&format!("RolloutTriggered for deployment/app in {}: configmap/config", app.name)),
        "{told}"
    );
    assert_eq!(answer(&listener, "200 OK"), told);
    app.expect_rollouts(1);

    app.set("a", "fatal");
    assert!(answer(&listener, "200 OK").starts_with("RolloutTriggered"));
    let told = answer(&listener, "200 OK");
    assert!(told.starts_with("RolloutFailed") && told.contains("configmap/config:a"), "{told}");
    app.set("a", "fixed");
    assert!(answer(&listener, "200 OK").starts_with("RolloutTriggered"));
    app.expect_rollouts(3);

    app.annotate("reroll/ignore", "<!channel>");
    let told = answer(&listener, "200 OK");
    assert!(told.starts_with("AnnotationInvalid") && told.contains("‹!channel›"), "{told}");

    app.annotate("reroll/ignore", "<!here>");
    let _hanging = receive(&listener);
    app.annotate("reroll/ignore", None);
    app.set("a", "3");
    app.expect_rollouts(4);
    drop(listener);
    let log = until("the loss is logged", || {
        let log = controller.log()?;
        ensure(log.contains("cannot send a message to the webhook"), "it is not").map(|()| log)
    });
    assert!(!log.contains(TOKEN), "{log}");
    controller.leader().unwrap().expect_metric("reroll_controller_webhook_failures_total", |lost| lost > 0.0);
}
