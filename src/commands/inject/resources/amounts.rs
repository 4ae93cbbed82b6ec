//! The requests and limits in a `resources` field, as numbers.

use serde_json::Value;

use super::quantity::{self, ResourceName};
use crate::commands::json::{self, JsonMap};

/// The request and the limit for one resource.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amounts {
    pub request: Option<u64>,
    pub limit: Option<u64>,
}

impl Amounts {
    /// Fails with the reason if one of the two is not a quantity.
    pub fn read(resources: &Value, resource: ResourceName) -> Result<Self, String> {
        Ok(Self { request: read(resources, "requests", resource)?, limit: read(resources, "limits", resource)? })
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
pub fn read(holder: &Value, list: &str, resource: ResourceName) -> Result<Option<u64>, String> {
    let Some(text) = quantity::text_of(&holder[list][resource.key()]) else { return Ok(None) };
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
