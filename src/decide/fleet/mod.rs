//! The controller's decisions: the sidecar's reconciler, for the pods of many workloads. No I/O.
//!
//! A reconciler takes far more memory than its pod's record. So reconcilers exist only while something is going on, and
//! pods that are alike share one.
//!
//! | Part | Question |
//! |---|---|
//! | `whole` | The entry: what has changed, and whose turn is it to be judged? |
//! | `records`, `inventory` | Which pods and workloads are there, and who owns whom? |
//! | `library`, `shelf` | What do the sources hold, what did they hold, and who may know? |
//! | `agenda`, `capacity` | Which workload is next, and may it start a rollout? |
//! | `scene`, `case`, `panel`, `witness` | Which pods of one workload need a judge, and what do those say together? |
//! | `evictor` | Which stale pod goes next? |
//! | `kept` | What must outlive the judges, and the controller itself? |

mod agenda;
mod capacity;
mod case;
mod evictor;
mod inventory;
pub mod kept;
pub mod library;
mod panel;
mod records;
#[cfg(test)]
mod restarts;
mod scene;
mod shelf;
pub mod terms;
#[cfg(test)]
mod tests;
mod whole;
mod witness;

pub use self::{inventory::ObjectKind, whole::Fleet};
