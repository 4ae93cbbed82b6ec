//! Observations and a clock in, commands and notices out, as data. No I/O.
//!
//! `reconciler` is the entry. It takes what `input` defines, and gives what `output` defines. For each pod it asks
//! `pod_state`, which goes through these parts:
//!
//! | Part | Question |
//! |---|---|
//! | `owner_chain`, `sources` | What was observed? |
//! | `in_force` | Which settings apply, and did an undo change them? |
//! | `baseline`, `staleness` | What did each container get, and how does that differ from what is live? |
//! | `work` | What would deliver the difference? |
//! | `memory` | Since when has it waited, and what else must outlive a restart? |
//! | `preflight` | Would a restart go wrong? |
//! | `assessment`, `rule`, `hold`, `restart_loop` | Is it due, or held? |
//!
//! Then it goes through these, once for the workload:
//!
//! | Part | Question |
//! |---|---|
//! | `rollouts` | Is the last rollout getting anywhere? Must it be taken back, or its failed pod replaced? |
//! | `rollback` | Has it failed on pinned config, with a revision to go back to? |
//! | `turns` | Must it wait for another replica, or for another workload? |
//! | `dependents` | What must be refreshed, and would a restart now cut into a sync? |
//! | `evictor` | Which stale pod goes next? |
//! | `orders` | Which commands are due, and which are under way? |
//! | `status`, `notices` | How does each pod stand, and what should people be told? |
//!
//! [`fleet`] keeps the controller's caches, and has a reconciler for each workload in which something is going on.
//! [`admission`] decides which copies a new pod gets.

pub mod admission;
pub mod assessment;
pub mod baseline;
pub mod dependents;
mod evictor;
pub mod fleet;
pub mod hold;
pub mod in_force;
pub mod input;
pub mod memory;
pub mod notices;
mod orders;
pub mod output;
mod owner_chain;
mod pod_state;
pub mod preflight;
mod reconciler;
mod restart_loop;
mod rollback;
mod rollouts;
pub mod rule;
#[cfg(test)]
mod simulation;
mod sources;
mod staleness;
pub mod status;
#[cfg(test)]
mod tests;
pub mod turns;
pub mod work;

pub use self::{output::Step, reconciler::SidecarReconciler};
