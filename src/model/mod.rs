//! The values that every other part of reroll passes around. No I/O.

pub mod backoff;
pub mod checksum;
pub mod clock;
pub mod digest;
pub mod finding;
pub mod key_names;
pub mod key_reference;
pub mod last_change;
pub mod notice;
pub mod objects;
pub mod premise;
pub mod snapshot;
pub mod source;
pub mod wording;
pub mod writers;
