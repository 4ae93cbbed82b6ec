//! Names in argocd-cm that several rules share.

/// The older key that holds all customizations, and the start of each newer key.
pub const CUSTOMIZATIONS: &str = "resource.customizations";

/// The label by which Argo CD finds its ConfigMaps.
pub const PART_OF: &str = "app.kubernetes.io/part-of";

/// Where users reach Argo CD, and the list of further such URLs.
pub const URL: &str = "url";
pub const MORE_URLS: &str = "additionalUrls";
