//! Observations and a clock in, commands and notices out, as data. No I/O.
//!
//! [`PodReconciler`] is the entry. Each of its steps goes through these parts, in this order:
//!
//! | Part | Question |
//! |---|---|
//! | `surroundings`, `sources`, `reach` | What was observed? |
//! | `in_force`, `undo` | Which settings apply, and did an undo change them? |
//! | `baseline`, `staleness` | What did each container get, and how does that differ from what is live? |
//! | `work`, `pending` | What would deliver the difference, and since when has it waited? |
//! | `missing`, `gate`, `dependency` | Would a restart go wrong? |
//! | `delivery` | Is it a new template, a restart or an eviction that replaces the pod? |
//! | `assess`, `rule`, `restart_loop` | Act now, or hold? |
//! | `revert` | Was the edit behind a rollout taken back, so that this pod can stay? |
//! | `failed_pod` | Did a rollout's config break this pod, and must reroll replace it? |
//! | `turns` | Must it wait for another replica, or for another workload? |
//! | `dependents` | What must be refreshed, and would a restart now cut into a sync? |
//! | `orders`, `acting`, `progress` | What is under way, and is it getting anywhere? |
//! | `status`, `notices` | How does the pod stand, and what should people be told? |
//!
//! The sidecar runs one reconciler. The controller runs many, through [`fleet`].

mod access;
mod acting;
mod alarm;
mod assess;
pub mod assessment;
pub mod baseline;
mod contacts;
mod delivery;
pub mod dependency;
pub mod dependents;
mod failed_pod;
pub mod fleet;
pub mod gate;
mod in_force;
pub mod input;
mod judge;
pub mod memory;
pub mod missing;
mod notices;
mod orders;
pub mod outcome;
mod pending;
mod progress;
mod reach;
mod restart_loop;
mod revert;
mod rollouts;
pub mod rule;
#[cfg(test)]
mod simulation;
mod sources;
mod staleness;
pub mod status;
mod step;
mod surroundings;
mod templated;
#[cfg(test)]
mod tests;
pub mod turns;
mod undo;
mod wanted;
pub mod work;
pub mod written;

pub use self::{judge::PodReconciler, step::Step};
