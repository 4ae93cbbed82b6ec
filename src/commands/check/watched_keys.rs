//! Keys that a workload watches, and that the ConfigMap in the same input lacks.
//!
//! Secrets are left out, since controllers and Jobs often write their keys.

use std::{collections::BTreeSet, path::Path};

use super::{
    config_map,
    diagnostic::{Diagnostic, MAX_PER_RULE},
    namespaced::Namespaced,
};
use crate::{
    commands::{
        sources::{self, source_of},
        workload::WorkloadManifest,
    },
    manifest::ManifestObject,
    model::{
        finding::Severity,
        source::{Source, SourceKind},
    },
    policy::{
        Policy,
        annotations::{WATCH, likely},
        keys::{self, Entries, Keys},
    },
};

/// Comparing names is slow, so a misspelling is looked for among this many keys only.
const MAX_COMPARED: usize = 200;

/// The ConfigMaps of the input.
#[derive(Default)]
pub struct ConfigMaps<'a>(Namespaced<'a, ManifestObject<'a>>);

/// One watched ConfigMap, as all objects of its name show it together.
struct WatchedConfigMap<'a> {
    source: &'a Source,
    objects: Vec<&'a ManifestObject<'a>>,
    keys: BTreeSet<&'a str>,
}

/// What `reroll/watch` names, without what a profile or `reroll/auto` adds.
pub fn named(workload: &WorkloadManifest<'_>) -> Entries {
    workload.setting(WATCH).and_then(|text| keys::parse(text).ok()).unwrap_or_default()
}

impl<'a> ConfigMaps<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        if let Some(source) = source_of(object).filter(|source| source.kind == SourceKind::ConfigMap) {
            self.0.add(source.name, object.namespace(), object.clone());
        }
    }

    pub fn check(&self, workload: &WorkloadManifest<'a>, policy: &Policy) -> Vec<Diagnostic> {
        let (named, mut found) = (named(workload), Vec::new());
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
        let is_argo_cds = self.objects.iter().any(|object| config_map::config_of(object).is_some());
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
