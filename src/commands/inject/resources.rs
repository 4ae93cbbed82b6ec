//! The sidecar's requests and limits: they follow the application's, and fit the namespace's LimitRange.

use serde_json::Value;

use super::{
    InjectTarget, Warnings,
    options::SidecarForm,
    quantity::{self, Amounts, MEBIBYTE, read_amount},
};
use crate::{
    commands::json::{self, items},
    manifest::{Error, ManifestObject},
    model::pod::SIDECAR,
};

pub use super::quantity::{Allocation, AmountChoice, AmountChoices, ResourceField, ResourceName};

/// The choice for most pods. It is not recorded, so a sidecar that has it and no record counts as unedited.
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
        if let Some(cause) = refusal(shape, amounts) {
            return Err(target.about_object(cause));
        }
        for risk in risks_of(shape, amounts, is_guaranteed) {
            warnings.add(target.about_object(risk));
        }
        Ok(amounts)
    };
    let allocation = Allocation { cpu: fit_one(&shapes[0])?, memory: fit_one(&shapes[1])? };
    for cause in limit_ranges.iter().flat_map(|range| risks_of_other_resources(range)) {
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

/// What the sidecar takes of a resource where nothing constrains it.
struct Needs {
    request: u64,
    limit: u64,
    /// `inject` never chooses a limit below this.
    least_limit: u64,
    /// A request that is worked out from a ratio is rounded up to this unit.
    unit: u64,
}

impl Needs {
    /// The benchmarks are the source of these: the row `throttled`, and those on peak memory.
    const fn of(resource: ResourceName) -> Self {
        match resource {
            ResourceName::Cpu => Self { request: 1, limit: 250, least_limit: 20, unit: 1 },
            ResourceName::Memory => {
                let [request, limit, least_limit] = [8 * MEBIBYTE, 32 * MEBIBYTE, 16 * MEBIBYTE];
                Self { request, limit, least_limit, unit: MEBIBYTE }
            }
        }
    }
}

/// One resource in a pod without its sidecar, as the API server would admit it.
struct PodResources {
    resource: ResourceName,
    rules: LimitRules,
    /// Every container of the application, with the defaults that it gets.
    containers: Vec<Amounts>,
    /// The most that the containers ask for at any time when the sidecar runs too.
    total: Amounts,
    /// The pod's own `resources`. `None` if it sets none, for any resource.
    pod_level: Option<Amounts>,
    /// The pod has limits of its own, and neither it nor a container names a request for this resource. The API server
    /// would then make the sidecar's request the pod's, before a LimitRange gives the other containers theirs.
    would_take_the_sidecars_request: bool,
}

impl PodResources {
    fn read(spec: &Value, resource: ResourceName, rules: LimitRules, form: SidecarForm) -> Result<Self, String> {
        let (mut containers, mut running, mut init_peak) = (Vec::new(), Amounts::default(), Amounts::default());
        let mut any_names_it = false;
        for list in ["initContainers", "containers"] {
            for container in items(&spec[list]).iter().filter(|container| container["name"] != SIDECAR) {
                let name = container["name"].as_str().unwrap_or_default();
                let written = Amounts::read(&container["resources"], resource)
                    .map_err(|cause| format!("the container {name}: {cause}"))?;
                any_names_it |= written != Amounts::default();
                let amounts = written.after_defaults(rules.defaults);
                containers.push(amounts);
                if list == "containers" || container["restartPolicy"] == "Always" {
                    running = sum(running, amounts);
                } else {
                    init_peak = larger(init_peak, sum(running, amounts));
                }
            }
        }
        // An ordinary container starts only when the init containers are done.
        let total = if form.is_ordinary_container() { running } else { larger(running, init_peak) };
        let own = &spec["resources"];
        let has = |list: &str| own[list].as_object().is_some_and(|it| !it.is_empty());
        let amounts = Amounts::read(own, resource).map_err(|cause| format!("the pod's resources: {cause}"))?;
        let pod_level = (has("requests") || has("limits")).then_some(amounts);
        let would_take_the_sidecars_request = has("limits") && amounts.request.is_none() && !any_names_it;
        Ok(Self { resource, rules, containers, total, pod_level, would_take_the_sidecars_request })
    }

    /// The sidecar's amounts. [`refusal`] tells whether the pod is admitted with them.
    fn choose(&self, [request, limit]: [AmountChoice; 2], is_guaranteed: bool) -> Amounts {
        let needs = Needs::of(self.resource);
        let is_wanted = match self.pod_level {
            // Inside a pod's own budget, any request of the sidecar could exceed it, or change the pod's class.
            Some(_) => self.rules.concern_every_container() && !self.would_take_the_sidecars_request,
            None => self.containers.iter().any(|container| !container.is_nothing()),
        };
        if !is_wanted && !matches!(limit, AmountChoice::Amount(_)) {
            let zeros = self.explicit_zeros();
            return Amounts { request: request.or_choose(zeros.request), limit: limit.or_choose(zeros.limit) };
        }

        let strict_ratio = if is_guaranteed { Some(Ratio::ONE) } else { self.strict_ratio() };
        let chosen_limit = self.wants_limit().then(|| self.limit(&needs, request.or_choose(None), strict_ratio));
        let limit = limit.or_choose(chosen_limit);
        Amounts { request: request.or_choose(Some(self.request(&needs, limit, strict_ratio))), limit }
    }

    /// How much more the containers may request before they exceed the pod's own `resources`.
    fn room_for_requests(&self) -> u64 {
        let budget = self.pod_level.and_then(|pod| pod.request.or(pod.limit));
        budget.map_or(u64::MAX, |budget| budget.saturating_sub(self.total.request.unwrap_or(0)))
    }

    /// What a LimitRange of type Pod sees, if the pod also has a container with `more`.
    fn pod_total(&self, more: Amounts) -> Amounts {
        let (own, total) = (self.pod_level.unwrap_or_default(), sum(self.total, more));
        Amounts { request: own.request.or(total.request), limit: own.limit.or(total.limit) }
    }

    /// A quota makes every container name the resource, and a pod that names it as zero is still BestEffort.
    fn explicit_zeros(&self) -> Amounts {
        if self.pod_level.is_some() { Amounts::default() } else { self.total }
    }

    /// A CPU limit slows the sidecar's start, so it gets one only where the application shows that one is expected.
    fn wants_limit(&self) -> bool {
        self.resource == ResourceName::Memory || self.containers.iter().any(|container| container.limit.is_some())
    }

    fn limit(&self, needs: &Needs, set_request: Option<u64>, strict_ratio: Option<Ratio>) -> u64 {
        let most_request = set_request.unwrap_or(self.room_for_requests());
        let mut most = self.rules.container.max();
        most = most.min(strict_ratio.map_or(u64::MAX, |ratio| ratio.most_limit(most_request)));
        let mut least = self.rules.container.min().max(set_request.unwrap_or(0));
        if let Some(pod_limit) = self.pod_level.and_then(|pod| pod.limit) {
            most = most.min(pod_limit);
        } else {
            let taken = self.total.limit.unwrap_or(0);
            most = most.min(self.rules.pod.max().saturating_sub(taken));
            least = least.max(self.rules.pod.min().saturating_sub(taken));
        }
        needs.limit.min(most).max(needs.least_limit).max(least)
    }

    fn request(&self, needs: &Needs, limit: Option<u64>, strict_ratio: Option<Ratio>) -> u64 {
        let wanted = needs.request.min(self.room_for_requests()).max(self.rules.container.min());
        let Some(limit) = limit else { return wanted };
        let ratio = strict_ratio.into_iter().chain(self.own_ratio()).min();
        let least = ratio.map_or(0, |ratio| ratio.least_request(limit));
        let rounded = least.checked_next_multiple_of(needs.unit).filter(|it| *it <= self.room_for_requests());
        wanted.max(rounded.unwrap_or(least)).min(limit)
    }

    /// If the sidecar is within the ratio for the whole pod, and the application is too, then so is their sum.
    fn strict_ratio(&self) -> Option<Ratio> {
        self.rules.container.ratio().into_iter().chain(self.rules.pod.ratio()).min()
    }

    /// The largest ratio among the application's containers. A LimitRange that is not in the input allows at
    /// least that, since the application runs.
    fn own_ratio(&self) -> Option<Ratio> {
        if self.pod_level.is_some() || self.strict_ratio().is_some() {
            return None;
        }
        self.containers.iter().filter_map(|container| Some(Ratio::of(container.request?, container.limit?))).max()
    }
}

fn sum(one: Amounts, other: Amounts) -> Amounts {
    let add = |one: Option<u64>, other: Option<u64>| one.into_iter().chain(other).reduce(u64::saturating_add);
    Amounts { request: add(one.request, other.request), limit: add(one.limit, other.limit) }
}

fn larger(one: Amounts, other: Amounts) -> Amounts {
    Amounts { request: one.request.max(other.request), limit: one.limit.max(other.limit) }
}

/// Why the pod would be refused, and what to do about it.
fn refusal(shape: &PodResources, written: Amounts) -> Option<String> {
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
        describe_amounts(resource, sidecar)
    ))
}

