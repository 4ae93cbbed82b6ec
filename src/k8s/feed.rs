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
    pager::Pager,
    stream::{self, Event, Identity, List},
    watch::{HEALTHY, by_name},
};
use crate::model::backoff::Backoff;

const PAGE: u32 = 100;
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
        let (mut backoff, mut version) = (Backoff::default(), None);
        loop {
            let Err(error) = self.list_and_watch(&mut version, &mut backoff, tell).await;
            tell(News::Failed(&error));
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
        backoff: &mut Backoff,
        tell: Tell<'_>,
    ) -> Result<Infallible, Error> {
        let version = match version {
            Some(version) => version,
            None => version.insert(self.list(tell).await?),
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
    async fn list(&self, tell: Tell<'_>) -> Result<String, Error> {
        let _place = LISTS.acquire().await;
        let list_with = |params| Pager::new(&self.api, self.api.resource(self.group, self.resource), params);
        tell(News::Listing);
        let mut pages;
        if self.lists_objects {
            let (label_selector, field_selector) = (self.labels.clone(), self.fields.map(str::to_owned));
            pages = list_with(ListParams { label_selector, field_selector, ..ListParams::default().limit(PAGE) });
            while let Some(page) = pages.next().await? {
                page.objects().for_each(|json| tell(News::Listed(json)));
            }
        } else {
            pages = list_with(ListParams::default().limit(1)).only_metadata();
            pages.next().await?;
        }
        tell(News::ListEnded);
        Ok(pages.version)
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
