//! Argo CD's ConfigMaps and its Secret as the argo-cd Helm chart renders them from `configs`, and what the other values
//! do to the pods that read them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    argocd::{self, Evidence, is_assumed_version},
    helm_values::{self, values_roots},
    keys,
    report::{Diagnostic, MAX_PER_RULE},
};
use crate::{
    argocd::{
        chart_values::{DEFAULTS_OF_CM, is_passed_on},
        lint::{self, ArgoCdSource, LintInput},
    },
    commands::json::items,
    manifest::ManifestObject,
    model::{
        finding::{Finding, Setting, Severity, Version},
        source::Source,
    },
};

/// Each source with its section under `configs`, and the switch that turns it off.
const SECTIONS: [(ArgoCdSource, &str, &str); 4] = [
    (ArgoCdSource::Settings, "cm", "create"),
    (ArgoCdSource::Params, "params", "create"),
    (ArgoCdSource::Rbac, "rbac", "create"),
    (ArgoCdSource::Secret, "secret", "createSecret"),
];

/// The values that become a flag, each with the parameter that the flag wins over.
const FLAGS: [(&str, [&str; 2]); 4] = [
    ("dexserver.log.level", ["dex", "logLevel"]),
    ("dexserver.log.format", ["dex", "logFormat"]),
    ("notificationscontroller.log.level", ["notifications", "logLevel"]),
    ("notificationscontroller.log.format", ["notifications", "logFormat"]),
];

/// What the chart makes of one of its own values, and where that is.
struct Preset {
    path: Vec<&'static str>,
    value: String,
}

/// The values that the chart renders one source from.
pub struct ChartValues<'a> {
    pub config: ArgoCdSource,
    /// The path of the chart's values in the object, and what is there.
    root: Vec<&'a str>,
    values: &'a Value,
    section: &'static str,
    switch: &'static str,
}

impl<'a> ChartValues<'a> {
    /// One for each source that the object has values for.
    pub fn find(object: &ManifestObject<'a>) -> Vec<Self> {
        let mut found = Vec::new();
        for root in values_roots(object) {
            let values = object.at(&root);
            let has_a_section = SECTIONS.iter().any(|(_, section, _)| values["configs"][section].is_object());
            if !has_a_section && !helm_values::is_the_chart(object, &root) {
                continue;
            }
            let sections =
                SECTIONS.map(|(config, section, switch)| Self { config, root: root.clone(), values, section, switch });
            found.extend(sections.into_iter().filter(|it| it.own_values().is_object() || !it.presets().is_empty()));
        }
        found
    }

    fn own_values(&self) -> &'a Value {
        &self.values["configs"][self.section]
    }

    /// The mapping whose keys become the source's keys.
    fn settings(&self) -> &'a Value {
        if self.config == ArgoCdSource::Secret { &self.own_values()["extra"] } else { self.own_values() }
    }

    fn path(&self) -> Vec<&'a str> {
        let extra = (self.config == ArgoCdSource::Secret).then_some("extra");
        [&self.root[..], &["configs", self.section], extra.as_slice()].concat()
    }

    fn is_rendered(&self) -> bool {
        self.own_values()[self.switch] != false
    }

    /// The keys that get their value from outside `configs`.
    fn presets(&self) -> BTreeMap<&'static str, Preset> {
        let text_at = |path: &[&str]| {
            path.iter().fold(self.values, |value, step| &value[*step]).as_str().filter(|text| !text.is_empty())
        };
        let mut presets = BTreeMap::new();
        let mut add = |key: &'static str, path: &[&'static str], prefix: &str| {
            presets.extend(
                text_at(path).map(|text| (key, Preset { path: path.to_vec(), value: format!("{prefix}{text}") })),
            );
        };
        if self.config == ArgoCdSource::Settings && self.settings().get("url").is_none() {
            add("url", &["global", "domain"], "https://");
        }
        if self.config == ArgoCdSource::Params {
            for key in lint::params::keys().filter(|key| self.settings().get(key).is_none()) {
                if let Some((_, name @ ("level" | "format"))) = key.split_once(".log.") {
                    add(key, &["global", "logging", name], "");
                }
            }
            for (key, path) in FLAGS {
                add(key, &path, "");
            }
        }
        presets
    }

    /// The source as the chart renders it.
    pub fn lint_input(&self) -> LintInput {
        let mut data = BTreeMap::new();
        if self.config == ArgoCdSource::Settings {
            data.insert("url".to_owned(), "https://example.com".to_owned());
        }
        if self.is_rendered() {
            let settings = self.settings().as_object().into_iter().flatten();
            data.extend(settings.filter_map(|(key, value)| Some((key.clone(), self.render(key, value)?))));
            data.extend(self.presets().into_iter().map(|(key, preset)| (key.to_owned(), preset.value)));
        }
        // The chart leaves the empty values of argocd-cm out.
        data.retain(|_, value| !value.is_empty() || self.config != ArgoCdSource::Settings);
        LintInput { config: self.config, ..LintInput::labelled(data) }
    }

    /// `None` if the key does not reach the source.
    fn render(&self, key: &str, value: &Value) -> Option<String> {
        match self.config {
            ArgoCdSource::Settings | ArgoCdSource::Params => is_rendered(key, value).then(|| go_string(value)),
            _ => value.as_str().map(str::to_owned),
        }
    }

    /// Places the lint's findings in the file, and adds the mistakes in the keys.
    pub fn diagnose(&self, object: &ManifestObject<'_>, findings: Vec<Finding>) -> Vec<Diagnostic> {
        if !self.is_rendered() {
            let (name, switch) =
                (self.config.name(), [&self.root[..], &["configs", self.section, self.switch]].concat());
            return vec![Diagnostic::at(object, &switch, Severity::Note).saying(
                format!("the chart renders no {name} from these values"),
                "they were not checked",
                format!("check the {name} that you apply instead"),
            )];
        }
        let path = self.path();
        let mut found = keys::repeated_keys(object, &path);
        found.extend(keys::refused_keys(object, &path));
        if self.config == ArgoCdSource::Rbac {
            // The chart copies these values as they are.
            found.extend(keys::refused_values(object, &path, |key| !matches!(key, "create" | "annotations")));
        }
        let mut findings: Vec<_> =
            findings.into_iter().filter_map(|it| argocd::weigh(it, &ChartPods(self.values))).collect();
        findings.sort_by_key(|finding| finding.severity);
        findings.extend(self.garbled_text());
        found.extend(self.place(object, findings));
        found
    }

    /// A warning for each known key whose value is garbled. The lint finds nothing where any text is valid.
    fn garbled_text(&self) -> Vec<Finding> {
        let settings = self
            .settings()
            .as_object()
            .filter(|_| matches!(self.config, ArgoCdSource::Settings | ArgoCdSource::Params));
        let is_garbled = |(key, value): &(&String, &Value)| {
            garbling(value).is_some() && is_rendered(key, value) && lint::placement::home_of(key).is_some()
        };
        let warning = |(key, _): (&String, &Value)| Finding {
            severity: Severity::Warning,
            key: key.clone(),
            line: None,
            cause: String::new(),
            effect: "Argo CD gets that text".to_owned(),
            fix: String::new(),
            affects: Vec::new(),
        };
        settings.into_iter().flatten().take(MAX_PER_RULE).filter(is_garbled).map(warning).collect()
    }

    /// Puts each finding at the value that it comes from.
    fn place(&self, object: &ManifestObject<'_>, findings: Vec<Finding>) -> Vec<Diagnostic> {
        let (presets, mut explained, mut found) = (self.presets(), BTreeSet::new(), Vec::new());
        for mut finding in findings {
            // More than one finding in a preset, or in text that the user never wrote, would only confuse.
            if let Some(Preset { path, .. }) = presets.get(finding.key.as_str()) {
                if path.contains(&"logging") {
                    "every component that takes it fails at start-up".clone_into(&mut finding.effect);
                }
                let placed = Diagnostic::at(object, &[&self.root[..], path].concat(), finding.severity);
                let placed = placed.saying(finding.cause, finding.effect, finding.fix);
                found.extend(explained.insert(path.join(".")).then_some(placed));
                continue;
            }
            if let Some((cause, fix)) = self.settings().get(&finding.key).and_then(garbling) {
                if !explained.insert(finding.key.clone()) {
                    continue;
                }
                (finding.cause, finding.fix) = (cause.to_owned(), fix.to_owned());
            }
            found.push(Diagnostic::of_finding(object, &self.path(), finding));
        }
        found
    }
}

