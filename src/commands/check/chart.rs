//! Argo CD's ConfigMaps and its Secret as `configs` in the values of the argo-cd Helm chart.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{chart_pods::ChartPods, diagnostic::Diagnostic, mapping, premises};
use crate::{
    argocd::{
        chart_values::DEFAULTS_OF_CM,
        lint::{self, Config, Input},
    },
    manifest::Object,
    model::finding::{Finding, Severity},
};

/// Each source with its section under `configs`, and the switch that turns it off.
const SECTIONS: [(Config, &str, &str); 4] = [
    (Config::Settings, "cm", "create"),
    (Config::Params, "params", "create"),
    (Config::Rbac, "rbac", "create"),
    (Config::Secret, "secret", "createSecret"),
];

/// The values that the chart renders one source from.
pub struct ChartValues<'a> {
    pub config: Config,
    /// The path of the chart's values in the object, and what is there.
    root: Vec<&'a str>,
    values: &'a Value,
    section: &'static str,
    switch: &'static str,
}

impl<'a> ChartValues<'a> {
    /// One for each source that the object has values for.
    pub fn find(object: &Object<'a>) -> Vec<Self> {
        let mut found = Vec::new();
        for root in places(object) {
            let values = object.at(&root);
            if !SECTIONS.iter().any(|(_, section, _)| values["configs"][section].is_object()) {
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
        if self.config == Config::Secret { &self.own_values()["extra"] } else { self.own_values() }
    }

    fn path(&self) -> Vec<&'a str> {
        let extra = (self.config == Config::Secret).then_some("extra");
        [&self.root[..], &["configs", self.section], extra.as_slice()].concat()
    }

    fn is_rendered(&self) -> bool {
        self.own_values()[self.switch] != false
    }

    /// The parameters that `global.logging` sets for every component, each with its key there.
    fn presets(&self) -> BTreeMap<&'static str, &'static str> {
        let preset = |key: &'static str| {
            let name = ["level", "format"].into_iter().find(|name| key.ends_with(&format!(".log.{name}")))?;
            let applies = self.values["global"]["logging"][name].is_string() && self.settings().get(key).is_none();
            applies.then_some((key, name))
        };
        lint::params::keys().filter(|_| self.config == Config::Params).filter_map(preset).collect()
    }

    /// The source as the chart renders it.
    pub fn lint_input(&self) -> Input {
        let mut data = BTreeMap::new();
        if self.config == Config::Settings {
            data.insert("url".to_owned(), "https://example.com".to_owned());
        }
        if self.is_rendered() {
            let logging = &self.values["global"]["logging"];
            data.extend(self.presets().into_iter().map(|(key, name)| (key.to_owned(), go_string(&logging[name]))));
            let settings = self.settings().as_object().into_iter().flatten();
            data.extend(settings.filter_map(|(key, value)| Some((key.clone(), self.render(key, value)?))));
        }
        // The chart leaves the empty values of argocd-cm out.
        data.retain(|_, value| !value.is_empty() || self.config != Config::Settings);
        Input { config: self.config, ..Input::labelled(data) }
    }

    /// `None` if the key does not reach the source.
    fn render(&self, key: &str, value: &Value) -> Option<String> {
        match self.config {
            Config::Settings | Config::Params => is_rendered(key, value).then(|| go_string(value)),
            _ => value.as_str().map(str::to_owned),
        }
    }

    /// Places the lint's findings in the file, and adds the mistakes in the keys.
    pub fn diagnose(&self, object: &Object<'_>, findings: Vec<Finding>) -> Vec<Diagnostic> {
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
        let mut found = mapping::repeated_keys(object, &path);
        found.extend(mapping::refused_keys(object, &path));
        if self.config == Config::Rbac {
            // The chart copies these values as they are.
            found.extend(mapping::refused_values(object, &path, |key| !matches!(key, "create" | "annotations")));
        }
        let (presets, mut explained) = (self.presets(), Vec::new());
        let mut findings: Vec<_> =
            findings.into_iter().filter_map(|it| premises::weigh(it, &ChartPods(self.values))).collect();
        findings.sort_by_key(|finding| finding.severity);
        for mut finding in findings {
            let preset = presets.get(finding.key.as_str());
            let garbled = self.settings().get(&finding.key).and_then(garbling);
            if let Some(name) = preset {
                (*name).clone_into(&mut finding.key);
            }
            // More findings in one preset, or in text that the user never wrote, would only confuse.
            if preset.is_some() || garbled.is_some() {
                if explained.contains(&finding.key) {
                    continue;
                }
                explained.push(finding.key.clone());
            }
            if let Some((cause, fix)) = garbled {
                (finding.cause, finding.fix) = (cause.to_owned(), fix.to_owned());
            }
            if preset.is_some() {
                "every component that takes it fails at start-up".clone_into(&mut finding.effect);
                found.push(Diagnostic::of_finding(object, &[&self.root[..], &["global", "logging"]].concat(), finding));
            } else {
                found.push(Diagnostic::of_finding(object, &path, finding));
            }
        }
        found
    }
}

/// Where the chart's values may be: a values file, the same under a subchart's name, or an object that installs it.
pub fn places<'a>(object: &Object<'a>) -> Vec<Vec<&'a str>> {
    match object.kind {
        "" => std::iter::once(vec![]).chain(object.node.entries().iter().map(|entry| vec![&*entry.key])).collect(),
        "HelmRelease" => vec![vec!["spec", "values"]],
        "Application" => vec![vec!["spec", "source", "helm", "valuesObject"]],
        _ => Vec::new(),
    }
}

/// Helm drops a null only where it overrides one of the chart's defaults.
fn is_rendered(key: &str, value: &Value) -> bool {
    let has_default =
        DEFAULTS_OF_CM.contains(&key) || key.starts_with("resource.customizations.ignoreResourceUpdates.");
    !(matches!(key, "create" | "annotations") || (value.is_null() && has_default))
}

/// The cause and the fix, for a value that does not reach argocd-cm as it was written.
fn garbling(value: &Value) -> Option<(&'static str, &'static str)> {
    match value {
        Value::Null => Some(("the value is null, and the chart prints it as <nil>", "write \"\" to leave the key out")),
        Value::Array(_) | Value::Object(_) => Some((
            "the value is no string, and the chart prints it in Go's notation, as in map[a:b]",
            "put a | after the colon",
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
