//! Watches of the API and of files. Each runs as a task, for ever, and reports [`Observation`]s.

pub mod files;
pub mod names;
pub mod owner;
mod read_files;
pub mod source;
mod stream;
mod watch;

use http::StatusCode;
use tokio::sync::mpsc;

use crate::{
    api::{self, Api},
    backoff::Backoff,
    decide::input::{Access, Observation, Subject, Trouble},
    sidecar::metrics::Metrics,
};

#[derive(Clone)]
pub struct Reporter {
    pub observations: mpsc::Sender<Observation>,
    pub metrics: Metrics,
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
    async fn back_off(&self, subject: &Subject, access: &Access, error: &api::Error, backoff: &mut Backoff) {
        let wait = backoff.next_wait().max(error.retry_after().unwrap_or_default());
        // Whatever answers for a Secret could put its values in the message.
        let said = match error {
            api::Error::Status(status) if access.resource != "secrets" => Some(status.message.as_str()),
            _ => None,
        };
        tracing::warn!(%subject, said, retry_in = ?wait, "cannot watch: {error}");
        let trouble =
            if error.is(StatusCode::FORBIDDEN) { Trouble::Denied(access.clone()) } else { Trouble::Unreachable };
        self.reporter.report(Observation::Trouble(subject.clone(), trouble)).await;
        tokio::time::sleep(wait).await;
    }
}
