//! The sidecar's requests and limits: they follow the application's, and fit the namespace's LimitRange.

mod amounts;
mod bounds;
mod fit;
mod quantity;
mod settings;
mod shape;
mod verify;

pub use self::{
    amounts::{Allocation, ResourceField},
    fit::{ResourceRecord, fit},
    quantity::ResourceName,
    settings::{AmountChoice, AmountChoices},
};
