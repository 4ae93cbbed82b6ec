//! All that reroll knows of Argo CD.

pub mod chart_values;
pub mod lint;
pub mod profile;
pub mod references;
pub mod refresh;
pub mod worker;
