//! Follows every object of one resource, for the controller. Objects pass through one at a time, and none is kept.

use std::{convert::Infallible, time::Duration};

use http::StatusCode;
use kube::core::params::{ListParams, WatchParams};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;

use super::{
    client::Api,
    error::{Error, decode},
    incoming::Priority,
    stream::{self, Event, Identity, List},
    watch::{HEALTHY, by_name},
};
use crate::model::backoff::Backoff;

const PAGE: u32 = 100;
/// This many of the largest objects fit in a reply.
const SMALL_PAGE: u32 = 4;
/// How often to look whether a custom resource has been installed.
const PAUSE_IF_ABSENT: Duration = Duration::from_secs(30);

/// Each list has a page in memory.
static LISTS: Semaphore = Semaphore::const_new(2);

pub struct Feed {
    /// For one namespace, or for all.
    pub api: Api,
    pub group: &'static str,
    pub resource: &'static str,
    pub labels: Option<String>,
    pub fields: Option<&'static str>,
    /// False if only changes are wanted. Its lists are then empty.
    pub lists_objects: bool,
}

pub enum News<'a> {
    /// Changes may have gone unseen, and a list begins.
    Listing,
    Listed(&'a [u8]),
    ListEnded,
    Changed(&'a [u8]),
    Deleted(Identity),
    /// The watch is open.
    Alive,
    Failed(&'a Error),
}

type Tell<'a> = &'a (dyn Fn(News<'_>) + Sync);

impl Feed {
    /// Never returns.
    pub async fn follow(&self, tell: Tell<'_>) {
        let (mut backoff, mut version, mut page) = (Backoff::default(), None, PAGE);
        loop {
            let Err(error) = self.list_and_watch(&mut version, page, &mut backoff, tell).await;
            tell(News::Failed(&error));
            if matches!(error, Error::TooLong) {
                page = SMALL_PAGE;
            }
            // A list of everything is costly, and a server that was only away or busy can go on where it was.
            let is_busy = error.is(StatusCode::TOO_MANY_REQUESTS) || error.is(StatusCode::SERVICE_UNAVAILABLE);
            version.take_if(|_| !is_busy && !matches!(error, Error::Deadline | Error::Connection(_)));
            let asked_for = error.is(StatusCode::NOT_FOUND).then_some(PAUSE_IF_ABSENT).or(error.retry_after());
            tokio::time::sleep(backoff.next_wait().max(asked_for.unwrap_or_default())).await;
        }
    }

    async fn list_and_watch(
        &self,
        version: &mut Option<String>,
        page: u32,
        backoff: &mut Backoff,
        tell: Tell<'_>,
    ) -> Result<Infallible, Error> {
        let version = match version {
            Some(version) => version,
            None => version.insert(self.list(page, tell).await?),
        };
        let requests = self.api.resource(self.group, self.resource);
        loop {
            let (label_selector, field_selector) = (self.labels.clone(), self.fields.map(str::to_owned));
            let request = |params| requests.watch(&WatchParams { label_selector, field_selector, ..params }, version);
            let mut events = self.api.watch(request, Priority::Urgent).await?;
            tell(News::Alive);
            let pass_on = |json: &[u8]| {
                tell(News::Changed(json));
                Ok(())
            };
            while let Some((event, latest)) = stream::next_event(&mut events, pass_on, || tell(News::Alive)).await? {
                *version = latest;
                match event {
                    Event::Deleted(identity) => tell(News::Deleted(identity)),
                    Event::Bookmark => tell(News::Alive),
                    Event::Changed(()) => {}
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
    async fn list(&self, page: u32, tell: Tell<'_>) -> Result<String, Error> {
        let _place = LISTS.acquire().await;
        let requests = self.api.resource(self.group, self.resource);
        let (label_selector, field_selector) = (self.labels.clone(), self.fields.map(str::to_owned));
        let mut params = ListParams { label_selector, field_selector, ..ListParams::default().limit(page) };
        tell(News::Listing);
        loop {
            let request = if self.lists_objects {
                requests.list(&params)
            } else {
                requests.list_metadata(&ListParams::default().limit(1))
            };
            let reply = self.api.bytes(request).await?;
            let List::<&RawValue> { metadata, items } = decode(&reply)?;
            for item in items.iter().filter(|_| self.lists_objects) {
                tell(News::Listed(item.get().as_bytes()));
            }
            params.continue_token = metadata.next_page.filter(|token| self.lists_objects && !token.is_empty());
            if params.continue_token.is_none() {
                tell(News::ListEnded);
                return Ok(metadata.resource_version);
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
) -> Result<T, Error> {
    let request = api.resource("", resource).list(&ListParams::default().fields(&by_name(name)));
    let reply = api.open(request, Priority::Normal).await?.read_to_end().await?;
    let List::<&RawValue> { metadata, items } = decode(&reply.bytes)?;
    Ok(take(&metadata.resource_version, items.first().map(|json| json.get().as_bytes())))
}
