//! Input that a tool has yet to render: the patches of a kustomization, and the values of a Helm release.

use std::{
    collections::{BTreeMap, BTreeSet},
    ffi::OsStr,
    path::{self, Component, Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::report::{Diagnostic, MAX_PER_RULE};
use crate::{
    argocd::lint::{ArgoCdSource, LintInput},
    commands::{json::items, sources},
    manifest::{Document, ManifestObject},
    model::{
        finding::{Affected, Finding, Premise, Severity},
        wording,
    },
    policy,
    yaml::Node,
};

/// The files that a kustomization in the input lists as patches.
pub struct Patches(BTreeSet<PathBuf>);

impl Patches {
    pub fn find(documents: &[Document]) -> Self {
        let mut files = BTreeSet::new();
        for Document { file, value, .. } in documents {
            // kustomize goes by the file's name. The `kind` is optional.
            let file = Path::new(file);
            if file.file_stem() != Some(OsStr::new("kustomization")) {
                continue;
            }
            let paths = items(&value["patches"]).iter().map(|patch| patch.get("path").unwrap_or(patch));
            let paths = paths.chain(items(&value["patchesStrategicMerge"])).filter_map(|path| path.as_str());
            files.extend(paths.map(|path| normalized(&file.with_file_name(path))));
        }
        Self(files)
    }

    pub fn contains(&self, object: &ManifestObject<'_>) -> bool {
        !self.0.is_empty() && self.0.contains(&normalized(Path::new(&object.document.file)))
    }
}

/// The absolute path, without `.` and `..`.
fn normalized(file: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path::absolute(file).unwrap_or_default().components() {
        if component == Component::ParentDir {
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    normal
}

/// The label comes from the base, and a null removes its key.
pub fn lint_input_of_patch(config: ArgoCdSource, patch: &ManifestObject<'_>) -> LintInput {
    let mut data = LintInput::from_manifest(config, patch).data;
    for (key, _) in sources::entries(patch.value).filter(|(_, value)| value.is_null()) {
        data.remove(key);
    }
    LintInput { config, ..LintInput::labelled(data) }
}

/// Turns a finding into a note if it holds only while a key is unset, which the patch's base may set.
pub fn allow_for_the_base(finding: Finding) -> Finding {
    let unset_key = |affected: &Affected| {
        affected.premises.iter().find_map(|premise| match premise {
            Premise::Setting(setting) if !setting.is_set => Some(setting.key.clone()),
            _ => None,
        })
    };
    let keys: Option<Vec<String>> = finding.affects.iter().map(unset_key).collect();
    let Some([key, ..]) = keys.as_deref() else { return finding };
    Finding { severity: Severity::Note, effect: format!("{}, unless the base sets {key}", finding.effect), ..finding }
}

/// How many bytes a note gives to the names of annotations.
const ROOM_FOR_NAMES: usize = 200;

/// A note for a release whose values hold annotations of reroll, Reloader or Wave.
pub fn annotations_in_values(release: &ManifestObject<'_>) -> Option<Diagnostic> {
    let mut found = AnnotationLines::new();
    let spec: &[&str] = match release.kind {
        "HelmRelease" | "Application" => &["spec"],
        "ApplicationSet" => &["spec", "template", "spec"],
        _ => return None,
    };
    let spec = release.node.get(spec)?;
    let sources = spec.get(&["source"]).into_iter().chain(spec.get(&["sources"]).map_or(&[][..], Node::items));
    let of_argo_cd = sources.filter_map(|source| source.get(&["helm"]));
    let of_flux = ["values", "postRenderers"].into_iter().filter_map(|field| spec.get(&[field]));
    for values in of_argo_cd.chain(of_flux) {
        find_annotations(values, &mut found);
    }
    let line = release.document.file_line(*found.values().min()?);
    let names = wording::list(found.keys(), ", ", ROOM_FOR_NAMES);
    Some(Diagnostic { line, ..Diagnostic::at(release, &[], Severity::Note) }.saying(
        format!("its Helm values have annotations that were not looked at: {names}"),
        "a mistake in them goes unnoticed",
        "render the chart first, and check the output of helm template",
    ))
}

/// The name of each annotation, with the first line that has it.
type AnnotationLines = BTreeMap<String, usize>;

fn find_annotations(node: &Node, found: &mut AnnotationLines) {
    // Values in a text are searched and not parsed, since those of an ApplicationSet are a template and no YAML yet.
    static KEY: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(r#"([\w./-]+)["']?:(?:[\s"']|$)"#).ok());
    let mut add = |name: &str, line: &dyn Fn() -> usize| {
        if policy::is_setting(name) && found.len() < MAX_PER_RULE {
            found.entry(name.to_owned()).or_insert_with(line);
        }
    };
    for (index, text) in node.as_str().unwrap_or_default().lines().enumerate() {
        let text = text.split('#').next().unwrap_or_default();
        for key in KEY.iter().flat_map(|key| key.captures_iter(text)) {
            add(&key[1], &|| node.line_inside(index + 1).unwrap_or(node.line));
        }
    }
    if let Some(path) = node.get(&["name"]).and_then(Node::as_str).filter(|_| node.get(&["value"]).is_some()) {
        add(&last_step(path), &|| node.line);
    }
    for entry in node.entries() {
        add(&entry.key, &|| entry.line);
    }
    for child in node.items().iter().chain(node.entries().iter().map(|entry| &entry.value)) {
        find_annotations(child, found);
    }
}

/// The key that a parameter sets. Its name is a path as for `helm --set`, in which `\.` is a dot inside a step.
fn last_step(path: &str) -> String {
    let separator = path.rmatch_indices('.').find(|(index, _)| !path[..*index].ends_with('\\'));
    path[separator.map_or(0, |(index, _)| index + 1)..].replace(['\\', '"'], "")
}
