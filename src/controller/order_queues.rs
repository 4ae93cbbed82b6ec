//! Carries out the leader's orders, and its writes of copies.
//!
//! Each namespace has a few under way at most. So one whose admission webhook hangs delays no other, and one with a
//! thousand orders has only those few ahead of another's.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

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
/// An order that has waited for longer is decided again, since its window may have closed, or its pods may be gone.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Up to this it goes out in any case, so a source that is written all the time cannot keep it back for ever.
const NO_WAIT: Duration = Duration::from_millis(100);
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
        let (pace, premises, decided) = (Arc::clone(&self.pace), fleet.premises(&key), Instant::now());
        async move {
            let (_place, job) = (lane.acquire().await, order.command.job());
            let confirm = || {
                let waited = decided.elapsed();
                let holds = waited < LONGEST_WAIT && shared.peek(|state| state.fleet.premises(&key) == premises);
                if holds || waited < NO_WAIT { Ok(()) } else { Err(Failure::Outdated) }
            };
            let carrying_out = async {
                confirm()?;
                pace.turn().await;
                confirm()?;
                let saving = async {
                    for shard in store_first {
                        store.save(shard, &shared).await;
                    }
                };
                let _ = timeout(LONGEST_SAVE, Box::pin(saving)).await;
                // Boxed, so that an order which waits for its place takes little memory.
                Box::pin(orders::perform(&api, order)).await
            };
            let outcome = carrying_out.await;
            tracing::debug!(workload = ?key, ?job, ?outcome, "acted");
            shared.with(|state| state.fleet.finish(&key, &job, outcome, Time::now()));
        }
    }
}
