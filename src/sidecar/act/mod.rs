//! Carries out commands: a rollout, a signal, an HTTP call, a touch of the pod.

mod http;
mod signal;

use crate::{
    decide::outcome::{Command, Failure},
    k8s::{client::Api, patch},
    policy::action::Reload,
};

/// `api` is `None` when the sidecar runs from flags, where no decision needs it.
pub async fn perform(command: Command, api: Option<Api>, pod: String) -> Result<(), Failure> {
    match (command, api) {
        (Command::Reload(Reload::Signal { signal, process }), _) => signal::send(signal, &process, None).map(drop),
        (Command::Reload(Reload::Http(reload)), _) => http::send(&reload).await,
        (Command::Roll(rollout), Some(api)) => patch::workload(&api, &rollout).await,
        (Command::Sync(value), Some(api)) => patch::own_pod(&api, &pod, &value).await,
        (Command::Roll(_) | Command::Sync(_), None) => Err(Failure::Refused("the sidecar runs without the API".into())),
    }
}