/// A bound that the application breaks by itself is not the sidecar's doing.
fn newly_broken_pod_bound(shape: &PodResources, sidecar: Amounts) -> Option<String> {
    let broken_with = |more| shape.rules.pod.broken_by(shape.pod_total(more), shape.resource);
    broken_with(sidecar).filter(|_| broken_with(Amounts::default()).is_none())
}

/// What may go wrong in a pod that is admitted.
fn risks_of(shape: &PodResources, written: Amounts, is_guaranteed: bool) -> Vec<String> {
    let (resource, needs) = (shape.resource, Needs::of(shape.resource));
    let sidecar = written.after_defaults(shape.rules.defaults);
    let [request_flag, limit_flag] = ResourceField::pair(resource).map(ResourceField::name);
    let mut risks = Vec::new();
    let has_a_pod_limit = shape.pod_level.is_some_and(|pod| pod.limit.is_some());
    if (is_guaranteed && !sidecar.is_guaranteed()) || (has_a_pod_limit && sets_the_pods_request(shape, written)) {
        risks.push(format!(
            "the sidecar's {} can make a Guaranteed pod Burstable; \
             to let inject choose, pass --{request_flag} auto --{limit_flag} auto",
            describe_amounts(resource, sidecar)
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

fn describe_amounts(resource: ResourceName, amounts: Amounts) -> String {
    let text = |amount: Option<u64>| amount.map_or("none".to_owned(), |amount| resource.format(amount));
    format!("{resource} (request {}, limit {})", text(amounts.request), text(amounts.limit))
}

/// A limit divided by a request, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Ratio(u64);

impl Ratio {
    const ONE: Self = Self(1000);

    /// A request of zero gives the largest ratio that there is.
    fn of(request: u64, limit: u64) -> Self {
        let thousandths = (u128::from(limit) * 1000).checked_div(request.into()).unwrap_or(u128::MAX);
        Self(saturated(thousandths)).max(Self::ONE)
    }

    fn least_request(self, limit: u64) -> u64 {
        let (scaled, ratio) = (u128::from(limit) * 1000, u128::from(self.0));
        saturated(if self.is_whole() { scaled.div_ceil(ratio) } else { scaled / ratio + 1 })
    }

    fn most_limit(self, request: u64) -> u64 {
        let scaled = u128::from(request) * u128::from(self.0);
        saturated(if self.is_whole() { scaled } else { scaled.saturating_sub(1) } / 1000)
    }

    /// Kubernetes divides in floating point, so it may refuse a container that meets a ratio such as 1.1 exactly.
    fn is_whole(self) -> bool {
        self.0.is_multiple_of(1000)
    }

    fn allows(self, request: u64, limit: u64) -> bool {
        request > 0 && limit > 0 && u128::from(limit) * 1000 <= u128::from(request) * u128::from(self.0)
    }
}

fn saturated(number: u128) -> u64 {
    u64::try_from(number).unwrap_or(u64::MAX)
}

/// One bound, with the title of the LimitRange that sets it.
#[derive(Clone, Debug)]
struct Bound<T> {
    value: T,
    set_by: String,
}

/// The tightest bounds on one resource, for each container or for the pod's total.
#[derive(Clone, Debug, Default)]
struct Bounds {
    min: Option<Bound<u64>>,
    max: Option<Bound<u64>>,
    ratio: Option<Bound<Ratio>>,
}

impl Bounds {
    fn min(&self) -> u64 {
        self.min.as_ref().map_or(0, |min| min.value)
    }

    fn max(&self) -> u64 {
        self.max.as_ref().map_or(u64::MAX, |max| max.value)
    }

    fn ratio(&self) -> Option<Ratio> {
        self.ratio.as_ref().map(|ratio| ratio.value)
    }

    /// The bound that refuses these amounts, in words.
    fn broken_by(&self, amounts: Amounts, resource: ResourceName) -> Option<String> {
        let Amounts { request, limit } = amounts;
        if let Some(Bound { value, set_by }) = &self.min
            && (request.is_none_or(|request| request < *value) || limit.is_some_and(|limit| limit < *value))
        {
            return Some(format!("{set_by} sets a {resource} minimum of {}", resource.format(*value)));
        }
        if let Some(Bound { value, set_by }) = &self.max
            && (limit.is_none_or(|limit| limit > *value) || request.is_some_and(|request| request > *value))
        {
            return Some(format!("{set_by} sets a {resource} maximum of {}", resource.format(*value)));
        }
        let Bound { value, set_by } = self.ratio.as_ref()?;
        let is_met = request.zip(limit).is_some_and(|(request, limit)| value.allows(request, limit));
        let ratio = format!("{}.{:03}", value.0 / 1000, value.0 % 1000);
        let ratio = ratio.trim_end_matches('0').trim_end_matches('.');
        (!is_met).then(|| format!("{set_by} sets a {resource} maxLimitRequestRatio of {ratio}"))
    }

    fn tighten(&mut self, item: &Value, resource: ResourceName, title: &str) -> Result<(), String> {
        let set_by = || title.to_owned();
        if let Some(value) = read_amount(item, "min", resource)?.filter(|min| *min > self.min()) {
            self.min = Some(Bound { value, set_by: set_by() });
        }
        if let Some(value) = read_amount(item, "max", resource)?.filter(|max| *max < self.max()) {
            self.max = Some(Bound { value, set_by: set_by() });
        }
        let Some(text) = quantity::text_of(&item["maxLimitRequestRatio"][resource.key()]) else { return Ok(()) };
        let value = quantity::parse_scaled(&text, 3).map(Ratio).filter(|ratio| *ratio >= Ratio::ONE);
        let value = value.ok_or(format!("maxLimitRequestRatio.{resource} is {text:?}; write a number of 1 or more"))?;
        if self.ratio().is_none_or(|ratio| value < ratio) {
            self.ratio = Some(Bound { value, set_by: set_by() });
        }
        Ok(())
    }
}

/// What all of a namespace's LimitRange objects say of one resource.
#[derive(Clone, Debug, Default)]
struct LimitRules {
    container: Bounds,
    pod: Bounds,
    /// What a container gets that sets nothing itself.
    defaults: Amounts,
}

impl LimitRules {
    fn read(limit_ranges: &[&ManifestObject<'_>], resource: ResourceName) -> Result<Self, Error> {
        let mut rules = Self::default();
        for range in limit_ranges {
            for item in items(range.at(&["spec", "limits"])) {
                rules.add(item, resource, &range.title()).map_err(|cause| range.about(&["spec", "limits"], cause))?;
            }
        }
        Ok(rules)
    }

    /// Whether a container that sets nothing would be refused, or be given something.
    fn concern_every_container(&self) -> bool {
        self.defaults != Amounts::default() || self.container.ratio.is_some()
    }

    fn add(&mut self, item: &Value, resource: ResourceName, title: &str) -> Result<(), String> {
        if item["type"] == "Pod" {
            self.pod.tighten(item, resource, title)?;
        } else if item["type"] == "Container" {
            self.container.tighten(item, resource, title)?;
            // The API server fills in the defaults of a LimitRange from its bounds.
            let amount = |list: &str| read_amount(item, list, resource);
            let limit = amount("default")?.or(amount("max")?);
            let request = amount("defaultRequest")?.or(limit).or(amount("min")?);
            self.defaults =
                Amounts { request: request.or(self.defaults.request), limit: limit.or(self.defaults.limit) };
        }
        Ok(())
    }
}

/// How a LimitRange may refuse the pod for a resource such as ephemeral storage. `inject` sets only CPU and memory.
fn risks_of_other_resources(range: &ManifestObject<'_>) -> Vec<String> {
    let of_type = |kind: &'static str| items(range.at(&["spec", "limits"])).iter().filter(move |it| it["type"] == kind);
    let has_default =
        |name: &str| of_type("Container").any(|item| !item["default"][name].is_null() || !item["max"][name].is_null());
    let (title, mut risks) = (range.title(), Vec::new());
    for name in of_type("Container").flat_map(|item| other_resources(&item["maxLimitRequestRatio"])) {
        if !has_default(name) {
            risks.push(format!("{title} refuses the pod unless you add a limit for {name} to the sidecar"));
        }
    }
    for name in of_type("Pod").flat_map(|item| other_resources(&item["max"])).filter(|name| has_default(name)) {
        risks.push(format!(
            "{title} gives the sidecar a default limit for {name}, which can take the pod over its maximum; \
             if so, add a smaller limit to the sidecar"
        ));
    }
    risks
}

fn other_resources(amounts: &Value) -> impl Iterator<Item = &str> {
    let names = amounts.as_object().into_iter().flatten().map(|(name, _)| name.as_str());
    names.filter(|name| *name != ResourceName::Cpu.key() && *name != ResourceName::Memory.key())
}

#[cfg(test)]
mod tests {
    use proptest::{option, prelude::*, test_runner::RngSeed};

    use super::*;

    fn valid_amounts() -> impl Strategy<Value = Amounts> {
        (option::of(1..4000_u64), option::of(0..4000_u64)).prop_map(|(request, more)| {
            Amounts { request, limit: more.map(|more| request.unwrap_or(1) + more) }.after_defaults(Amounts::default())
        })
    }

    fn cpu_shape(container: Amounts, pod_level: Option<Amounts>) -> PodResources {
        let (containers, total) = (vec![container], container);
        let (resource, rules) = (ResourceName::Cpu, LimitRules::default());
        PodResources { resource, rules, containers, total, pod_level, would_take_the_sidecars_request: false }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn the_sidecar_names_what_the_application_names_within_its_ratio(application in valid_amounts()) {
            let shape = cpu_shape(application, None);
            let sidecar = shape.choose([AmountChoice::Auto; 2], false);
            prop_assert_eq!(refusal(&shape, sidecar), None);
            prop_assert_eq!(sidecar.request.is_some(), application.request.is_some());
            prop_assert_eq!(sidecar.limit.is_some(), application.limit.is_some());
            if let (Some(own), Some(theirs)) = (sidecar.request.zip(sidecar.limit), application.request.zip(application.limit)) {
                prop_assert!(own.1 * theirs.0 <= theirs.1 * own.0, "{sidecar:?}");
            }
        }

        #[test]
        fn the_sidecar_takes_nothing_from_a_pods_own_budget(application in valid_amounts(), own in valid_amounts()) {
            prop_assert_eq!(cpu_shape(application, Some(own)).choose([AmountChoice::Auto; 2], false), Amounts::default());
        }
    }
}
