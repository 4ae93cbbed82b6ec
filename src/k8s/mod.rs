//! Everything that talks to the API server: the client, watches, patches and Events.

#[allow(dead_code, reason = "the watches of sources take it up next")]
pub mod budget;
pub mod client;
pub mod events;
pub mod names;
pub mod observer;
pub mod owner;
pub mod patch;
pub mod source;
mod stream;
mod watch;
