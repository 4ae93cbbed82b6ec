//! The permissions that a sidecar needs. `inject` writes them into a Role, and `status` checks them in a cluster.

use std::{collections::BTreeMap, ops::Range};

use serde::Serialize;

use super::{
    action::Action,
    profile::{Dependents, LEDGER_LEASE},
    resolved::Policy,
    turns::{self, ReloadOrder},
    uses::Use,
};
use crate::{model::source::SourceKind, workload::WorkloadKind};

pub const LEASES: &str = "coordination.k8s.io";

/// What to do about a sidecar that lacks `patch`.
pub const GETTING_PATCH: &str = "Run reroll inject again, and apply all of its output. If you may not create its \
    ClusterRole and admission policy, have an administrator apply manifests/admission-policy, and pass \
    --admission-policy=external";

const READ: [Verb; 3] = [Verb::Get, Verb::List, Verb::Watch];
const TAKE_TURNS: [Verb; 5] = [Verb::Create, Verb::Get, Verb::List, Verb::Watch, Verb::Patch];
/// How many of a StatefulSet's pods its Role names.
const FEWEST_POD_NAMES: usize = 10;
const MOST_POD_NAMES: usize = 2000;

/// Verbs sort by their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Create,
    Get,
    List,
    Patch,
    Watch,
}

impl Verb {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Get => "get",
            Self::List => "list",
            Self::Patch => "patch",
            Self::Watch => "watch",
        }
    }
}

/// One rule of a Role.
#[derive(Clone, Debug, PartialEq)]
pub struct Right {
    pub group: String,
    pub resource: String,
    /// The objects that it is limited to. As in a Role, no names means every object in the namespace.
    pub names: Vec<String>,
    pub verbs: Vec<Verb>,
}

impl Right {
    fn on_all(group: &str, resource: &str, verbs: &[Verb]) -> Self {
        Self { group: group.to_owned(), resource: resource.to_owned(), names: Vec::new(), verbs: verbs.to_vec() }
    }

    fn only(self, names: Vec<String>) -> Self {
        Self { names, ..self }
    }

    pub fn allows(&self, verb: Verb) -> bool {
        self.verbs.contains(&verb)
    }
}

/// Every right that the sidecar needs to carry out `policy`, in the order of its Role.
///
/// `workload` is the kind and name of the pod's owner, or `None` if reroll cannot roll it.
/// `can_read_volume` tells whether the sidecar can open the files in the volume of that name.
pub fn needed(
    policy: &Policy,
    workload: Option<(WorkloadKind, &str)>,
    can_read_volume: impl Fn(&str) -> bool,
) -> Vec<Right> {
    if !policy.needs_api() {
        return Vec::new();
    }
    let mut rights = on_sources(policy, SourceKind::ConfigMap);
    rights.extend(on_sources(policy, SourceKind::Secret));
    if let Some((kind, name)) = workload {
        let may_roll = policy.may_roll() || reloads_an_unreadable_volume(policy, can_read_volume);
        let verbs = read_and_patch_if(may_roll);
        rights.push(Right::on_all(kind.group(), kind.resource(), &verbs).only(vec![name.to_owned()]));
        if let Some(revisions) = kind.origin_resource() {
            rights.push(Right::on_all("apps", revisions, &[Verb::Get]));
        }
    }
    // Pod names are generated, so a Role cannot list them.
    rights.push(Right::on_all("", "pods", &read_and_patch_if(policy.settings.fast_sync)));
    rights.push(Right::on_all("", "events", &[Verb::Create]));
    rights.extend(workload.into_iter().flat_map(|(kind, name)| on_turns(policy, kind, name)));
    rights
}

/// The rights for the Argo Rollout that runs the workload's template.
pub fn on_a_borrower(policy: &Policy, name: &str) -> Vec<Right> {
    let (kind, verbs) = (WorkloadKind::Rollout, read_and_patch_if(policy.settings.action == Action::Restart));
    let mut rights = vec![Right::on_all(kind.group(), kind.resource(), &verbs).only(vec![name.to_owned()])];
    rights.extend(on_limited_reloads(policy, kind, name));
    rights
}

