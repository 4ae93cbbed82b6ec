//! Follows one object by name: list, watch, and after any failure list again.
//!
//! A list says whether the object exists, so a deletion cannot slip through a re-list.
//! [`Observer`] is what every watch needs: a way to report, and a way to back off.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use kube::core::params::{ListParams, WatchParams};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::{Semaphore, mpsc};

use super::{
    client::Api,
    connection::LONGEST_SILENCE,
    error::{ApiError, decode},
    response::{self, List, Priority, ResponseBody, WatchEvent},
};
use crate::{
    decide::input::{Access, Observation, Trouble, WatchSubject},
    model::{backoff::Backoff, clock::Time},
};

/// Only a watch that has lasted this long resets the backoff. A list that succeeds does not.
pub(super) const HEALTHY: Duration = Duration::from_secs(10);

/// Spreads the TLS handshakes and lists of a pod with many sources, at its start and after an outage.
static LISTS: Semaphore = Semaphore::const_new(4);

/// The field selector for one object.
pub(super) fn by_name(name: &str) -> String {
    format!("metadata.name={}", name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\="))
}

/// A new state of the object.
pub struct Update<T> {
    /// `None` if it does not exist.
    pub object: Option<T>,
    pub version: String,
    /// Set after a list: changes since then may have gone unseen.
    pub blind_since: Option<Time>,
}

pub struct ObjectWatch<'a> {
    observer: &'a Observer,
    subject: WatchSubject,
    access: Access,
    selector: String,
    priority: Priority,
    state: ObjectWatchState,
    backoff: Backoff,
    last_contact: Time,
}

enum ObjectWatchState {
    Unlisted,
    Listed { version: String },
    Watching { events: Box<ResponseBody>, version: String },
}

impl<'a> ObjectWatch<'a> {
    pub fn new(
        observer: &'a Observer,
        subject: WatchSubject,
        group: &'static str,
        resource: &'static str,
        name: &str,
    ) -> Self {
        // Pods have generated names, which no Role can list.
        let granted_name = (subject != WatchSubject::Pod).then(|| name.to_owned());
        Self {
            observer,
            subject,
            access: Access { group, resource, name: granted_name, verbs: "get, list, watch" },
            selector: by_name(name),
            priority: Priority::Urgent,
            state: ObjectWatchState::Unlisted,
            backoff: Backoff::default(),
            last_contact: Time::EPOCH,
        }
    }

    /// A new watch is urgent.
    pub fn with_priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Waits for the next state. Failures are reported and retried meanwhile.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Update<T> {
        self.next_with(|json| decode(json)).await
    }

    /// Like [`Self::next`], with a function that makes the caller's value straight from the object's JSON.
    pub async fn next_with<T>(&mut self, mut decode_object: impl FnMut(&[u8]) -> Result<T, ApiError>) -> Update<T> {
        loop {
            let error = match self.advance(&mut decode_object).await {
                Ok(update) => {
                    self.last_contact = Time::now();
                    (self.observer.reporter.on_contact)(&self.subject);
                    match update {
                        Some(update) => return update,
                        None => continue,
                    }
                }
                Err(error) => error,
            };
            self.fail(&error, None).await;
        }
    }

    /// Has the next update come from a list, even if the object has not changed.
    pub fn list_again(&mut self) {
        self.state = ObjectWatchState::Unlisted;
    }

    /// Backs off, and has the next update come from a list. `access` is the rule to name, if not the watch's own.
    pub async fn fail(&mut self, error: &ApiError, access: Option<&Access>) {
        if let ObjectWatchState::Watching { events, .. } = &self.state {
            if events.age() >= HEALTHY {
                self.backoff = Backoff::default();
            }
            // A connection that ends with an error was delivering until then. One that went silent was not.
            // If pings go unanswered, the connection ends with an error that looks like any other.
            if !matches!(error, ApiError::Deadline) {
                let silence = if events.has_pings { LONGEST_SILENCE } else { Duration::ZERO };
                self.last_contact = self.last_contact.max(Time::now() - silence);
            }
        }
        self.list_again();
        self.observer.back_off(&self.subject, access.unwrap_or(&self.access), error, &mut self.backoff).await;
    }

