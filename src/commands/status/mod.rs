//! `reroll status`: what is watched, held, failing or broken in a cluster.
//!
//! [`gather`] does the I/O and returns facts. [`report`] turns the facts into a report, which [`text`] renders.

mod events;
mod facts;
mod failure;
mod gather;
mod holds;
mod metrics;
mod permissions;
mod pods;
mod report;
mod rollout;
mod run;
mod scope;
#[cfg(test)]
mod tests;
mod text;
mod workload;

pub use self::{
    run::{Status, status},
    scope::Query,
};
