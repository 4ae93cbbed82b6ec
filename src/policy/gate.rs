//! Which sources must pass a check before a restart, and which findings concern the pod.
//!
//! A profile brings its own lint. The keys in `reroll/validate` must parse as JSON or YAML, by their extension.

use std::path::Path;

use serde::de::IgnoredAny;

use super::{
    annotations::VALIDATE,
    keys::{self, Entries, Keys},
    launch::Launch,
};
use crate::{
    model::{
        finding::{Finding, Premise, Severity},
        source::Source,
    },
    yaml,
};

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

/// The most that a ConfigMap holds. Only a file under a path can be larger, and it would have to be in memory.
pub const MAX_BYTES: u64 = 1 << 20;
/// Of each severity, in one source.
const MAX_FINDINGS: usize = 100;

#[derive(Clone, Copy)]
enum Format {
    Json,
    Yaml,
}

impl Format {
    fn of(key: &str) -> Option<Self> {
        // To the standard library a name such as `.json` has no extension.
        match Path::new(&format!("_{key}")).extension()?.to_ascii_lowercase().to_str()? {
            "json" => Some(Self::Json),
            "yaml" | "yml" => Some(Self::Yaml),
            _ => None,
        }
    }
}

/// Reads the annotation. A glob may match any key, but a key that is named in full must have a format.
pub fn parse_validate(text: &str) -> Result<Entries, String> {
    let entries = keys::parse(text).map_err(|error| error.to_string())?;
    let has_no_format = |pattern: &String| !pattern.ends_with(['*', '?']) && Format::of(pattern).is_none();
    let without_a_format = entries.values().flat_map(Keys::patterns).find(has_no_format);
    match without_a_format {
        Some(key) => Err(format!("{key:?} does not end in .json, .yaml or .yml, so its format is not known")),
        None => Ok(entries),
    }
}

/// The check of one state of a source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SyntaxCheck {
    /// The keys that it is for. The settings may name others by the time that it is used.
    pub keys: Keys,
    /// They never quote a value.
    pub findings: Vec<Finding>,
}

impl SyntaxCheck {
    pub fn new(keys: &Keys) -> Self {
        Self { keys: keys.clone(), findings: Vec::new() }
    }

    pub fn covers(&self, key: &str) -> bool {
        self.keys.matches(key) && Format::of(key).is_some()
    }

    /// Checks a value, if its key is covered.
    pub fn take(&mut self, key: &str, value: &[u8]) {
        let Some(format) = Format::of(key).filter(|_| self.keys.matches(key)) else { return };
        let value = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(value);
        let finding = match (std::str::from_utf8(value), format) {
            (Err(error), _) => {
                let line = memchr::memchr_iter(b'\n', &value[..error.valid_up_to()]).count() + 1;
                Some(invalid(key, line, "it is not UTF-8 text".to_owned()))
            }
            (Ok(text), Format::Json) => check_json(key, text),
            (Ok(text), Format::Yaml) => check_yaml(key, text),
        };
        self.note(finding);
    }

    /// Notes a value of more than [`MAX_BYTES`], if its key is covered.
    pub fn skip_too_large(&mut self, key: &str) {
        let cause = format!("it is larger than {} MiB", MAX_BYTES >> 20);
        self.note(self.covers(key).then(|| unchecked(key, None, &cause)));
    }

    fn note(&mut self, finding: Option<Finding>) {
        let count = |severity| self.findings.iter().filter(|found| found.severity == severity).count();
        let finding = finding.filter(|finding| count(finding.severity) < MAX_FINDINGS);
        self.findings.extend(finding);
    }
}

fn check_json(key: &str, text: &str) -> Option<Finding> {
    // With nothing to build, every error is one of the parser's fixed phrases, followed by its place.
    let error = serde_json::from_str::<IgnoredAny>(text).err()?;
    let message = error.to_string();
    let phrase = message.split(" at line ").next().unwrap_or_default();
    let line = error.line().clamp(1, text.lines().count().max(1));
    Some(invalid(key, line, format!("it is not valid JSON: {phrase}")))
}

