//! Which sources must pass a check before one component restarts, and which findings concern it.

use super::{keys::Keys, launch::Launch};
use crate::model::{finding::Finding, premise::Premise, source::Source};

/// The sources that can keep one component from starting: those of its profile, and those in `reroll/validate`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Gate {
    pub sources: Vec<GatedSource>,
    pub(super) component: String,
    pub(super) launch: Launch,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GatedSource {
    pub source: Source,
    /// Set if the profile's lint checks it: its name in a stock install, which tells the lint what it is.
    pub stock: Option<Source>,
    /// The keys whose syntax is checked.
    pub validated: Keys,
    /// The component does not start without it.
    pub is_required: bool,
    /// Every Role lets the sidecar read the main source. An older Role may not grant the others.
    pub is_main: bool,
}

/// What is known of the world beyond the pod spec. `None` is not known.
pub trait Circumstances {
    /// Whether the source of this stock name has a value for the key.
    fn has_key(&self, stock: &Source, key: &str) -> Option<bool>;
}

impl Gate {
    pub fn get(&self, source: &Source) -> Option<&GatedSource> {
        self.sources.iter().find(|gated| gated.source == *source)
    }

    pub fn by_stock_name(&self, stock: &Source) -> Option<&GatedSource> {
        self.sources.iter().find(|gated| gated.stock.as_ref() == Some(stock))
    }

    /// Has the syntax of these keys checked, beside any lint of their source.
    pub(super) fn validate(&mut self, source: &Source, validated: Keys) {
        if let Some(gated) = self.sources.iter_mut().find(|gated| gated.source == *source) {
            gated.validated = validated;
        } else {
            let source = source.clone();
            self.sources.push(GatedSource { source, stock: None, validated, is_required: false, is_main: false });
        }
    }

    /// The premises under which a finding affects this component. `None` if it never does.
    pub fn premises<'a>(&self, finding: &'a Finding) -> Option<&'a [Premise]> {
        if finding.affects.is_empty() {
            return Some(&[]);
        }
        let own = finding.affects.iter().find(|affected| affected.component == self.component)?;
        Some(&own.premises)
    }

    /// Whether a premise of a finding in `source` is true of this pod. `None` if that is not known.
    pub fn meets(&self, premise: &Premise, source: &Source, known: &impl Circumstances) -> Option<bool> {
        let answers = |other: &Source, keys: &[String]| -> Option<Vec<bool>> {
            keys.iter().map(|key| known.has_key(other, key)).collect()
        };
        match premise {
            Premise::Setting(setting) => Some(self.launch.follows(source, setting)),
            Premise::Since(version) => Some(self.launch.is_at_least(*version)),
            Premise::Has(other, keys) => Some(answers(other, keys)?.contains(&true)),
            Premise::Lacks(other, keys) => Some(answers(other, keys)?.contains(&false)),
            Premise::Unissued(secret, key) => Some(!known.has_key(secret, key)?),
            // The caller knows what the pod started with.
            Premise::New => Some(true),
        }
    }
}
