//! `reroll history`: a workload's past rollouts, from the revisions that Kubernetes keeps.
//!
//! [`gather`] does the I/O and returns what is [`stored`]. [`timeline`] puts that in order, [`cause`] explains each
//! rollout, and [`undo`] tells what going back would do to reroll's settings. [`report`] joins them for [`text`].

mod cause;
mod gather;
mod report;
mod stored;
mod template;
#[cfg(test)]
mod tests;
mod text;
mod timeline;
mod undo;

pub use self::{gather::history, text::render};
