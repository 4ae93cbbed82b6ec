//! Which relevant keys differ from those that each container got.
//!
//! The unit is the consumer: one container that gets one source in one way. `consumer` lists them, `compare` finds the
//! keys that differ for each, `hidden` leaves out those that it never sees, and `doubt` covers
//! the times at which the sidecar was not looking. `unlisted` adds referred and generated keys.

mod compare;
mod consumer;
mod doubt;
mod hidden;
mod unlisted;

pub use self::{
    compare::{Difference, Staleness, compare},
    consumer::{PodView, SourceView},
};
