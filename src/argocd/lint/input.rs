//! What the lint is given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    boolean,
    keys::{CUSTOMIZATIONS, PART_OF},
};
use crate::manifest::Object;

/// The parts of one argocd-cm that are checked.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub data: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
}

/// The little that one key's rules need to know of the others.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Context {
    pub(super) has_url: bool,
    pub(super) may_open_libs: bool,
}

impl Input {
    /// For a ConfigMap in a manifest.
    pub fn from_manifest(config_map: &Object<'_>) -> Self {
        Self { data: config_map.strings(&["data"]), labels: config_map.strings(&["metadata", "labels"]) }
    }

    /// For data whose ConfigMap is known to get the label that Argo CD looks for.
    pub fn labelled(data: BTreeMap<String, String>) -> Self {
        Self { data, labels: [(PART_OF.to_owned(), "argocd".to_owned())].into() }
    }

    /// What the rules for `key` need to know of the other keys.
    pub fn context(&self, key: &str) -> Context {
        let open_libs = self.data.get(&key.replacen(".health.", ".useOpenLibs.", 1));
        Context {
            has_url: self.data.get("url").is_some_and(|url| !url.is_empty()),
            may_open_libs: open_libs.is_some_and(|value| boolean::parse(value) != Some(false))
                || self.data.contains_key(CUSTOMIZATIONS),
        }
    }
}
