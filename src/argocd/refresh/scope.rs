//! Which Applications a change of some keys of argocd-cm concerns, and how deep their refresh must be.

use std::{collections::BTreeSet, fmt};

use super::application::{Application, Depth, ManagedKind};

/// A message names this many kinds, and counts the rest.
const MAX_NAMED_KINDS: usize = 5;

#[derive(Debug, Default, PartialEq)]
pub struct RefreshScope {
    /// The refresh that every Application needs.
    all: Option<Depth>,
    kinds: BTreeSet<ManagedKind>,
    /// Applications that these tools render need a hard refresh.
    tools: BTreeSet<&'static str>,
}

impl RefreshScope {
    /// A key may also be a glob, which stands for any of the keys that it matches.
    pub fn of<'a>(keys: impl IntoIterator<Item = &'a String>) -> Self {
        let mut scope = Self::default();
        for key in keys {
            scope.add(key);
        }
        scope
    }

    /// repo-server caches manifests under a key that leaves out the tools' settings. Only a hard refresh gets past that.
    fn add(&mut self, key: &str) {
        if matches!(key, "kustomize.*" | "kustomize.enable" | "helm.enable" | "jsonnet.enable") {
            // While a tool is turned off, its Applications do not show that they would use it.
            self.all = Some(Depth::Hard);
        } else if key.starts_with("kustomize.") {
            self.tools.insert("Kustomize");
        } else if key.starts_with("helm.") {
            self.tools.insert("Helm");
        } else if let Some(kind) = customized_kind(key) {
            self.kinds.insert(kind);
        } else {
            self.all = self.all.max(Some(Depth::Normal));
        }
    }

    /// `None` if the change does not concern the Application.
    pub(super) fn depth_for(&self, application: &Application) -> Option<Depth> {
        if self.tools.iter().any(|tool| application.may_use(tool)) {
            return Some(Depth::Hard);
        }
        let manages_a_kind = application.kinds().any(|kind| self.kinds.contains(kind));
        let may_manage_one = application.is_uncompared() && !self.kinds.is_empty();
        self.all.or((manages_a_kind || may_manage_one).then_some(Depth::Normal))
    }
}

/// The target of `resource.customizations.TYPE.TARGET`. `None` for any other key, and for a target that means all kinds.
fn customized_kind(key: &str) -> Option<ManagedKind> {
    let (_, target) = key.strip_prefix("resource.customizations.")?.split_once('.')?;
    if target == "all" || target.contains('*') {
        return None;
    }
    let (group, kind) = target.split_once('_').unwrap_or(("", target));
    Some(ManagedKind { group: group.to_owned(), kind: kind.to_owned() })
}

/// Such as "those that manage apps/Deployment".
impl fmt::Display for RefreshScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut parts = Vec::new();
        match self.all {
            Some(Depth::Hard) => return f.write_str("all of them, with a hard refresh"),
            Some(Depth::Normal) => parts.push("all of them".to_owned()),
            None if self.kinds.is_empty() => {}
            None => parts.push(format!("those that manage {}", name_kinds(&self.kinds))),
        }
        if !self.tools.is_empty() {
            let tools = self.tools.iter().copied().collect::<Vec<_>>().join(" or ");
            parts.push(format!("those that use {tools}, with a hard refresh"));
        }
        f.write_str(&parts.join("; also "))
    }
}

fn name_kinds(kinds: &BTreeSet<ManagedKind>) -> String {
    let name = |ManagedKind { group, kind }: &ManagedKind| {
        if group.is_empty() { kind.clone() } else { format!("{group}/{kind}") }
    };
    let mut names: Vec<String> = kinds.iter().take(MAX_NAMED_KINDS).map(name).collect();
    if kinds.len() > MAX_NAMED_KINDS {
        names.push(format!("{} more kinds", kinds.len() - MAX_NAMED_KINDS));
    }
    names.join(" or ")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const WIDGET_HEALTH: &str = "resource.customizations.health.example.com_Widget";

    fn scope(keys: &[&str]) -> RefreshScope {
        RefreshScope::of(&keys.iter().map(|key| (*key).to_owned()).collect::<Vec<_>>())
    }

    fn depth(keys: &[&str], application: &Value) -> Option<Depth> {
        scope(keys).depth_for(&serde_json::from_value(application.clone()).unwrap())
    }

    fn managing(group: Option<&str>, kind: &str) -> Value {
        let resource = group.map_or(json!({"kind": kind}), |group| json!({"group": group, "kind": kind}));
        json!({"status": {"sourceType": "Directory", "sync": {"status": "Synced"}, "resources": [resource]}})
    }

    #[test]
    fn a_customization_concerns_only_its_own_group_and_kind() {
        assert_eq!(depth(&[WIDGET_HEALTH], &managing(Some("example.com"), "Widget")), Some(Depth::Normal));
        assert_eq!(depth(&[WIDGET_HEALTH], &managing(Some("example.org"), "Widget")), None);
        assert_eq!(depth(&[WIDGET_HEALTH], &managing(Some("example.com"), "Gadget")), None);
        let service = ["resource.customizations.ignoreDifferences.Service"];
        assert_eq!(depth(&service, &managing(None, "Service")), Some(Depth::Normal));
        assert_eq!(depth(&service, &managing(Some("serving.knative.dev"), "Service")), None);
    }

    #[test]
    fn wildcards_and_global_keys_concern_every_application() {
        for key in [
            "resource.customizations.ignoreDifferences.all",
            "resource.customizations.health.*",
            "resource.customizations",
            "resource.exclusions",
        ] {
            assert_eq!(depth(&[key], &managing(None, "Pod")), Some(Depth::Normal), "{key}");
        }
    }

    #[test]
    fn a_hook_counts_while_its_sync_runs() {
        let mut application = managing(None, "Pod");
        let hooks = json!([{"group": "example.com", "kind": "Widget"}]);
        application["status"]["operationState"] = json!({"syncResult": {"resources": hooks}});
        assert_eq!(depth(&[WIDGET_HEALTH], &application), None);
        application["operation"] = json!({"sync": {}});
        assert_eq!(depth(&[WIDGET_HEALTH], &application), Some(Depth::Normal));
    }

    #[test]
    fn an_application_that_could_not_be_compared_may_manage_anything() {
        assert_eq!(depth(&[WIDGET_HEALTH], &json!({"status": {"sync": {"status": "Unknown"}}})), Some(Depth::Normal));
    }

    #[test]
    fn a_tools_setting_needs_a_hard_refresh_of_the_applications_that_may_use_it() {
        let options = ["kustomize.buildOptions.v5"];
        for status in [json!({"sourceType": "Kustomize"}), json!({"sourceTypes": ["Helm", "Kustomize"]}), json!({})] {
            assert_eq!(depth(&options, &json!({"status": status})), Some(Depth::Hard), "{status}");
        }
        let plain = managing(None, "Pod");
        assert_eq!(depth(&options, &plain), None);
        assert_eq!(depth(&[options[0], "resource.exclusions"], &plain), Some(Depth::Normal));
        assert_eq!(depth(&["kustomize.enable", "resource.exclusions"], &plain), Some(Depth::Hard));
    }

    #[test]
    fn a_scope_says_whom_it_concerns() {
        assert_eq!(
            scope(&[WIDGET_HEALTH, "resource.customizations.health.Pod", "helm.valuesFileSchemes"]).to_string(),
            "those that manage Pod or example.com/Widget; also those that use Helm, with a hard refresh"
        );
        assert_eq!(scope(&[WIDGET_HEALTH, "installationID"]).to_string(), "all of them");
    }
}
