//! `reroll inject`: manifests in, and the same manifests with the sidecar and its permissions out. No I/O.

mod admission;
mod advice;
pub mod choices;
mod edit;
mod file_modes;
mod fitting;
mod generated;
mod layout;
mod messages;
mod metadata;
mod metrics;
mod mounts;
mod options;
mod output;
mod paths;
mod pod;
mod rbac;
mod record;
mod run;
mod select;
mod sidecar;
mod signals;
mod target;
mod tokens;
mod turns;
mod user;

pub use self::{file_modes::sidecar_can_read, options::InjectOptions, run::inject};
