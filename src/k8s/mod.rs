//! Everything that talks to the API server: the client, watches, patches and Events.

pub mod client;
pub mod events;
pub mod names;
pub mod observer;
pub mod owner;
pub mod patch;
pub mod source;
mod stream;
mod watch;
