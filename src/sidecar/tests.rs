//! The sidecar's tasks together, against a server that is a function.

use std::convert::Infallible;

use bytes::Bytes;
use http::{Method, Request, Response};
use http_body_util::{BodyExt, Full};
use kube::client::Body;
use serde_json::{Value, json};

use super::*;

/// Has one bare pod, and passes on each Event. The first reply panics inside the task that reads it.
fn server_that_causes_a_panic(events: mpsc::UnboundedSender<Value>) -> Api {
    let mut has_panicked = false;
    let server = tower::service_fn(move |request: Request<Body>| {
        let panics = !std::mem::replace(&mut has_panicked, true);
        let events = events.clone();
        async move {
            if request.uri().query().is_some_and(|query| query.contains("watch=")) {
                std::future::pending::<()>().await;
            }
            if request.method() == Method::POST {
                let event = request.into_body().collect_bytes().await.unwrap();
                events.send(serde_json::from_slice(&event).unwrap()).unwrap();
            }
            let pods = json!({"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"name": "web-0"}}]});
            let body = Full::new(Bytes::from(pods.to_string())).map_frame(move |frame| {
                assert!(!panics, "a test's panic");
                frame
            });
            Ok::<_, Infallible>(Response::new(body))
        }
    });
    Api::of(kube::Client::new(server, "default"))
}

#[tokio::test(start_paused = true)]
async fn after_a_panic_in_a_watch_the_sidecar_watches_again_and_posts_an_event() {
    let folder = tempfile::tempdir().unwrap();
    let options = SidecarOptions {
        pod: "web-0".into(),
        namespace: None,
        state_dir: folder.path().to_owned(),
        metrics_port: 0,
        progress_deadline: Duration::from_mins(10),
        standalone: None,
        faults: Vec::new(),
    };
    let (sender, mut events) = mpsc::unbounded_channel();
    let api = server_that_causes_a_panic(sender);
    let fault = async {
        loop {
            let event = events.recv().await.unwrap();
            if event["reason"] == "SidecarFault" {
                return event;
            }
        }
    };
    let mut poster = JoinSet::new();
    let event = tokio::select! {
        () = work(Arc::new(options), Some(api), SidecarMetrics::default(), &mut poster) => panic!("the sidecar ended"),
        event = timeout(Duration::from_mins(1), fault) => event.unwrap(),
    };
    assert!(event["message"].as_str().unwrap().contains("web-0 panicked"), "{event}");
}

#[tokio::test(start_paused = true)]
async fn a_task_that_keeps_panicking_is_started_again_with_backoff_and_told_why() {
    let first = vec![Notice::once(Reason::SidecarFault, "a wrong flag")];
    let mut told = Vec::new();
    let supervised = supervise("web-0", first.clone(), |faults| {
        told.push(faults);
        async { panic!("a test's panic") }
    });
    assert!(timeout(Duration::from_secs(10), supervised).await.is_err(), "the supervisor ended");
    assert!((5..=6).contains(&told.len()), "{} starts", told.len());
    assert_eq!(told[0], first);
    assert!(told[1..].iter().all(|faults| faults.len() == 1 && faults[0].message.contains("web-0 panicked")));
}
