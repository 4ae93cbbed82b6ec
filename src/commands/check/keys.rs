//! The keys of any ConfigMap or Secret: those that a workload watches and that are missing, those whose syntax is
//! wrong, and those that the API server would refuse.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use super::{
    argocd,
    report::{Diagnostic, MAX_PER_RULE},
    workload::Namespaced,
};
use crate::{
    argocd::{lint::LintInput, profile::PROFILES},
    commands::{
        sources::{self, source_of},
        workload::WorkloadManifest,
    },
    manifest::ManifestObject,
    model::{
        finding::{Finding, Severity},
        source::{Source, SourceKind},
    },
    policy::{
        self, Policy,
        annotations::{WATCH, likely},
        gate::SyntaxCheck,
        keys::{self, Entries, Keys},
    },
    yaml::{Entry, Kind, Node},
};

/// Comparing names is slow, so a misspelling is looked for among this many keys only.
const MAX_COMPARED: usize = 200;

/// The ConfigMaps of the input, which show whether a key that a workload watches exists.
///
/// Secrets are left out, since controllers and Jobs often write their keys.
#[derive(Default)]
pub struct ConfigMaps<'a>(Namespaced<'a, ManifestObject<'a>>);

/// One watched ConfigMap, as all objects of its name show it together.
struct WatchedConfigMap<'a> {
    source: &'a Source,
    objects: Vec<&'a ManifestObject<'a>>,
    keys: BTreeSet<&'a str>,
}

/// What `reroll/watch` names, without what a profile or `reroll/auto` adds.
pub fn named_in_watch(workload: &WorkloadManifest<'_>) -> Entries {
    workload.setting(WATCH).and_then(|text| keys::parse(text).ok()).unwrap_or_default()
}

impl<'a> ConfigMaps<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        if let Some(source) = source_of(object).filter(|source| source.kind == SourceKind::ConfigMap) {
            self.0.add(source.name, object.namespace(), object.clone());
        }
    }

    pub fn check(&self, workload: &WorkloadManifest<'a>, policy: &Policy) -> Vec<Diagnostic> {
        let (named, mut found) = (named_in_watch(workload), Vec::new());
        for source in policy.sources.keys().filter(|source| source.kind == SourceKind::ConfigMap) {
            let objects = self.0.near(&source.name, source.namespace.as_deref().or(workload.object.namespace()));
            if objects.is_empty() || found.len() >= MAX_PER_RULE {
                continue;
            }
            let fields = objects.iter().flat_map(|it| sources::fields(source.kind).map(|field| it.at(&[field])));
            let keys = fields.filter_map(|field| field.as_object()).flatten().map(|(key, _)| key.as_str()).collect();
            let config_map = WatchedConfigMap { source, objects, keys };
            found.extend(config_map.lacks_required(workload, policy));
            if let Some(watched) = named.get(source).filter(|watched| !watched.is_all()) {
                found.extend(config_map.lacks_named(watched, workload, policy));
            }
        }
        found
    }
}

