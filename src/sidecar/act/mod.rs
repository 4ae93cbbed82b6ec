//! Carries out commands: a rollout, an eviction, a signal, an HTTP call, a touch of the pod, a write to a Lease.

mod http;
mod signal;

use crate::{
    decide::{
        outcome::{Command, Failure, Order, Outcome},
        work::Receiver,
    },
    k8s::{client::Api, patch},
    policy::{action::Reload, containers::Reach},
    runtime::orders,
};

/// Carries out the commands that only a sidecar has, and hands on the others.
///
/// `api` is `None` when the sidecar runs from flags, where no decision needs it.
pub async fn perform(order: Order, api: Option<Api>, pod: String) -> Outcome {
    // A sidecar that runs from flags knows of no containers. The program that it signals is all there is.
    let knows_containers = api.is_some();
    let api = || api.as_ref().ok_or_else(|| Failure::Refused("the sidecar runs without the API".into()));
    for expectation in &order.expects {
        orders::confirm(api()?, expectation).await?;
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
        Command::Sync(value) => patch::own_pod(api()?, &pod, &value).await.map(|()| None)?,
        command => orders::send(api()?, command).await.map(|()| None)?,
    };
    Ok(containers.filter(|_| knows_containers).map_or(Reach::Unknown, Reach::Only))
}
