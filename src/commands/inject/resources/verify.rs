//! Whether the API server admits the pod with the sidecar's amounts, and what else a user should know of them.

use super::{
    amounts::{Amounts, ResourceField},
    quantity::ResourceName,
    shape::{Needs, PodResources},
};

/// Why the pod would be refused, and what to do about it.
pub fn refusal(shape: &PodResources, written: Amounts) -> Option<String> {
    let resource = shape.resource;
    let sidecar = written.after_defaults(shape.rules.defaults);
    let (cause, fix) = if sidecar.limit.is_some() && sidecar.request > sidecar.limit {
        ("its request is above its limit".to_owned(), "")
    } else if let Some(bound) = shape.rules.container.broken_by(sidecar, resource) {
        (format!("{bound} for each container"), "change the LimitRange, or ")
    } else if let Some(bound) = newly_broken_pod_bound(shape, sidecar) {
        (format!("{bound} for the whole pod"), "change the LimitRange or the application's resources, or ")
    } else if sets_the_pods_request(shape, written) && shape.total.request.is_some() {
        let cause =
            "the pod would request only as much as the sidecar, though a LimitRange adds to its other containers";
        (cause.to_owned(), "give the pod requests of its own, or ")
    } else if sidecar.request.unwrap_or(0) > shape.room_for_requests() {
        let room = resource.format(shape.room_for_requests());
        (format!("the pod's own resources leave {room} for its request"), "raise the pod's resources, or ")
    } else {
        return None;
    };
    let [request, limit] = ResourceField::pair(resource).map(ResourceField::name);
    Some(format!(
        "the pod would be refused with the sidecar's {}: {cause}; {fix}set --{request} and --{limit}",
        describe(resource, sidecar)
    ))
}

/// A bound that the application breaks by itself is not the sidecar's doing.
fn newly_broken_pod_bound(shape: &PodResources, sidecar: Amounts) -> Option<String> {
    let broken_with = |more| shape.rules.pod.broken_by(shape.pod_total(more), shape.resource);
    broken_with(sidecar).filter(|_| broken_with(Amounts::default()).is_none())
}

/// What may go wrong in a pod that is admitted.
pub fn risks(shape: &PodResources, written: Amounts, is_guaranteed: bool) -> Vec<String> {
    let (resource, needs) = (shape.resource, Needs::of(shape.resource));
    let sidecar = written.after_defaults(shape.rules.defaults);
    let [request_flag, limit_flag] = ResourceField::pair(resource).map(ResourceField::name);
    let mut risks = Vec::new();
    let has_a_pod_limit = shape.pod_level.is_some_and(|pod| pod.limit.is_some());
    if (is_guaranteed && !sidecar.is_guaranteed()) || (has_a_pod_limit && sets_the_pods_request(shape, written)) {
        risks.push(format!(
            "the sidecar's {} can make a Guaranteed pod Burstable; \
             to let inject choose, pass --{request_flag} auto --{limit_flag} auto",
            describe(resource, sidecar)
        ));
    }
    if let Some(limit) = sidecar.limit.filter(|limit| (1..needs.limit).contains(limit)) {
        let effect = match resource {
            ResourceName::Cpu => "can slow the pod's start",
            ResourceName::Memory => "can get it killed when a source is large",
        };
        let (limit, usual) = (resource.format(limit), resource.format(needs.limit));
        risks.push(format!("the sidecar's {resource} limit of {limit} {effect}; {usual} is enough"));
    }
    if let Some(pod_limit) = shape.pod_level.and_then(|pod| pod.limit).filter(|_| resource == ResourceName::Memory)
        && pod_limit.saturating_sub(shape.total.limit.unwrap_or(pod_limit)) < needs.limit
    {
        risks.push(format!(
            "the sidecar shares the pod's memory limit of {}; make sure that the application leaves {} of it free",
            resource.format(pod_limit),
            resource.format(needs.limit)
        ));
    }
    risks
}

/// A pod that sets only a limit requests as much, unless a container has a request. Then it requests their sum.
fn sets_the_pods_request(shape: &PodResources, written: Amounts) -> bool {
    shape.would_take_the_sidecars_request && written != Amounts::default()
}

fn describe(resource: ResourceName, amounts: Amounts) -> String {
    let text = |amount: Option<u64>| amount.map_or("none".to_owned(), |amount| resource.format(amount));
    format!("{resource} (request {}, limit {})", text(amounts.request), text(amounts.limit))
}
