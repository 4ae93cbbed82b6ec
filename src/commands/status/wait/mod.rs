//! `reroll status --wait`: looks at the cluster until every pod has the live config, or waiting cannot help.
//!
//! [`versions`] reads how far the sources are. [`verdict`] judges one workload at one look, and [`tracker`] decides
//! from the verdicts of successive looks when to stop. [`run`] is the loop, and [`progress`] tells of it.

mod groups;
mod progress;
mod refusals;
mod run;
#[cfg(test)]
mod tests;
mod tracker;
mod verdict;
mod versions;

pub use self::{
    run::{Waited, wait},
    tracker::Ending,
};
