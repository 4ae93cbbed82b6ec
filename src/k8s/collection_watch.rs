//! Follows all objects of one resource for the controller, in a cluster of any size and however busy.
//!
//! A list can take longer than the API server remembers changes. So the watch begins at the list's first page and runs
//! beside the others, and a page is asked for again until it comes.

use std::{
    collections::BTreeSet,
    convert::Infallible,
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::StatusCode;
use kube::core::params::ListParams;
use tokio::sync::{Semaphore, watch::Receiver};

use super::{
    client::Api,
    collection::{ListPage, ListWatch, Pager},
    error::ApiError,
    response::{ObjectIdentity, WatchStep},
};
use crate::model::backoff::Backoff;

const PAGE_SIZE: u32 = 500;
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
    /// Earlier writes to the object may not have been told.
    Listed(&'a [u8]),
    /// The list has got to this `NAMESPACE/NAME`, and the objects up to it are being watched.
    Passed(&'a str),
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

async fn back_off(error: &ApiError, backoff: &mut Backoff, tell: EventHandler<'_>) {
    tell(CollectionEvent::Failed(error));
    let asked_for = error.is(StatusCode::NOT_FOUND).then_some(PAUSE_IF_ABSENT).or(error.retry_after());
    tokio::time::sleep(backoff.next_wait().max(asked_for.unwrap_or_default())).await;
}

impl CollectionWatch {
    /// Never returns. At each of the `renewals` it opens its watch again. If that has been cut off, it lists again.
    pub async fn follow(&self, tell: EventHandler<'_>, mut renewals: Receiver<()>) {
        let (label_selector, field_selector) = (self.labels.clone(), self.fields.map(str::to_owned));
        let params = ListParams { label_selector, field_selector, ..ListParams::default().limit(PAGE_SIZE) };
        let list = Pager::new(&self.api, self.api.resource(self.group, self.resource), params);
        let mut backoff = Backoff::default();
        loop {
            let error = match self.list(&list, tell).await {
                Ok(mut watch) => {
                    watch.backoff = backoff;
                    renewals.mark_unchanged();
                    let outcome = keep_watching(&mut watch, &mut renewals, tell).await;
                    watch.list_again();
                    backoff = watch.backoff;
                    let Err(error) = outcome else { continue };
                    error
                }
                Err(error) => error,
            };
            back_off(&error, &mut backoff, tell).await;
        }
    }

    /// Returns the watch that goes on from it.
    async fn list(&self, list: &Pager, tell: EventHandler<'_>) -> Result<ListWatch, ApiError> {
        tell(CollectionEvent::Listing);
        let listing = Listing { tell, progress: Mutex::default() };
        let mut pages = list.clone();
        if self.lists_objects {
            listing.read_a_page(&mut pages).await?;
        } else {
            let collection = self.api.resource(self.group, self.resource);
            pages = Pager::new(&self.api, collection, ListParams::default().limit(1)).only_metadata();
            let _place = LISTS.acquire().await;
            pages.next().await?;
        }
        let mut watch = ListWatch::after(list.clone(), &pages.version);
        if self.lists_objects && !pages.is_done() {
            tokio::select! {
                biased;
                Err(error) = listing.watch_meanwhile(&mut watch) => return Err(error),
                outcome = listing.read_the_rest(&mut pages) => outcome?,
            }
        }
        tell(CollectionEvent::ListEnded);
        tell(CollectionEvent::Reached(&watch.version));
        if watch.is_open() {
            tell(CollectionEvent::Alive);
        }
        Ok(watch)
    }
}

/// Returns once only a list can help.
async fn keep_watching(
    watch: &mut ListWatch,
    renewals: &mut Receiver<()>,
    tell: EventHandler<'_>,
) -> Result<(), ApiError> {
    loop {
        tokio::select! {
            biased;
            Ok(()) = renewals.changed() => {
                // It would be open long before it had worked off its backlog.
                if !watch.is_open() {
                    return Ok(());
                }
                watch.go_on();
                watch.advance(|_| Ok(()), || ()).await?;
                tell(CollectionEvent::Alive);
            }
            outcome = advance(watch, tell) => outcome?,
        }
    }
}

/// Tells the next event of the watch, or sits out an error that passes.
async fn advance(watch: &mut ListWatch, tell: EventHandler<'_>) -> Result<(), ApiError> {
    let pass_on = |json: &[u8]| {
        tell(CollectionEvent::Changed(json));
        Ok(())
    };
    match watch.advance(pass_on, || tell(CollectionEvent::Alive)).await {
        Ok(WatchStep::Deleted(identity, last)) => tell(CollectionEvent::Deleted(identity, last)),
        Ok(WatchStep::Alive) => tell(CollectionEvent::Alive),
        Ok(_) => {}
        Err(error) if error.is_passing() => {
            watch.go_on();
            back_off(&error, &mut watch.backoff, tell).await;
        }
        Err(error) => return Err(error),
    }
    tell(CollectionEvent::Reached(&watch.version));
    // A backlog of one resource must not keep the others waiting.
    tokio::task::yield_now().await;
    Ok(())
}

/// Merges the pages of a list with the watch that runs beside them.
struct Listing<'a> {
    tell: EventHandler<'a>,
    progress: Mutex<Progress>,
}

#[derive(Default)]
struct Progress {
    /// The key of the last object that was listed. A list is in the order of the keys, as its continue token is one.
    passed: String,
    /// The keys beyond that which the watch has told of. A page may be older than that news.
    overtaken: BTreeSet<String>,
    is_watching: bool,
}

fn key_of(ObjectIdentity { namespace, name, .. }: &ObjectIdentity) -> String {
    if namespace.is_empty() { name.clone() } else { format!("{namespace}/{name}") }
}

impl Listing<'_> {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn read_a_page(&self, pages: &mut Pager) -> Result<(), ApiError> {
        let _place = LISTS.acquire().await;
        pages.next().await?.map_or(Ok(()), |page| self.take(&page))
    }

    fn take(&self, page: &ListPage) -> Result<(), ApiError> {
        let mut progress = self.progress();
        for json in page.objects() {
            if progress.overtaken.is_empty() || !progress.overtaken.remove(&key_of(&ObjectIdentity::of(json)?)) {
                (self.tell)(CollectionEvent::Listed(json));
            }
        }
        if let Some(last) = page.objects().last() {
            progress.passed = key_of(&ObjectIdentity::of(last)?);
        }
        if progress.is_watching {
            (self.tell)(CollectionEvent::Passed(&progress.passed));
        }
        Ok(())
    }

    async fn read_the_rest(&self, pages: &mut Pager) -> Result<(), ApiError> {
        let mut backoff = Backoff::default();
        while !pages.is_done() {
            match self.read_a_page(pages).await {
                Ok(()) => backoff = Backoff::default(),
                Err(error) if error.is_passing() || pages.skip_ahead(&error) => {
                    back_off(&error, &mut backoff, self.tell).await;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn watch_meanwhile(&self, watch: &mut ListWatch) -> Result<Infallible, ApiError> {
        let is_ahead = |identity: &ObjectIdentity| {
            let (key, mut progress) = (key_of(identity), self.progress());
            let is_ahead = key > progress.passed;
            progress.overtaken.extend(is_ahead.then_some(key));
            is_ahead
        };
        let tell = |event: CollectionEvent<'_>| match event {
            CollectionEvent::Changed(json) if ObjectIdentity::of(json).is_ok_and(|it| is_ahead(&it)) => {
                (self.tell)(CollectionEvent::Listed(json));
            }
            CollectionEvent::Alive => self.progress().is_watching = true,
            CollectionEvent::Failed(_) => {
                self.progress().is_watching = false;
                (self.tell)(event);
            }
            CollectionEvent::Deleted(ref identity, _) => {
                is_ahead(identity);
                (self.tell)(event);
            }
            _ => (self.tell)(event),
        };
        loop {
            advance(watch, &tell).await?;
        }
    }
}

#[cfg(test)]
mod tests;