fn check_yaml(key: &str, text: &str) -> Option<Finding> {
    let yaml::Error { line, cause } = yaml::check_syntax(text).err()?;
    Some(match cause {
        yaml::Cause::Invalid(_) => invalid(key, line, format!("it is not valid YAML: {cause}")),
        _ => unchecked(key, Some(line), &cause.to_string()),
    })
}

fn invalid(key: &str, line: usize, cause: String) -> Finding {
    Finding {
        severity: Severity::Error,
        key: key.to_owned(),
        line: Some(line),
        cause,
        effect: "a program that reads it now would fail".to_owned(),
        fix: format!("correct the value, or take the key out of {VALIDATE}"),
        affects: Vec::new(),
    }
}

fn unchecked(key: &str, line: Option<usize>, cause: &str) -> Finding {
    Finding {
        severity: Severity::Warning,
        key: key.to_owned(),
        line,
        cause: format!("it could not be checked: {cause}"),
        effect: "a mistake in it does not hold the change".to_owned(),
        fix: format!("change that, or take the key out of {VALIDATE}"),
        affects: Vec::new(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn check(key: &str, value: impl AsRef<[u8]>) -> Option<Finding> {
        let mut check = SyntaxCheck::new(&Keys::all());
        check.take(key, value.as_ref());
        check.findings.pop()
    }

    #[test]
    fn a_mistake_is_an_error_with_its_line() {
        for (key, value, line) in [
            ("a.json", "{\n  \"a\": 1,\n}\n", 3),
            ("a.json", "{\n  \"a\": 1\n", 2),
            ("a.json", "{}\n{}", 2),
            ("A.JSON", "", 1),
            (".json", "a: 1", 1),
            ("a.yaml", "a: 1\n b: 2\n", 2),
            ("a.yml", "a: 1\n---\nb: [\n", 3),
            ("a.yml", "a:\n\tb: 1\n", 2),
            ("dir/a.yaml", "a: 1\nb: *gone\n", 2),
        ] {
            let finding = check(key, value).unwrap_or_else(|| panic!("{value:?} passed"));
            assert_eq!((finding.severity, finding.line), (Severity::Error, Some(line)), "{value:?}");
        }
        assert_eq!(check("a.json", b"[\n\"\xff\"]").unwrap().line, Some(2));
    }

    #[test]
    fn what_some_program_reads_is_no_error() {
        for (key, value) in [
            ("a.json", "\u{feff}{\r\n\"a\": 1e999, \"a\": 2}\r\n"),
            ("a.yaml", ""),
            ("a.yaml", "\u{feff}a: 1\r\na: 2\r\n"),
            ("a.yaml", "%YAML 1.2\n---\na: [b?c, \"\\/\", !Ref d]\n"),
            ("a.yaml", "a: &x {b: 1}\nc: {<<: *x}\n---\nd: |\n  no last line break"),
            ("nginx.conf", "{"),
        ] {
            assert_eq!(check(key, value), None, "{value:?}");
        }
    }

    #[test]
    fn a_value_past_a_limit_is_only_a_warning() {
        for value in ["[".repeat(200_000), "%TAG ! a\n".repeat(50_000)] {
            assert_eq!(check("a.yaml", value).unwrap().severity, Severity::Warning);
        }
        assert_eq!(check("a.json", "[".repeat(500_000) + &"]".repeat(500_000)), None);
    }

    #[test]
    fn a_key_without_a_format_cannot_be_named() {
        assert!(parse_validate("config: app.json, *.yml, conf-*; other").is_ok());
        assert!(parse_validate("config: app.toml").unwrap_err().contains("\"app.toml\" does not end in"));
        assert!(parse_validate("config: *.conf").is_err());
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_finding_quotes_the_value(value in r#"(canary|[-\[\]{}:,"'&*!%@|>\\# \t\n]){0,30}"#) {
            for key in ["a.json", "a.yaml"] {
                let told = format!("{:?}", check(key, &value));
                prop_assert!(!told.contains("anar"), "{told}");
            }
        }
    }
}
