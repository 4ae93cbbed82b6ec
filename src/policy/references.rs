//! Settings that refer to keys of Secrets. Those keys are watched for as long as a setting refers to them.

use std::collections::BTreeMap;

use super::{
    keys::{Entries, MAX_SOURCES},
    watched::Watched,
};
use crate::model::{
    key_reference::{KeyReference, MAX_REFERENCES},
    source::Source,
};

/// Where a program has references that it resolves only once, and how it resolves them.
#[derive(Clone, Debug, PartialEq)]
pub struct Referring {
    pub settings: Entries,
    /// For a reference that names no Secret.
    pub default_secret: Source,
    /// The program takes any other Secret that lacks this label and value not to exist.
    pub label: (String, String),
}

/// The references that each source holds.
pub type References = BTreeMap<Source, Vec<KeyReference>>;

type Sources = BTreeMap<Source, Watched>;

impl Referring {
    /// Makes `sources` hold the keys that `references` name, less those in `ignore`. False if some find no room.
    pub(super) fn follow(&self, references: &References, ignore: &Entries, sources: &mut Sources) -> bool {
        sources.retain(|_, watched| !watched.is_only_referred_to);
        for watched in sources.values_mut() {
            watched.referred.clear();
        }
        let mut all_fit = true;
        for (holder, held) in references {
            all_fit &= held.len() <= MAX_REFERENCES;
            for reference in held.iter().take(MAX_REFERENCES) {
                all_fit &= self.follow_one(holder, reference, ignore, sources);
            }
        }
        all_fit
    }

    fn follow_one(&self, holder: &Source, reference: &KeyReference, ignore: &Entries, sources: &mut Sources) -> bool {
        let secret = reference.secret.as_ref().map_or_else(|| self.default_secret.clone(), Source::secret);
        let picks_the_setting =
            |entries: &Entries| entries.get(holder).is_some_and(|keys| keys.matches(&reference.setting));
        let ignored = ignore.get(&secret).cloned().unwrap_or_default();
        if !picks_the_setting(&self.settings) || picks_the_setting(ignore) || ignored.is_all() {
            return true;
        }
        if sources.len() >= MAX_SOURCES && !sources.contains_key(&secret) {
            return false;
        }
        let new = || Watched { ignored, is_only_referred_to: true, ..Watched::default() };
        sources.entry(secret).or_insert_with(new).referred.insert(reference.key, reference.setting.clone());
        true
    }
}
