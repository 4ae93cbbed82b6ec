//! Finds the values of the argo-cd Helm chart in the input, and those among them that the chart does not read. Helm
//! accepts such values without a word.

use serde_json::Value;

use super::report::{Diagnostic, MAX_PER_RULE};
use crate::{
    argocd::{
        chart_values::{self, CLOSED, COMPONENTS, HALLMARKS, UNREAD},
        lint::{self, placement},
    },
    manifest::{self, Document, ManifestObject},
    model::finding::Severity,
    yaml::Node,
};

const CHART: &str = "argo-cd";

/// The version that dropped most of the values in the tables.
const FIRST_CHECKED_MAJOR: u32 = 6;

/// Where the values may be: a values file, the same under a subchart's name, or an object that installs a chart.
pub fn values_roots<'a>(object: &ManifestObject<'a>) -> Vec<Vec<&'a str>> {
    let mut roots = match object.kind {
        // The name may also be a path, or that of a chart which wraps Argo CD's.
        _ if release_of(object)["chart"].as_str().is_some_and(|name| !name.contains("argo")) => Vec::new(),
        "" => std::iter::once(vec![]).chain(object.node.entries().iter().map(|entry| vec![&*entry.key])).collect(),
        "HelmRelease" => vec![vec!["spec", "values"]],
        "Application" => vec![vec!["spec", "source", "helm", "valuesObject"]],
        _ => Vec::new(),
    };
    roots.retain(|root| object.at(root).is_object());
    roots
}

/// Whether what is at `root` is evidently for a version of the chart that reroll knows.
pub fn is_the_chart(object: &ManifestObject<'_>, root: &[&str]) -> bool {
    let (release, values) = (release_of(object), object.at(root));
    let at = |dotted: &str| dotted.split('.').fold(values, |value, step| &value[step]);
    // Bitnami's chart has the same name, and still reads server.config. Its section is `config`, not `configs`.
    if is_another_edition(release) || values["config"].is_object() {
        return false;
    }
    let mut old_settings = at("server.config").as_object().into_iter().flatten().take(placement::MAX_KEYS);
    release["chart"] == CHART
        || root == [CHART]
        || HALLMARKS.iter().any(|path| at(path).is_object() || !is_empty(at(path)))
        || old_settings.any(|(key, _)| key.contains('.') && placement::home_of(key).is_some())
}

/// The part of the object that names its chart.
fn release_of<'a>(object: &ManifestObject<'a>) -> &'a Value {
    object.at(if object.kind == "HelmRelease" { &["spec", "chart", "spec"] } else { &["spec", "source"] })
}

/// Bitnami's chart, or a version that is too old.
fn is_another_edition(release: &Value) -> bool {
    let version = release["version"].as_str().or(release["targetRevision"].as_str());
    let major = version.and_then(|version| version.trim_start_matches(['v', '~', '^']).split('.').next()?.parse().ok());
    let origin = release["repoURL"].as_str().or(release["sourceRef"]["name"].as_str());
    origin.is_some_and(|origin| origin.contains("bitnami"))
        || (release["chart"] == CHART && major.is_some_and(|major: u32| major < FIRST_CHECKED_MAJOR))
}

/// The values that Applications hold as text, or in one of several sources. Each becomes a values file of its own.
pub fn embedded_values(documents: &[Document]) -> Result<Vec<Document>, manifest::Error> {
    let applications = manifest::objects(documents).filter(|object| object.kind == "Application");
    let texts = applications.flat_map(|object| values_in(&object).into_iter().map(move |it| (object.document, it)));
    let mut found = Vec::new();
    for (document, (line, text)) in texts.take(MAX_PER_RULE) {
        // They go under the chart's name, and keep their line numbers.
        let padding = "\n".repeat(document.file_line(line).saturating_sub(2));
        let lines: Vec<&str> = text.lines().map(|line| if line.trim_end() == "---" { "" } else { line }).collect();
        found.extend(manifest::parse(&document.file, format!("{padding}{CHART}:\n {}", lines.join("\n ")))?);
    }
    Ok(found)
}

/// Each with the line of the document on which it starts.
fn values_in(application: &ManifestObject<'_>) -> Vec<(usize, String)> {
    let only = application.node.get(&["spec", "source"]).map(|source| (source, false));
    let several = application.node.get(&["spec", "sources"]).map_or(&[][..], Node::items).iter().map(|it| (it, true));
    let mut found = Vec::new();
    for (source, is_one_of_several) in only.into_iter().chain(several) {
        let Some(release) = source.to_json().ok().filter(|it| it["chart"] == CHART && !is_another_edition(it)) else {
            continue;
        };
        // Argo CD ignores `values` if there is a `valuesObject`.
        match (source.get(&["helm", "valuesObject"]), source.get(&["helm", "values"])) {
            (Some(node), _) if is_one_of_several => {
                found.push((node.line, release["helm"]["valuesObject"].to_string()));
            }
            (None, Some(node)) => {
                found.extend(node.as_str().map(|text| (node.line_inside(1).unwrap_or(node.line), text.to_owned())));
            }
            _ => {}
        }
    }
    found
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

/// `None` if the object has no values of the chart.
pub fn unread_values(object: &ManifestObject<'_>) -> Option<Vec<Diagnostic>> {
    let roots = values_roots(object).into_iter().filter(|root| is_the_chart(object, root));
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
