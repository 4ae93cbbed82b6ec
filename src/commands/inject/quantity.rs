//! Kubernetes quantities, such as `250m` and `32Mi`, and the requests and limits that are made of them.

use std::fmt;

use serde_json::Value;

use crate::commands::json::{self, JsonMap};

pub const MEBIBYTE: u64 = 1 << 20;

const BINARY: [(&str, u32); 6] = [("Ki", 1), ("Mi", 2), ("Gi", 3), ("Ti", 4), ("Pi", 5), ("Ei", 6)];
const DECIMAL: [(&str, i32); 10] =
    [("n", -9), ("u", -6), ("m", -3), ("", 0), ("k", 3), ("M", 6), ("G", 9), ("T", 12), ("P", 15), ("E", 18)];

/// The resources that decide a pod's class. CPU is counted in millicores, and memory in bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResourceName {
    Cpu,
    Memory,
}

impl ResourceName {
    pub fn key(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Memory => "memory",
        }
    }

    /// `None` if the text is not a quantity, is negative, or is too large to count.
    pub fn parse(self, text: &str) -> Option<u64> {
        parse_scaled(text, self.decimal_places())
    }

    /// Writes an amount as the API server stores it, so that no diff shows drift.
    pub fn format(self, amount: u64) -> String {
        let whole_part = |unit: u64, suffix: &str| {
            (amount >= unit && amount.is_multiple_of(unit)).then(|| format!("{}{suffix}", amount / unit))
        };
        let binary = BINARY.iter().rev().find_map(|(suffix, power)| whole_part(1024_u64.pow(*power), suffix));
        let decimal = DECIMAL.iter().rev().find_map(|(suffix, exponent)| {
            whole_part(10_u64.checked_pow(u32::try_from(exponent + self.decimal_places()).ok()?)?, suffix)
        });
        let forms = binary.filter(|_| self == Self::Memory).into_iter().chain(decimal);
        forms.min_by_key(String::len).unwrap_or_else(|| "0".to_owned())
    }

    fn decimal_places(self) -> i32 {
        match self {
            Self::Cpu => 3,
            Self::Memory => 0,
        }
    }
}

impl fmt::Display for ResourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key())
    }
}

/// The text of a quantity in a manifest, where it may be a string or a number. `None` for a missing field.
pub fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.trim().to_owned()),
        other => Some(other.to_string()),
    }
}

/// The quantity times ten to the power of `decimal_places`, rounded up as Kubernetes does.
pub fn parse_scaled(text: &str, decimal_places: i32) -> Option<u64> {
    let text = text.strip_prefix('+').unwrap_or(text);
    let (number, suffix) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
    let (factor, exponent) = meaning_of(suffix)?;
    let exponent = exponent.checked_add(decimal_places)?.checked_sub(i32::try_from(fraction.len()).ok()?)?;
    let (value, scale) = (digits.checked_mul(factor)?, 10_u128.checked_pow(exponent.unsigned_abs())?);
    u64::try_from(if exponent < 0 { value.div_ceil(scale) } else { value.checked_mul(scale)? }).ok()
}

/// A suffix as a factor and a power of ten.
fn meaning_of(suffix: &str) -> Option<(u128, i32)> {
    if let Some((_, power)) = BINARY.iter().find(|(name, _)| *name == suffix) {
        return Some((1024_u128.pow(*power), 0));
    }
    if let Some((_, exponent)) = DECIMAL.iter().find(|(name, _)| *name == suffix) {
        return Some((1, *exponent));
    }
    Some((1, suffix.strip_prefix(['e', 'E'])?.parse().ok()?))
}

/// The request and the limit for one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amounts {
    pub request: Option<u64>,
    pub limit: Option<u64>,
}

impl Amounts {
    /// Fails with the reason if one of the two is not a quantity.
    pub fn read(resources: &Value, resource: ResourceName) -> Result<Self, String> {
        Ok(Self {
            request: read_amount(resources, "requests", resource)?,
            limit: read_amount(resources, "limits", resource)?,
        })
    }

    /// What a container has in the pod. Kubernetes first takes a missing request from the limit, and then
    /// fills what is still missing from the defaults of a LimitRange.
    pub fn after_defaults(self, defaults: Self) -> Self {
        Self { request: self.request.or(self.limit).or(defaults.request), limit: self.limit.or(defaults.limit) }
    }

