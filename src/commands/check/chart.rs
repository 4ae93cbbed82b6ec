//! argocd-cm as `configs.cm` in the values of the argo-cd Helm chart.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::{diagnostic::Diagnostic, mapping};
use crate::{
    argocd::lint::Input,
    manifest::Object,
    model::finding::{Finding, Severity},
};

/// The `configs.cm` of one object.
pub struct ChartValues<'a> {
    path: Vec<&'a str>,
    settings: &'a Map<String, Value>,
}

impl<'a> ChartValues<'a> {
    pub fn find(object: &Object<'a>) -> Option<Self> {
        places(object).into_iter().find_map(|mut path| {
            path.extend(["configs", "cm"]);
            let settings = object.at(&path).as_object()?;
            Some(Self { path, settings })
        })
    }

    fn renders_argocd_cm(&self) -> bool {
        self.settings.get("create") != Some(&Value::Bool(false))
    }

    /// argocd-cm as the chart renders it. The chart supplies the label and a url, and leaves out empty values.
    pub fn lint_input(&self) -> Input {
        let mut data = BTreeMap::from([("url".to_owned(), "https://example.com".to_owned())]);
        if self.renders_argocd_cm() {
            let rendered = self.settings.iter().filter(|(key, value)| is_rendered(key, value));
            data.extend(rendered.map(|(key, value)| (key.clone(), go_string(value))));
            data.retain(|_, value| !value.is_empty());
        }
        Input::labelled(data)
    }

    /// Places the lint's findings in the file, and adds the mistakes in the keys.
    pub fn diagnose(&self, object: &Object<'_>, findings: Vec<Finding>) -> Vec<Diagnostic> {
        if !self.renders_argocd_cm() {
            return vec![Diagnostic::at(object, &[&self.path[..], &["create"]].concat(), Severity::Note).saying(
                "the chart renders no argocd-cm from these values",
                "they were not checked",
                "check the argocd-cm that you apply instead",
            )];
        }
        let mut found = mapping::repeated_keys(object, &self.path);
        found.extend(mapping::refused_keys(object, &self.path));
        let mut explained = Vec::new();
        for mut finding in findings {
            if let Some((cause, fix)) = self.settings.get(&finding.key).and_then(garbling) {
                // Findings in text that the user never wrote would only confuse. Keep the first, which is the most serious.
                if explained.contains(&finding.key) {
                    continue;
                }
                explained.push(finding.key.clone());
                (finding.cause, finding.fix) = (cause.to_owned(), fix.to_owned());
            }
            found.push(Diagnostic::of_finding(object, &self.path, finding));
        }
        found
    }
}

/// Where the chart's values may be: a values file, the same under a subchart's name, or an object that installs it.
fn places<'a>(object: &Object<'a>) -> Vec<Vec<&'a str>> {
    match object.kind {
        "" => std::iter::once(vec![]).chain(object.node.entries().iter().map(|entry| vec![&*entry.key])).collect(),
        "HelmRelease" => vec![vec!["spec", "values"]],
        "Application" => vec![vec!["spec", "source", "helm", "valuesObject"]],
        _ => Vec::new(),
    }
}

/// Helm drops a null only where it overrides one of the chart's defaults. Of the linted keys, these have one.
fn is_rendered(key: &str, value: &Value) -> bool {
    let has_default = key == "resource.exclusions" || key.starts_with("resource.customizations.ignoreResourceUpdates.");
    !(matches!(key, "create" | "annotations") || (value.is_null() && has_default))
}

/// The cause and the fix, for a value that does not reach argocd-cm as it was written.
fn garbling(value: &Value) -> Option<(&'static str, &'static str)> {
    match value {
        Value::Null => Some(("the value is null, and the chart prints it as <nil>", "write \"\" to leave the key out")),
        Value::Array(_) | Value::Object(_) => Some((
            "the value is no string, and the chart prints it in Go's notation, as in map[a:b]",
            "put a | after the colon",
        )),
        _ => None,
    }
}

/// What the chart's `toString` makes of a value.
fn go_string(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".to_owned(),
        Value::String(text) => text.clone(),
        Value::Bool(_) | Value::Number(_) => value.to_string(),
        Value::Array(items) => format!("[{}]", items.iter().map(go_string).collect::<Vec<_>>().join(" ")),
        Value::Object(entries) => {
            let mut pairs: Vec<String> =
                entries.iter().map(|(key, value)| format!("{key}:{}", go_string(value))).collect();
            pairs.sort();
            format!("map[{}]", pairs.join(" "))
        }
    }
}
