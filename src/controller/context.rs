//! What lasts from one term as the leader to the next.

use super::{metrics::Metrics, options::ControllerOptions, site::Desk, webhook::Webhook};
use crate::k8s::client::Api;

pub struct Context {
    pub options: ControllerOptions,
    /// Each has connections of its own, so that hanging writes to workloads delay neither watches nor the Lease.
    pub watching: Api,
    pub acting: Api,
    pub metrics: Metrics,
    pub webhook: Webhook,
    pub desk: Desk,
}
