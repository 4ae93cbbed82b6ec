//! The objects that depend on a controller's config: refreshing them, and sparing their running syncs.
//!
//! | Part | Question |
//! |---|---|
//! | `goal` | Which config should the dependents show, and is a restart still to come? |
//! | `picked_up` | For which keys is a refresh enough? |
//! | `ledger` | Which refreshes are owed for that, and how far has each got? |
//! | `refresher` | May the refresh run now, and what should people be told of it? |
//! | `lull` | Is this a good moment for the restart? |

pub mod goal;
pub mod ledger;
pub mod lull;
pub mod news;
pub mod picked_up;
pub mod refresher;
#[cfg(test)]
mod tests;
