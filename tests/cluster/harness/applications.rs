//! Argo CD Applications that no controller reconciles. A test plays the controller's part.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{api, items, text, until};

pub const REFRESH: &str = "argocd.argoproj.io/refresh";

/// The Applications of one namespace.
pub struct Applications {
    path: String,
}

impl Applications {
    pub fn in_namespace(namespace: &str) -> Self {
        api::define("argoproj.io", "Application", false);
        let path = format!("/apis/argoproj.io/v1alpha1/namespaces/{namespace}/applications");
        Self { path }
    }

    /// The status of a synced Application that manages `count` objects of one kind of the group example.com.
    pub fn status(kind: &str, count: usize) -> Value {
        let resource = |number| json!({"group": "example.com", "version": "v1", "kind": kind, "name": format!("object-{number}"), "namespace": "default", "status": "Synced"});
        json!({"sourceType": "Directory", "sync": {"status": "Synced"}, "resources": (0..count).map(resource).collect::<Value>()})
    }

    pub fn create(&self, name: &str, status: &Value) {
        let application = json!({
            "apiVersion": "argoproj.io/v1alpha1",
            "kind": "Application",
            "metadata": {"name": name},
            "spec": {"project": "default", "destination": {"name": "in-cluster"}},
            "status": status,
        });
        api::post(&self.path, &application);
    }

    pub fn patch(&self, name: &str, change: &Value) {
        self.try_patch(name, change).unwrap();
    }

    pub fn try_patch(&self, name: &str, change: &Value) -> Result<Value, String> {
        api::try_patch(&format!("{}/{name}", self.path), change)
    }

    pub fn set_syncing(&self, name: &str, is_syncing: bool) {
        self.patch(name, &json!({"operation": is_syncing.then(|| json!({"sync": {}}))}));
    }

    /// The kind of refresh that has been asked for, by name.
    pub fn requested(&self) -> BTreeMap<String, String> {
        let list = api::get(&self.path);
        let request = |application: &Value| {
            let metadata = &application["metadata"];
            Some((text(&metadata["name"]).to_owned(), metadata["annotations"][REFRESH].as_str()?.to_owned()))
        };
        items(&list["items"]).iter().filter_map(request).collect()
    }

    /// Waits until exactly these refreshes are asked for, and answers them.
    #[track_caller]
    pub fn expect_and_answer(&self, expected: &[(&str, &str)]) {
        until(&format!("the refreshes are {expected:?}"), || {
            let requested = self.requested();
            let is_expected = requested.iter().map(|(name, depth)| (&**name, &**depth)).eq(expected.iter().copied());
            super::ensure(is_expected, format!("{requested:?}"))
        });
        for (name, _) in expected {
            self.patch(name, &json!({"metadata": {"annotations": {REFRESH: null}}}));
        }
    }

    pub fn delete_all(&self) {
        // The API server gives up on a large collection after a minute.
        until("the Applications are deleted", || api::try_delete(&self.path));
    }
}
