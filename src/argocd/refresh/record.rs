//! Keeps the ledger of refreshes in a Lease, so that it outlives the pod and only one shard works on it at a time.

use std::time::Duration;

use tokio::time::Instant;

use crate::{
    decide::{dependents::ledger::Ledger, outcome::Failure},
    k8s::{
        client::Api,
        lease::{Lease, LeaseState},
    },
    model::objects::Owner,
    policy::dependents::LEDGER_LEASE,
};

const LEDGER_ANNOTATION: &str = "reroll/refresh-ledger";

/// A holder that has not written for this long is taken to be gone. Each pod measures that by its own clock.
const HOLDER_SILENCE: Duration = Duration::from_secs(10);

pub struct LedgerLease {
    lease: Lease,
    pod: String,
    /// As last read or written. `None` if it does not exist.
    state: Option<LeaseState>,
    unchanged_since: Instant,
    /// Set if the Lease cannot be used. The pod's own copy of the ledger is then the only one.
    pub refusal: Option<Failure>,
}

impl LedgerLease {
    pub fn new(api: Api, owner: Owner, pod: String) -> Self {
        let lease = Lease { api, name: LEDGER_LEASE.to_owned(), annotation: LEDGER_ANNOTATION, owner };
        Self { lease, pod, state: None, unchanged_since: Instant::now(), refusal: None }
    }

    /// `None` if no ledger is stored, or it is damaged.
    pub async fn read(&mut self) -> Result<Option<Ledger>, Failure> {
        if self.refusal.is_none() {
            let read = self.lease.read().await;
            self.note(read)?;
        }
        Ok(self.state.as_ref().and_then(|state| serde_json::from_str(state.note.as_ref()?).ok()))
    }

    /// Stores the ledger. This pod holds the Lease for as long as the ledger has a pass to work on.
    pub async fn write(&mut self, ledger: &Ledger) -> Result<(), Failure> {
        if self.refusal.is_some() {
            return Ok(());
        }
        let holder = ledger.next_pass().map(|_| self.pod.as_str());
        let note = serde_json::to_string(ledger).unwrap_or_default();
        let written = self.lease.write(self.state.as_ref().map(|state| state.version.as_str()), holder, &note).await;
        self.note(written.map(Some))
    }

    /// Whether another pod is at work, as of the last reading.
    pub fn is_held_by_another(&self) -> bool {
        let holder = self.state.as_ref().and_then(|state| state.holder.as_ref());
        holder.is_some_and(|holder| *holder != self.pod) && self.unchanged_since.elapsed() < HOLDER_SILENCE
    }

    fn note(&mut self, answer: Result<Option<LeaseState>, Failure>) -> Result<(), Failure> {
        match answer {
            Ok(state) if state == self.state => {}
            Ok(state) => (self.state, self.unchanged_since) = (state, Instant::now()),
            Err(refusal @ (Failure::Denied(_) | Failure::Refused(_))) => {
                (self.state, self.refusal) = (None, Some(refusal));
            }
            Err(passing) => return Err(passing),
        }
        Ok(())
    }
}
