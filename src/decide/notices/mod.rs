//! The words of notices: what happened, to what, and what to do. They name sources and keys, never values.

pub mod actions;
pub mod changes;
mod dependency;
pub mod dependents;
pub mod evictions;
mod holds;
mod names;
mod problems;
mod stalls;
mod standing;
mod turns;
pub mod undo;
mod watching;

pub use self::{
    names::Names,
    problems::{trouble, unchecked, unrecorded},
    standing::{NoticeFacts, about, about_the_settings},
    turns::without_turns,
};
