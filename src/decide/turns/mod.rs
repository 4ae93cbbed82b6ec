//! Taking turns: the replicas of a workload to reload, and the workloads of a group to roll.
//!
//! Both go the same way. A holder writes its turn on a Lease, acts, stays Ready for `reroll/settle`, and removes its turn.
//! If it fails, it marks the turn, and the others wait until it is well again.
//!
//! | Part | Question |
//! |---|---|
//! | `taker` | The entry: which Leases are there, and what must wait? |
//! | `record` | What is on the Lease? |
//! | `queue` | Who is silent, and when does this sidecar write? |
//! | `reloads`, `group` | May it act, or should it ask for a turn? |
//! | `reload_trial`, `rollout_trial` | How is its own turn going? |
//! | `probation` | Does that end the turn? |

mod group;
mod probation;
mod queue;
pub mod record;
mod reload_trial;
mod reloads;
mod rollout_trial;
pub mod standpoint;
pub mod taker;
pub mod view;
