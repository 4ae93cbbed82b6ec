//! What an injection did beyond the sidecar, so that the next run can keep it or undo it.
//!
//! It is kept in an environment variable of the sidecar, which survives `kubectl get` and is removed with the sidecar.

use super::{
    choices::SidecarChoices,
    options::{AccountChoice, AdmissionPolicy},
    resources::{Allocation, AmountChoices, ResourceRecord},
    run_as::RunAs,
};
use crate::{
    commands::{json, workload::WorkloadManifest},
    model::objects::pod::SIDECAR,
};

pub const VARIABLE: &str = "REROLL_INJECTED";

const PROFILE: &str = "profile";
const NO_POLICY: &str = "no-admission-policy";
const EXTERNAL_POLICY: &str = "external-admission-policy";
const OWN_ACCOUNT: &str = "own-service-account";
const KEPT_ACCOUNT: &str = "keep-service-account";
const FORMER_ACCOUNT: &str = "serviceAccountName-was";
const SHARING_ADDED: &str = "shareProcessNamespace";
const SHARING_SWITCHED_ON: &str = "shareProcessNamespace-was-false";
const WEBHOOK_MOUNTS: &str = "webhook-mounts";
const DEFAULT_CONTAINER: &str = "default-container";
const NO_SECCOMP: &str = "no-seccomp";
const RUN_AS: &str = "run-as-user";
const RESOURCES: &str = "resources";

#[derive(Clone, Debug, Default)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag of its own")]
pub struct InjectionRecord {
    /// `reroll/profile` came from `--profile`.
    pub profile: bool,
    pub admission_policy: AdmissionPolicy,
    pub account: AccountChoice,
    /// Set if the pods were moved to an account of their own: the one that they named, or empty for none.
    pub former_account: Option<String>,
    pub sharing: Sharing,
    pub webhook_mounts: bool,
    /// The annotation that names the default container for kubectl came from `inject`.
    pub default_container: bool,
    pub omits_seccomp: bool,
    pub run_as: RunAs,
    pub resources: ResourceRecord,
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

impl InjectionRecord {
    pub fn read(workload: &WorkloadManifest<'_>) -> Self {
        let sidecar = json::container(workload.pod_spec(), SIDECAR);
        let text = sidecar.and_then(|sidecar| json::named(&sidecar["env"], VARIABLE)?["value"].as_str());
        let words = || text.unwrap_or_default().split(',');
        let has = |word: &str| words().any(|found| found == word);
        let value_of = |name: &str| words().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
        let admission_policy = match (has(NO_POLICY), has(EXTERNAL_POLICY)) {
            (true, _) => AdmissionPolicy::Off,
            (_, true) => AdmissionPolicy::External,
            _ => AdmissionPolicy::Included,
        };
        let account = match (has(OWN_ACCOUNT), has(KEPT_ACCOUNT)) {
            (true, _) => AccountChoice::Own,
            (_, true) => AccountChoice::Keep,
            _ => AccountChoice::Auto,
        };
        let sharing = match (has(SHARING_ADDED), has(SHARING_SWITCHED_ON)) {
            (true, _) => Sharing::Added,
            (_, true) => Sharing::SwitchedOn,
            _ => Sharing::Untouched,
        };
        let written = value_of(RESOURCES).and_then(Allocation::parse);
        Self {
            profile: has(PROFILE),
            admission_policy,
            account,
            former_account: value_of(FORMER_ACCOUNT).map(str::to_owned),
            sharing,
            webhook_mounts: has(WEBHOOK_MOUNTS),
            default_container: has(DEFAULT_CONTAINER),
            omits_seccomp: has(NO_SECCOMP),
            run_as: value_of(RUN_AS).and_then(|text| text.parse().ok()).unwrap_or_default(),
            resources: ResourceRecord { pins: AmountChoices::from_words(value_of), written },
        }
    }

    /// Replaces the earlier choices that a flag of this run changes.
    pub fn take_in(&mut self, choices: &SidecarChoices) {
        self.webhook_mounts = choices.webhook_mounts.unwrap_or(self.webhook_mounts);
        self.omits_seccomp = choices.seccomp.map_or(self.omits_seccomp, |wanted| !wanted);
        self.run_as = choices.run_as.unwrap_or(self.run_as);
    }

    /// `None` if there is nothing to record.
    pub fn text(&self) -> Option<String> {
        let switches = [
            (self.profile, PROFILE),
            (self.admission_policy == AdmissionPolicy::Off, NO_POLICY),
            (self.admission_policy == AdmissionPolicy::External, EXTERNAL_POLICY),
            (self.account == AccountChoice::Own, OWN_ACCOUNT),
            (self.account == AccountChoice::Keep, KEPT_ACCOUNT),
            (self.sharing == Sharing::Added, SHARING_ADDED),
            (self.sharing == Sharing::SwitchedOn, SHARING_SWITCHED_ON),
            (self.webhook_mounts, WEBHOOK_MOUNTS),
            (self.default_container, DEFAULT_CONTAINER),
            (self.omits_seccomp, NO_SECCOMP),
        ];
        let mut words: Vec<String> =
            switches.into_iter().filter(|(applies, _)| *applies).map(|(_, word)| word.to_owned()).collect();
        words.extend(self.former_account.as_ref().map(|name| format!("{FORMER_ACCOUNT}={name}")));
        words.extend((self.run_as != RunAs::Auto).then(|| format!("{RUN_AS}={}", self.run_as)));
        words.extend(self.resources.pins.words());
        words.extend(self.resources.written.map(|written| format!("{RESOURCES}={}", written.text())));
        (!words.is_empty()).then(|| words.join(","))
    }
}