/// Helm drops a null only where it overrides one of the chart's defaults.
fn is_rendered(key: &str, value: &Value) -> bool {
    let has_default = DEFAULTS_OF_CM.contains(&key);
    !(matches!(key, "create" | "annotations") || (value.is_null() && has_default))
}

/// The cause and the fix, for a value that does not reach argocd-cm as it was written.
fn garbling(value: &Value) -> Option<(&'static str, &'static str)> {
    match value {
        Value::Null => Some(("the value is null, and the chart prints it as <nil>", "write \"\" to leave the key out")),
        Value::Array(_) | Value::Object(_) => Some((
            "the value is no string, and the chart prints it in Go's notation, as in map[a:b]",
            "write it as text: put a | after the colon, or commas between the items",
        )),
        _ => None,
    }
}

/// Helm reads every number as a float. So 1.0 becomes `1`, and a million `1e+06`.
fn go_float(number: f64) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => number.to_string(),
    }
}

/// What the chart's `toString` makes of a value.
fn go_string(value: &Value) -> String {
    match value {
        Value::Null => "<nil>".to_owned(),
        Value::String(text) => text.clone(),
        Value::Bool(_) => value.to_string(),
        Value::Number(number) => go_float(number.as_f64().unwrap_or_default()),
        Value::Array(items) => format!("[{}]", items.iter().map(go_string).collect::<Vec<_>>().join(" ")),
        Value::Object(entries) => {
            let mut pairs: Vec<String> =
                entries.iter().map(|(key, value)| format!("{key}:{}", go_string(value))).collect();
            pairs.sort();
            format!("map[{}]", pairs.join(" "))
        }
    }
}

/// Each component with its section of the values.
const COMPONENT_SECTIONS: [(&str, &str); 7] = [
    ("application-controller", "controller"),
    ("server", "server"),
    ("repo-server", "repoServer"),
    ("applicationset-controller", "applicationSet"),
    ("notifications-controller", "notifications"),
    ("dex-server", "dex"),
    ("commit-server", "commitServer"),
];

/// The root of the chart's values.
struct ChartPods<'a>(&'a Value);

impl ChartPods<'_> {
    fn section(&self, component: &str) -> &Value {
        COMPONENT_SECTIONS
            .iter()
            .find(|(name, _)| *name == component)
            .map_or(&Value::Null, |(_, section)| &self.0[section])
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
        installed.map_or(is_assumed_version(version), |installed| installed >= version)
    }

    fn has_key(&self, stock: &Source, key: &str) -> bool {
        if *stock == ArgoCdSource::ServerTls.source() {
            return ["certificate", "certificateSecret"].iter().any(|name| self.0["server"][name]["enabled"] == true);
        }
        self.0["configs"]["cm"].get(key).is_some_and(|value| value != "")
    }
}
