//! What the lint is given.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    boolean,
    config::Config,
    keys::{CUSTOMIZATIONS, MORE_URLS, PART_OF, URL},
};
use crate::{
    manifest::{ManifestObject, decode_base64},
    yaml,
};

/// The most YAML that is parsed outside the capped child.
const MAX_DEX_CONFIG: usize = 32 << 10;

/// The parts of one ConfigMap or Secret that are checked. It has no `Debug`, since it can hold a Secret's values.
#[derive(Clone, Default)]
pub struct Input {
    pub config: Config,
    /// A Secret's values are decoded.
    pub data: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
}

/// The little that one key's rules need to know of the others.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyContext {
    pub(super) config: Config,
    pub(super) has_url: bool,
    pub(super) may_open_libs: bool,
    /// Whether Argo CD surely sets up dex. It is found out only for the keys that hold URLs.
    pub(super) has_dex: bool,
}

impl Input {
    /// For a ConfigMap or Secret in a manifest. A value that the API server would refuse is left out.
    pub fn from_manifest(config: Config, object: &ManifestObject<'_>) -> Self {
        let mut data = object.strings(&["data"]);
        if config.is_secret() {
            let decoded = data.into_iter().filter_map(|(key, text)| Some((key, decode_base64(&text)?)));
            data = decoded.map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes).into_owned())).collect();
            data.extend(object.strings(&["stringData"]));
        }
        Self { config, data, labels: object.strings(&["metadata", "labels"]) }
    }

    /// For the data of an argocd-cm that is known to get the label that Argo CD looks for.
    pub fn labelled(data: BTreeMap<String, String>) -> Self {
        Self { config: Config::Settings, data, labels: [(PART_OF.to_owned(), "argocd".to_owned())].into() }
    }

    /// What the rules for `key` need to know of the other keys.
    pub fn context(&self, key: &str) -> KeyContext {
        let open_libs = self.data.get(&key.replacen(".health.", ".useOpenLibs.", 1));
        let has_url = self.data.get(URL).is_some_and(|url| !url.is_empty());
        KeyContext {
            config: self.config,
            has_url,
            may_open_libs: open_libs.is_some_and(|value| boolean::parse(value) != Some(false))
                || self.data.contains_key(CUSTOMIZATIONS),
            has_dex: has_url && [URL, MORE_URLS].contains(&key) && self.has_dex_config(),
        }
    }

    fn has_dex_config(&self) -> bool {
        let text = self.data.get("dex.config").filter(|text| text.len() <= MAX_DEX_CONFIG);
        text.map(|text| yaml::parse_first(text)).is_some_and(|dex| dex.rest.is_ok() && !dex.root.entries().is_empty())
    }
}
