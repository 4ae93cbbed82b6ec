//! The fields that every command reads of an object.

use serde_json::Value;

use super::{Error, Object};
use crate::model::objects::{Annotations, workload::WorkloadKind};

/// Where kinds keep their pod template. The empty path is a Pod's.
const TEMPLATES: [&[&str]; 4] =
    [&["spec", "template"], &["spec", "jobTemplate", "spec", "template"], &["template"], &[]];

impl<'a> Object<'a> {
    /// What is at `path`, or null.
    pub fn at(&self, path: &[&str]) -> &'a Value {
        path.iter().fold(self.value, |value, step| &value[*step])
    }

    /// The items of a typed list may leave theirs out.
    pub fn api_version(&self) -> &'a str {
        self.value["apiVersion"].as_str().or(self.document.value["apiVersion"].as_str()).unwrap_or_default()
    }

    /// `None` if it makes no pods.
    pub fn template_path(&self) -> Option<&'static [&'static str]> {
        let is_template =
            |path: &&[&str]| self.at(path)["spec"]["containers"].is_array() && (!path.is_empty() || self.kind == "Pod");
        TEMPLATES.into_iter().find(is_template)
    }

    /// Refuses a near miss such as `kind: configmap`, which would otherwise pass for some other kind.
    pub fn check_kind(&self) -> Result<(), Error> {
        let letters = self.kind.trim_matches(|c: char| !c.is_alphanumeric());
        let mut known = ["ConfigMap", "Secret"].into_iter().chain(WorkloadKind::ALL.map(WorkloadKind::kind));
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

    /// The map at `path`, such as labels. Kubernetes takes only strings there.
    pub fn strings(&self, path: &[&str]) -> Result<Annotations, Error> {
        let entries = match self.at(path) {
            Value::Null => return Ok(Annotations::new()),
            Value::Object(entries) => entries,
            _ => return Err(self.error(path, format!("{}: {} must be a mapping", self.title(), path.join(".")))),
        };
        let read = |(name, value): (&String, &Value)| match value {
            Value::Null | Value::String(_) => Ok((name.clone(), value.as_str().unwrap_or_default().to_owned())),
            _ => {
                let cause = format!("{}: {name}: Kubernetes takes only a string here; put it in quotes", self.title());
                Err(self.error(&[path, &[name]].concat(), cause))
            }
        };
        entries.iter().map(read).collect()
    }
}
