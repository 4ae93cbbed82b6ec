//! The logic of the commands that people run. Each uses the sidecar's own policy and decision code.

pub mod audit;
pub mod check;
pub mod cluster;
pub mod history;
pub mod inject;
mod json;
pub mod plan;
pub mod restart;
mod sources;
pub mod status;
pub mod suspend;
pub mod terminal;
mod workload;
