//! Values that the argo-cd Helm chart does not read. Helm accepts them without a word.

use serde_json::Value;

use super::{
    chart,
    diagnostic::{Diagnostic, MAX_PER_RULE},
};
use crate::{
    argocd::{
        chart_values::{CLOSED, COMPONENTS, HALLMARKS, UNREAD},
        lint::{self, placement},
    },
    manifest::Object,
    model::finding::Severity,
};

/// The version that dropped most of the values in the tables.
const FIRST_CHECKED_MAJOR: u32 = 6;

/// `None` if the object has no values of the chart.
pub fn check(object: &Object<'_>) -> Option<Vec<Diagnostic>> {
    let roots = chart::places(object).into_iter().map(|root| Values { object, root });
    let roots: Vec<_> = roots.filter(Values::are_for_the_chart).take(MAX_PER_RULE).collect();
    let found = roots.iter().flat_map(|values| [values.retired(), values.stray(), values.nested()]);
    (!roots.is_empty()).then(|| found.flatten().take(MAX_PER_RULE).collect())
}

/// One place in an object that may hold the chart's values.
struct Values<'a> {
    object: &'a Object<'a>,
    root: Vec<&'a str>,
}

impl Values<'_> {
    /// The path in the object of a value whose steps have dots between them.
    fn path<'s>(&'s self, dotted: &'s str) -> Vec<&'s str> {
        self.root.iter().copied().chain(dotted.split('.').filter(|step| !step.is_empty())).collect()
    }

    fn at(&self, dotted: &str) -> &Value {
        self.object.at(&self.path(dotted))
    }

    fn entries(&self, dotted: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(dotted).as_object().into_iter().flatten().take(placement::MAX_KEYS)
    }

    fn warn(&self, parent: &str, name: &str, cause: impl Into<String>, fix: impl Into<String>) -> Diagnostic {
        let placed = Diagnostic::at(self.object, &[&self.path(parent)[..], &[name]].concat(), Severity::Warning);
        placed.saying(cause, "the setting does not reach Argo CD", fix)
    }

    fn are_for_the_chart(&self) -> bool {
        let release = match self.object.kind {
            "HelmRelease" => self.object.at(&["spec", "chart", "spec"]),
            _ => self.object.at(&["spec", "source"]),
        };
        let is_named = release["chart"] == "argo-cd";
        let version = release["version"].as_str().or(release["targetRevision"].as_str()).filter(|_| is_named);
        let major =
            version.and_then(|version| version.trim_start_matches(['v', '~', '^']).split('.').next()?.parse().ok());
        // Bitnami's chart has the same name, and still reads server.config. Its section is `config`, not `configs`.
        let origin = release["repoURL"].as_str().or(release["sourceRef"]["name"].as_str());
        let is_bitnamis = self.at("config").is_object() || origin.is_some_and(|origin| origin.contains("bitnami"));
        if is_bitnamis || major.is_some_and(|major: u32| major < FIRST_CHECKED_MAJOR) {
            return false;
        }
        is_named
            || self.root == ["argo-cd"]
            || HALLMARKS.iter().any(|path| self.at(path).is_object() || !is_empty(self.at(path)))
            || self.entries("server.config").any(|(key, _)| key.contains('.') && placement::home_of(key).is_some())
    }

    /// The values of earlier versions of the chart, and those that another component has.
    fn retired(&self) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for unread in UNREAD {
            for parent in unread.parents {
                let value = &self.at(parent)[unread.name];
                // What was once optional is now always on.
                let is_as_meant = is_empty(value) || (unread.name == "enabled" && *value == true);
                if !is_as_meant {
                    let cause = format!("the chart does not read {parent}.{}", unread.name);
                    found.push(self.warn(parent, unread.name, cause, unread.fix));
                }
            }
        }
        found
    }

    /// Unknown names under `configs`, and keys of Argo CD's sources that sit among the chart's own values.
    fn stray(&self) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        let open = COMPONENTS.iter().map(|parent| (*parent, None));
        for (parent, names) in CLOSED.iter().map(|(parent, names)| (*parent, Some(*names))).chain(open) {
            let names: Option<Vec<&str>> = names.map(|names| names.split(' ').collect());
            for (name, value) in self.entries(parent) {
                let is_retired = UNREAD.iter().any(|unread| unread.name == name && unread.parents.contains(&parent));
                if is_empty(value) || is_retired || names.as_ref().is_some_and(|names| names.contains(&name.as_str())) {
                    continue;
                }
                let home = placement::home_of(name).filter(|_| names.is_some() || name.contains('.'));
                let fix = match (home, &names) {
                    (Some(home), _) => format!("move it under {}", home.chart_value),
                    (None, Some(_)) if parent == "configs.secret" && name.contains('.') => {
                        "move it under configs.secret.extra".to_owned()
                    }
                    (None, Some(names)) => lint::choose(name, names),
                    (None, None) => continue,
                };
                found.push(self.warn(parent, name, "the chart reads no value of this name here", fix));
            }
        }
        found
    }

    /// A key that is written as nested mappings, which is also what `--set` makes of its dots.
    fn nested(&self) -> Vec<Diagnostic> {
        let mut found = Vec::new();
        for parent in ["configs.cm", "configs.params"] {
            for (name, value) in self.entries(parent).filter(|(name, _)| *name != "annotations") {
                if value.is_object() && !is_empty(value) && placement::home_of(name).is_none() {
                    let cause = "the chart does not join nested names into one key";
                    let fix = format!("write the whole key with its dots, as in {:?}", first_key(name, value));
                    found.push(self.warn(parent, name, cause, fix));
                }
            }
        }
        found
    }
}

/// The names down to the first value that is a known key or no mapping, with dots between them.
fn first_key(name: &str, mut value: &Value) -> String {
    let mut key = name.to_owned();
    while let Some((step, inner)) = value.as_object().and_then(|entries| entries.iter().next()) {
        (key, value) = (format!("{key}.{step}"), inner);
        if placement::home_of(&key).is_some() && key != "resource.customizations" {
            break;
        }
    }
    key
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
