//! All that reroll knows of Argo CD.

pub mod profile;