    /// For a pod's class, zero is the same as no value.
    pub fn is_nothing(self) -> bool {
        self.request.unwrap_or(0) == 0 && self.limit.unwrap_or(0) == 0
    }

    /// A pod is Guaranteed if this holds for the CPU and the memory of every container.
    pub fn is_guaranteed(self) -> bool {
        !self.is_nothing() && self.request == self.limit
    }
}

/// The amount in one list of `holder`, such as `limits` or a LimitRange's `min`.
pub fn read_amount(holder: &Value, list: &str, resource: ResourceName) -> Result<Option<u64>, String> {
    let Some(text) = text_of(&holder[list][resource.key()]) else { return Ok(None) };
    let amount = resource.parse(&text);
    amount.map(Some).ok_or_else(|| format!("{list}.{resource} is {text:?}; write a quantity, such as 100m or 64Mi"))
}

/// One of the four values that `inject` may set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResourceField {
    CpuRequest,
    CpuLimit,
    MemoryRequest,
    MemoryLimit,
}

impl ResourceField {
    pub const ALL: [Self; 4] = [Self::CpuRequest, Self::CpuLimit, Self::MemoryRequest, Self::MemoryLimit];

    /// The request and the limit of a resource.
    pub fn pair(resource: ResourceName) -> [Self; 2] {
        match resource {
            ResourceName::Cpu => [Self::CpuRequest, Self::CpuLimit],
            ResourceName::Memory => [Self::MemoryRequest, Self::MemoryLimit],
        }
    }

    /// Its flag, without the dashes.
    pub fn name(self) -> &'static str {
        match self {
            Self::CpuRequest => "cpu-request",
            Self::CpuLimit => "cpu-limit",
            Self::MemoryRequest => "memory-request",
            Self::MemoryLimit => "memory-limit",
        }
    }

    pub fn resource(self) -> ResourceName {
        if matches!(self, Self::CpuRequest | Self::CpuLimit) { ResourceName::Cpu } else { ResourceName::Memory }
    }

    fn list(self) -> &'static str {
        if matches!(self, Self::CpuRequest | Self::MemoryRequest) { "requests" } else { "limits" }
    }
}

/// A container's CPU and memory.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Allocation {
    pub cpu: Amounts,
    pub memory: Amounts,
}

impl Allocation {
    pub fn read(resources: &Value) -> Result<Self, String> {
        Ok(Self {
            cpu: Amounts::read(resources, ResourceName::Cpu)?,
            memory: Amounts::read(resources, ResourceName::Memory)?,
        })
    }

    pub fn get(self, field: ResourceField) -> Option<u64> {
        match field {
            ResourceField::CpuRequest => self.cpu.request,
            ResourceField::CpuLimit => self.cpu.limit,
            ResourceField::MemoryRequest => self.memory.request,
            ResourceField::MemoryLimit => self.memory.limit,
        }
    }

    /// Reads what [`Self::text`] wrote.
    pub fn parse(text: &str) -> Option<Self> {
        let [cpu_request, cpu_limit, memory_request, memory_limit] = text.split('/').collect::<Vec<_>>()[..] else {
            return None;
        };
        let amounts = |resource: ResourceName, request, limit| Amounts {
            request: resource.parse(request),
            limit: resource.parse(limit),
        };
        let cpu = amounts(ResourceName::Cpu, cpu_request, cpu_limit);
        Some(Self { cpu, memory: amounts(ResourceName::Memory, memory_request, memory_limit) })
    }

    /// The four values on one line, such as `1m/-/8Mi/32Mi`.
    pub fn text(self) -> String {
        let text =
            |field: ResourceField| self.get(field).map_or("-".to_owned(), |amount| field.resource().format(amount));
        ResourceField::ALL.map(text).join("/")
    }

