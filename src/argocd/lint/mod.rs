//! Reads Argo CD's ConfigMaps and Secrets as Argo CD would, and says what would go wrong. No I/O.
//!
//! An error holds restarts, so it is given only where Argo CD itself fails. Whatever is in doubt is a warning.

pub mod cluster;
mod cm_keys;
mod customizations;
pub mod go;
mod kinds;
pub mod notifications;
pub mod params;
pub mod placement;
mod rbac;
mod report;
mod scripts;
mod secret;
mod settings;
mod shape;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_matching;
#[cfg(test)]
mod tests_of_values;
mod typed;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use self::{
    go::parse_bool,
    report::{CONTROLLER, DEX, KeyReport, SERVER},
};
use crate::{
    manifest::{ManifestObject, decode_base64},
    model::{
        finding::{Finding, Severity},
        source::{Source, SourceKind},
    },
    yaml,
};

pub use self::{
    report::{Findings, choose, unchecked},
    secret::reads_secret_key,
};

/// The `key` of a finding about the ConfigMap's labels.
pub const LABELS: &str = "metadata.labels";

/// The findings of the rules that take little memory and time on any input. Those of [`check_key`] are then added.
pub fn check_whole(input: &LintInput) -> Findings {
    let mut findings = match input.config {
        ArgoCdSource::Settings => check_labels(input),
        ArgoCdSource::Params => params::check(&input.data),
        ArgoCdSource::Rbac => Findings::default(),
        ArgoCdSource::Secret | ArgoCdSource::ServerTls => secret::check_together(input.config, &input.data),
    };
    if matches!(input.config, ArgoCdSource::Params | ArgoCdSource::Secret) {
        let keys = input.data.keys().take(placement::MAX_KEYS);
        findings.extend(keys.flat_map(|key| placement::check(input.config, key)));
    }
    findings
}

/// Whether [`check_key`] has to see the key.
pub fn checks_alone(config: ArgoCdSource, key: &str) -> bool {
    match config {
        ArgoCdSource::Settings | ArgoCdSource::Rbac => true,
        ArgoCdSource::Secret => secret::is_linted_alone(key),
        ArgoCdSource::Params | ArgoCdSource::ServerTls => false,
    }
}

fn check_labels(input: &LintInput) -> Findings {
    let mut report = KeyReport::new(LABELS);
    report.affects = report::affected(&[CONTROLLER, SERVER, DEX], &[]);
    if input.labels.get(PART_OF).is_none_or(|value| value != "argocd") {
        report.add(
            Severity::Error,
            None,
            format!("the label {PART_OF}: argocd is missing"),
            "Argo CD cannot see the ConfigMap, and fails at start-up",
            "add the label",
        );
    }
    report.into_findings()
}

/// The findings about one key and its value.
pub fn check_key(key: &str, value: &str, context: KeyContext) -> Vec<Finding> {
    let mut report = KeyReport::new(key);
    match context.config {
        ArgoCdSource::Settings if key.starts_with(CUSTOMIZATIONS) => {
            customizations::check(key, value, context, &mut report);
        }
        ArgoCdSource::Settings => {
            settings::check(key, value, context, &mut report);
        }
        ArgoCdSource::Rbac => rbac::check(key, value, &mut report),
        ArgoCdSource::Secret => secret::check(key, value, &mut report),
        ArgoCdSource::Params | ArgoCdSource::ServerTls => {}
    }
    let mut findings = report.into_findings();
    if matches!(context.config, ArgoCdSource::Settings | ArgoCdSource::Rbac) {
        findings.extend(placement::check(context.config, key));
    }
    findings.finish()
}

/// The most YAML that is parsed outside the capped child.
const MAX_DEX_CONFIG: usize = 32 << 10;

/// The parts of one ConfigMap or Secret that are checked. It has no `Debug`, since it can hold a Secret's values.
#[derive(Clone, Default)]
pub struct LintInput {
    pub config: ArgoCdSource,
    /// A Secret's values are decoded.
    pub data: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
}

