//! Which keys of one source matter. A key of a Secret also does for as long as a setting refers to it.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use super::{
    keys::{Entries, Keys, MAX_SOURCES},
    peers::{MarkCondition, Marks},
    profile::GeneratedKey,
};
use crate::model::{
    digest::Digest,
    snapshot::{KeyReference, MAX_REFERENCES},
    source::Source,
    wording,
};

/// One reason to watch some keys of a source.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub keys: Keys,
    pub except: Keys,
    pub condition: MarkCondition,
    /// A person or a profile named these keys, so a program may read them in a way that the pod spec does not show.
    pub named: bool,
}

impl Rule {
    /// For keys that an annotation or a profile names.
    pub fn named(keys: Keys) -> Self {
        Self { named: true, ..Self::found(keys) }
    }

    /// For keys that were found in the pod spec.
    pub fn found(keys: Keys) -> Self {
        Self { keys, except: Keys::default(), condition: MarkCondition::Always, named: false }
    }

    #[must_use]
    pub fn on(self, condition: MarkCondition) -> Self {
        Self { condition, ..self }
    }

    fn picks(&self, key: &str, marks: Marks) -> bool {
        marks.meet(self.condition) && self.keys.matches(key) && !self.except.matches(key)
    }
}

/// All the reasons to watch one source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Watched {
    pub rules: Vec<Rule>,
    pub ignored: Keys,
    /// The keys that are compared as YAML.
    pub yaml: Keys,
    /// The keys that must parse.
    pub validated: Keys,
    /// The program reads it through the API, or nobody said how. So its loss is taken as a fault, and not as a change.
    pub expected: bool,
    /// The keys that settings refer to, by the digests of their names, each with such a setting.
    pub referred: BTreeMap<Digest, String>,
    /// The keys whose loss counts.
    pub generated: Vec<GeneratedKey>,
    /// The keys whose first write counts, if the program started without them.
    pub awaited: Vec<String>,
    /// Nothing but a reference brought it in.
    pub is_only_referred_to: bool,
}

impl Watched {
    pub fn everything() -> Self {
        Self { rules: vec![Rule::named(Keys::all())], ..Self::default() }
    }

    /// Whether it is followed only for the gate, so that no change to it counts.
    pub fn is_only_checked(&self) -> bool {
        self.rules.is_empty() && self.referred.is_empty()
    }

    pub fn is_relevant(&self, key: &str, marks: Marks) -> bool {
        self.rules.iter().any(|rule| rule.picks(key, marks)) && !self.ignores(key)
    }

    pub fn is_referred_to(&self, key: &str) -> bool {
        !self.referred.is_empty() && self.referred.contains_key(&Digest::of(key)) && !self.ignores(key)
    }

    /// The keys of a path are file names. To ignore a folder is to ignore all that is below it.
    pub fn ignores(&self, key: &str) -> bool {
        let mut folders_above = key.match_indices('/').map(|(slash, _)| &key[..slash]);
        self.ignored.matches(key) || folders_above.any(|folder| self.ignored.matches(folder))
    }

    /// Whether the key is watched by a [`Rule::named`].
    pub fn is_named(&self, key: &str, marks: Marks) -> bool {
        self.rules.iter().any(|rule| rule.named && rule.picks(key, marks))
    }

    /// The names and globs that can make a key relevant.
    pub fn patterns(&self, marks: Marks) -> impl Iterator<Item = String> {
        let rules = self.rules.iter().filter(move |rule| marks.meet(rule.condition));
        rules.flat_map(|rule| rule.keys.patterns()).filter(|pattern| !self.ignored.matches(pattern))
    }

    /// Which keys count, for people. Each list takes about `room` bytes, and with no room it only counts its keys.
    pub fn describe(&self, room: usize) -> String {
        let settings: BTreeSet<&String> = self.referred.values().collect();
        let generated = self.generated.iter().map(|generated| &generated.key);
        let others = [
            ("the keys named in", wording::list(settings, ", ", room)),
            ("the loss of", wording::list(generated, ", ", room)),
            ("the first write of", wording::list(&self.awaited, ", ", room)),
        ];
        let mut parts = Vec::from_iter(self.describe_rules(room));
        parts.extend(others.iter().filter(|(_, keys)| !keys.is_empty()).map(|(what, keys)| format!("{what} {keys}")));
        if parts.is_empty() { "only to check it before a restart".to_owned() } else { parts.join(", and ") }
    }

    fn describe_rules(&self, room: usize) -> Option<String> {
        let (keys, except) = self.without_what_cancels_out();
        if keys.is_empty() {
            return None;
        }
        let mut text = describe_keys(&keys, room);
        if !except.is_empty() {
            text.extend([" except ", &describe_keys(&except, room)]);
        }
        if self.rules.iter().all(|rule| rule.condition == MarkCondition::IfMatched) {
            text.push_str(" if marked for Reloader's search");
        }
        Some(text)
    }

    /// The patterns that are not excepted as a whole, and the exceptions that narrow one of those.
    fn without_what_cancels_out(&self) -> (Keys, Keys) {
        let (mut keys, mut except) = (Keys::default(), Keys::default());
        for rule in &self.rules {
            let kept = rule.keys.patterns().filter(|key| !rule.except.matches(key) && !self.ignored.matches(key));
            let kept: Keys = kept.collect();
            let exceptions = rule.except.patterns().chain(self.ignored.patterns());
            except.extend(exceptions.filter(|exception| kept.may_overlap(exception)));
            keys.extend(kept.patterns());
        }
        (keys, except)
    }
}

fn describe_keys(keys: &Keys, room: usize) -> String {
    match keys.patterns().count() {
        _ if keys.is_all() => "*".to_owned(),
        count if room == 0 && count > 1 => format!("{count} keys"),
        _ => wording::list(keys.patterns(), ", ", room),
    }
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(usize::MAX))
    }
}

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

type Sources = BTreeMap<Source, Box<Watched>>;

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
        let new = || Box::new(Watched { ignored, is_only_referred_to: true, ..Watched::default() });
        sources.entry(secret).or_insert_with(new).referred.insert(reference.key, reference.setting.clone());
        true
    }
}