    /// Sets the values in a container. Other resources, and values that are right already, stay as they are written.
    pub fn write_to(self, container: &mut JsonMap) {
        let mut resources = container.get("resources").cloned().unwrap_or_default();
        let before = Self::read(&resources).unwrap_or_default();
        if before == self {
            return;
        }
        for field in ResourceField::ALL.into_iter().filter(|field| before.get(*field) != self.get(*field)) {
            let text = self.get(field).map(|amount| field.resource().format(amount).into());
            json::set_at(&mut resources, &[field.list()], field.resource().key(), text);
        }
        json::set(container, "resources", Some(resources).filter(|resources| !json::is_empty_map(resources)));
    }
}

/// The value of a flag such as `--cpu-limit`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum AmountChoice {
    /// `inject` chooses.
    #[default]
    Auto,
    /// The field is left out.
    Absent,
    Amount(u64),
}

impl AmountChoice {
    pub fn parse(text: &str, resource: ResourceName) -> Option<Self> {
        match text {
            "auto" => Some(Self::Auto),
            "none" => Some(Self::Absent),
            _ => resource.parse(text).map(Self::Amount),
        }
    }

    /// The field's value, given what `inject` would choose.
    pub fn or_choose(self, chosen: Option<u64>) -> Option<u64> {
        match self {
            Self::Auto => chosen,
            Self::Absent => None,
            Self::Amount(amount) => Some(amount),
        }
    }
}

/// A setting for each field.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct AmountChoices([AmountChoice; 4]);

impl AmountChoices {
    /// Holds every field as it is.
    pub fn all_of(allocation: Allocation) -> Self {
        Self(ResourceField::ALL.map(|field| allocation.get(field).map_or(AmountChoice::Absent, AmountChoice::Amount)))
    }

    pub fn get(self, field: ResourceField) -> AmountChoice {
        self.0[field as usize]
    }

    pub fn set(&mut self, field: ResourceField, setting: AmountChoice) {
        self.0[field as usize] = setting;
    }

    /// Reads what [`Self::words`] wrote. `value_of` gives the value of a word by its name.
    pub fn from_words<'a>(value_of: impl Fn(&str) -> Option<&'a str>) -> Self {
        Self(ResourceField::ALL.map(|field| {
            value_of(field.name()).and_then(|text| AmountChoice::parse(text, field.resource())).unwrap_or_default()
        }))
    }

    /// A word such as `cpu-limit=500m` for each field that the user has set.
    pub fn words(self) -> impl Iterator<Item = String> {
        ResourceField::ALL.into_iter().filter_map(move |field| match self.get(field) {
            AmountChoice::Auto => None,
            AmountChoice::Absent => Some(format!("{}=none", field.name())),
            AmountChoice::Amount(amount) => Some(format!("{}={}", field.name(), field.resource().format(amount))),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{ResourceName::*, *};

    #[test]
    fn every_notation_is_read_and_rounded_up() {
        for (text, millicores) in [("1", 1000), (".5", 500), ("+2.", 2000), ("250m", 250), ("1e-1", 100), ("1u", 1)] {
            assert_eq!(Cpu.parse(text), Some(millicores), "{text}");
        }
        for (text, bytes) in [("1.5Gi", 3 << 29), ("1E3", 1000), ("1E", 10_u64.pow(18)), ("64M", 64_000_000)] {
            assert_eq!(Memory.parse(text), Some(bytes), "{text}");
        }
        for text in ["", ".", "Mi", "-1", "1.2.3", "1 Mi", "1MB", "1K", "1e", "1e2147483647", "99Ei", "١"] {
            assert_eq!(Memory.parse(text), None, "{text}");
        }
    }

    #[test]
    fn amounts_are_written_in_the_api_servers_own_form() {
        assert_eq!([0, 250, 1024, 2000].map(|amount| Cpu.format(amount)), ["0", "250m", "1024m", "2"]);
        let amounts = [1001, 32 << 20, 1 << 30, 128_000_000];
        assert_eq!(amounts.map(|amount| Memory.format(amount)), ["1001", "32Mi", "1Gi", "128M"]);
    }

    proptest! {
        #[test]
        fn what_is_written_is_read_back(digits in 0..100_000_u64, unit in prop::sample::select(&[1, 1000, 1024, MEBIBYTE][..])) {
            for resource in [Cpu, Memory] {
                prop_assert_eq!(resource.parse(&resource.format(digits * unit)), Some(digits * unit));
            }
        }
    }
}
