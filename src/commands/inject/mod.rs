//! `reroll inject`: manifests in, and the same manifests with the sidecar and its permissions out. No I/O.
//!
//! Start at `run.rs`. It chooses the workloads, has `fitting.rs` add the sidecar to each, and writes the result.

// What the user asked for, in this run or an earlier one.
pub mod choices;
mod form;
pub mod options;
mod record;
mod run_as;

// Which workloads get the sidecar.
mod annotate;
pub mod labels;
mod select;
pub mod selection;
mod target;

// The sidecar in one pod.
mod autoscaler;
mod file_modes;
mod fitting;
mod layout;
mod mesh;
mod metrics;
mod mounts;
mod paths;
mod pod;
mod resources;
mod sidecar;
mod signals;
mod tokens;
mod user;
mod webhooks;

// The objects that go beside a workload.
mod account;
mod admission;
mod generated;
mod metadata;
mod rbac;

// The forms of output.
mod additions;
pub mod function;
mod json_patch;
mod output;
mod renames;

// Warnings and errors.
mod advice;
mod messages;
mod turns;

mod edit;
mod run;

pub use self::{
    file_modes::sidecar_can_read,
    run::{Injected, inject},
};
