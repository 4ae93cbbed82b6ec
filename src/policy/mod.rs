//! Annotations, pod spec and profile → what is watched, and how to react. No I/O.
//!
//! The sidecar and every command read a workload through [`read`], so they cannot disagree.

pub mod action;
pub mod annotations;
pub mod audience;
pub mod containers;
pub mod defaults;
pub mod duration;
pub mod form;
pub mod gate;
pub mod keys;
pub mod launch;
mod no_effect;
pub mod peers;
pub mod pinning;
pub mod profile;
mod reader;
mod resolved;
pub mod rights;
pub mod settings;
#[cfg(test)]
mod tests;
pub mod turns;
pub mod uses;
pub mod watched;
pub mod window;

pub use self::{
    keys::MAX_SOURCES,
    reader::{Parsed, PolicyInput, is_setting, read},
    resolved::Policy,
};
