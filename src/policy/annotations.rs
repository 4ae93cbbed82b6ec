//! The names of reroll's annotations, and a reader that collects what is wrong with their values.

use std::fmt::{self, Display};

use crate::model::{meta::Annotations, pin::PINS, stamp};

pub const PREFIX: &str = "reroll/";

pub const WATCH: &str = "reroll/watch";
pub const AUTO: &str = "reroll/auto";
pub const IGNORE: &str = "reroll/ignore";
pub const PROFILE: &str = "reroll/profile";
pub const YAML: &str = "reroll/yaml";
pub const DEBOUNCE: &str = "reroll/debounce";
pub const MIN_INTERVAL: &str = "reroll/min-interval";
pub const WINDOW: &str = "reroll/window";
pub const SUSPEND: &str = "reroll/suspend";
pub const SUSPEND_REASON: &str = "reroll/suspend-reason";
pub const USED_KEYS_ONLY: &str = "reroll/used-keys-only";
pub const ACTION: &str = "reroll/action";
pub const SIGNAL: &str = "reroll/signal";
pub const PROCESS: &str = "reroll/process";
pub const URL: &str = "reroll/url";
pub const FAST_SYNC: &str = "reroll/fast-sync";
pub const CONTAINERS: &str = "reroll/containers";
pub const REFRESH: &str = "reroll/refresh";
pub const SYNC_TIMEOUT: &str = "reroll/sync-timeout";
pub const RELEASE_TIMEOUT: &str = "reroll/release-timeout";
pub const MAX_PARALLEL: &str = "reroll/max-parallel";
pub const SETTLE: &str = "reroll/settle";
pub const GROUP: &str = "reroll/group";
pub const VALIDATE: &str = "reroll/validate";
pub const PIN: &str = "reroll/pin";
pub const ROLLBACK: &str = "reroll/rollback";

/// Written by reroll on the pod template.
pub const CHECKSUM: &str = stamp::CHECKSUM;
pub const LAST_CHANGE: &str = stamp::LAST_CHANGE;
/// Written by reroll on its own pod, for `reroll/fast-sync`.
pub const SYNC: &str = "reroll/sync";

pub const SETTINGS: [&str; 26] = [
    WATCH,
    AUTO,
    IGNORE,
    PROFILE,
    YAML,
    DEBOUNCE,
    MIN_INTERVAL,
    WINDOW,
    SUSPEND,
    SUSPEND_REASON,
    USED_KEYS_ONLY,
    ACTION,
    SIGNAL,
    PROCESS,
    URL,
    FAST_SYNC,
    CONTAINERS,
    REFRESH,
    SYNC_TIMEOUT,
    RELEASE_TIMEOUT,
    MAX_PARALLEL,
    SETTLE,
    GROUP,
    VALIDATE,
    PIN,
    ROLLBACK,
];
pub const WRITTEN: [&str; 5] = [CHECKSUM, LAST_CHANGE, SYNC, PINS, stamp::FORCED];

/// Without one of these, reroll could restart a pod at a time or in a way that its owner ruled out.
const RESTRAINTS: [&str; 12] =
    [IGNORE, WINDOW, SUSPEND, ACTION, SIGNAL, PROCESS, URL, CONTAINERS, MAX_PARALLEL, SETTLE, GROUP, VALIDATE];

#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The annotation's name, as it was written.
    pub annotation: String,
    pub cause: String,
}

impl Problem {
    pub fn new(annotation: &str, cause: impl Display) -> Self {
        Self { annotation: annotation.to_owned(), cause: cause.to_string() }
    }

    /// Whether going on with the default in this setting's place would be unsafe.
    pub fn lifts_a_restraint(&self) -> bool {
        likely(&self.annotation, &SETTINGS).is_some_and(|name| RESTRAINTS.contains(&name))
    }
}

impl Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.annotation, self.cause)
    }
}

/// Whether the name is meant as one of reroll's settings, rightly spelt or not.
pub fn is_setting(name: &str) -> bool {
    name.get(..PREFIX.len()).is_some_and(|prefix| prefix.eq_ignore_ascii_case(PREFIX)) && !WRITTEN.contains(&name)
}

/// A URL can hold a token, and so can a misspelt setting that was meant for one.
pub fn is_safe_to_show(name: &str) -> bool {
    SETTINGS.contains(&name) && ![URL, CONTAINERS].contains(&name)
}

/// The candidate that `text` most likely misspells.
pub fn likely<'a>(text: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let text: String = text.chars().take(64).collect::<String>().to_lowercase();
    candidates
        .iter()
        .map(|candidate| (strsim::damerau_levenshtein(&text, &candidate.to_lowercase()), *candidate))
        .min()
        .filter(|(distance, candidate)| *distance <= (candidate.len() / 4).max(2))
        .map(|(_, candidate)| candidate)
}

/// The message for a word that is none of `choices`.
pub fn not_one_of(text: &str, choices: &[&str]) -> String {
    match likely(text, choices) {
        Some(choice) => format!("{text:?} is unknown; did you mean {choice:?}?"),
        None => format!("{text:?} is unknown; use one of {}", choices.join(", ")),
    }
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" => Ok(true),
        "false" => Ok(false),
        _ => Err(not_one_of(text, &["true", "false"])),
    }
}

pub struct Reader {
    values: Annotations,
    pub errors: Vec<Problem>,
}

impl Reader {
    /// The workload's annotations win over the template's, key by key.
    pub fn new(workload: &Annotations, template: &Annotations) -> Self {
        let ours = template.iter().chain(workload).filter(|(name, _)| is_setting(name));
        let values: Annotations = ours.map(|(name, value)| (name.clone(), value.trim().to_owned())).collect();
        let unknown = values.keys().filter(|name| !SETTINGS.contains(&name.as_str()));
        let errors = unknown.map(|name| Problem::new(name, not_one_of(name, &SETTINGS))).collect();
        Self { values, errors }
    }

    pub fn has(&self, name: &str) -> bool {
        self.values.get(name).is_some_and(|value| !value.is_empty())
    }

    /// `None` if the annotation is absent, empty or wrong. A wrong one is added to the errors.
    pub fn get<T, E: Display>(&mut self, name: &str, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        let value = self.values.get(name).filter(|value| !value.is_empty())?;
        parse(value).map_err(|cause| self.refuse(name, cause)).ok()
    }

    pub fn refuse(&mut self, name: &str, cause: impl Display) {
        self.errors.push(Problem::new(name, cause));
    }
}
