//! Reads Argo CD's ConfigMaps and Secrets as Argo CD would, and says what would go wrong. No I/O.
//!
//! An error holds restarts, so it is given only where Argo CD itself fails. Whatever is in doubt is a warning.

pub mod boolean;
mod cm_keys;
mod component;
mod config;
mod customizations;
mod extensions;
mod filter;
mod findings;
mod go_url;
mod input;
mod jq;
mod key_pair;
mod keys;
mod kinds;
mod known_types;
mod lua;
pub mod params;
pub mod placement;
mod pointer;
mod rbac;
mod report;
mod secret;
mod settings;
mod shape;
mod startup;
mod structured;
mod target;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod tests_of_matching;
#[cfg(test)]
mod tests_of_values;
mod typed;

use self::{
    component::{CONTROLLER, DEX, SERVER},
    keys::CUSTOMIZATIONS,
    report::KeyReport,
};
pub use self::{
    config::Config,
    findings::{Findings, unchecked},
    input::{Input, KeyContext},
    keys::PART_OF,
    report::{choose, likely},
};
use crate::model::finding::{Finding, Severity};

/// The `key` of a finding about the ConfigMap's labels.
pub const LABELS: &str = "metadata.labels";

/// Whether any rule reads this key of a Secret.
pub fn reads_secret_key(key: &str) -> bool {
    secret::is_linted(key)
}

/// The findings of the rules that take little memory and time on any input. Those of [`check_key`] are then added.
pub fn check_whole(input: &Input) -> Findings {
    let mut findings = match input.config {
        Config::Settings => check_labels(input),
        Config::Params => params::check(&input.data),
        Config::Rbac => Findings::default(),
        Config::Secret | Config::ServerTls => secret::check_together(input.config, &input.data),
    };
    if matches!(input.config, Config::Params | Config::Secret) {
        let keys = input.data.keys().take(placement::MAX_KEYS);
        findings.extend(keys.flat_map(|key| placement::check(input.config, key)));
    }
    findings
}

/// Whether [`check_key`] has to see the key.
pub fn checks_alone(config: Config, key: &str) -> bool {
    match config {
        Config::Settings | Config::Rbac => true,
        Config::Secret => secret::is_linted_alone(key),
        Config::Params | Config::ServerTls => false,
    }
}

fn check_labels(input: &Input) -> Findings {
    let mut report = KeyReport::new(LABELS);
    report.affects = component::affected(&[CONTROLLER, SERVER, DEX], &[]);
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
        Config::Settings if key.starts_with(CUSTOMIZATIONS) => customizations::check(key, value, context, &mut report),
        Config::Settings => {
            startup::check(key, value, context, &mut report);
            settings::check(key, value, context, &mut report);
        }
        Config::Rbac => rbac::check(key, value, &mut report),
        Config::Secret => secret::check(key, value, &mut report),
        Config::Params | Config::ServerTls => {}
    }
    let mut findings = report.into_findings();
    if matches!(context.config, Config::Settings | Config::Rbac) {
        findings.extend(placement::check(context.config, key));
    }
    findings.finish()
}
