//! Lists and watches all objects of one resource, so that any number of them fits in memory.
//!
//! [`Pager`] reads a list a page at a time, and [`ListWatch`] is the loop that lists and then watches. Objects pass
//! through it one at a time, and none is kept.

use std::{ops::Range, time::Duration};

use kube::core::{
    Request,
    params::{ListParams, WatchParams},
};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::{
    client::Api,
    error::{ApiError, ApiStatus, MAX_OBJECT_BYTES, decode},
    response::{self, List, Priority, Received, ResponseBody, WatchStep},
    watch::by_name,
};
use crate::model::backoff::Backoff;

const GOOD_PAGE_BYTES: usize = MAX_OBJECT_BYTES / 4;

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

    /// Goes on after an `error` that says that the list's version has expired, with pages of a later one.
    ///
    /// Returns false for any other error, or if the server offers no way to go on.
    pub fn skip_ahead(&mut self, error: &ApiError) -> bool {
        let ApiError::Status(ApiStatus { code: 410, metadata, .. }) = error else { return false };
        let token = metadata.next_page.as_ref().filter(|token| !token.is_empty());
        token.map(|token| self.params.continue_token = Some(token.clone())).is_some()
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
        // A page that is too long is read in vain, so the next one aims well below that.
        let fitting = (items.len() * GOOD_PAGE_BYTES / reply.bytes.len()).try_into().unwrap_or(u32::MAX);
        let size = |size: u32| if items.is_empty() { size } else { size.saturating_mul(2).min(fitting).max(1) };
        self.params.limit = self.params.limit.map(size).min(self.full_size);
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
        Self { list, state: ListWatchState::Unlisted, version: String::new(), backoff: Backoff::default() }
    }

    /// For a caller that has read the list at that `version` itself.
    pub fn after(list: Pager, version: &str) -> Self {
        Self { state: ListWatchState::Listed, version: version.to_owned(), ..Self::new(list) }
    }

    pub fn is_listing(&self) -> bool {
        matches!(self.state, ListWatchState::Unlisted | ListWatchState::Listing(_))
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, ListWatchState::Watching(_))
    }

    /// `Some` while it watches: whether the connection is closed if the server stops answering its pings.
    pub fn has_pings(&self) -> Option<bool> {
        if let ListWatchState::Watching(events) = &self.state { Some(events.has_pings) } else { None }
    }

    /// Call it, or [`Self::go_on`], after an error.
    pub fn list_again(&mut self) {
        self.enter(ListWatchState::Unlisted);
    }

    /// Opens the watch again, from where it was.
    pub fn go_on(&mut self) {
        self.enter(ListWatchState::Listed);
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
                ListWatchState::Unlisted => self.state = ListWatchState::Listing(Box::new(self.list.clone())),
                ListWatchState::Listing(pages) => {
                    if let Some(page) = pages.next().await? {
                        page.objects().try_for_each(&mut take)?;
                    }
                    if !pages.is_done {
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
