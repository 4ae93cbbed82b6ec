//! The sources and workloads in one set of manifests.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use crate::{
    commands::workload::Workload,
    manifest::{self, Document, Error, Object},
    model::{
        digest::Digest,
        snapshot::{Entry, Snapshot},
        source::{Source, SourceKind},
    },
    policy::{keys::Keys, peers::Marks},
    yaml,
};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Id {
    /// Empty if the manifests do not say.
    pub namespace: String,
    pub title: String,
}

#[derive(Default)]
pub struct Install<'a> {
    pub workloads: BTreeMap<Id, Workload<'a>>,
    /// By namespace.
    sources: BTreeMap<String, BTreeMap<Source, Content<'a>>>,
}

/// A ConfigMap or Secret.
pub struct Content<'a> {
    pub manifest: &'a Value,
    pub values: BTreeMap<&'a str, Vec<u8>>,
}

/// One workload, before or after, with the sources in its namespace.
pub struct Side<'a> {
    pub workload: &'a Workload<'a>,
    /// Those of its namespace, then those that name none.
    sources: Vec<&'a BTreeMap<Source, Content<'a>>>,
}

/// The namespace that an object with none is taken to be in: the only one that the manifests name, if there is one.
pub fn only_namespace<'a>(old: &'a [Document], new: &'a [Document]) -> &'a str {
    let objects = manifest::objects(old).chain(manifest::objects(new));
    let mut named: BTreeSet<&str> = objects.filter_map(|object| object.namespace()).collect();
    named.pop_first().filter(|_| named.is_empty()).unwrap_or_default()
}

impl<'a> Install<'a> {
    pub fn read(documents: &'a [Document], default_namespace: &str) -> Result<Self, Error> {
        let mut install = Self::default();
        for object in manifest::objects(documents) {
            object.check_kind()?;
            let Some(name) = object.name() else { continue };
            let namespace = object.namespace().unwrap_or(default_namespace).to_owned();
            if let Some(kind) = source_kind(&object) {
                let content = Content::read(&object, kind)?;
                install.sources.entry(namespace).or_default().insert(Source::new(kind, name), content);
            } else if let Some(workload) = Workload::read(&object)?
                && (workload.kind.is_some() || (workload.spec.sidecar().is_some() && !object.is_made_by_a_controller()))
            {
                install.workloads.insert(Id { namespace, title: object.title() }, workload);
            }
        }
        Ok(install)
    }

    pub fn side(&self, id: &Id) -> Option<Side<'_>> {
        let sources = [&id.namespace, ""].into_iter().filter_map(|namespace| self.sources.get(namespace)).collect();
        Some(Side { workload: self.workloads.get(id)?, sources })
    }
}

fn source_kind(object: &Object<'_>) -> Option<SourceKind> {
    match (object.api_version(), object.kind) {
        ("v1", "ConfigMap") => Some(SourceKind::ConfigMap),
        ("v1", "Secret") => Some(SourceKind::Secret),
        _ => None,
    }
}

impl<'a> Side<'a> {
    pub fn content(&self, source: &Source) -> Option<&'a Content<'a>> {
        self.sources.iter().find_map(|sources| sources.get(source))
    }

    pub fn sources(&self) -> impl Iterator<Item = &'a Source> {
        self.sources.iter().flat_map(|sources| sources.keys())
    }
}

impl<'a> Content<'a> {
    fn read(object: &Object<'a>, kind: SourceKind) -> Result<Self, Error> {
        // As in the API server, a Secret's `stringData` wins.
        let (encoded, plain) = if kind == SourceKind::Secret { ("data", "stringData") } else { ("binaryData", "data") };
        let mut values = BTreeMap::new();
        for field in [encoded, plain] {
            let refuse = |path: &[&str], cause: &str| {
                object.error(path, format!("{}: {} {cause}", object.title(), path.join(": ")))
            };
            let entries = &object.value[field];
            if !(entries.is_object() || entries.is_null()) {
                return Err(refuse(&[field], "must be a mapping of keys to strings"));
            }
            for (key, value) in entries.as_object().into_iter().flatten() {
                let text = value.as_str().or(value.is_null().then_some(""));
                let text = text.ok_or_else(|| refuse(&[field, key], "must be a string; put it in quotes"))?;
                let bytes = if field == plain { Some(text.into()) } else { decode(text) };
                let bytes = bytes
                    .ok_or_else(|| refuse(&[field, key], &format!("is not base64; plain text goes in {plain}")))?;
                values.insert(key.as_str(), bytes);
            }
        }
        Ok(Self { manifest: object.value, values })
    }

    pub fn snapshot(&self, as_yaml: &Keys) -> Snapshot {
        let entry = |(key, value): (&&str, &Vec<u8>)| {
            let meaning = as_yaml.matches(key).then(|| yaml::meaning(value)).flatten().map(Digest::of);
            ((*key).to_owned(), Entry { bytes: Digest::of(value), meaning })
        };
        self.values.iter().map(entry).collect()
    }

    pub fn marks(&self) -> Marks {
        Marks::of(&strings(&self.manifest["metadata"]["annotations"]))
    }
}

/// Go's decoder skips line breaks, which `base64` puts in every 76 characters.
fn decode(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

pub fn strings(map: &Value) -> BTreeMap<String, String> {
    let entries = map.as_object().into_iter().flatten();
    entries.map(|(name, value)| (name.clone(), value.as_str().unwrap_or_default().to_owned())).collect()
}
