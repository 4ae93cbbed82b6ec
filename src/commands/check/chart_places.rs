//! Where the input holds values of the argo-cd Helm chart.

use serde_json::Value;

use super::diagnostic::MAX_PER_RULE;
use crate::{
    argocd::{chart_values::HALLMARKS, lint::placement},
    manifest::{self, Document, ManifestObject},
    yaml::Node,
};

const CHART: &str = "argo-cd";

/// The version that dropped most of the values in the tables.
const FIRST_CHECKED_MAJOR: u32 = 6;

/// Where the values may be: a values file, the same under a subchart's name, or an object that installs a chart.
pub fn all<'a>(object: &ManifestObject<'a>) -> Vec<Vec<&'a str>> {
    let mut roots = match object.kind {
        // The name may also be a path, or that of a chart which wraps Argo CD's.
        _ if release(object)["chart"].as_str().is_some_and(|name| !name.contains("argo")) => Vec::new(),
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
    let (release, values) = (release(object), object.at(root));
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
fn release<'a>(object: &ManifestObject<'a>) -> &'a Value {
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
pub fn embedded(documents: &[Document]) -> Result<Vec<Document>, manifest::Error> {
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

pub fn is_empty(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(entries) => entries.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    }
}
