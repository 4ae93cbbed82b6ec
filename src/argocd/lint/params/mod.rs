//! The rules for argocd-cmd-params-cm.
//!
//! Argo CD never reads this ConfigMap. The pod spec passes its keys on as variables, so each finding has the premise
//! that the pod does so, and that no flag overrides the variable.

mod combinations;
mod table;
mod values;

use std::collections::BTreeMap;

use self::combinations::ComponentParams;
pub use self::{
    table::{keys, lookup},
    values::seconds,
};
use super::{findings::Findings, report::KeyReport};
use crate::model::premise::{Affected, Premise};

/// The findings in all of the ConfigMap's data.
pub fn check(data: &BTreeMap<String, String>) -> Findings {
    let mut findings = Findings::default();
    let mut known: Vec<&str> = keys().filter(|key| data.contains_key(*key)).collect();
    known.dedup();
    for key in known {
        let mut report = KeyReport::new(key);
        check_type(key, data, &mut report);
        findings.extend(report.into_findings().finish());
    }
    findings.extend(combinations::check(data));
    findings
}

fn check_type(key: &str, data: &BTreeMap<String, String>, report: &mut KeyReport) {
    let (mut stopped, mut defaulted, mut found) = (Vec::new(), Vec::new(), None);
    for param in lookup(key) {
        let mut reading = ComponentParams::new(data, param.component);
        let Some(mistake) = reading.text(key).and_then(|value| values::check(param.kind, value)) else { continue };
        if reading.skips(key) {
            continue;
        }
        reading.premises.extend(mistake.since.map(Premise::Since));
        let affected = Affected { component: param.component.to_owned(), premises: reading.premises };
        if param.is_fatal { &mut stopped } else { &mut defaulted }.push(affected);
        found = Some(mistake);
    }
    let Some(mistake) = found else { return };
    if stopped.is_empty() {
        report.affects = defaulted;
        report.warn(None, mistake.cause, "Argo CD ignores the value, and the default applies", mistake.fix);
    } else {
        report.stop(stopped, None, mistake.cause, mistake.fix);
    }
}
