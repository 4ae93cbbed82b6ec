//! What the values of the argo-cd chart do to its pod specs, as far as that decides whether a parameter is read.

use serde_json::Value;

use super::premises::{self, Evidence};
use crate::{
    argocd::{chart_values::is_passed_on, lint::Config},
    commands::json::items,
    model::{
        premise::{Setting, Version},
        source::Source,
    },
};

/// Each component with its section of the values.
const SECTIONS: [(&str, &str); 7] = [
    ("application-controller", "controller"),
    ("server", "server"),
    ("repo-server", "repoServer"),
    ("applicationset-controller", "applicationSet"),
    ("notifications-controller", "notifications"),
    ("dex-server", "dex"),
    ("commit-server", "commitServer"),
];

/// The root of the chart's values.
pub struct ChartPods<'a>(pub &'a Value);

impl ChartPods<'_> {
    fn section(&self, component: &str) -> &Value {
        SECTIONS.iter().find(|(name, _)| *name == component).map_or(&Value::Null, |(_, section)| &self.0[section])
    }
}

impl Evidence for ChartPods<'_> {
    fn follows(&self, component: &str, setting: &Setting) -> bool {
        let section = self.section(component);
        let is_on = match component {
            "commit-server" => section["enabled"] == true,
            "dex-server" | "notifications-controller" => section["enabled"] != false,
            _ => true,
        };
        let has_flag = items(&section["extraArgs"]).iter().filter_map(Value::as_str).any(|word| setting.is_flag(word));
        // The chart puts these before its own variables, so they count only where the key is missing.
        let mut variables =
            [&self.0["global"]["env"], &section["env"], &section["extraEnv"]].into_iter().flat_map(items);
        let has_variable = variables.any(|variable| variable["name"] == setting.variable.as_str())
            || ["envFrom", "extraEnvFrom"].iter().any(|name| !items(&section[name]).is_empty());
        is_on && !has_flag && if setting.is_set { is_passed_on(&setting.key, self.0) } else { !has_variable }
    }

    fn is_at_least(&self, component: &str, version: Version) -> bool {
        // The tag in dex's section is that of dex itself.
        let own_image = &self.section(component)[if component == "dex-server" { "initImage" } else { "image" }];
        let mut tags = [own_image, &self.0["global"]["image"]].into_iter().filter_map(|image| image["tag"].as_str());
        let installed = tags.find(|tag| !tag.is_empty()).and_then(Version::of_tag);
        installed.map_or(premises::is_assumed(version), |installed| installed >= version)
    }

    fn has_key(&self, stock: &Source, key: &str) -> bool {
        if *stock == Config::ServerTls.source() {
            return ["certificate", "certificateSecret"].iter().any(|name| self.0["server"][name]["enabled"] == true);
        }
        self.0["configs"]["cm"].get(key).is_some_and(|value| value != "")
    }
}
