//! What a policy is read from.

use std::collections::BTreeMap;

use crate::model::objects::{Annotations, pod::PodSpec};

/// The parts of a workload that decide its policy. For a bare pod, `workload` and `template` are the same.
pub struct PolicyInput<'a> {
    pub namespace: Option<&'a str>,
    pub labels: &'a BTreeMap<String, String>,
    pub workload: &'a Annotations,
    pub template: &'a Annotations,
    pub spec: &'a PodSpec,
}
