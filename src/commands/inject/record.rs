//! What an injection did beyond the sidecar, so that the next run can keep it or undo it.
//!
//! It is kept in an environment variable of the sidecar, which survives `kubectl get` and is removed with the sidecar.

use super::{edit, options::AdmissionPolicy};
use crate::{commands::workload::WorkloadManifest, model::objects::pod::SIDECAR};

pub const VARIABLE: &str = "REROLL_INJECTED";

const PROFILE: &str = "profile";
const ADMISSION_POLICY: &str = "admission-policy";
const EXTERNAL_POLICY: &str = "external-admission-policy";
const SHARING_ADDED: &str = "shareProcessNamespace";
const SHARING_SWITCHED_ON: &str = "shareProcessNamespace-was-false";

#[derive(Clone, Copy, Debug, Default)]
pub struct Record {
    /// `reroll/profile` came from `--profile`.
    pub profile: bool,
    pub admission_policy: AdmissionPolicy,
    pub sharing: Sharing,
}

/// What `inject` did to the pod's `shareProcessNamespace`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Sharing {
    #[default]
    Untouched,
    /// The field was missing.
    Added,
    /// The field was `false`.
    SwitchedOn,
}

impl Record {
    pub fn read(workload: &WorkloadManifest<'_>) -> Self {
        let sidecar = edit::container(&workload.template()["spec"], SIDECAR);
        let text = sidecar.and_then(|sidecar| edit::named(&sidecar["env"], VARIABLE)?["value"].as_str());
        let has = |word: &str| text.unwrap_or_default().split(',').any(|found| found == word);
        let admission_policy = match (has(ADMISSION_POLICY), has(EXTERNAL_POLICY)) {
            (true, _) => AdmissionPolicy::Included,
            (_, true) => AdmissionPolicy::External,
            _ => AdmissionPolicy::Off,
        };
        let sharing = match (has(SHARING_ADDED), has(SHARING_SWITCHED_ON)) {
            (true, _) => Sharing::Added,
            (_, true) => Sharing::SwitchedOn,
            _ => Sharing::Untouched,
        };
        Self { profile: has(PROFILE), admission_policy, sharing }
    }

    /// `None` if there is nothing to record.
    pub fn text(self) -> Option<String> {
        let words = [
            (self.profile, PROFILE),
            (self.admission_policy == AdmissionPolicy::Included, ADMISSION_POLICY),
            (self.admission_policy == AdmissionPolicy::External, EXTERNAL_POLICY),
            (self.sharing == Sharing::Added, SHARING_ADDED),
            (self.sharing == Sharing::SwitchedOn, SHARING_SWITCHED_ON),
        ];
        let words: Vec<&str> = words.into_iter().filter_map(|(applies, word)| applies.then_some(word)).collect();
        (!words.is_empty()).then(|| words.join(","))
    }
}
