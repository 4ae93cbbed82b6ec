//! A permission that the sidecar lacks.

/// One RBAC rule.
#[derive(Clone, Debug, PartialEq)]
pub struct Access {
    pub group: &'static str,
    pub resource: &'static str,
    pub name: Option<String>,
    pub verbs: &'static str,
}
