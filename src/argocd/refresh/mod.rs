//! Applications: refreshing those that a change of argocd-cm concerns, and telling whether any is syncing.

pub mod activity;
mod application;
mod listing;
pub mod runner;
pub mod scope;
