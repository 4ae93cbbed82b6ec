//! The keys of a source, each with a digest of its value. Values are dropped once they are digested.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{
    digest::{Digest, Hasher},
    source::SourceKind,
};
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
///
/// A map would take four times the room, and a source can have tens of thousands of keys.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Snapshot {
    names: KeyNames,
    values: Arc<Values>,
}

/// By the index of the key's name.
#[derive(Debug, Default, PartialEq, Eq)]
struct Values {
    bytes: Vec<Digest>,
    /// Few keys have one.
    meanings: BTreeMap<usize, Digest>,
}

impl Values {
    fn of(entries: impl ExactSizeIterator<Item = Entry>) -> Arc<Self> {
        let mut values = Self { bytes: Vec::with_capacity(entries.len()), meanings: BTreeMap::new() };
        for (index, entry) in entries.enumerate() {
            values.bytes.push(entry.bytes);
            values.meanings.extend(entry.meaning.map(|meaning| (index, meaning)));
        }
        Arc::new(values)
    }

    fn entry(&self, index: usize) -> Entry {
        Entry { bytes: self.bytes[index], meaning: self.meanings.get(&index).copied() }
    }
}

impl Snapshot {
    pub fn get(&self, key: &str) -> Option<Entry> {
        Some(self.values.entry(self.names.index_of(key)?))
    }

    /// In the order of the keys.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&str, Entry)> {
        self.names.iter().enumerate().map(|(index, name)| (name, self.values.entry(index)))
    }

    pub fn names(&self) -> &KeyNames {
        &self.names
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.names.iter()
    }

    pub fn len(&self) -> usize {
        self.values.bytes.len()
    }

    /// About how many bytes of memory it takes, if it shares none.
    pub fn weight(&self) -> usize {
        const BYTES_PER_MEANING: usize = 80;
        self.names.weight() + self.len() * size_of::<Digest>() + self.values.meanings.len() * BYTES_PER_MEANING
    }

    /// The form that may be stored: it holds no plain hash.
    pub fn keyed(&self, key: &str) -> Self {
        let keyed =
            |entry: Entry| Entry { bytes: entry.bytes.keyed(key), meaning: entry.meaning.map(|it| it.keyed(key)) };
        Self { names: self.names.clone(), values: Values::of(self.iter().map(|(_, entry)| keyed(entry))) }
    }

    /// Most edits leave the names of the keys as they are. The two versions then need only one copy of those.
    pub fn share_names_with(&mut self, other: &Self) {
        if self.names == other.names {
            self.names = other.names.clone();
        }
    }

    /// Whether both have the same keys with the same values, whichever of those were read as YAML.
    pub fn same_bytes(&self, other: &Self) -> bool {
        self.names == other.names && self.values.bytes == other.values.bytes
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
        if !entries.is_sorted_by(|a, b| a.0.as_ref() < b.0.as_ref()) {
            entries.reverse();
            entries.sort_by(|a, b| a.0.as_ref().cmp(b.0.as_ref()));
            entries.dedup_by(|a, b| a.0.as_ref() == b.0.as_ref());
        }
        let names = KeyNames::from_sorted(entries.iter().map(|(key, _)| key.as_ref()));
        Self { names, values: Values::of(entries.iter().map(|(_, entry)| *entry)) }
    }
}

impl Serialize for Snapshot {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Snapshot {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BTreeMap::<Box<str>, Entry>::deserialize(deserializer).map(Self::from_iter)
    }
}

#[cfg(test)]
impl Snapshot {
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        pairs.iter().map(|(key, value)| (key, Entry::of(value.as_bytes(), false))).collect()
    }
}

/// All that is kept of a reference once the setting's value is dropped.
#[derive(Clone, Debug, PartialEq)]
pub struct KeyReference {
    /// The key that holds the reference.
    pub setting: String,
    /// `None` for the Secret that the program looks in by default.
    pub secret: Option<String>,
    /// A digest of the key's name. A password can look like a reference, and its text must go nowhere.
    pub key: Digest,
}

/// Finds the references in one setting, given the kind of its source, its key and its value.
pub type FindReferences = fn(SourceKind, &str, &str) -> Vec<KeyReference>;

/// The most references that are followed from one source.
pub const MAX_REFERENCES: usize = 256;

/// The names are in order. The set never changes, and clones share their memory.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KeyNames(Arc<Packed>);

#[derive(Debug, Default, PartialEq, Eq)]
struct Packed {
    /// All names, with nothing between them.
    text: String,
    /// Where each begins and ends in `text`.
    ranges: Vec<(u32, u32)>,
}

impl KeyNames {
    /// `names` must be in order, with none twice.
    pub(super) fn from_sorted<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> Self {
        let mut packed = Packed { text: String::new(), ranges: Vec::with_capacity(names.len()) };
        let end_of = |text: &str| u32::try_from(text.len()).unwrap_or(u32::MAX);
        for name in names {
            let start = end_of(&packed.text);
            packed.text.push_str(name);
            packed.ranges.push((start, end_of(&packed.text)));
        }
        packed.text.shrink_to_fit();
        Self(Arc::new(packed))
    }

    fn name(&self, (start, end): (u32, u32)) -> &str {
        self.0.text.get(start as usize..end as usize).unwrap_or_default()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        self.0.ranges.iter().map(|range| self.name(*range))
    }

    pub fn index_of(&self, name: &str) -> Option<usize> {
        self.0.ranges.binary_search_by(|range| self.name(*range).cmp(name)).ok()
    }

    pub fn is_empty(&self) -> bool {
        self.0.ranges.is_empty()
    }

    /// About how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        self.0.text.len() + size_of_val(self.0.ranges.as_slice())
    }
}

impl From<BTreeSet<&str>> for KeyNames {
    fn from(names: BTreeSet<&str>) -> Self {
        Self::from_sorted(names.into_iter())
    }
}

impl Serialize for KeyNames {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.iter())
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
