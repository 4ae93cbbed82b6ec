//! The values that every other part of reroll passes around. No I/O.
//!
//! Kubernetes objects have only the fields that reroll reads. The generated types would cost more memory than the rest
//! of the sidecar.

pub mod backoff;
pub mod clock;
pub mod digest;
pub mod finding;
pub mod meta;
pub mod notice;
pub mod pin;
pub mod pod;
pub mod pod_status;
pub mod snapshot;
pub mod source;
pub mod stamp;
pub mod wording;
pub mod writers;
