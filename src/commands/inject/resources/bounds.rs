//! What the LimitRange objects of a namespace ask of a pod and its containers.

use serde_json::Value;

use super::{
    amounts::{self, Amounts},
    quantity::{self, ResourceName},
};
use crate::{
    commands::json::items,
    manifest::{Error, ManifestObject},
};

/// A limit divided by a request, in thousandths.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ratio(u64);

impl Ratio {
    pub const ONE: Self = Self(1000);

    /// A request of zero gives the largest ratio that there is.
    pub fn of(request: u64, limit: u64) -> Self {
        let thousandths = (u128::from(limit) * 1000).checked_div(request.into()).unwrap_or(u128::MAX);
        Self(saturated(thousandths)).max(Self::ONE)
    }

    pub fn least_request(self, limit: u64) -> u64 {
        let (scaled, ratio) = (u128::from(limit) * 1000, u128::from(self.0));
        saturated(if self.is_whole() { scaled.div_ceil(ratio) } else { scaled / ratio + 1 })
    }

    pub fn most_limit(self, request: u64) -> u64 {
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
pub struct Bound<T> {
    pub value: T,
    pub set_by: String,
}

/// The tightest bounds on one resource, for each container or for the pod's total.
#[derive(Clone, Debug, Default)]
pub struct Bounds {
    pub min: Option<Bound<u64>>,
    pub max: Option<Bound<u64>>,
    pub ratio: Option<Bound<Ratio>>,
}

impl Bounds {
    pub fn min(&self) -> u64 {
        self.min.as_ref().map_or(0, |min| min.value)
    }

    pub fn max(&self) -> u64 {
        self.max.as_ref().map_or(u64::MAX, |max| max.value)
    }

    pub fn ratio(&self) -> Option<Ratio> {
        self.ratio.as_ref().map(|ratio| ratio.value)
    }

    /// The bound that refuses these amounts, in words.
    pub fn broken_by(&self, amounts: Amounts, resource: ResourceName) -> Option<String> {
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
        if let Some(value) = amounts::read(item, "min", resource)?.filter(|min| *min > self.min()) {
            self.min = Some(Bound { value, set_by: set_by() });
        }
        if let Some(value) = amounts::read(item, "max", resource)?.filter(|max| *max < self.max()) {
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
pub struct LimitRules {
    pub container: Bounds,
    pub pod: Bounds,
    /// What a container gets that sets nothing itself.
    pub defaults: Amounts,
}

impl LimitRules {
    pub fn read(limit_ranges: &[&ManifestObject<'_>], resource: ResourceName) -> Result<Self, Error> {
        let mut rules = Self::default();
        for range in limit_ranges {
            for item in items(range.at(&["spec", "limits"])) {
                rules.add(item, resource, &range.title()).map_err(|cause| range.about(&["spec", "limits"], cause))?;
            }
        }
        Ok(rules)
    }

    /// Whether a container that sets nothing would be refused, or be given something.
    pub fn concern_every_container(&self) -> bool {
        self.defaults != Amounts::default() || self.container.ratio.is_some()
    }

    fn add(&mut self, item: &Value, resource: ResourceName, title: &str) -> Result<(), String> {
        if item["type"] == "Pod" {
            self.pod.tighten(item, resource, title)?;
        } else if item["type"] == "Container" {
            self.container.tighten(item, resource, title)?;
            // The API server fills in the defaults of a LimitRange from its bounds.
            let amount = |list: &str| amounts::read(item, list, resource);
            let limit = amount("default")?.or(amount("max")?);
            let request = amount("defaultRequest")?.or(limit).or(amount("min")?);
            self.defaults =
                Amounts { request: request.or(self.defaults.request), limit: limit.or(self.defaults.limit) };
        }
        Ok(())
    }
}

/// How a LimitRange may refuse the pod for a resource such as ephemeral storage. `inject` sets only CPU and memory.
pub fn risks_of_other_resources(range: &ManifestObject<'_>) -> Vec<String> {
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
