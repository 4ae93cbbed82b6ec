//! How the pinned config differs between two revisions, as their copies show it. No value of a Secret is read.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kube::core::params::ListParams;
use serde::{Deserialize, Serialize};
use similar::TextDiff;

use crate::{
    commands::cluster::{Name, collection},
    k8s::{client::Api, collection::Pager, error::ApiError},
    model::{
        meta::Meta,
        pin::{self, COPY_LABEL, CopyNote},
        source::{Source, SourceKind},
    },
};

const COPIES_PER_PAGE: u32 = 8;
/// After this, a diff is no longer the shortest one.
const LONGEST_DIFF: Duration = Duration::from_secs(1);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct StoredCopy {
    metadata: Meta,
    data: BTreeMap<String, String>,
    binary_data: BTreeMap<String, String>,
}

/// The copies of one workload, by the UID of their revision and by their source.
#[derive(Default)]
pub struct PinnedConfig(BTreeMap<String, BTreeMap<Source, StoredCopy>>);

#[derive(Debug, PartialEq, Serialize)]
pub struct ConfigChange {
    pub source: Source,
    /// Empty for a Secret.
    pub keys: Vec<String>,
    /// In the unified format. Only on request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
}

impl PinnedConfig {
    pub async fn read(
        &mut self,
        api: &Api,
        namespace: &Name,
        kind: SourceKind,
        workload: &Meta,
    ) -> Result<(), ApiError> {
        let requests = collection("/api/v1", Some(namespace), kind.resource().unwrap_or_default());
        let params = ListParams::default().labels(&format!("{COPY_LABEL}={}", workload.uid)).limit(COPIES_PER_PAGE);
        let list = Pager::new(api, requests, params);
        let copies: Vec<StoredCopy> =
            if kind == SourceKind::Secret { list.only_metadata() } else { list }.collect(Some).await?;
        for copy in copies {
            let source = pin::original_of(&Source::new(kind, &copy.metadata.name));
            if let Some((source, revision)) = source.zip(copy.metadata.owner_references.first()) {
                self.0.entry(revision.uid.clone()).or_default().insert(source, copy);
            }
        }
        Ok(())
    }

    /// For the sources that both revisions have pinned.
    pub fn changes(&self, before: &Meta, after: &Meta, with_values: bool) -> Vec<ConfigChange> {
        let Some((before, after)) = self.0.get(&before.uid).zip(self.0.get(&after.uid)) else { return Vec::new() };
        let change = |(source, new): (&Source, &StoredCopy)| {
            let old = before.get(source)?;
            let keys = new.keys_changed_since(old);
            let has_changed =
                if source.kind == SourceKind::Secret { old.note().id != new.note().id } else { !keys.is_empty() };
            let diff = (with_values && !keys.is_empty()).then(|| keys.iter().map(|key| new.diff(old, key)).collect());
            has_changed.then(|| ConfigChange { source: source.clone(), keys, diff })
        };
        after.iter().filter_map(change).collect()
    }
}

impl StoredCopy {
    fn note(&self) -> CopyNote {
        CopyNote::of(&self.metadata.annotations).unwrap_or_default()
    }

    fn value(&self, key: &str) -> Option<&String> {
        self.data.get(key).or(self.binary_data.get(key))
    }

    /// A key that follows the source belongs to no revision.
    fn keys_changed_since(&self, old: &Self) -> Vec<String> {
        let followed = &self.note().followed | &old.note().followed;
        let all = [self, old].into_iter().flat_map(|copy| copy.data.keys().chain(copy.binary_data.keys()));
        let changed = all.filter(|key| self.value(key) != old.value(key) && !followed.contains(*key));
        changed.cloned().collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn diff(&self, old: &Self, key: &str) -> String {
        if self.binary_data.contains_key(key) || old.binary_data.contains_key(key) {
            return format!("{key} is binary, and differs\n");
        }
        let [before, after] = [old, self].map(|copy| copy.data.get(key));
        let name = |value: Option<&String>| if value.is_some() { key } else { "/dev/null" };
        let [old_text, new_text] = [before, after].map(|value| value.map_or("", String::as_str));
        let lines = TextDiff::configure().timeout(LONGEST_DIFF).diff_lines(old_text, new_text);
        lines.unified_diff().missing_newline_hint(false).header(name(before), name(after)).to_string()
    }
}
