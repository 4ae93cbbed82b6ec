//! Which of the sidecar's requests and limits the user has set, and which are left to `inject`.

use super::{
    amounts::{Allocation, ResourceField},
    quantity::ResourceName,
};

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
