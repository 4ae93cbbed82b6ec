//! Lists and watches all objects of one resource, so that any number of them fits in memory.
//!
//! [`Pager`] reads a list a page at a time. [`CollectionWatch`] lists and then watches, for the controller. Objects
//! pass through it one at a time, and none is kept.

use std::{convert::Infallible, ops::Range, time::Duration};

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
    error::{ApiError, decode},
    response::{self, List, ObjectIdentity, Priority, Received, WatchEvent},
    watch::{HEALTHY, by_name},
};
use crate::model::backoff::Backoff;

/// One list, from its first page to its last. A page that is too long for a reply is asked for again, smaller.
pub struct Pager {
    api: Api,
    collection: Request,
    params: ListParams,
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
        Self { api, collection, params, only_metadata: false, priority, is_done: false, version }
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
        self.params.limit = Some(size);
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
        let place = |json: &str| {
            let start = json.as_ptr().addr() - reply.bytes.as_ptr().addr();
            start..start + json.len()
        };
        let items = items.iter().map(|item| place(item.get())).collect();
        Ok(ListPage { reply, items })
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

const PAGE_SIZE: u32 = 100;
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
    Deleted(ObjectIdentity),
    /// The watch is open.
    Alive,
    Failed(&'a ApiError),
}

type EventHandler<'a> = &'a (dyn Fn(CollectionEvent<'_>) + Sync);

impl CollectionWatch {
    /// Never returns.
    pub async fn follow(&self, tell: EventHandler<'_>) {
        let (mut backoff, mut version) = (Backoff::default(), None);
        loop {
            let Err(error) = self.list_and_watch(&mut version, &mut backoff, tell).await;
            tell(CollectionEvent::Failed(&error));
            // A list of everything is costly, and a server that was only away or busy can go on where it was.
            let is_busy = error.is(StatusCode::TOO_MANY_REQUESTS) || error.is(StatusCode::SERVICE_UNAVAILABLE);
            version.take_if(|_| !is_busy && !matches!(error, ApiError::Deadline | ApiError::Connection(_)));
            let asked_for = error.is(StatusCode::NOT_FOUND).then_some(PAUSE_IF_ABSENT).or(error.retry_after());
            tokio::time::sleep(backoff.next_wait().max(asked_for.unwrap_or_default())).await;
        }
    }

    async fn list_and_watch(
        &self,
        version: &mut Option<String>,
        backoff: &mut Backoff,
        tell: EventHandler<'_>,
    ) -> Result<Infallible, ApiError> {
        let version = match version {
            Some(version) => version,
            None => version.insert(self.list(tell).await?),
        };
        let requests = self.api.resource(self.group, self.resource);
        loop {
            let (label_selector, field_selector) = (self.labels.clone(), self.fields.map(str::to_owned));
            let request = |params| requests.watch(&WatchParams { label_selector, field_selector, ..params }, version);
            let mut events = self.api.watch(request, Priority::Urgent).await?;
            tell(CollectionEvent::Alive);
            let pass_on = |json: &[u8]| {
                tell(CollectionEvent::Changed(json));
                Ok(())
            };
            while let Some((event, latest)) =
                response::next_event(&mut events, pass_on, || tell(CollectionEvent::Alive)).await?
            {
                *version = latest;
                match event {
                    WatchEvent::Deleted(identity) => tell(CollectionEvent::Deleted(identity)),
                    WatchEvent::Bookmark => tell(CollectionEvent::Alive),
                    WatchEvent::Changed(()) => {}
                }
                if events.age() >= HEALTHY {
                    *backoff = Backoff::default();
                }
                // A backlog of one resource must not keep the others waiting.
                tokio::task::yield_now().await;
            }
            *backoff = Backoff::default();
        }
    }

    /// Returns the version to watch from.
    async fn list(&self, tell: EventHandler<'_>) -> Result<String, ApiError> {
        let _place = LISTS.acquire().await;
        let list_with = |params| Pager::new(&self.api, self.api.resource(self.group, self.resource), params);
        tell(CollectionEvent::Listing);
        let mut pages;
        if self.lists_objects {
            let (label_selector, field_selector) = (self.labels.clone(), self.fields.map(str::to_owned));
            pages = list_with(ListParams { label_selector, field_selector, ..ListParams::default().limit(PAGE_SIZE) });
            while let Some(page) = pages.next().await? {
                page.objects().for_each(|json| tell(CollectionEvent::Listed(json)));
            }
        } else {
            pages = list_with(ListParams::default().limit(1)).only_metadata();
            pages.next().await?;
        }
        tell(CollectionEvent::ListEnded);
        Ok(pages.version)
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
