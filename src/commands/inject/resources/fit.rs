//! Decides the sidecar's CPU and memory in one workload.

use super::{
    amounts::{Allocation, Amounts, ResourceField},
    bounds::{self, LimitRules},
    quantity::{MEBIBYTE, ResourceName},
    settings::{AmountChoice, AmountChoices},
    shape::PodResources,
    verify,
};
use crate::{
    commands::{
        inject::{form::SidecarForm, messages::Warnings, target::InjectTarget},
        json,
    },
    manifest::{Error, ManifestObject},
    model::objects::pod::SIDECAR,
};

/// What release 0.1.0 gave every sidecar, with no record. It is still the choice for most pods.
const UNRECORDED: Allocation = Allocation {
    cpu: Amounts { request: Some(1), limit: None },
    memory: Amounts { request: Some(8 * MEBIBYTE), limit: Some(32 * MEBIBYTE) },
};

/// What the last run of `inject` knew of the sidecar's resources.
#[derive(Clone, Copy, Debug, Default)]
pub struct ResourceRecord {
    /// What flags have set.
    pub pins: AmountChoices,
    /// What `inject` wrote, if it would not recognise that otherwise. Any other values were edited by the user.
    pub written: Option<Allocation>,
}

/// Returns the sidecar's resources, and brings `record` up to date.
pub fn fit(
    target: &InjectTarget<'_>,
    limit_ranges: &[ManifestObject<'_>],
    form: SidecarForm,
    flags: &[(ResourceField, AmountChoice)],
    record: &mut ResourceRecord,
    warnings: &mut Warnings,
) -> Result<Allocation, Error> {
    let spec = target.pod_spec();
    let current = json::container(spec, SIDECAR).map(|sidecar| Allocation::read(&sidecar["resources"])).transpose();
    let current = current.map_err(|cause| target.about_object(format!("the container {SIDECAR}: {cause}")))?;
    let edited = current.filter(|now| *now != Allocation::default() && *now != record.written.unwrap_or(UNRECORDED));
    let mut pins = edited.map_or(record.pins, AmountChoices::all_of);
    for (field, setting) in flags {
        pins.set(*field, *setting);
    }

    let namespace = target.workload.object.namespace();
    let limit_ranges: Vec<_> = limit_ranges.iter().filter(|range| range.may_be_in(namespace)).collect();
    let shape_of = |resource| {
        let rules = LimitRules::read(&limit_ranges, resource)?;
        PodResources::read(spec, resource, rules, form).map_err(|cause| target.about_object(cause))
    };
    let shapes = [shape_of(ResourceName::Cpu)?, shape_of(ResourceName::Memory)?];
    let is_guaranteed = shapes.iter().all(is_guaranteed_by_its_containers);
    let mut fit_one = |shape: &PodResources| {
        let amounts = shape.choose(ResourceField::pair(shape.resource).map(|field| pins.get(field)), is_guaranteed);
        if let Some(cause) = verify::refusal(shape, amounts) {
            return Err(target.about_object(cause));
        }
        for risk in verify::risks(shape, amounts, is_guaranteed) {
            warnings.add(target.about_object(risk));
        }
        Ok(amounts)
    };
    let allocation = Allocation { cpu: fit_one(&shapes[0])?, memory: fit_one(&shapes[1])? };
    for cause in limit_ranges.iter().flat_map(|range| bounds::risks_of_other_resources(range)) {
        warnings.add(target.about_object(cause));
    }

    if edited.is_none() || !flags.is_empty() {
        let is_recognised = [UNRECORDED, Allocation::default()].contains(&allocation);
        *record = ResourceRecord { pins, written: (!is_recognised).then_some(allocation) };
    }
    Ok(allocation)
}

/// A pod's own `resources` decide its class alone.
fn is_guaranteed_by_its_containers(shape: &PodResources) -> bool {
    shape.pod_level.is_none() && shape.containers.iter().all(|container| container.is_guaranteed())
}
