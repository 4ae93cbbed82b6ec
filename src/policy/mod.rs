//! Annotations, pod spec and profile → what is watched, and how to react. No I/O.
//!
//! The sidecar and every command read a workload through [`read`], so they cannot disagree.

pub mod action;
pub mod annotations;
pub mod audience;
pub mod containers;
pub mod dependency;
pub mod dependents;
pub mod duration;
pub mod form;
pub mod gate;
pub mod generated;
mod input;
pub mod keys;
pub mod launch;
pub mod overrides;
pub mod paths;
pub mod peers;
pub mod profile;
mod reader;
pub mod references;
mod resolved;
pub mod rights;
pub mod settings;
#[cfg(test)]
mod tests;
pub mod turns;
pub mod uses;
pub mod validate;
pub mod watched;
pub mod window;

pub use self::{
    input::PolicyInput,
    keys::MAX_SOURCES,
    reader::{Parsed, is_setting, read},
    resolved::Policy,
};
