//! Follows one object by name: list, watch, and after any failure list again.
//!
//! A list says whether the object exists, so a deletion cannot slip through a re-list.
//! [`Observer`] is what every watch needs: a way to report, and a way to back off.

use std::{sync::Arc, time::Duration};

use http::StatusCode;
use kube::core::params::ListParams;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, mpsc};

use super::{
    client::Api,
    collection::{ListWatch, Pager},
    connection::LONGEST_SILENCE,
    error::{ApiError, decode},
    response::{Priority, WatchStep},
};
use crate::{
    decide::input::{Access, Observation, Trouble, WatchSubject},
    model::{backoff::Backoff, clock::Time},
};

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
    priority: Priority,
    watch: ListWatch,
    last_contact: Time,
}

impl<'a> ObjectWatch<'a> {
    pub fn new(
        observer: &'a Observer,
        subject: WatchSubject,
        group: &'static str,
        resource: &'static str,
        name: &str,
        priority: Priority,
    ) -> Self {
        let api = match &subject {
            WatchSubject::Source(source) => observer.api.beside(source),
            _ => observer.api.clone(),
        };
        let list = Pager::new(&api, api.resource(group, resource), ListParams::default().fields(&by_name(name)));
        // Pods have generated names, which no Role can list.
        let granted_name = (subject != WatchSubject::Pod).then(|| name.to_owned());
        Self {
            observer,
            subject,
            access: Access { group, resource, name: granted_name, verbs: "get, list, watch" },
            priority,
            watch: ListWatch::new(list.with_priority(priority)),
            last_contact: Time::EPOCH,
        }
    }

    /// Waits for the next state. Failures are reported and retried meanwhile.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Update<T> {
        self.next_with(|json| decode(json)).await
    }

    /// Like [`Self::next`], with a function that makes the caller's value straight from the object's JSON.
    pub async fn next_with<T>(&mut self, mut decode_object: impl FnMut(&[u8]) -> Result<T, ApiError>) -> Update<T> {
        loop {
            let on_contact = || (self.observer.reporter.on_contact)(&self.subject);
            let must_queue = self.watch.is_listing() && self.priority == Priority::Normal;
            let place = if must_queue { LISTS.acquire().await.ok() } else { None };
            let mut object = None;
            let step = self.watch.advance(|json| decode_object(json).map(|it| object = Some(it)), on_contact).await;
            drop(place);
            let step = match step {
                Ok(step) => step,
                Err(error) => {
                    self.fail(&error).await;
                    continue;
                }
            };
            let last_contact = std::mem::replace(&mut self.last_contact, Time::now());
            on_contact();
            let blind_since = match step {
                WatchStep::ListEnded => Some(last_contact),
                WatchStep::Changed | WatchStep::Deleted(..) => None,
                WatchStep::Page | WatchStep::Alive | WatchStep::Closed => continue,
            };
            return Update { object, version: self.watch.version.clone(), blind_since };
        }
    }

    /// Has the next update come from a list, even if the object has not changed.
    pub fn list_again(&mut self) {
        self.watch.list_again();
    }

    /// Backs off, and has the next update come from a list.
    pub async fn fail(&mut self, error: &ApiError) {
        // A connection that ends with an error was delivering until then. One that went silent was not.
        // If pings go unanswered, the connection ends with an error that looks like any other.
        if let Some(has_pings) = self.watch.has_pings().filter(|_| !matches!(error, ApiError::Deadline)) {
            let silence = if has_pings { LONGEST_SILENCE } else { Duration::ZERO };
            self.last_contact = self.last_contact.max(Time::now() - silence);
        }
        self.watch.list_again();
        self.observer.back_off(&self.subject, &self.access, error, &mut self.watch.backoff).await;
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
