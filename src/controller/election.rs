//! Elects one leader on a Lease. Each replica measures the leader's silence by its own clock.

use std::time::Duration;

use http::StatusCode;
use kube::core::params::GetParams;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::{ControllerOptions, endpoints::ReplicaStatus};
use crate::{
    decide::{fleet::records::Checkpoint, output::Failure},
    k8s::{
        client::Api,
        lease::{Lease, LeaseState},
    },
    model::{
        clock::Time,
        digest::Digest,
        meta::{MetadataOnly, Owner},
    },
};

/// Holds the leader's [`Checkpoint`].
const ANNOTATION: &str = "reroll/attended";
const RENEWAL: Duration = Duration::from_secs(5);
/// A leader that cannot renew for this long stops.
const TERM: Duration = Duration::from_secs(10);
/// After this much silence another replica takes over.
const SILENCE: Duration = Duration::from_secs(15);
pub const POLL: Duration = Duration::from_secs(2);
/// A standby has seen what happened since the leader stopped, and a replica that has just begun has not. So that one
/// leaves a free Lease alone until any standby has had a look.
const HEAD_START: Duration = Duration::from_secs(3);
const LONGEST_RESIGNATION: Duration = Duration::from_secs(2);

#[derive(PartialEq)]
enum HolderPod {
    Running,
    Gone,
    /// It is terminating, or cannot be read.
    Unknown,
}

pub struct Election {
    lease: Lease,
    pod: String,
    replica: ReplicaStatus,
    /// The version that this replica wrote, and when it sent that write.
    held: Option<(String, Instant)>,
    /// The previous leader's, until this one has loaded the records.
    checkpoint: Checkpoint,
    scope: Digest,
    started: Time,
}

impl Election {
    pub fn new(api: Api, options: &ControllerOptions, owner: Owner, replica: ReplicaStatus) -> Self {
        let ControllerOptions { name, pod, scope, .. } = options;
        let lease = Lease { api, name: format!("{name}-leader"), annotation: ANNOTATION, owner };
        Self {
            lease,
            pod: pod.clone(),
            replica,
            held: None,
            checkpoint: Checkpoint::default(),
            started: Time::now(),
            scope: scope.digest(),
        }
    }

    /// Returns once this replica leads, with the previous leader's checkpoint.
    pub async fn win(&mut self) -> Checkpoint {
        let mut last: Option<(Option<LeaseState>, Instant)> = None;
        let mut not_before = Instant::now() + HEAD_START;
        loop {
            match self.try_to_win(&mut last, &mut not_before).await {
                Ok(true) => return self.checkpoint.clone(),
                Ok(false) | Err(Failure::Outdated) => {}
                Err(failure) => tracing::warn!("cannot use lease/{}: {failure}", self.lease.name),
            }
            let wait = not_before.saturating_duration_since(Instant::now());
            sleep(if wait.is_zero() { POLL } else { wait.min(POLL) }).await;
        }
    }

    /// `last` is the state of the Lease, and since when it has been so.
    async fn try_to_win(
        &mut self,
        last: &mut Option<(Option<LeaseState>, Instant)>,
        not_before: &mut Instant,
    ) -> Result<bool, Failure> {
        let state = self.lease.read().await?;
        self.replica.note_contact();
        let is_renewed = last.take_if(|(before, _)| *before != state).is_some();
        let (state, since) = last.get_or_insert((state, Instant::now()));
        let holder = state.as_ref().and_then(|state| state.holder.as_ref());
        // This replica held it before a restart, or in a term that is over.
        if let Some(LeaseState { version, note, .. }) = state.as_ref().filter(|_| holder == Some(&self.pod)) {
            self.lease.write(Some(version), None, note.as_deref().unwrap_or_default()).await?;
            *not_before = Instant::now() + HEAD_START;
            return Ok(false);
        }
        let is_too_early = state.is_some() && Instant::now() < *not_before;
        if let Some(holder) = holder.filter(|_| since.elapsed() < SILENCE) {
            let pod = self.pod_of(holder).await;
            if is_renewed || pod == HolderPod::Running {
                self.replica.note_a_leader();
            }
            if pod != HolderPod::Gone || is_too_early {
                return Ok(false);
            }
            tracing::info!("taking over from pod/{holder}, which is gone");
        } else if is_too_early {
            return Ok(false);
        }
        let note = state.as_ref().and_then(|state| state.note.as_ref());
        self.checkpoint = note.map(|note| Checkpoint::inherit(note, self.scope, self.started)).unwrap_or_default();
        self.write(state.as_ref().map(|state| state.version.as_str())).await?;
        Ok(true)
    }

    /// `helm uninstall` takes a leader's rights before it can resign.
    async fn pod_of(&self, holder: &str) -> HolderPod {
        let api = &self.lease.api;
        let get = |pod| api.call::<MetadataOnly, _>(api.resource("", "pods").get_metadata(pod, &GetParams::default()));
        // Outside a pod, and on the host's network, a replica is not named after a pod.
        if !holder.starts_with(self.lease.name.trim_end_matches("leader")) {
            return HolderPod::Unknown;
        }
        match get(holder).await {
            Ok(pod) if pod.metadata.deletion_timestamp.is_none() => HolderPod::Running,
            Err(error) if error.is(StatusCode::NOT_FOUND) && get(&self.pod).await.is_ok() => HolderPod::Gone,
            _ => HolderPod::Unknown,
        }
    }

    fn note(&mut self) -> String {
        if let Some(checkpoint) = self.replica.checkpoint() {
            self.checkpoint = checkpoint;
        }
        self.checkpoint.scope = Some(self.scope);
        serde_json::json!(self.checkpoint).to_string()
    }

    async fn write(&mut self, replaces: Option<&str>) -> Result<(), Failure> {
        let note = self.note();
        let sent = Instant::now();
        let written = self.lease.write(replaces, Some(&self.pod), &note).await?;
        self.held = Some((written.version, sent));
        self.replica.note_contact();
        Ok(())
    }

    /// Returns once this replica no longer leads.
    pub async fn hold(&mut self) {
        while let Some((version, renewed)) = self.held.clone() {
            sleep_until(renewed + RENEWAL).await;
            if !timeout_at(renewed + TERM, self.renew(version)).await.unwrap_or(false) {
                self.held = None;
            }
        }
    }

    /// Returns false if the Lease is gone, or has another holder.
    async fn renew(&mut self, mut version: String) -> bool {
        loop {
            match self.write(Some(&version)).await {
                Ok(()) => return true,
                // The reply to the last renewal may have been lost.
                Err(Failure::Outdated) => match self.lease.read().await {
                    Ok(Some(state)) if state.holder.as_ref() == Some(&self.pod) => version = state.version,
                    Ok(_) => return false,
                    Err(_) => {}
                },
                Err(failure) => tracing::warn!("cannot renew lease/{}: {failure}", self.lease.name),
            }
            sleep(POLL / 4).await;
        }
    }

    /// Lets another replica take over at once.
    pub async fn resign(mut self, checkpoint: Option<Checkpoint>) {
        self.checkpoint = checkpoint.unwrap_or(self.checkpoint);
        let note = self.note();
        if let Some((version, _)) = &self.held {
            let _ = timeout(LONGEST_RESIGNATION, self.lease.write(Some(version), None, &note)).await;
        }
    }
}