/// The rights on the sources in other namespaces, by namespace.
pub fn elsewhere(policy: &Policy) -> BTreeMap<&str, Vec<Right>> {
    let mut rights: BTreeMap<&str, Vec<Right>> = BTreeMap::new();
    for source in policy.sources.keys() {
        if let (Some(namespace), Some(resource)) = (&source.namespace, source.kind.resource()) {
            rights
                .entry(namespace)
                .or_default()
                .push(Right::on_all("", resource, &READ).only(vec![source.name.clone()]));
        }
    }
    rights
}

fn on_turns(policy: &Policy, kind: WorkloadKind, workload: &str) -> Vec<Right> {
    let mut rights = Vec::from_iter(on_limited_reloads(policy, kind, workload));
    if let Some(group) = &policy.settings.turns.group {
        rights.push(on_lease(turns::group_lease(group), &TAKE_TURNS));
    }
    rights
}

fn on_limited_reloads(policy: &Policy, kind: WorkloadKind, workload: &str) -> Option<Right> {
    let is_limited = matches!(policy.reload_order(), Some(ReloadOrder::Limited(_)));
    is_limited.then(|| on_lease(turns::reload_lease(kind, workload), &TAKE_TURNS))
}

fn on_lease(name: String, verbs: &[Verb]) -> Right {
    Right::on_all(LEASES, "leases", verbs).only(vec![name])
}

/// The rights with which a bad config does less harm. Changes arrive without them.
pub fn against_a_bad_config(policy: &Policy, kind: WorkloadKind, workload: &str, ordinals: Range<u32>) -> Vec<Right> {
    let mut rights = Vec::new();
    if policy.reload_order() == Some(ReloadOrder::OneFirst) {
        rights.push(on_lease(turns::reload_lease(kind, workload), &TAKE_TURNS));
    }
    if kind == WorkloadKind::StatefulSet && policy.may_roll() {
        // A rollout begins with the last pod, so the names leave room for a scale-up.
        let count = ordinals.len().saturating_mul(2).clamp(FEWEST_POD_NAMES, MOST_POD_NAMES);
        let pods = (ordinals.start..=u32::MAX).take(count).map(|ordinal| format!("{workload}-{ordinal}"));
        rights.push(Right::on_all("", "pods/eviction", &[Verb::Create]).only(pods.collect()));
    }
    rights
}

/// The rights to refresh the profile's dependents, and to wait for their syncs. Restarts work without them.
pub fn on_dependents(policy: &Policy) -> Vec<Right> {
    let Some(Dependents { group, resource, .. }) = &policy.dependents else { return Vec::new() };
    if policy.refreshed_dependents().is_some() {
        return vec![
            Right::on_all(group, resource, &[Verb::List, Verb::Patch]),
            on_lease(LEDGER_LEASE.to_owned(), &[Verb::Create, Verb::Get, Verb::Patch]),
        ];
    }
    let waits_for_syncs = policy.may_roll() && !policy.settings.sync_timeout.is_zero();
    Vec::from_iter(waits_for_syncs.then(|| Right::on_all(group, resource, &[Verb::List])))
}

fn on_sources(policy: &Policy, kind: SourceKind) -> Vec<Right> {
    let Some(resource) = kind.resource() else { return Vec::new() };
    let mut rights = Vec::new();
    let sources = policy.sources.keys().filter(|source| source.kind == kind && source.namespace.is_none());
    let names: Vec<String> = sources.map(|source| source.name.clone()).collect();
    if !names.is_empty() {
        rights.push(Right::on_all("", resource, &READ).only(names));
    }
    // To match names against a pattern, the sidecar must see every object of the kind.
    if policy.patterns.iter().any(|pattern| pattern.kind == kind) {
        rights.push(Right::on_all("", resource, &[Verb::List, Verb::Watch]));
    }
    rights
}

/// A reload waits until the kubelet has updated the files. If the sidecar cannot read them, it rolls the pods instead.
fn reloads_an_unreadable_volume(policy: &Policy, can_read_volume: impl Fn(&str) -> bool) -> bool {
    let reloaded = policy.watched_uses().filter(|found| policy.actions().of(&found.container).reload().is_some());
    reloaded.filter_map(Use::mounted).any(|mounted| !can_read_volume(&mounted.volume))
}

fn read_and_patch_if(may_patch: bool) -> Vec<Verb> {
    let mut verbs = READ.to_vec();
    if may_patch {
        verbs.push(Verb::Patch);
    }
    verbs
}
