//! Which other objects of the input a workload is compared with.
//!
//! A repository can hold one application several times, such as in `dev/` and `prod/`. A Role or a key in one copy must
//! not hide that it is missing in another.

use std::{collections::BTreeMap, path::Path};

use super::{grants::Grants, watched_keys::ConfigMaps};
use crate::manifest::ManifestObject;

/// The objects that a workload depends on.
#[derive(Default)]
pub struct RelatedObjects<'a> {
    pub grants: Grants<'a>,
    pub config_maps: ConfigMaps<'a>,
}

/// The surroundings within each file, each folder, and the whole input.
#[derive(Default)]
pub struct ObjectsByPath<'a> {
    everywhere: RelatedObjects<'a>,
    /// By the path of a file or a folder.
    within: BTreeMap<&'a Path, RelatedObjects<'a>>,
    /// The files that hold each workload, by its title and namespace.
    copies: BTreeMap<(String, Option<&'a str>), Vec<&'a Path>>,
}

impl<'a> ObjectsByPath<'a> {
    pub fn add(&mut self, object: &ManifestObject<'a>) {
        let file = Path::new(&object.document.file);
        self.everywhere.add(object);
        for place in file.ancestors().take(2) {
            self.within.entry(place).or_default().add(object);
        }
        if object.template_path().is_some() && !is_a_patch(object) {
            self.copies.entry((object.title(), object.namespace())).or_default().push(file);
        }
    }

    /// The widest place that has no other copy of the workload.
    pub fn around(&self, workload: &ManifestObject<'a>) -> &RelatedObjects<'a> {
        let file = Path::new(&workload.document.file);
        let copies = self.copies.get(&(workload.title(), workload.namespace())).into_iter().flatten();
        let mut elsewhere = copies.filter(|other| **other != file).peekable();
        if elsewhere.peek().is_none() {
            return &self.everywhere;
        }
        let place = if elsewhere.any(|other| other.parent() == file.parent()) { Some(file) } else { file.parent() };
        place.and_then(|place| self.within.get(place)).unwrap_or(&self.everywhere)
    }
}

impl<'a> RelatedObjects<'a> {
    fn add(&mut self, object: &ManifestObject<'a>) {
        self.grants.add(object);
        self.config_maps.add(object);
    }
}

/// Whether it can only be a patch for kustomize. Kubernetes refuses a whole workload that has no selector.
pub fn is_a_patch(object: &ManifestObject<'_>) -> bool {
    object.workload_kind().is_some() && object.at(&["spec", "selector"]).is_null()
}
