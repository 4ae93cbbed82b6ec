//! Lists and watches all objects of one resource, so that any number of them fits in memory.
//!
//! [`Pager`] reads a list a page at a time, and [`ListWatch`] is the one loop that lists and then watches. Objects pass
//! through it one at a time, and none is kept. [`CollectionWatch`] runs it for the controller.

use std::{ops::Range, time::Duration};

use http::StatusCode;
use kube::core::{
    Request,
    params::{ListParams, WatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::{
    client::Api,
    error::{ApiError, MAX_OBJECT_BYTES, decode},
    response::{self, List, ObjectIdentity, Priority, Received, ResponseBody, WatchStep},
    watch::by_name,
};
use crate::model::backoff::Backoff;

/// One list, from its first page to its last. A page that is too long for a reply is asked for again, smaller.
/// The pages after it grow back.
#[derive(Clone)]
pub struct Pager {
    api: Api,
    collection: Request,
    params: ListParams,
    full_size: Option<u32>,
    only_metadata: bool,
    priority: Priority,
    is_done: bool,
    /// The resource version of the list, once a page has been read.
    pub version: String,
}

pub struct ListPage {
    reply: Received,
    /// Where each object is in the reply.
    items: Vec<Range<usize>>,
}

impl ListPage {
    /// The JSON of each object.
    pub fn objects(&self) -> impl Iterator<Item = &[u8]> {
        self.items.iter().filter_map(|item| self.reply.bytes.get(item.clone()))
    }

    pub fn items<T: DeserializeOwned>(&self) -> Result<Vec<T>, ApiError> {
        self.objects().map(decode).collect()
    }

    pub fn bytes(&self) -> usize {
        self.reply.bytes.len()
    }
}

impl Pager {
    /// The limit in `params` is the size of a page.
    pub fn new(api: &Api, collection: Request, params: ListParams) -> Self {
        let (api, priority, version) = (api.clone(), Priority::Urgent, String::new());
        Self {
            api,
            collection,
            full_size: params.limit,
            params,
            only_metadata: false,
            priority,
            is_done: false,
            version,
        }
    }

    #[must_use]
    pub fn only_metadata(self) -> Self {
        Self { only_metadata: true, ..self }
    }

    /// A new pager is urgent.
    #[must_use]
    pub fn with_priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    pub fn set_page_size(&mut self, size: u32) {
        (self.params.limit, self.full_size) = (Some(size), Some(size));
    }

    pub fn is_done(&self) -> bool {
        self.is_done
    }

    /// `None` after the last page. After an error, the next call asks for the same page.
    pub async fn next(&mut self) -> Result<Option<ListPage>, ApiError> {
        while !self.is_done {
            match self.read().await {
                Err(ApiError::TooLong) if self.params.limit > Some(1) => {
                    self.params.limit = self.params.limit.map(|size| size.div_ceil(8));
                }
                page => return page.map(Some),
            }
        }
        Ok(None)
    }

    async fn read(&mut self) -> Result<ListPage, ApiError> {
        let request = if self.only_metadata {
            self.collection.list_metadata(&self.params)
        } else {
            self.collection.list(&self.params)
        };
        let reply = self.api.open(request, self.priority).await?.read_to_end().await?;
        let List::<&RawValue> { metadata, items } = decode(&reply.bytes)?;
        self.params.continue_token = metadata.next_page.filter(|token| !token.is_empty());
        (self.is_done, self.version) = (self.params.continue_token.is_none(), metadata.resource_version);
        if reply.bytes.len() <= MAX_OBJECT_BYTES / 4 {
            self.params.limit = self.params.limit.map(|size| size.saturating_mul(2)).min(self.full_size);
        }
        let place = |json: &str| {
            let start = json.as_ptr().addr() - reply.bytes.as_ptr().addr();
            start..start + json.len()
        };
        let items = items.iter().map(|item| place(item.get())).collect();
        Ok(ListPage { reply, items })
    }

    /// Watches the objects that it lists.
    async fn watch(&self, version: &str) -> Result<ResponseBody, ApiError> {
        let ListParams { label_selector, field_selector, .. } = self.params.clone();
        let request = |params| {
            let params = WatchParams { label_selector, field_selector, ..params };
            if self.only_metadata {
                self.collection.watch_metadata(&params, version)
            } else {
                self.collection.watch(&params, version)
            }
        };
        self.api.watch(request, self.priority).await
    }

    /// Reads every page. `keep` drops the items that are not wanted as they arrive, to save memory.
    pub async fn collect<T: DeserializeOwned, K>(mut self, keep: impl Fn(T) -> Option<K>) -> Result<Vec<K>, ApiError> {
        let mut kept = Vec::new();
        while let Some(page) = self.next().await? {
            kept.extend(page.items()?.into_iter().filter_map(&keep));
        }
        Ok(kept)
    }
}

/// Only a watch that has lasted this long resets the backoff. A list that succeeds does not.
const HEALTHY: Duration = Duration::from_secs(10);

/// Lists, then watches from the version of the list, and renews the watch whenever the server ends it.
pub struct ListWatch {
    /// At its first page. The watch has the same selectors.
    list: Pager,
    /// False if only changes are wanted. Its lists are then empty.
    lists_objects: bool,
    state: ListWatchState,
    /// How far the objects that were handed over go.
    pub version: String,
    pub backoff: Backoff,
}

enum ListWatchState {
    Unlisted,
    Listing(Box<Pager>),
    Listed,
    Watching(Box<ResponseBody>),
}

impl ListWatch {
    pub fn new(list: Pager) -> Self {
        Self {
            list,
            lists_objects: true,
            state: ListWatchState::Unlisted,
            version: String::new(),
            backoff: Backoff::default(),
        }
    }

    pub fn is_listing(&self) -> bool {
        matches!(self.state, ListWatchState::Unlisted | ListWatchState::Listing(_))
    }

    /// `Some` while it watches: whether the connection is closed if the server stops answering its pings.
    pub fn has_pings(&self) -> Option<bool> {
        if let ListWatchState::Watching(events) = &self.state { Some(events.has_pings) } else { None }
    }

    /// Call it, or [`Self::go_on`], after an error.
    pub fn list_again(&mut self) {
        self.enter(ListWatchState::Unlisted);
    }

    /// Goes on from where it was, also in a list. In a busy cluster, one that began anew might never end.
    fn go_on(&mut self) {
        if !self.is_listing() {
            self.enter(ListWatchState::Listed);
        }
    }

    fn enter(&mut self, state: ListWatchState) {
        if matches!(&self.state, ListWatchState::Watching(events) if events.age() >= HEALTHY) {
            self.backoff = Backoff::default();
        }
        self.state = state;
    }

    /// Reads one page or one event, and gives `take` the JSON of each object in it. It can be cancelled.
    ///
    /// While nothing arrives, it calls `still_alive` now and then if pings show that the server is there.
    pub async fn advance(
        &mut self,
        mut take: impl FnMut(&[u8]) -> Result<(), ApiError>,
        still_alive: impl Fn(),
    ) -> Result<WatchStep, ApiError> {
        loop {
            match &mut self.state {
                ListWatchState::Unlisted => {
                    let mut pages = self.list.clone();
                    if !self.lists_objects {
                        (pages.params, pages.only_metadata) = (ListParams::default().limit(1), true);
                    }
                    self.state = ListWatchState::Listing(Box::new(pages));
                }
                ListWatchState::Listing(pages) => {
                    if let Some(page) = pages.next().await?.filter(|_| self.lists_objects) {
                        page.objects().try_for_each(&mut take)?;
                    }
                    if self.lists_objects && !pages.is_done {
                        return Ok(WatchStep::Page);
                    }
                    self.version = std::mem::take(&mut pages.version);
                    self.state = ListWatchState::Listed;
                    return Ok(WatchStep::ListEnded);
                }
                ListWatchState::Listed => {
                    self.state = ListWatchState::Watching(Box::new(self.list.watch(&self.version).await?));
                    return Ok(WatchStep::Alive);
                }
                ListWatchState::Watching(events) => {
                    let Some((event, version)) = response::next_event(events, take, still_alive).await? else {
                        (self.state, self.backoff) = (ListWatchState::Listed, Backoff::default());
                        return Ok(WatchStep::Closed);
                    };
                    self.version = version;
                    return Ok(event);
                }
            }
        }
    }
}

const PAGE_SIZE: u32 = 250;
/// How often to look whether a custom resource has been installed.
const PAUSE_IF_ABSENT: Duration = Duration::from_secs(30);

/// Each list has a page in memory.
static LISTS: Semaphore = Semaphore::const_new(2);

pub struct CollectionWatch {
    /// For one namespace, or for all.
    pub api: Api,
    pub group: &'static str,
    pub resource: &'static str,
    pub labels: Option<String>,
    pub fields: Option<&'static str>,
    /// False if only changes are wanted. Its lists are then empty.
    pub lists_objects: bool,
}

pub enum CollectionEvent<'a> {
    /// Changes may have gone unseen, and a list begins.
    Listing,
    Listed(&'a [u8]),
    ListEnded,
    Changed(&'a [u8]),
    /// As in [`WatchStep::Deleted`].
    Deleted(ObjectIdentity, Option<Box<[u8]>>),
    /// All changes up to this resource version have been told.
    Reached(&'a str),
    /// The watch is open.
    Alive,
    Failed(&'a ApiError),
}

type EventHandler<'a> = &'a (dyn Fn(CollectionEvent<'_>) + Sync);

impl CollectionWatch {
    /// Never returns.
    pub async fn follow(&self, tell: EventHandler<'_>) {
        let (label_selector, field_selector) = (self.labels.clone(), self.fields.map(str::to_owned));
        let params = ListParams { label_selector, field_selector, ..ListParams::default().limit(PAGE_SIZE) };
        let list = Pager::new(&self.api, self.api.resource(self.group, self.resource), params);
        let mut watch = ListWatch { lists_objects: self.lists_objects, ..ListWatch::new(list) };
        loop {
            let Err(error) = Self::advance(&mut watch, tell).await else {
                // A backlog of one resource must not keep the others waiting.
                tokio::task::yield_now().await;
                continue;
            };
            tell(CollectionEvent::Failed(&error));
            // A list of everything is costly, and a server that was only away or busy can go on where it was.
            let is_busy = error.is(StatusCode::TOO_MANY_REQUESTS) || error.is(StatusCode::SERVICE_UNAVAILABLE);
            if is_busy || matches!(error, ApiError::Deadline | ApiError::Connection(_)) {
                watch.go_on();
            } else {
                watch.list_again();
            }
            let asked_for = error.is(StatusCode::NOT_FOUND).then_some(PAUSE_IF_ABSENT).or(error.retry_after());
            tokio::time::sleep(watch.backoff.next_wait().max(asked_for.unwrap_or_default())).await;
        }
    }

    async fn advance(watch: &mut ListWatch, tell: EventHandler<'_>) -> Result<(), ApiError> {
        let is_listing = watch.is_listing();
        let _place = if is_listing { LISTS.acquire().await.ok() } else { None };
        if matches!(watch.state, ListWatchState::Unlisted) {
            tell(CollectionEvent::Listing);
        }
        let pass_on = |json: &[u8]| {
            tell(if is_listing { CollectionEvent::Listed(json) } else { CollectionEvent::Changed(json) });
            Ok(())
        };
        match watch.advance(pass_on, || tell(CollectionEvent::Alive)).await? {
            WatchStep::ListEnded => tell(CollectionEvent::ListEnded),
            WatchStep::Deleted(identity, last) => tell(CollectionEvent::Deleted(identity, last)),
            WatchStep::Alive => tell(CollectionEvent::Alive),
            WatchStep::Page | WatchStep::Changed | WatchStep::Closed => {}
        }
        if !watch.is_listing() {
            tell(CollectionEvent::Reached(&watch.version));
        }
        Ok(())
    }
}

/// Gives `take` the version of the cluster, and the object's JSON at that version if it exists.
pub async fn read_one<T>(
    api: &Api,
    resource: &str,
    name: &str,
    take: impl FnOnce(&str, Option<&[u8]>) -> T,
) -> Result<T, ApiError> {
    let request = api.resource("", resource).list(&ListParams::default().fields(&by_name(name)));
    let reply = api.open(request, Priority::Normal).await?.read_to_end().await?;
    let List::<&RawValue> { metadata, items } = decode(&reply.bytes)?;
    Ok(take(&metadata.resource_version, items.first().map(|json| json.get().as_bytes())))
}

#[cfg(test)]
mod tests {
    use std::{
        convert::Infallible,
        sync::{Arc, Mutex},
    };

    use kube::client::Body;
    use serde_json::json;

    use super::*;

    const OBJECTS: u32 = 1000;

    /// Lists numbers from a server that gives `fault`'s status for the nth request. Returns them, and each page's size.
    async fn list(large: Option<u32>, fault: fn(usize) -> Option<u16>) -> (Vec<u32>, Vec<u32>) {
        let (sizes, listed) = (Arc::new(Mutex::new(Vec::new())), Mutex::new(Vec::new()));
        let asked = Arc::clone(&sizes);
        let server = tower::service_fn(move |request: http::Request<Body>| {
            let query = request.uri().query().unwrap_or_default();
            let number = |name| query.split('&').find_map(|pair| pair.strip_prefix(name)?.parse::<u32>().ok());
            let (from, size) = (number("continue=").unwrap_or(0), number("limit=").unwrap_or(0));
            asked.lock().unwrap().push(size);
            let (end, status) = ((from + size).min(OBJECTS), fault(asked.lock().unwrap().len()));
            let is_too_long = size > 1 && large.is_some_and(|large| (from..end).contains(&large));
            let padding = " ".repeat(if is_too_long { MAX_OBJECT_BYTES } else { 0 });
            let metadata = json!({"resourceVersion": "1", "continue": (end < OBJECTS).then(|| end.to_string())});
            let page = json!({"metadata": metadata, "items": (from..end).collect::<Vec<_>>()});
            let body = status.map_or(format!("{page}{padding}"), |code| json!({"code": code}).to_string());
            let reply = http::Response::builder().status(status.unwrap_or(200)).body(Body::from(body.into_bytes()));
            async move { Ok::<_, Infallible>(reply.unwrap()) }
        });
        let api = Api::of(kube::Client::new(server, ""));
        let watch =
            CollectionWatch { api, group: "", resource: "pods", labels: None, fields: None, lists_objects: true };
        let ended = tokio::sync::Notify::new();
        let tell = |event: CollectionEvent<'_>| match event {
            CollectionEvent::Listing => listed.lock().unwrap().clear(),
            CollectionEvent::Listed(json) => listed.lock().unwrap().push(decode(json).unwrap()),
            CollectionEvent::ListEnded => ended.notify_one(),
            CollectionEvent::Failed(_) => assert!(sizes.lock().unwrap().len() < 100, "the list does not end"),
            _ => {}
        };
        tokio::select! {
            biased;
            () = ended.notified() => {}
            () = watch.follow(&tell) => {}
        }
        (listed.lock().unwrap().clone(), sizes.lock().unwrap().clone())
    }

    #[tokio::test(start_paused = true)]
    async fn a_list_ends_under_throttling_after_an_expired_token_and_past_a_large_object() {
        let all: Vec<u32> = (0..OBJECTS).collect();
        assert_eq!(list(None, |nth| (nth % 2 == 0).then_some(429)).await.0, all);
        assert_eq!(list(None, |nth| (nth == 3).then_some(410)).await.0, all);
        let (listed, sizes) = list(Some(0), |_| None).await;
        assert_eq!((listed, sizes.contains(&1), sizes.last()), (all, true, Some(&PAGE_SIZE)));
    }
}
