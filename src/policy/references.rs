//! Settings that refer to keys of Secrets. Those keys are watched for as long as a setting refers to them.

use std::collections::BTreeMap;

use super::{
    keys::{Entries, Keys, MAX_SOURCES},
    resolved::Policy,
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

impl Policy {
    /// The keys of `source` that may hold references.
    pub fn referring_keys(&self, source: &Source) -> Keys {
        let keys = self.referring.as_ref().and_then(|referring| referring.settings.get(source));
        keys.cloned().unwrap_or_default()
    }

    /// The label without which `source` counts as absent. It applies to a Secret that only references bring in.
    pub fn required_label(&self, source: &Source) -> Option<&(String, String)> {
        let (referring, watched) = (self.referring.as_ref()?, self.sources.get(source)?);
        watched.is_only_referred_to.then_some(&referring.label)
    }

    /// Watches the keys that `references` name, in place of those that earlier ones did. False if some find no room.
    pub fn follow(&mut self, references: &References) -> bool {
        self.sources.retain(|_, watched| !watched.is_only_referred_to);
        for watched in self.sources.values_mut() {
            watched.referred.clear();
        }
        let mut all_fit = true;
        for (holder, held) in references {
            all_fit &= held.len() <= MAX_REFERENCES;
            for reference in held.iter().take(MAX_REFERENCES) {
                all_fit &= self.follow_one(holder, reference);
            }
        }
        all_fit
    }

    fn follow_one(&mut self, holder: &Source, reference: &KeyReference) -> bool {
        let Some(referring) = &self.referring else { return true };
        let secret = reference.secret.as_ref().map_or_else(|| referring.default_secret.clone(), Source::secret);
        let picks_the_setting =
            |entries: &Entries| entries.get(holder).is_some_and(|keys| keys.matches(&reference.setting));
        let ignored = self.ignore.get(&secret).cloned().unwrap_or_default();
        if !picks_the_setting(&referring.settings) || picks_the_setting(&self.ignore) || ignored.is_all() {
            return true;
        }
        if self.sources.len() >= MAX_SOURCES && !self.sources.contains_key(&secret) {
            return false;
        }
        let new = || Watched { ignored, is_only_referred_to: true, ..Watched::default() };
        self.sources.entry(secret).or_insert_with(new).referred.insert(reference.key, reference.setting.clone());
        true
    }
}
