//! What lasts from one term as the leader to the next.

use std::sync::OnceLock;

use super::{metrics::Metrics, options::ControllerOptions, site::Desk, webhook::Webhook};
use crate::{k8s::client::Api, model::clock::Time};

pub struct Context {
    pub options: ControllerOptions,
    /// Each has connections of its own, so that hanging writes to workloads delay neither watches nor the Lease.
    pub watching: Api,
    pub acting: Api,
    pub metrics: Metrics,
    pub webhook: Webhook,
    pub desk: Desk,
    /// When the first key that this process knew was made. It outlasts that key.
    pub installed: OnceLock<Time>,
}
