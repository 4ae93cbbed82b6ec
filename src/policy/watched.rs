//! Which keys of one source matter.

use std::fmt;

use super::{
    keys::Keys,
    peers::{MarkCondition, Marks},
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
    /// The program reads it through the API, or nobody said how. So its loss is taken as a fault, and not as a change.
    pub expected: bool,
}

impl Watched {
    pub fn everything() -> Self {
        Self { rules: vec![Rule::named(Keys::all())], ..Self::default() }
    }

    pub fn is_relevant(&self, key: &str, marks: Marks) -> bool {
        self.rules.iter().any(|rule| rule.picks(key, marks)) && !self.ignores(key)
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
}

impl fmt::Display for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let keys: Keys = self.rules.iter().flat_map(|rule| rule.keys.patterns()).collect();
        let except: Keys =
            self.rules.iter().flat_map(|rule| rule.except.patterns()).chain(self.ignored.patterns()).collect();
        if keys.is_empty() {
            return f.write_str("only to check it before a restart");
        }
        write!(f, "{keys}")?;
        if !except.is_empty() {
            write!(f, " except {except}")?;
        }
        if self.rules.iter().all(|rule| rule.condition == MarkCondition::IfMatched) {
            f.write_str(" if marked for Reloader's search")?;
        }
        Ok(())
    }
}
