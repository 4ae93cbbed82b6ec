//! All paths and volumes of the pod, and the limits that they share.

use std::sync::Arc;

use tokio::sync::Notify;

use super::{
    inbox::DueWork,
    limits::Size,
    place::{Place, Room},
    watches::Watches,
};
use crate::decide::input::{Observation, WantedFiles};

/// Enough for about 2,000 watches, shared evenly between the paths. `notify` keeps several copies of each one's path.
const WATCH_BYTES: usize = 320 << 10;

pub struct Places {
    all: Vec<Place>,
    watches: Watches,
    work_is_due: Arc<Notify>,
}

impl Places {
    /// `work_is_due` is notified when [`Self::do_due_work`] should be called.
    pub fn new(wanted: Vec<WantedFiles>, work_is_due: Arc<Notify>) -> Self {
        let places: Vec<Place> =
            wanted.into_iter().enumerate().map(|(index, files)| Place::new(index, files)).collect();
        let inboxes = places.iter().map(|place| Arc::clone(&place.inbox)).collect();
        Self { all: places, watches: Watches::new(inboxes, Arc::clone(&work_is_due)), work_is_due }
    }

    /// Whether changes arrive as events, on file systems that send them.
    pub fn get_events(&self) -> bool {
        self.watches.are_complete()
    }

    /// Has the next [`Self::do_due_work`] look at every place, event or not.
    pub fn schedule_poll(&mut self) {
        self.watches.retry();
        for place in &self.all {
            place.inbox.add(DueWork::List);
        }
    }

    /// Blocks on the file system. Returns what is new.
    pub fn do_due_work(&mut self) -> Vec<Observation> {
        let mut observations = Vec::new();
        for index in 0..self.all.len() {
            let Some(work) = self.all[index].inbox.take() else { continue };
            let room = self.room_for(index);
            let place = &mut self.all[index];
            observations.extend(place.look(work, room, &mut self.watches));
            if place.needs_another_try() {
                place.inbox.add(DueWork::Read);
                self.work_is_due.notify_one();
            }
        }
        observations
    }

    /// Paths share one limit, and volumes another.
    fn room_for(&self, index: usize) -> Room {
        let is_volume = self.all[index].is_volume();
        let mut taken_by_others = Size::default();
        let mut sharers = 1;
        for (other_index, other) in self.all.iter().enumerate() {
            if other_index != index && other.is_volume() == is_volume {
                taken_by_others = taken_by_others.plus(other.size);
                sharers += 1;
            }
        }
        Room { taken_by_others, watch_bytes: WATCH_BYTES / sharers }
    }
}
