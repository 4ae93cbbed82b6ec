//! Carries out orders. Each namespace has a few under way at most, so one whose admission webhook hangs delays no other.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::timeout};

use super::{state::Shared, store::Store};
use crate::{
    decide::{
        fleet::{kept::Shard, terms::CaseId},
        outcome::Order,
    },
    k8s::client::Api,
    model::clock::Time,
    runtime::orders,
};

const AT_ONCE: usize = 4;
/// A store that does not answer must not hold a change back.
const LONGEST_SAVE: Duration = Duration::from_secs(5);

pub struct Actions {
    api: Api,
    store: Arc<Store>,
    shared: Shared,
    lanes: BTreeMap<Arc<str>, Arc<Semaphore>>,
}

impl Actions {
    pub fn new(api: Api, store: Arc<Store>, shared: Shared) -> Self {
        Self { api, store, shared, lanes: BTreeMap::new() }
    }

    pub fn task(&mut self, case: &CaseId, order: Order, store_first: &[Shard]) -> impl Future<Output = ()> + use<> {
        self.lanes.retain(|_, lane| Arc::strong_count(lane) > 1);
        let lane = Arc::clone(
            self.lanes.entry(Arc::clone(&case.namespace)).or_insert_with(|| Arc::new(Semaphore::new(AT_ONCE))),
        );
        let (api, store, shared) = (self.api.within(&case.namespace), Arc::clone(&self.store), self.shared.clone());
        let (case, store_first) = (case.clone(), store_first.to_vec());
        async move {
            let _place = lane.acquire().await;
            let saving = async {
                for shard in store_first {
                    store.save(shard, &shared).await;
                }
            };
            let _ = timeout(LONGEST_SAVE, Box::pin(saving)).await;
            let job = order.command.job();
            // Boxed, so that an order which waits for its place takes little memory.
            let outcome = Box::pin(orders::perform(&api, order)).await;
            tracing::debug!(?case, ?job, ?outcome, "acted");
            shared.with(|state| state.fleet.finish(&case, &job, outcome, Time::now()));
        }
    }
}
