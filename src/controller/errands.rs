//! What single judges want observed beyond the scope's objects, such as a group's Lease.

use std::{collections::BTreeMap, sync::Arc};

use tokio::{
    sync::{mpsc, watch},
    task::JoinSet,
};

use super::state::Shared;
use crate::{
    decide::{fleet::terms::CaseId, input::Wanted},
    k8s::client::Api,
    model::clock::Time,
    runtime::observers::ObserverTasks,
};

/// By workload and judge. To drop a sender ends its task.
#[derive(Default)]
pub struct Errands(BTreeMap<CaseId, BTreeMap<Arc<str>, watch::Sender<Wanted>>>);

impl Errands {
    /// `wanted` is all that the workload's judges want now.
    pub fn follow(
        &mut self,
        case: &CaseId,
        wanted: Vec<(Arc<str>, Wanted)>,
        api: &Api,
        shared: &Shared,
        tasks: &mut JoinSet<()>,
    ) {
        let mut before = self.0.remove(case).unwrap_or_default();
        for (judge, wanted) in wanted {
            let sender = before.remove(&judge).unwrap_or_else(|| {
                let (sender, receiver) = watch::channel(Wanted::default());
                tasks.spawn(run(
                    case.clone(),
                    Arc::clone(&judge),
                    receiver,
                    api.within(&case.namespace),
                    shared.clone(),
                ));
                sender
            });
            sender.send_replace(wanted);
            self.0.entry(case.clone()).or_default().insert(judge, sender);
        }
    }
}

async fn run(case: CaseId, judge: Arc<str>, mut wanted: watch::Receiver<Wanted>, api: Api, shared: Shared) {
    let (sender, mut observations) = mpsc::channel(4);
    let mut observers = ObserverTasks::new(Some(api), sender, None, &judge);
    loop {
        tokio::select! {
            changed = wanted.changed() => match changed {
                Ok(()) => observers.follow(wanted.borrow_and_update().clone()),
                Err(_) => return,
            },
            Some(observation) = observations.recv() => {
                shared.with(|state| state.fleet.tell(&case, &judge, observation, Time::now()));
            }
            panic = observers.panicked() => std::panic::resume_unwind(panic.into_panic()),
        }
    }
}
