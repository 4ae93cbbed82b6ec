//! Carries out the leader's orders, and its writes of copies.
//!
//! Each namespace has a few under way at most. So one whose admission webhook hangs delays no other, and one with a
//! thousand orders has only those few ahead of another's.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{sync::Semaphore, time::timeout};

use super::{copies::Copies, pace::Pace, state::SharedState, store::RecordStore};
use crate::{
    decide::{
        fleet::{CopyWrite, Fleet, WorkloadKey, records::Shard},
        output::{Failure, Order},
    },
    k8s::client::Api,
    model::{clock::Time, meta::Owner, source::Source},
    runtime::orders,
};

const ORDERS_PER_SECOND: u32 = 25;
const ORDERS_IN_A_BURST: u32 = 100;
const ORDERS_AT_ONCE: usize = 4;
/// Each write of a copy has its values in memory.
static COPIES: Semaphore = Semaphore::const_new(8);
/// A store that does not answer must not hold a change back.
const LONGEST_SAVE: Duration = Duration::from_secs(5);

pub struct OrderQueues {
    api: Api,
    store: Arc<RecordStore>,
    shared: SharedState,
    pace: Arc<Pace>,
    lanes: BTreeMap<Arc<str>, Arc<Semaphore>>,
}

impl OrderQueues {
    pub fn new(api: Api, store: Arc<RecordStore>, shared: SharedState) -> Self {
        Self {
            api,
            store,
            shared,
            pace: Arc::new(Pace::new(ORDERS_PER_SECOND, ORDERS_IN_A_BURST)),
            lanes: BTreeMap::new(),
        }
    }

    fn lane(&mut self, namespace: &Arc<str>) -> Arc<Semaphore> {
        self.lanes.retain(|_, lane| Arc::strong_count(lane) > 1);
        Arc::clone(self.lanes.entry(Arc::clone(namespace)).or_insert_with(|| Arc::new(Semaphore::new(ORDERS_AT_ONCE))))
    }

    pub fn copy_task(&mut self, key: &WorkloadKey, write: CopyWrite) -> impl Future<Output = ()> + use<> {
        let (lane, key) = (self.lane(&key.namespace), key.clone());
        let (api, store, shared) = (self.api.within(&key.namespace), Arc::clone(&self.store), self.shared.clone());
        async move {
            let (_place, _room) = (lane.acquire().await, COPIES.acquire().await);
            let copy = write.copy.clone();
            let outcome = Box::pin(Copies { api: &api, key: store.salt() }.write(write)).await;
            tracing::debug!(workload = ?key, %copy, ?outcome, "wrote a copy");
            shared.with(|state| state.fleet.finish_a_copy(&key, &copy, outcome, Time::now()));
        }
    }

    /// The fleet hears of the deletion only if this fails.
    pub fn restoration(
        &self,
        namespace: &str,
        copy: Source,
        last: Box<[u8]>,
        pods: Vec<Owner>,
    ) -> impl Future<Output = ()> + use<> {
        let (api, store, shared) = (self.api.within(namespace), Arc::clone(&self.store), self.shared.clone());
        async move {
            if let Err(error) = Box::pin(Copies { api: &api, key: store.salt() }.restore(&copy, last, pods)).await {
                tracing::warn!("cannot restore {copy}, which was deleted: {error}");
                shared.with(|state| state.fleet.source_cache.read_again(copy));
            }
        }
    }

    pub fn task(
        &mut self,
        key: &WorkloadKey,
        order: Order,
        store_first: &[Shard],
        fleet: &Fleet,
    ) -> impl Future<Output = ()> + use<> {
        let lane = self.lane(&key.namespace);
        let (api, store, shared) = (self.api.within(&key.namespace), Arc::clone(&self.store), self.shared.clone());
        let (key, store_first) = (key.clone(), store_first.to_vec());
        let (pace, defaults) = (Arc::clone(&self.pace), fleet.defaults_in(&key.namespace));
        async move {
            let _place = lane.acquire().await;
            let job = order.command.job();
            let is_overtaken = || shared.peek(|state| state.fleet.defaults_in(&key.namespace) != defaults);
            if !is_overtaken() {
                pace.turn().await;
            }
            let saving = async {
                for shard in store_first {
                    store.save(shard, &shared).await;
                }
            };
            let _ = timeout(LONGEST_SAVE, Box::pin(saving)).await;
            // The preconditions cover the workload's own settings, and not a freeze of its namespace or the cluster.
            let outcome = if is_overtaken() {
                Err(Failure::Outdated)
            } else {
                // Boxed, so that an order which waits for its place takes little memory.
                Box::pin(orders::perform(&api, order)).await
            };
            tracing::debug!(workload = ?key, ?job, ?outcome, "acted");
            shared.with(|state| state.fleet.finish(&key, &job, outcome, Time::now()));
        }
    }
}
