//! The few fields of Kubernetes objects that reroll reads.
//!
//! The full generated types would cost more memory than the rest of the sidecar.

pub mod kind;
mod meta;
pub mod origin;
pub mod pod;
pub mod pod_status;
pub mod workload;

pub use self::meta::{Annotations, LAST_APPLIED, Meta, Owner, or_default};
