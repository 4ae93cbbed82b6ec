//! The admission policy that tests share. It applies only where one asks for it, so that it hides no missing policy.

use std::sync::Once;

use serde_json::json;

use super::manifest::reference;
use super::{Namespace, api, programs};

const LABEL: &str = "test/shared-policy";

pub fn is_supported() -> bool {
    api::minor_version() >= 30
}

pub fn use_the_shared_policy(namespace: &Namespace) {
    static INSTALL: Once = Once::new();
    if !is_supported() {
        return;
    }
    INSTALL.call_once(|| {
        let mut objects = programs::from_yaml(include_str!("../../../manifests/admission-policy/policy.yaml"));
        objects[1]["spec"]["matchResources"] = json!({"namespaceSelector": {"matchLabels": {LABEL: "true"}}});
        for object in objects {
            api::apply(&api::path("", &reference(&object)), &object);
        }
    });
    namespace.patch(&format!("namespace/{}", namespace.name), &json!({"metadata": {"labels": {LABEL: "true"}}}));
}
