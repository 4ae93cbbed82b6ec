//! Carries out commands: a rollout, an eviction, a signal, an HTTP call, a touch of the pod, a write to a Lease.

mod http;
mod signal;

use crate::{
    decide::{
        outcome::{Command, Failure, Order, Outcome},
        work::Receiver,
    },
    k8s::{client::Api, confirm::confirm, eviction, patch, turns},
    policy::{action::Reload, containers::Reach},
};

/// `api` is `None` when the sidecar runs from flags, where no decision needs it.
pub async fn perform(order: Order, api: Option<Api>, pod: String) -> Outcome {
    // A sidecar that runs from flags knows of no containers. The program that it signals is all there is.
    let knows_containers = api.is_some();
    let api = || api.as_ref().ok_or_else(|| Failure::Refused("the sidecar runs without the API".into()));
    for expectation in &order.expects {
        confirm(api()?, expectation).await?;
    }
    let containers = match order.command {
        Command::Locate(process) => signal::locate(&process),
        Command::Reload(receiver, Reload::Signal { signal, process }) => {
            let only_in = match &receiver {
                Receiver::Container(container) => Some(container.as_str()),
                Receiver::Default => None,
            };
            signal::send(signal, &process, only_in, &order.spares)?
        }
        Command::Reload(_, Reload::Http(reload)) => http::send(&reload).await.map(|()| None)?,
        Command::Roll(rollout) => patch::workload(api()?, &rollout).await.map(|()| None)?,
        Command::Revert(reversal) => patch::revert(api()?, &reversal).await.map(|()| None)?,
        Command::Evict { pod, uid } => eviction::evict(api()?, &pod, &uid).await.map(|()| None)?,
        Command::WriteLease(write) => turns::write(api()?, write).await.map(|()| None)?,
        Command::Sync(value) => patch::own_pod(api()?, &pod, &value).await.map(|()| None)?,
    };
    Ok(containers.filter(|_| knows_containers).map_or(Reach::Unknown, Reach::Only))
}
