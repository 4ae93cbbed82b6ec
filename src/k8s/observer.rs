//! What every watch needs: a way to report, and a way to back off.

use std::sync::Arc;

use http::StatusCode;
use tokio::sync::mpsc;

use super::{client::Api, error::Error};
use crate::{
    decide::input::{Access, Observation, Trouble, WatchSubject},
    model::backoff::Backoff,
};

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
    pub(super) async fn back_off(&self, subject: &WatchSubject, access: &Access, error: &Error, backoff: &mut Backoff) {
        let wait = backoff.next_wait().max(error.retry_after().unwrap_or_default());
        // Whatever answers for a Secret could put its values in the message.
        let said = match error {
            Error::Status(status) if access.resource != "secrets" => Some(status.message.as_str()),
            _ => None,
        };
        // The pod's watch is the first. If it gets no answer, nothing does.
        let is_cut_off = *subject == WatchSubject::Pod && matches!(error, Error::Deadline | Error::Connection(_));
        let hint =
            if is_cut_off { ". If this lasts, check that NetworkPolicies and any service mesh allow it" } else { "" };
        tracing::warn!(%subject, said, retry_in = ?wait, "cannot watch: {error}{hint}");
        let trouble =
            if error.is(StatusCode::FORBIDDEN) { Trouble::Denied(access.clone()) } else { Trouble::Unreachable };
        self.reporter.report(Observation::Trouble(subject.clone(), trouble)).await;
        tokio::time::sleep(wait).await;
    }
}
