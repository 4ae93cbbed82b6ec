//! `reroll inject`: manifests in, and the same manifests with the sidecar and its permissions out. No I/O.
//!
//! Start at `run.rs`. It chooses the workloads, has `fitting.rs` add the sidecar to each, and writes the result.

mod account;
mod additions;
mod admission;
mod advice;
mod annotate;
mod autoscaler;
pub mod choices;
mod file_modes;
mod fitting;
mod form;
pub mod function;
mod generated;
mod json_patch;
pub mod labels;
mod layout;
mod mesh;
mod messages;
mod metadata;
mod metrics;
mod mounts;
pub mod options;
mod output;
mod paths;
mod pod;
mod rbac;
mod record;
mod renames;
mod resources;
mod run;
mod run_as;
mod select;
pub mod selection;
mod sidecar;
mod signals;
mod target;
mod tokens;
mod turns;
mod user;
mod webhooks;

pub use self::{
    file_modes::sidecar_can_read,
    run::{Injected, inject},
};

// What the user asked for, in this run or an earlier one.

// Which workloads get the sidecar.

// The sidecar in one pod.

// The objects that go beside a workload.

// The forms of output.

// Warnings and errors.
