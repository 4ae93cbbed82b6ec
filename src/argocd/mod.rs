//! All that reroll knows of Argo CD.

pub mod lint;
pub mod profile;
#[allow(dead_code, reason = "its callers follow")]
pub mod references;
pub mod worker;
