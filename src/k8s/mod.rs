//! Everything that talks to the API server: the client, watches, patches and Events.

pub mod budget;
pub mod client;
mod connection;
pub mod dependency;
mod error;
pub mod eviction;
pub mod feed;
pub mod incoming;
pub mod lease;
mod managed_fields;
pub mod names;
pub mod observer;
pub mod outside;
pub mod owner;
pub mod pager;
pub mod patch;
mod proxy;
pub mod refusal;
pub mod source;
pub mod source_object;
pub mod stream;
mod string_map;
pub mod turns;
mod watch;
