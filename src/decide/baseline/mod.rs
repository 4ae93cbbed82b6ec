//! What each source and volume held over time, and when each container read it.

pub mod history;
pub mod pick_up;
mod reading;
mod record;
pub mod span;
pub mod starts;
pub mod timeline;
pub mod unlisted;

pub use self::record::{Baseline, Inherited};
