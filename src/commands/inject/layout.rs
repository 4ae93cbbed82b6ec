//! The volume names and paths that the sidecar takes for itself.

use std::path::Path;

use crate::sidecar::STATE_DIR;

pub const STATE_VOLUME: &str = "reroll-state";
pub const TOKEN_VOLUME: &str = "reroll-token";

pub const BINARY: &str = "/reroll";
/// Each watched volume is mounted in a folder of its own name below this one.
pub const SOURCES_PATH: &str = "/sources";
pub const SERVICE_ACCOUNT_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// The sidecar's own path that a mount at `mount_path` would hide, or be hidden by.
pub fn own_path_overlapping(mount_path: &str) -> Option<&'static str> {
    let overlaps = |own: &&str| Path::new(own).starts_with(mount_path) || Path::new(mount_path).starts_with(own);
    [BINARY, SOURCES_PATH, STATE_DIR, SERVICE_ACCOUNT_PATH].into_iter().find(overlaps)
}
