//! `reroll inject`: manifests in, and the same manifests with the sidecar and its permissions out. No I/O.

mod additions;
mod admission;
mod advice;
mod annotate;
mod autoscaler;
pub mod choices;
mod edit;
mod file_modes;
mod fitting;
mod form;
pub mod function;
mod generated;
mod json_patch;
pub mod labels;
mod layout;
mod lifecycle;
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
