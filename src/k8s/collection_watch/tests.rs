//! A server that throttles, lets versions expire, and changes objects between two pages, which a real one does rarely.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use fastrand::Rng;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::*;
use crate::k8s::{error::MAX_OBJECT_BYTES, response::tests::Chunks};

const OBJECTS: usize = 3000;
/// The server forgets a version after this many later ones. It writes more than that during a list.
const MEMORY: usize = 100;

struct Server {
    rng: Rng,
    /// The name of the object and whether it exists, for each version after the first.
    writes: Vec<(String, bool)>,
    watches: Vec<mpsc::UnboundedSender<Bytes>>,
    /// A page with this object and any other is too long.
    large: Option<String>,
    page_sizes: Vec<usize>,
}

fn object(name: &str, version: usize) -> Value {
    json!({"metadata": {"namespace": "shop", "name": name, "resourceVersion": version.to_string()}})
}

fn name(number: usize) -> String {
    format!("{number:04}")
}

impl Server {
    /// The version of each object.
    fn at(&self, version: usize) -> BTreeMap<String, usize> {
        let mut objects: BTreeMap<_, _> = (0..OBJECTS).map(|number| (name(number), 0)).collect();
        for (version, (name, exists)) in (1..).zip(&self.writes[..version]) {
            objects.remove(name);
            objects.extend(exists.then(|| (name.clone(), version)));
        }
        objects
    }

    fn event(&self, version: usize) -> Bytes {
        let (name, exists) = &self.writes[version - 1];
        format!("{}\n", json!({"type": if *exists { "MODIFIED" } else { "DELETED" }, "object": object(name, version)}))
            .into()
    }

    /// Sends the body, and returns the status.
    fn answer(&mut self, query: &str, body: &mpsc::UnboundedSender<Bytes>) -> u16 {
        let parameter = |name| query.split('&').find_map(|pair| pair.strip_prefix(name));
        let is_forgotten = |version: usize, writes: &[_]| version + MEMORY < writes.len();
        if let Some(version) = parameter("resourceVersion=").map(|it| it.parse::<usize>().unwrap()) {
            (version + 1..=self.writes.len()).for_each(|version| drop(body.send(self.event(version))));
            self.watches.push(body.clone());
            return if is_forgotten(version, &self.writes) { 410 } else { 200 };
        }
        for _ in 0..MEMORY / 3 {
            self.writes.push((name(self.rng.usize(..OBJECTS + 100)), self.rng.bool()));
            self.watches.iter().for_each(|watch| drop(watch.send(self.event(self.writes.len()))));
        }
        let token = parameter("continue=").and_then(|token| token.split_once('-'));
        let (version, after) = token.map_or((self.writes.len(), ""), |(version, it)| (version.parse().unwrap(), it));
        if is_forgotten(version, &self.writes) {
            body.send(json!({"metadata": {"continue": format!("{}-{after}", self.writes.len())}}).to_string().into())
                .unwrap();
            return 410;
        }
        if token.is_some() && self.rng.u8(..3) == 0 {
            return 429;
        }
        let size = parameter("limit=").unwrap().parse().unwrap();
        self.page_sizes.push(size);
        let page: Vec<_> = self.at(version).into_iter().filter(|(name, _)| **name > *after).take(size).collect();
        let token = page.last().filter(|_| page.len() == size).map(|(last, _)| format!("{version}-{last}"));
        if size > 1 && page.iter().any(|(name, _)| self.large.as_ref() == Some(name)) {
            body.send(" ".repeat(MAX_OBJECT_BYTES + 1).into()).unwrap();
        }
        let items: Vec<_> = page.iter().map(|(name, version)| object(name, *version)).collect();
        let metadata = json!({"resourceVersion": version.to_string(), "continue": token});
        body.send(json!({"metadata": metadata, "items": items}).to_string().into()).unwrap();
        200
    }
}

/// Returns the size of each page, once the first list has ended and all that was told agrees with the server.
async fn list(seed: u64, large: Option<String>) -> Vec<usize> {
    let server =
        Server { rng: Rng::with_seed(seed), writes: Vec::new(), watches: Vec::new(), large, page_sizes: Vec::new() };
    let server = Arc::new(Mutex::new(server));
    let answering = Arc::clone(&server);
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (body, chunks) = mpsc::unbounded_channel();
        let status = answering.lock().unwrap().answer(request.uri().query().unwrap(), &body);
        async move {
            tokio::time::sleep(Duration::from_millis(10)).await;
            http::Response::builder().status(status).body(Chunks(chunks))
        }
    });
    let api = Api::of(kube::Client::new(service, ""));
    let watch = CollectionWatch { api, group: "", resource: "pods", labels: None, fields: None, lists_objects: true };
    let (told, passed, lists) = (Mutex::new(BTreeMap::new()), Mutex::new(String::new()), Mutex::new((0, 0)));
    let tell = |event: CollectionEvent<'_>| match event {
        CollectionEvent::Listing => lists.lock().unwrap().0 += 1,
        CollectionEvent::ListEnded => lists.lock().unwrap().1 += 1,
        CollectionEvent::Listed(json) | CollectionEvent::Changed(json) => {
            let identity = ObjectIdentity::of(json).unwrap();
            let is_known = key_of(&identity) <= *passed.lock().unwrap();
            assert!(!is_known || matches!(event, CollectionEvent::Changed(_)), "{} came late", identity.name);
            told.lock().unwrap().insert(identity.name, identity.resource_version.parse().unwrap());
        }
        CollectionEvent::Deleted(identity, _) => drop(told.lock().unwrap().remove(&identity.name)),
        CollectionEvent::Passed(key) => *passed.lock().unwrap() = key.to_owned(),
        _ => {}
    };
    let renewals = tokio::sync::watch::channel(()).1;
    tokio::time::timeout(Duration::from_mins(5), watch.follow(&tell, renewals)).await.unwrap_err();

    let server = server.lock().unwrap();
    assert_eq!(*lists.lock().unwrap(), (1, 1), "seed {seed}");
    assert!(server.writes.len() > MEMORY && !passed.lock().unwrap().is_empty());
    assert!(*told.lock().unwrap() == server.at(server.writes.len()), "seed {seed}");
    server.page_sizes.clone()
}

/// One test, since the places for lists are shared by the whole process.
#[tokio::test(start_paused = true)]
async fn one_list_is_enough_under_churn_throttling_and_expiry_and_past_a_large_object() {
    for seed in 0..5 {
        list(seed, None).await;
    }
    let sizes = list(0, Some(name(0))).await;
    assert_eq!((sizes.contains(&1), sizes.last()), (true, Some(&(PAGE_SIZE as usize))));
}
