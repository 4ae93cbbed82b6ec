//! Observations and a clock in, commands and notices out, as data. No I/O.
//!
//! [`PodReconciler`] is the entry. It takes what `input` defines, and gives what `output` defines. Each of its steps
//! goes through these parts, in this order:
//!
//! | Part | Question |
//! |---|---|
//! | `owner_chain`, `sources` | What was observed? |
//! | `in_force` | Which settings apply, and did an undo change them? |
//! | `baseline`, `staleness` | What did each container get, and how does that differ from what is live? |
//! | `work` | What would deliver the difference? |
//! | `memory` | Since when has it waited, and what else must outlive a restart? |
//! | `preflight` | Would a restart go wrong? |
//! | `assessment`, `rule`, `restart_loop` | Act now, or hold? |
//! | `rollouts` | Is the last rollout getting anywhere? Must it be taken back, or its failed pod replaced? |
//! | `turns` | Must it wait for another replica, or for another workload? |
//! | `dependents` | What must be refreshed, and would a restart now cut into a sync? |
//! | `orders` | Which commands are due, and which are under way? |
//! | `status`, `notices` | How does the pod stand, and what should people be told? |
//!
//! The sidecar runs one reconciler. The controller runs many, through [`fleet`].

pub mod assessment;
pub mod baseline;
pub mod dependents;
pub mod fleet;
pub mod in_force;
pub mod input;
pub mod memory;
mod notices;
mod orders;
pub mod output;
mod owner_chain;
pub mod preflight;
mod reconciler;
mod restart_loop;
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

pub use self::{output::Step, reconciler::PodReconciler};
