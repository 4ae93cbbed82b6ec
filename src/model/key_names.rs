//! A set of key names that takes little more room than the names themselves.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Serialize, Serializer};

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
