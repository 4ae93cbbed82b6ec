//! Who wrote each key of a source, as its `managedFields` show.

use std::{collections::BTreeSet, sync::Arc};

use super::snapshot::KeyNames;

/// The field manager of each key. It takes one byte a key, and clones share their memory.
///
/// The API server shows no manager for a key that was removed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Writers {
    keys: KeyNames,
    managers: Vec<Arc<str>>,
    /// For each of `keys`, an index into `managers`.
    by_key: Arc<Vec<u8>>,
}

/// No manager has this index.
const NOBODY: u8 = u8::MAX;
/// What the API server shows for a client that gave no name, and for fields older than its records.
const PLACEHOLDERS: [&str; 2] = ["unknown", "before-first-apply"];

/// Field managers that write only when a person or a pipeline asks. Each may go on with a hyphen, as in `kubectl-edit`.
const DEPLOY_TOOLS: [&str; 12] = [
    "argocd-controller",
    "helm",
    "k9s",
    "kapp",
    "kubectl",
    "kustomize-controller",
    "Mozilla",
    "oc",
    "pipeline",
    "pulumi",
    "Terraform",
    "terraform",
];

pub fn is_a_deploy_tool(manager: &str) -> bool {
    let goes_by = |tool: &str| manager.strip_prefix(tool).is_some_and(|rest| rest.is_empty() || rest.starts_with('-'));
    DEPLOY_TOOLS.into_iter().any(goes_by)
}

impl Writers {
    /// For these keys, none of which has a writer yet.
    pub fn new(keys: KeyNames) -> Self {
        let by_key = Arc::new(vec![NOBODY; keys.iter().len()]);
        Self { keys, managers: Vec::new(), by_key }
    }

    /// If several managers claim a key, the last to be noted counts. Managers beyond the first 255 are left out.
    pub fn note(&mut self, manager: &str, key: &str) {
        let Some(position) = self.keys.index_of(key) else { return };
        let known = self.managers.iter().position(|known| **known == *manager);
        let index = u8::try_from(known.unwrap_or(self.managers.len())).unwrap_or(NOBODY);
        if known.is_none() && index != NOBODY {
            self.managers.push(manager.into());
        }
        Arc::make_mut(&mut self.by_key)[position] = index;
    }

    /// The managers that wrote any of `keys`, as far as they have a name.
    pub fn of<'k>(&self, keys: impl IntoIterator<Item = &'k str>) -> BTreeSet<&str> {
        let manager_of = |key: &str| self.managers.get(usize::from(self.by_key[self.keys.index_of(key)?]));
        let managers = keys.into_iter().filter_map(manager_of).map(|manager| &**manager);
        managers.filter(|manager| !PLACEHOLDERS.contains(manager)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_its_last_writer_and_a_removed_or_unclaimed_key_has_none() {
        let mut writers = Writers::new(BTreeSet::from(["a", "b", "c"]).into());
        for (manager, key) in [("helm", "a"), ("helm", "b"), ("kubectl-edit", "b"), ("helm", "removed")] {
            writers.note(manager, key);
        }
        assert_eq!(writers.of(["b"]), ["kubectl-edit"].into());
        assert_eq!(writers.of(["a", "b"]), ["helm", "kubectl-edit"].into());
        assert!(writers.of(["c", "removed"]).is_empty());
    }

    #[test]
    fn a_key_that_a_nameless_client_wrote_is_not_put_down_to_an_earlier_writer() {
        let mut writers = Writers::new(BTreeSet::from(["a"]).into());
        writers.note("helm", "a");
        writers.note("unknown", "a");
        assert!(writers.of(["a"]).is_empty());
    }

    #[test]
    fn a_manager_past_the_limit_is_not_taken_for_another() {
        let names: Vec<String> = (0..300).map(|n| format!("{n:03}")).collect();
        let mut writers = Writers::new(names.iter().map(String::as_str).collect::<BTreeSet<_>>().into());
        for name in &names {
            writers.note(name, name);
        }
        assert_eq!(writers.of(["254", "255", "299"]), ["254"].into());
    }
}
