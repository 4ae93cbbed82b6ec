//! The little of an Application that reroll reads, and the patch that asks for its refresh.

use std::collections::BTreeSet;

use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use crate::{
    argocd::lint::go::parse_bool,
    decide::input::Access,
    model::{clock::Time, meta::or_default},
};

const REFRESH: &str = "argocd.argoproj.io/refresh";
const REFRESH_TIMESTAMP: &str = "argocd.argoproj.io/refresh-timestamp";

/// Builds requests for the Applications in one namespace, or in all.
pub fn requests(namespace: Option<&str>) -> kube::core::Request {
    let namespace = namespace.map(|namespace| format!("namespaces/{namespace}/")).unwrap_or_default();
    kube::core::Request::new(format!("/apis/argoproj.io/v1alpha1/{namespace}applications"))
}

pub fn access() -> Access {
    Access { group: "argoproj.io", resource: "applications", name: None, verbs: "list, patch" }
}

/// A hard refresh also renders the manifests again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    Normal,
    Hard,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Application {
    metadata: ApplicationMeta,
    /// Set from the request for a sync until its end.
    operation: Option<IgnoredAny>,
    #[serde(deserialize_with = "or_default")]
    status: ApplicationStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ApplicationMeta {
    name: String,
    namespace: String,
    annotations: RefreshAnnotations,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct RefreshAnnotations {
    #[serde(rename = "argocd.argoproj.io/refresh")]
    refresh: Option<String>,
    #[serde(rename = "argocd.argoproj.io/refresh-timestamp")]
    refresh_timestamp: Option<IgnoredAny>,
    #[serde(rename = "argocd.argoproj.io/skip-reconcile")]
    skip_reconcile: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApplicationStatus {
    controller_namespace: String,
    source_type: String,
    source_types: Vec<String>,
    /// As a set, thousands of resources take the room of their few kinds.
    resources: BTreeSet<ManagedKind>,
    sync: SyncStatus,
    operation_state: OperationState,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct SyncStatus {
    status: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct OperationState {
    sync_result: SyncResult,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct SyncResult {
    resources: BTreeSet<ManagedKind>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(default)]
pub struct ManagedKind {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
}

/// A refresh that is to be asked for.
#[derive(Debug)]
pub struct RefreshRequest {
    pub depth: Depth,
    /// An earlier request is still open, and carries a timestamp.
    renews_a_timestamp: bool,
}

impl Application {
    /// `NAMESPACE/NAME`.
    pub fn qualified_name(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    /// Whether the controller in `namespace` reconciles it. One in another namespace may belong to another Argo CD.
    pub fn is_reconciled_from(&self, namespace: &str) -> bool {
        let is_skipped = parse_bool(&self.metadata.annotations.skip_reconcile) == Some(true);
        !is_skipped && (self.metadata.namespace == namespace || self.status.controller_namespace == namespace)
    }

    pub fn is_syncing(&self) -> bool {
        self.operation.is_some()
    }

    pub fn awaits_a_refresh(&self) -> bool {
        self.metadata.annotations.refresh.is_some()
    }

    /// Its last comparison failed, so its status may lack resources. The change may well be the fix.
    pub fn is_uncompared(&self) -> bool {
        self.status.sync.status == "Unknown"
    }

    /// The kinds that it manages, and those that its running sync has applied, such as hooks.
    pub fn kinds(&self) -> impl Iterator<Item = &ManagedKind> {
        let applied = self.status.operation_state.sync_result.resources.iter().filter(|_| self.is_syncing());
        self.status.resources.iter().chain(applied)
    }

    /// Whether this tool may render one of its sources. The status names none until rendering has worked.
    pub fn may_use(&self, tool: &str) -> bool {
        let tools = &self.status.source_types;
        let is_unknown = self.status.source_type.is_empty() && tools.is_empty();
        is_unknown || self.status.source_type == tool || tools.iter().any(|used| used == tool)
    }

    /// A hard refresh that someone else has asked for stays a hard one.
    pub fn request(&self, depth: Depth) -> RefreshRequest {
        let annotations = &self.metadata.annotations;
        let depth = if annotations.refresh.as_deref() == Some("hard") { Depth::Hard } else { depth };
        RefreshRequest { depth, renews_a_timestamp: annotations.refresh_timestamp.is_some() }
    }
}

impl RefreshRequest {
    /// A merge patch. The controller removes the annotations when it has done the refresh.
    pub fn patch(&self, now: Time) -> Value {
        let mut annotations = json!({REFRESH: if self.depth == Depth::Hard { "hard" } else { "normal" }});
        // A new timestamp keeps a refresh that is already running from counting as this one. It is not added otherwise,
        // since older versions of Argo CD would never remove it.
        if self.renews_a_timestamp {
            annotations[REFRESH_TIMESTAMP] = now.0.to_string().into();
        }
        json!({"metadata": {"annotations": annotations}})
    }
}
