//! Values that the argo-cd Helm chart does not read. Helm accepts them without a word.

use serde_json::Value;

use super::{
    chart_places::{self, is_empty},
    diagnostic::{Diagnostic, MAX_PER_RULE},
};
use crate::{
    argocd::{
        chart_values::{self, CLOSED, COMPONENTS, UNREAD},
        lint::{self, placement},
    },
    manifest::ManifestObject,
    model::finding::Severity,
};

/// `None` if the object has no values of the chart.
pub fn check(object: &ManifestObject<'_>) -> Option<Vec<Diagnostic>> {
    let roots = chart_places::all(object).into_iter().filter(|root| chart_places::is_the_chart(object, root));
    let roots: Vec<_> = roots.map(|root| ValuesRoot { object, root }).take(MAX_PER_RULE).collect();
    let found =
        roots.iter().flat_map(|values| [values.retired(), values.stray(), values.nested(), values.not_passed_on()]);
    (!roots.is_empty()).then(|| found.flatten().take(MAX_PER_RULE).collect())
}

/// One place in an object that may hold the chart's values.
struct ValuesRoot<'a> {
    object: &'a ManifestObject<'a>,
    root: Vec<&'a str>,
}

impl ValuesRoot<'_> {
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

    /// Parameters that reach the ConfigMap, and no Pod. The values may pass them on with a variable of their own.
    fn not_passed_on(&self) -> Vec<Diagnostic> {
        let is_lost = |key: &&String| !chart_values::is_passed_on(key, self.at(""));
        let warn = |key: &String| {
            let fix = "pass it with a variable in the component's env, or with a flag in its extraArgs";
            self.warn("configs.params", key, "chart 10.1.1 passes this key to no Pod", fix)
        };
        self.entries("configs.params").map(|(key, _)| key).filter(is_lost).map(warn).collect()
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
