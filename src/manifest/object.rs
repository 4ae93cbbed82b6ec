//! One Kubernetes object of a document, and the fields that every command reads of it.

use std::{collections::BTreeMap, fmt::Display};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::{Error, document::Document};
use crate::{workload::WorkloadKind, yaml::Node};

/// Where kinds keep their pod template. The empty path is a Pod's.
const TEMPLATES: [&[&str]; 4] =
    [&["spec", "template"], &["spec", "jobTemplate", "spec", "template"], &["template"], &[]];

/// A document, or an item of a `List`.
#[derive(Clone, Debug)]
pub struct ManifestObject<'a> {
    pub document: &'a Document,
    pub value: &'a Value,
    /// Its place in the document's value, for `Value::pointer_mut`: empty, or such as `/items/3`.
    pub pointer: String,
    /// Its own or, in a typed list, the one that the list implies. Empty if there is neither.
    pub kind: &'a str,
    pub node: &'a Node,
    api_version: &'a str,
}

impl<'a> ManifestObject<'a> {
    /// The objects of a document in order, with lists flattened.
    pub fn all_in(document: &'a Document) -> Vec<Self> {
        let (value, node) = (&document.value, &document.root);
        let mut found = Vec::new();
        Self { document, value, node, pointer: String::new(), kind: "", api_version: "" }.flatten(&mut found);
        found
    }

    /// On entry, `kind` and `api_version` are what the enclosing list implies.
    fn flatten(mut self, found: &mut Vec<Self>) {
        self.kind = self.value["kind"].as_str().unwrap_or(self.kind);
        self.api_version = self.value["apiVersion"].as_str().unwrap_or(self.api_version);
        match (self.kind.strip_suffix("List"), self.value["items"].as_array(), self.node.get(&["items"])) {
            (Some(kind), Some(values), Some(nodes)) => {
                for (index, (value, node)) in values.iter().zip(nodes.items()).enumerate() {
                    let pointer = format!("{}/items/{index}", self.pointer);
                    Self { value, pointer, kind, node, ..self }.flatten(found);
                }
            }
            _ if self.value.is_object() => found.push(self),
            _ => {}
        }
    }

    /// Its own or, in a typed list, the list's. Empty if there is neither.
    pub fn api_version(&self) -> &'a str {
        self.api_version
    }

    pub fn name(&self) -> Option<&'a str> {
        self.value["metadata"]["name"].as_str()
    }

    pub fn namespace(&self) -> Option<&'a str> {
        self.value["metadata"]["namespace"].as_str().filter(|namespace| !namespace.is_empty())
    }

    /// The file's line for `path`, or for its nearest ancestor that exists. Steps are keys or decimal indexes.
    pub fn line(&self, path: &[&str]) -> usize {
        self.document.file_line(self.node.line_of(path))
    }

    /// The file's line for line `inner` of the string at `path`: exact in a `|` block, else the line of the key.
    pub fn line_inside(&self, path: &[&str], inner: usize) -> usize {
        let exact = self.node.get(path).and_then(|node| node.line_inside(inner));
        exact.map_or_else(|| self.line(path), |line| self.document.file_line(line))
    }

    /// An error about what is at `path`.
    pub fn error(&self, path: &[&str], cause: impl Into<String>) -> Error {
        Error::Invalid { file: self.document.file.clone(), line: self.line(path), cause: cause.into() }
    }

    /// The same, with the object's title before the cause.
    pub fn about(&self, path: &[&str], cause: impl Display) -> Error {
        self.error(path, format!("{}: {cause}", self.title()))
    }

    /// `None` unless it is a workload that reroll can roll.
    pub fn workload_kind(&self) -> Option<WorkloadKind> {
        WorkloadKind::of(self.api_version, self.kind).filter(|kind| *kind != WorkloadKind::CronJob)
    }

    /// Whether it may end up in `namespace`.
    pub fn may_be_in(&self, namespace: Option<&str>) -> bool {
        may_be_one_namespace(self.namespace(), namespace)
    }

    /// What is at `path`, or null.
    pub fn at(&self, path: &[&str]) -> &'a Value {
        path.iter().fold(self.value, |value, step| &value[*step])
    }

    /// The path of its pod template, or `None` if it makes no pods.
    pub fn template_path(&self) -> Option<&'static [&'static str]> {
        let is_template =
            |path: &&[&str]| self.at(path)["spec"]["containers"].is_array() && (!path.is_empty() || self.kind == "Pod");
        TEMPLATES.into_iter().find(is_template)
    }

    /// Refuses a near miss such as `kind: configmap`, which would otherwise pass for some other kind.
    pub fn check_kind(&self) -> Result<(), Error> {
        if !self.kind.is_ascii() {
            return Err(self.error(&["kind"], format!("there is no kind {:?}; use only ASCII letters", self.kind)));
        }
        let letters = self.kind.trim_matches(|c: char| !c.is_alphanumeric());
        let mut known = ["ConfigMap", "Secret"].into_iter().chain(WorkloadKind::BUILT_IN.map(WorkloadKind::kind));
        match known.find(|kind| kind.eq_ignore_ascii_case(letters) && *kind != self.kind) {
            Some(kind) => Err(self.error(&["kind"], format!("there is no kind {:?}; write {kind}", self.kind))),
            None => Ok(()),
        }
    }

    /// `kubectl get all` lists the pods and ReplicaSets that a workload made. They follow it by themselves.
    pub fn is_made_by_a_controller(&self) -> bool {
        let mut owners = self.value["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        ["Pod", "ReplicaSet", "Job"].contains(&self.kind) && owners.any(|owner| owner["controller"] == true)
    }

    /// As kubectl spells it: `deployment/app`.
    pub fn title(&self) -> String {
        let name = self.name().or(self.value["metadata"]["generateName"].as_str());
        format!("{}/{}", self.kind.to_lowercase(), name.unwrap_or("(no name)"))
    }

    /// The mapping at `path`, such as labels or data, as the API server would store it: a null is an empty string.
    /// Values of other types are left out. [`Self::check_strings`] refuses those.
    pub fn strings(&self, path: &[&str]) -> BTreeMap<String, String> {
        let entries = self.at(path).as_object().into_iter().flatten();
        entries.filter_map(|(key, value)| Some((key.clone(), stored_string(value)?.to_owned()))).collect()
    }

    /// Refuses what the API server would refuse where it expects a mapping of strings.
    pub fn check_strings(&self, path: &[&str]) -> Result<(), Error> {
        let entries = match self.at(path) {
            Value::Null => return Ok(()),
            Value::Object(entries) => entries,
            _ => return Err(self.about(path, format!("{} must be a mapping", path.join(".")))),
        };
        let Some((key, _)) = entries.iter().find(|(_, value)| stored_string(value).is_none()) else { return Ok(()) };
        let cause = format!("{key}: Kubernetes takes only a string here; put it in quotes");
        Err(self.about(&[path, &[key]].concat(), cause))
    }
}

fn stored_string(value: &Value) -> Option<&str> {
    if value.is_null() { Some("") } else { value.as_str() }
}

/// An object that names no namespace can be applied to any.
pub fn may_be_one_namespace(one: Option<&str>, other: Option<&str>) -> bool {
    one.zip(other).is_none_or(|(one, other)| one == other)
}

/// Decodes a Secret's value as the API server does. It skips line breaks, which `base64` puts in every 76 characters.
pub fn decode_base64(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}