impl WatchedConfigMap<'_> {
    /// The keys without which a container does not start.
    fn lacks_required(&self, workload: &WorkloadManifest<'_>, policy: &Policy) -> Vec<Diagnostic> {
        let required: BTreeSet<&String> = policy.uses_of(self.source).flat_map(|by| &by.required).collect();
        let (severity, effect) = if self.is_complete(workload) {
            (Severity::Error, "new pods do not start")
        } else {
            (Severity::Note, "new pods do not start, unless something else adds the key")
        };
        let diagnostic = |key: &String| {
            let placed = Diagnostic::at(&workload.object, &[workload.template_path, &["spec"]].concat(), severity);
            let cause = format!("{} has no key {key}, and the pod needs it", self.source);
            Diagnostic { key: None, ..placed }.saying(cause, effect, "add the key, or correct its name in the pod spec")
        };
        required
            .into_iter()
            .filter(|key| !self.keys.contains(key.as_str()))
            .take(MAX_PER_RULE)
            .map(diagnostic)
            .collect()
    }

    /// False for an empty one, which a controller is likely to fill, and for one that may be a kustomize patch.
    fn is_complete(&self, workload: &WorkloadManifest<'_>) -> bool {
        let its_file = Path::new(&workload.object.document.file);
        let is_rendered = workload.spec.sidecar().is_some();
        let mut files = self.objects.iter().map(|object| Path::new(&object.document.file));
        !self.keys.is_empty()
            && files.any(|file| file == its_file || (is_rendered && file.parent() == its_file.parent()))
    }

    /// The names and globs in `reroll/watch` that match no key.
    fn lacks_named(&self, watched: &Keys, workload: &WorkloadManifest<'_>, policy: &Policy) -> Vec<Diagnostic> {
        // A key that the pod spec names is either optional on purpose, or reported as required.
        let is_in_the_spec = |key: &str| {
            policy.uses_of(self.source).any(|by| by.keys.as_ref().is_some_and(|keys| keys.contains_key(key)))
        };
        let lacking = watched.patterns().filter(|pattern| !self.has_a_match(pattern) && !is_in_the_spec(pattern));
        let unwatched: Vec<&str> = self.keys.iter().copied().filter(|key| !watched.matches(key)).collect();
        let misses_every_key = unwatched.len() == self.keys.len();
        // Argo CD's settings are optional, so it is usual to watch one that is not set yet.
        let is_argo_cds = self.objects.iter().any(|object| argocd::config_of(object).is_some());
        let diagnostic = |pattern: String| {
            let meant = likely(&pattern, &unwatched[..unwatched.len().min(MAX_COMPARED)]).filter(|_| !is_argo_cds);
            // A glob is often meant for keys that come later, and a controller is likely to fill an empty ConfigMap.
            let is_a_mistake = !is_argo_cds && !self.keys.is_empty() && (!is_a_glob(&pattern) || misses_every_key);
            let fix = match meant {
                Some(key) => format!("write {key:?}"),
                None => "correct the name, unless the key is added later".to_owned(),
            };
            Diagnostic::at_annotation(workload, WATCH, if is_a_mistake { Severity::Warning } else { Severity::Note })
                .saying(
                    format!("{} has no key {pattern}", self.source),
                    "it causes no restart until the key exists",
                    fix,
                )
        };
        lacking.take(MAX_PER_RULE).map(diagnostic).collect()
    }

    fn has_a_match(&self, pattern: &str) -> bool {
        if !is_a_glob(pattern) {
            return self.keys.contains(pattern);
        }
        let glob = Keys::from_iter([pattern]);
        self.keys.iter().any(|key| glob.matches(key))
    }
}

fn is_a_glob(pattern: &str) -> bool {
    pattern.contains(['*', '?'])
}

/// The keys that `reroll/validate` names, by source, and then by the namespace of the workloads that ask for them.
#[derive(Default)]
pub struct ValidatedKeys<'a>(BTreeMap<Source, BTreeMap<Option<&'a str>, Keys>>);

impl<'a> ValidatedKeys<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        let Ok(Some(workload)) = WorkloadManifest::read_leniently(object) else { return };
        for (source, watched) in policy::read(&workload.subject(), &PROFILES).policy.sources {
            let keys = self.0.entry(source).or_default().entry(object.namespace()).or_default();
            keys.extend(watched.validated.patterns());
        }
    }

    /// `None` if the object is no source that a workload wants validated.
    pub fn check(&self, object: &ManifestObject<'_>) -> Option<Vec<Diagnostic>> {
        let source = source_of(object)?;

        let near = self.0.get(&source)?.iter().filter(|(namespace, _)| object.may_be_in(**namespace));
        let keys: Keys = near.flat_map(|(_, keys)| keys.patterns()).collect();
        if keys.is_empty() {
            return None;
        }
        let Ok(values) = sources::values(object, source.kind) else { return Some(vec![unreadable(object)]) };
        let mut check = SyntaxCheck::new(&keys);
        for (key, value) in &values {
            check.take(key, value);
        }
        let [encoded, plain] = sources::fields(source.kind);
        let mut diagnostics = Vec::new();
        for mut finding in check.findings {
            let value = values.get(finding.key.as_str()).map(|value| String::from_utf8_lossy(value));
            if finding.severity == Severity::Error {
                excuse_placeholder(&mut finding, &value.unwrap_or_default(), object);
            }
            let is_plain = object.value[plain].get(&finding.key).is_some();
            // No line of the file stands for a line inside base64.
            if let Some(line) = finding.line.take_if(|_| !is_plain) {
                finding.cause = format!("line {line} of the decoded value: {}", finding.cause);
            }
            diagnostics.push(Diagnostic::of_finding(object, &[if is_plain { plain } else { encoded }], finding));
        }
        Some(diagnostics)
    }
}

