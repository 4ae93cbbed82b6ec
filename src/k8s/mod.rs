//! Everything that talks to the API server: the client, watches, patches and Leases.

pub mod budget;
pub mod client;
pub mod collection;
pub mod collection_watch;
pub mod connection;
pub mod error;
pub mod lease;
pub mod patch;
pub mod pods;
pub mod response;
pub mod source;
pub mod source_object;
pub mod watch;