    async fn advance<T>(
        &mut self,
        decode_object: impl FnOnce(&[u8]) -> Result<T, ApiError>,
    ) -> Result<Option<Update<T>>, ApiError> {
        let api = match &self.subject {
            WatchSubject::Source(source) => self.observer.api.beside(source),
            _ => self.observer.api.clone(),
        };
        let requests = api.resource(self.access.group, self.access.resource);
        match &mut self.state {
            ObjectWatchState::Unlisted => {
                let _place = match self.priority {
                    Priority::Normal => LISTS.acquire().await.ok(),
                    Priority::Urgent => None,
                };
                let request = requests.list(&ListParams::default().fields(&self.selector));
                let reply = api.open(request, self.priority).await?.read_to_end().await?;
                let list: List<&RawValue> = decode(&reply.bytes)?;
                let object = list.items.first().map(|json| decode_object(json.get().as_bytes())).transpose()?;
                let version = list.metadata.resource_version;
                self.state = ObjectWatchState::Listed { version: version.clone() };
                Ok(Some(Update { object, version, blind_since: Some(self.last_contact) }))
            }
            ObjectWatchState::Listed { version } => {
                let request = |params: WatchParams| requests.watch(&params.fields(&self.selector), version);
                let events = Box::new(api.watch(request, self.priority).await?);
                self.state = ObjectWatchState::Watching { events, version: std::mem::take(version) };
                Ok(None)
            }
            ObjectWatchState::Watching { events, version } => {
                let still_alive = || (self.observer.reporter.on_contact)(&self.subject);
                let Some((event, latest)) = response::next_event(events, decode_object, still_alive).await? else {
                    self.backoff = Backoff::default();
                    self.state = ObjectWatchState::Listed { version: std::mem::take(version) };
                    return Ok(None);
                };
                version.clone_from(&latest);
                let object = match event {
                    WatchEvent::Changed(object) => Some(object),
                    WatchEvent::Deleted(_) => None,
                    WatchEvent::Bookmark => return Ok(None),
                };
                Ok(Some(Update { object, version: latest, blind_since: None }))
            }
        }
    }
}

/// The way from an observer to the loop that decides.
#[derive(Clone)]
pub struct Reporter {
    pub observations: mpsc::Sender<Observation>,
    /// Called whenever a watch hears from the API server, also when nothing has changed.
    pub on_contact: Arc<dyn Fn(&WatchSubject) + Send + Sync>,
}

impl Reporter {
    pub async fn report(&self, observation: Observation) {
        // The receiver goes only when the loop does, and that ends every observer too.
        let _ = self.observations.send(observation).await;
    }
}

/// What every watch of the API needs.
#[derive(Clone)]
pub struct Observer {
    pub api: Api,
    pub reporter: Reporter,
}

impl Observer {
    /// Reports a failure, and waits until the next try is due.
    pub(super) async fn back_off(
        &self,
        subject: &WatchSubject,
        access: &Access,
        error: &ApiError,
        backoff: &mut Backoff,
    ) {
        let wait = backoff.next_wait().max(error.retry_after().unwrap_or_default());
        // Whatever answers for a Secret could put its values in the message.
        let said = match error {
            ApiError::Status(status) if access.resource != "secrets" => Some(status.message.as_str()),
            _ => None,
        };
        // The pod's watch is the first. If it gets no answer, nothing does.
        let is_cut_off = *subject == WatchSubject::Pod && matches!(error, ApiError::Deadline | ApiError::Connection(_));
        let hint =
            if is_cut_off { ". If this lasts, check that NetworkPolicies and any service mesh allow it" } else { "" };
        tracing::warn!(%subject, said, retry_in = ?wait, "cannot watch: {error}{hint}");
        let trouble =
            if error.is(StatusCode::FORBIDDEN) { Trouble::Denied(access.clone()) } else { Trouble::Unreachable };
        self.reporter.report(Observation::Trouble(subject.clone(), trouble)).await;
        tokio::time::sleep(wait).await;
    }
}
