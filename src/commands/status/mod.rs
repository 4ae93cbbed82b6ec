//! `reroll status`: what is watched, held, failing or broken in a cluster.
//!
//! [`find`] and [`gather`] do the I/O and return facts. [`report`] turns the facts into a report, which [`text`] or
//! [`table`] renders. [`wait`] does all that again and again, until the config is live.

mod advice;
mod concurrent;
mod controllers;
mod events;
mod facts;
mod failure;
mod find;
mod gap;
mod gather;
mod halt;
mod holds;
mod leader;
mod owners;
mod permissions;
mod pod_groups;
mod pods;
mod report;
mod revisions;
mod rollout;
mod run;
mod scope;
mod table;
#[cfg(test)]
mod tests;
mod text;
pub mod wait;
mod workload;

pub use self::{
    run::{Status, status},
    scope::{Query, Target},
};