/// A warning and no error, since a tool may yet replace the values, as SOPS does.
fn unreadable(object: &ManifestObject<'_>) -> Diagnostic {
    Diagnostic::at(object, &["metadata", "name"], Severity::Warning).saying(
        "a value is not a string, or is not base64 where it must be",
        "its keys in reroll/validate were not checked",
        "find the value with kubectl apply --dry-run=server, or check the decrypted manifest",
    )
}

pub const REFUSED: &str = "the API server refuses the object";

/// Errors for whatever keeps the node at `path` from being a mapping of strings, among the keys that are `wanted`.
pub fn refused_values(object: &ManifestObject<'_>, path: &[&str], wanted: fn(&str) -> bool) -> Vec<Diagnostic> {
    let Some(map) = object.node.get(path) else { return Vec::new() };
    if !matches!(map.kind, Kind::Map(_) | Kind::Null) {
        let cause = format!("must be a mapping, but is {}", map.kind.name());
        return vec![Diagnostic::at(object, path, Severity::Error).saying(
            cause,
            REFUSED,
            "write \"key: value\" lines",
        )];
    }
    let refused = map.entries().iter().filter(|entry| wanted(&entry.key)).filter_map(|entry| {
        let fix = match entry.value.kind {
            Kind::Text { .. } | Kind::Null => return None,
            Kind::List(_) | Kind::Map(_) => "put a | after the colon",
            Kind::Bool(_) | Kind::Integer(_) | Kind::Float(_) => "put the value in quotes",
        };
        let cause = format!("the value must be a string, but is {}", entry.value.kind.name());
        Some(Diagnostic::at(object, &[path, &[&entry.key]].concat(), Severity::Error).saying(cause, REFUSED, fix))
    });
    refused.take(MAX_PER_RULE).collect()
}

/// Errors for keys that no ConfigMap can have. The usual ones hold `group/Kind` or a wildcard.
pub fn refused_keys(object: &ManifestObject<'_>, path: &[&str]) -> Vec<Diagnostic> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let refused = entries(object, path).iter().filter(|entry| !entry.key.chars().all(is_allowed)).map(|entry| {
        Diagnostic::at(object, &[path, &[&entry.key]].concat(), Severity::Error).saying(
            "a key may hold only letters, digits, '-', '_' and '.'",
            REFUSED,
            "write group_Kind for group/Kind; wildcards work only inside the key resource.customizations",
        )
    });
    refused.take(MAX_PER_RULE).collect()
}

/// A warning for each key that the mapping at `path` gives twice.
pub fn repeated_keys(object: &ManifestObject<'_>, path: &[&str]) -> Vec<Diagnostic> {
    let repeated = entries(object, path).iter().filter_map(|entry| {
        let first_line = object.document.file_line(entry.replaces?);
        Some(Diagnostic::at(object, &[path, &[&entry.key]].concat(), Severity::Warning).saying(
            format!("the key is also given on line {first_line}"),
            "only the last value reaches Argo CD",
            "join the two",
        ))
    });
    repeated.take(MAX_PER_RULE).collect()
}

fn entries<'a>(object: &ManifestObject<'a>, path: &[&str]) -> &'a [Entry] {
    object.node.get(path).map(Node::entries).unwrap_or_default()
}

/// Turns each error into a note if a tool fills in the value on its way from Git to the cluster.
pub fn excuse_placeholders(findings: &mut [Finding], input: &LintInput, object: &ManifestObject<'_>) {
    for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Error) {
        if let Some(value) = input.data.get(&finding.key) {
            excuse_placeholder(finding, value, object);
        }
    }
}

/// The same for one finding of any severity, and the value that it is about.
pub fn excuse_placeholder(finding: &mut Finding, value: &str, object: &ManifestObject<'_>) {
    if let Some(tool) = tool_for(value, object) {
        finding.severity = Severity::Note;
        finding.effect = format!("{}, unless {tool} replaces the value first", finding.effect);
    }
}

fn tool_for(value: &str, object: &ManifestObject<'_>) -> Option<&'static str> {
    if value.starts_with("ENC[") {
        Some("SOPS")
    } else if value.contains("<path:") {
        Some("argocd-vault-plugin")
    } else {
        // In any other object, a `${NAME}` is more likely one that a script has failed to replace.
        (object.kind == "HelmRelease" && value.contains("${")).then_some("Flux")
    }
}
