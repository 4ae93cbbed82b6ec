//! A folder that a test writes and a pod reads.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), Permissions::from_mode(0o755)).unwrap();
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes in place.
    pub fn write(&self, name: &str, content: &str) {
        let file = self.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, content).unwrap();
    }

    /// Writes beside the file, then renames.
    pub fn replace(&self, name: &str, content: &str) {
        self.write(".next", content);
        fs::rename(self.path().join(".next"), self.path().join(name)).unwrap();
    }

    /// Points the symlink `name` at `target` in one step.
    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.path().join(".next")).unwrap();
        fs::rename(self.path().join(".next"), self.path().join(name)).unwrap();
    }

    pub fn volume(&self, name: &str) -> Value {
        json!({"name": name, "hostPath": {"path": self.path()}})
    }
}
