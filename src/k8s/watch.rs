//! Follows one object by name: list, watch, and after any failure list again.
//!
//! A list says whether the object exists, so a deletion cannot slip through a re-list.

use std::time::Duration;

use kube::core::params::ListParams;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;

use super::{
    observer::Observer,
    stream::{self, Event, List, Stream},
};
use crate::{
    decide::input::{Access, Subject},
    k8s::client::Error,
    model::{backoff::Backoff, clock::Time},
};

/// Only a watch that has lasted this long resets the backoff. A list that succeeds does not.
const HEALTHY: Duration = Duration::from_secs(10);

/// Bounds the memory that many large sources take while all are listed at the start.
static LISTS: Semaphore = Semaphore::const_new(4);

pub struct Update<T> {
    pub object: Option<T>,
    pub version: String,
    /// Set after a list: changes since then may have gone unseen.
    pub blind_since: Option<Time>,
}

pub struct Watch<'a> {
    observer: &'a Observer,
    subject: Subject,
    access: Access,
    selector: String,
    state: State,
    backoff: Backoff,
    contact: Time,
}

enum State {
    Unlisted,
    Listed(String),
    Watching(Box<Stream>, String),
}

impl<'a> Watch<'a> {
    pub fn new(
        observer: &'a Observer,
        subject: Subject,
        group: &'static str,
        resource: &'static str,
        name: &str,
    ) -> Self {
        let escaped = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        // Pods have generated names, which no Role can list.
        let granted_name = (subject != Subject::Pod).then(|| name.to_owned());
        Self {
            observer,
            subject,
            access: Access { group, resource, name: granted_name, verbs: "get, list, watch" },
            selector: format!("metadata.name={escaped}"),
            state: State::Unlisted,
            backoff: Backoff::default(),
            contact: Time::EPOCH,
        }
    }

    pub async fn next<T: DeserializeOwned>(&mut self) -> Update<T> {
        loop {
            match self.advance().await {
                Ok(update) => {
                    self.contact = Time::now();
                    (self.observer.reporter.on_contact)(&self.subject);
                    if let Some(update) = update {
                        return update;
                    }
                }
                Err(error) => self.fail(&error, None).await,
            }
        }
    }

    /// Backs off, and has the next update come from a list. `access` is the rule to name, if not the watch's own.
    pub async fn fail(&mut self, error: &Error, access: Option<&Access>) {
        if let State::Watching(stream, _) = std::mem::replace(&mut self.state, State::Unlisted) {
            if stream.age() >= HEALTHY {
                self.backoff = Backoff::default();
            }
            if !matches!(error, Error::Deadline) {
                // A connection that breaks aloud was delivering until then.
                self.contact = Time::now();
            }
        }
        self.observer.back_off(&self.subject, access.unwrap_or(&self.access), error, &mut self.backoff).await;
    }

    async fn advance<T: DeserializeOwned>(&mut self) -> Result<Option<Update<T>>, Error> {
        let api = &self.observer.api;
        let requests = api.resource(self.access.group, self.access.resource);
        match &mut self.state {
            State::Unlisted => {
                let _turn = LISTS.acquire().await;
                let list: List<T> = api.call(requests.list(&ListParams::default().fields(&self.selector))).await?;
                let version = list.metadata.resource_version;
                self.state = State::Listed(version.clone());
                Ok(Some(Update { object: list.items.into_iter().next(), version, blind_since: Some(self.contact) }))
            }
            State::Listed(version) => {
                let body = api.open(requests.watch(&stream::params().fields(&self.selector), version)).await?;
                self.state = State::Watching(Box::new(Stream::new(body)), std::mem::take(version));
                Ok(None)
            }
            State::Watching(stream, version) => {
                let Some((event, latest)) = stream.next().await? else {
                    self.backoff = Backoff::default();
                    self.state = State::Listed(std::mem::take(version));
                    return Ok(None);
                };
                version.clone_from(&latest);
                let update = |object| Some(Update { object, version: latest, blind_since: None });
                Ok(match event {
                    Event::Changed(object) => update(Some(object)),
                    Event::Deleted => update(None),
                    Event::Bookmark => None,
                })
            }
        }
    }
}
