//! The workloads that `--workload` and `--selector` choose.

use std::{collections::BTreeSet, str::FromStr};

use wildmatch::WildMatch;

use super::labels::LabelSelector;
use crate::{
    manifest::{Error, ManifestObject},
    model::wording,
};

/// A workload is selected if any of the names or label selectors matches it.
#[derive(Debug, Default)]
pub struct Selection {
    pub names: Vec<WorkloadPattern>,
    pub labels: Vec<LabelSelector>,
}

impl Selection {
    /// The indexes of the selected objects. Each name and each label selector must match at least one.
    pub fn find(&self, objects: &[ManifestObject<'_>]) -> Result<BTreeSet<usize>, Vec<Error>> {
        let (mut selected, mut errors) = (BTreeSet::new(), Vec::new());
        let mut select = |flag: String, matches: &dyn Fn(&ManifestObject<'_>) -> bool| {
            let found = objects.iter().enumerate().filter(|(_, object)| makes_pods(object) && matches(object));
            let found: Vec<usize> = found.map(|(index, _)| index).collect();
            if found.is_empty() {
                errors.push(no_match(&flag, objects));
            }
            selected.extend(found);
        };
        for name in &self.names {
            select(format!("--workload {}", name.text), &|object| name.matches(object));
        }
        for selector in &self.labels {
            select(format!("--selector {}", selector.text), &|object| {
                object.workload_kind().is_some() && selector.matches(&object.strings(&["metadata", "labels"]))
            });
        }
        if errors.is_empty() { Ok(selected) } else { Err(errors) }
    }
}

/// `NAME` or `KIND/NAME`. The name may have the wildcards `*` and `?`.
#[derive(Clone, Debug)]
pub struct WorkloadPattern {
    text: String,
    kind: Option<String>,
    name: WildMatch,
}

impl WorkloadPattern {
    /// A chart's hook Jobs and test Pods often share the names and labels of its workloads, so they need a kind.
    fn matches(&self, object: &ManifestObject<'_>) -> bool {
        let is_of_the_kind = match &self.kind {
            Some(kind) => kind.eq_ignore_ascii_case(object.kind),
            None => object.workload_kind().is_some(),
        };
        is_of_the_kind && object.name().is_some_and(|name| self.name.matches(name))
    }
}

impl FromStr for WorkloadPattern {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        if kind == Some("") || name.is_empty() || name.contains(['/', ',']) {
            return Err("expected one NAME or KIND/NAME, such as deployment/app");
        }
        Ok(Self { text: text.to_owned(), kind: kind.map(str::to_owned), name: WildMatch::new(name) })
    }
}

fn makes_pods(object: &ManifestObject<'_>) -> bool {
    object.template_path().is_some() && !object.is_made_by_a_controller()
}

fn no_match(flag: &str, objects: &[ManifestObject<'_>]) -> Error {
    let titles: Vec<String> = objects.iter().filter(|object| makes_pods(object)).map(ManifestObject::title).collect();
    let present = if titles.is_empty() { "none".to_owned() } else { wording::list(&titles, ", ", 400) };
    let cause = format!("{flag} matches no workload; the input has {present}");
    match objects.first() {
        Some(first) => first.error(&[], cause),
        None => Error::Invalid { file: "<input>".to_owned(), line: 1, cause },
    }
}