/// The little that one key's rules need to know of the others.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct KeyContext {
    pub(super) config: ArgoCdSource,
    pub(super) has_url: bool,
    pub(super) may_open_libs: bool,
    /// Whether Argo CD surely sets up dex. It is found out only for the keys that hold URLs.
    pub(super) has_dex: bool,
}

impl LintInput {
    /// For a ConfigMap or Secret in a manifest. A value that the API server would refuse is left out.
    pub fn from_manifest(config: ArgoCdSource, object: &ManifestObject<'_>) -> Self {
        let mut data = object.strings(&["data"]);
        if config.is_secret() {
            let decoded = data.into_iter().filter_map(|(key, text)| Some((key, decode_base64(&text)?)));
            data = decoded.map(|(key, bytes)| (key, String::from_utf8_lossy(&bytes).into_owned())).collect();
            data.extend(object.strings(&["stringData"]));
        }
        Self { config, data, labels: object.strings(&["metadata", "labels"]) }
    }

    /// For the data of an argocd-cm that is known to get the label that Argo CD looks for.
    pub fn labelled(data: BTreeMap<String, String>) -> Self {
        Self { config: ArgoCdSource::Settings, data, labels: [(PART_OF.to_owned(), "argocd".to_owned())].into() }
    }

    /// What the rules for `key` need to know of the other keys.
    pub fn context(&self, key: &str) -> KeyContext {
        let open_libs = self.data.get(&key.replacen(".health.", ".useOpenLibs.", 1));
        let has_url = self.data.get(URL).is_some_and(|url| !url.is_empty());
        KeyContext {
            config: self.config,
            has_url,
            may_open_libs: open_libs.is_some_and(|value| parse_bool(value) != Some(false))
                || self.data.contains_key(CUSTOMIZATIONS),
            has_dex: has_url && [URL, MORE_URLS].contains(&key) && self.has_dex_config(),
        }
    }

    fn has_dex_config(&self) -> bool {
        let text = self.data.get("dex.config").filter(|text| text.len() <= MAX_DEX_CONFIG);
        text.map(|text| yaml::parse_first(text)).is_some_and(|dex| dex.rest.is_ok() && !dex.root.entries().is_empty())
    }
}

/// Which of Argo CD's sources an input is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum ArgoCdSource {
    #[default]
    Settings,
    Params,
    Rbac,
    Secret,
    /// The server's certificate. If it is there, the one in argocd-secret is not read.
    ServerTls,
}

impl ArgoCdSource {
    pub const ALL: [Self; 5] = [Self::Settings, Self::Params, Self::Rbac, Self::Secret, Self::ServerTls];

    /// Its name in the stock installs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Settings => "argocd-cm",
            Self::Params => "argocd-cmd-params-cm",
            Self::Rbac => "argocd-rbac-cm",
            Self::Secret => "argocd-secret",
            Self::ServerTls => "argocd-server-tls",
        }
    }

    pub fn is_secret(self) -> bool {
        matches!(self, Self::Secret | Self::ServerTls)
    }

    pub fn source(self) -> Source {
        Source::new(if self.is_secret() { SourceKind::Secret } else { SourceKind::ConfigMap }, self.name())
    }

    /// The one that has this stock name.
    pub fn of(stock: &Source) -> Option<Self> {
        Self::ALL.into_iter().find(|config| config.source() == *stock)
    }
}

/// The older key that holds all customizations, and the start of each newer key.
pub const CUSTOMIZATIONS: &str = "resource.customizations";

/// The label by which Argo CD finds its ConfigMaps.
pub const PART_OF: &str = "app.kubernetes.io/part-of";

/// Where users reach Argo CD, and the list of further such URLs.
pub const URL: &str = "url";
pub const MORE_URLS: &str = "additionalUrls";
