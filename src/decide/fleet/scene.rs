//! What the cluster holds of one workload now.

use super::{
    inventory::Inventory,
    records::{Annotated, CachedPod, ResolvedWorkload},
    terms::{FleetSettings, WorkloadKey},
};
use crate::model::{
    clock::Time,
    objects::{
        Owner,
        workload::{Workload, WorkloadName},
    },
};

pub struct WorkloadView<'a> {
    pub key: &'a WorkloadKey,
    pub settings: &'a FleetSettings,
    pub inventory: &'a Inventory,
    /// `None` under an owner that reroll cannot roll.
    pub resolved: Option<ResolvedWorkload>,
    pub workload: Option<Workload>,
    pub owner: Owner,
    pub pods: Vec<&'a CachedPod>,
    pub annotated: Annotated,
    /// Under the cap on rollouts.
    pub has_room: bool,
    /// Since when it has been served with its present settings, as far as anything shows that.
    pub served_since: Time,
    /// Set if a record that it needs cannot be stored.
    pub is_unrecorded: bool,
}

impl<'a> WorkloadView<'a> {
    /// `None` if the controller does not serve that owner.
    pub fn of(key: &'a WorkloadKey, inventory: &'a Inventory, settings: &'a FleetSettings) -> Option<Self> {
        let Some(resolved) = inventory.resolve_workload(&key.uid) else {
            return Self::of_other_owner(key, inventory, settings);
        };
        let annotated = resolved.parts().map(|part| part.annotated).max()?;
        let is_asked_for = annotated != Annotated::No || settings.form.watches_all();
        if !is_asked_for || resolved.parts().any(|part| part.has_sidecar) {
            return None;
        }
        let (workload, pods) = (resolved.workload(), inventory.pods_of(&key.uid));
        let owner = Owner::workload(resolved.own.kind, &workload.metadata);
        Some(Self {
            key,
            settings,
            inventory,
            served_since: resolved.parts().map(|part| part.settings_changed).max()?,
            resolved: Some(resolved),
            workload: Some(workload),
            owner,
            pods,
            annotated,
            has_room: true,
            is_unrecorded: false,
        })
    }

    /// Such pods go by their own annotations. Those of a peer ask for a rollout, which cannot be had here.
    fn of_other_owner(key: &'a WorkloadKey, inventory: &'a Inventory, settings: &'a FleetSettings) -> Option<Self> {
        let mut pods = inventory.pods_of(&key.uid);
        pods.retain(|pod| pod.shape.annotated == Annotated::ForReroll);
        let owner = inventory.top(pods.first()?).filter(|owner| WorkloadName::of(owner).is_none())?;
        Some(Self {
            key,
            settings,
            inventory,
            served_since: pods.iter().map(|pod| pod.shape.settings_changed).min()?,
            resolved: None,
            workload: None,
            owner,
            pods,
            annotated: Annotated::ForReroll,
            has_room: true,
            is_unrecorded: false,
        })
    }

    /// How many pods the owner wants, if it says.
    pub fn replicas(&self) -> Option<u32> {
        let of_a_replica_set = || Some(self.inventory.replica_set(&self.owner)?.replicas);
        self.workload.as_ref().map(Workload::replicas).or_else(of_a_replica_set)
    }
}
