//! The keys of a source, each with a digest of its value. Values are dropped once they are digested.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::digest::{Digest, Hasher};
use crate::yaml;

/// What is kept of one value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub bytes: Digest,
    /// The digest of the value as YAML. It is taken only of keys that are compared that way, and only if they parse.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub meaning: Option<Digest>,
}

impl Entry {
    pub fn of(value: &[u8], as_yaml: bool) -> Self {
        let meaning = if as_yaml { yaml::meaning(value).map(Digest::from) } else { None };
        Self { bytes: Digest::of(value), meaning }
    }

    /// Stands for a key whose value, or whose absence, has been forgotten. It differs from the entry of any value.
    pub fn unknown() -> Self {
        Self { bytes: Digest::default(), meaning: None }
    }

    pub fn is_unknown(&self) -> bool {
        self.bytes == Digest::default()
    }

    /// Whether two states of a key, each perhaps absent, are the same to a program.
    pub fn same(a: Option<Self>, b: Option<Self>, as_yaml: bool) -> bool {
        match (a, b) {
            (Some(a), Some(b)) => a.bytes == b.bytes || (as_yaml && a.meaning.is_some() && a.meaning == b.meaning),
            (None, None) => true,
            _ => false,
        }
    }
}

/// The keys of a source, or the files of a volume. It never changes, and clones share their memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot(Arc<Table>);

/// A map would take four times the room, and a source can have tens of thousands of keys.
#[derive(Debug, Default, PartialEq, Eq)]
struct Table {
    /// All key names, in order, with nothing between them.
    names: String,
    rows: Vec<Row>,
    /// By the index of the row. Few keys have one.
    meanings: BTreeMap<usize, Digest>,
}

#[derive(Debug, PartialEq, Eq)]
struct Row {
    /// Where the key's name lies in [`Table::names`].
    name: (u32, u32),
    bytes: Digest,
}

impl Table {
    fn name(&self, row: &Row) -> &str {
        self.names.get(row.name.0 as usize..row.name.1 as usize).unwrap_or_default()
    }

    fn entry(&self, index: usize) -> Entry {
        Entry { bytes: self.rows[index].bytes, meaning: self.meanings.get(&index).copied() }
    }
}

impl Snapshot {
    /// `entries` must be in the order of their keys, with no key twice.
    fn from_sorted<K: AsRef<str>>(entries: impl IntoIterator<Item = (K, Entry)>) -> Self {
        let entries = entries.into_iter();
        let mut table = Table { rows: Vec::with_capacity(entries.size_hint().0), ..Table::default() };
        let end_of = |names: &str| u32::try_from(names.len()).unwrap_or(u32::MAX);
        for (key, entry) in entries {
            let start = end_of(&table.names);
            table.names.push_str(key.as_ref());
            if let Some(meaning) = entry.meaning {
                table.meanings.insert(table.rows.len(), meaning);
            }
            table.rows.push(Row { name: (start, end_of(&table.names)), bytes: entry.bytes });
        }
        table.names.shrink_to_fit();
        table.rows.shrink_to_fit();
        Self(Arc::new(table))
    }

    pub fn get(&self, key: &str) -> Option<Entry> {
        let index = self.0.rows.binary_search_by(|row| self.0.name(row).cmp(key)).ok()?;
        Some(self.0.entry(index))
    }

    /// In the order of the keys.
    pub fn iter(&self) -> impl Iterator<Item = (&str, Entry)> {
        self.0.rows.iter().enumerate().map(|(index, row)| (self.0.name(row), self.0.entry(index)))
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.rows.iter().map(|row| self.0.name(row))
    }

    pub fn len(&self) -> usize {
        self.0.rows.len()
    }

    /// About how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        const BYTES_PER_MEANING: usize = 80;
        self.0.names.len() + self.len() * size_of::<Row>() + self.0.meanings.len() * BYTES_PER_MEANING
    }

    /// The form that may be stored: it holds no plain hash.
    pub fn keyed(&self, key: &str) -> Self {
        Self::from_sorted(self.iter().map(|(name, entry)| {
            let meaning = entry.meaning.map(|meaning| meaning.keyed(key));
            (name, Entry { bytes: entry.bytes.keyed(key), meaning })
        }))
    }

    /// Whether both have the same keys with the same values, whichever of those were read as YAML.
    pub fn same_bytes(&self, other: &Self) -> bool {
        self.0.names == other.0.names && self.0.rows == other.0.rows
    }

    /// One digest of the keys that `relevant` picks.
    pub fn digest(&self, relevant: impl Fn(&str) -> bool) -> Digest {
        let mut hasher = Hasher::default();
        for (key, entry) in self.iter().filter(|(key, _)| relevant(key)) {
            hasher.add(key).add(entry.meaning.unwrap_or(entry.bytes));
        }
        hasher.finish()
    }
}

/// If a key comes twice, its last entry counts.
impl<K: AsRef<str>> FromIterator<(K, Entry)> for Snapshot {
    fn from_iter<I: IntoIterator<Item = (K, Entry)>>(entries: I) -> Self {
        let mut entries: Vec<(K, Entry)> = entries.into_iter().collect();
        entries.reverse();
        entries.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
        entries.dedup_by(|a, b| a.0.as_ref() == b.0.as_ref());
        Self::from_sorted(entries)
    }
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<Box<str>, Entry>::deserialize(deserializer).map(Self::from_sorted)
    }
}

#[cfg(test)]
impl Snapshot {
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        pairs.iter().map(|(key, value)| (key, Entry::of(value.as_bytes(), false))).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_snapshot_holds_what_a_map_would(pairs in prop::collection::vec(("[aé]{0,3}", "[0-3]", any::<bool>()), 0..20)) {
            let entries = || pairs.iter().map(|(key, value, as_yaml)| (key.as_str(), Entry::of(value.as_bytes(), *as_yaml)));
            let (snapshot, map): (Snapshot, BTreeMap<_, _>) = (entries().collect(), entries().collect());
            prop_assert!(map.iter().all(|(key, entry)| snapshot.get(key) == Some(*entry)));
            prop_assert_eq!(snapshot.get("absent"), None);
            let stored = serde_json::to_string(&snapshot).unwrap();
            prop_assert_eq!(&stored, &serde_json::to_string(&map).unwrap());
            prop_assert_eq!(serde_json::from_str::<Snapshot>(&stored).unwrap(), snapshot);
        }
    }
}
