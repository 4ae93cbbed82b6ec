//! What the user asks for on the command line, and the record that keeps it for the next run.

use std::{fmt, str::FromStr};

use super::{
    InjectTarget,
    resources::{Allocation, AmountChoice, AmountChoices, ResourceField, ResourceRecord},
    selection::Selection,
};
use crate::{
    commands::{json, workload::WorkloadManifest},
    manifest::Document,
    model::{meta::Annotations, pod::SIDECAR},
};

#[derive(Debug, Default)]
pub struct InjectOptions {
    pub profile: Option<&'static str>,
    /// The workloads to annotate or, with `remove`, the only ones to remove the sidecar from.
    pub selection: Selection,
    /// The settings to put on the selected workloads.
    pub annotations: Annotations,
    /// If it is `None`, a workload that has the sidecar keeps its current setting.
    pub admission_policy: Option<AdmissionPolicy>,
    /// The same.
    pub service_account: Option<AccountChoice>,
    /// Where the workloads that name no namespace will be installed.
    pub namespace: Option<String>,
    pub remove: bool,
    /// If it is `None`, the manifests are printed in the format that they came in.
    pub format: Option<InjectFormat>,
    /// LimitRange objects that the sidecar must fit. They are not printed.
    pub cluster_limits: Vec<Document>,
    pub sidecar: SidecarChoices,
}

/// Whether an admission policy limits the sidecar's `patch`, and where that policy comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum AdmissionPolicy {
    /// Print a policy, and grant patch through a ClusterRole that comes and goes with it
    #[default]
    #[value(name = "true")]
    Included,
    /// Limit the Role, and rely on the policy that is installed from manifests/admission-policy
    External,
    /// Do not limit patch. Whoever has the account's token can then act as any account of the namespace
    #[value(name = "false")]
    Off,
}

/// Which service account gets the sidecar's permissions.
#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum AccountChoice {
    /// The one that the workload names, or a new one in place of default
    #[default]
    Auto,
    /// A new one, whichever the workload names
    Own,
    /// The one that the workload has, even if other pods share it
    Keep,
}

/// What `inject` prints.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum InjectFormat {
    /// All manifests, as YAML
    Yaml,
    /// All manifests, as one JSON object after another
    Json,
    /// Only the changes to the workloads, as a "patches" field for kustomize, Flux or Argo CD
    Patches,
    /// The same patches, as a kustomize Component that also lists resources.yaml
    Component,
    /// Only the new objects, such as Roles. Use it together with patches or component
    Resources,
}

impl InjectFormat {
    /// Whether it prints only what `inject` adds, to be combined with the same input later.
    pub fn is_additions_only(self) -> bool {
        matches!(self, Self::Patches | Self::Component | Self::Resources)
    }
}

/// Where one is `None`, a sidecar that is already there keeps its current setting.
#[derive(Debug, Default)]
pub struct SidecarChoices {
    pub image: Option<String>,
    pub form: Option<SidecarForm>,
    pub metrics_port: Option<u16>,
    pub log_format: Option<String>,
    pub log_level: Option<String>,
    /// Only the fields that a flag names.
    pub resources: Vec<(ResourceField, AmountChoice)>,
    pub run_as: Option<RunAs>,
    pub seccomp: Option<bool>,
    pub webhook_mounts: Option<bool>,
}

/// How the sidecar is added to a pod.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum SidecarForm {
    /// An init container that keeps running. Needs Kubernetes 1.29 or later
    Native,
    /// An ordinary container. Use it on clusters that have no native sidecars
    Plain,
    /// An ordinary container that starts after a service mesh's proxy, and before the application
    Mesh,
}

impl SidecarForm {
    /// The form that the workload's sidecar has now. Native if it has none.
    pub fn current(target: &InjectTarget<'_>) -> Self {
        match target.workload.spec.containers.iter().find(|container| container.name == SIDECAR) {
            None => Self::Native,
            Some(sidecar) if sidecar.has_start_hook() => Self::Mesh,
            Some(_) => Self::Plain,
        }
    }

    pub fn is_ordinary_container(self) -> bool {
        self != Self::Native
    }

    /// Whether a `postStart` hook holds the containers after the sidecar until it has its baseline.
    pub fn holds_the_application(self) -> bool {
        self != Self::Plain
    }
}

/// Who decides the sidecar's user.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum RunAs {
    /// `inject` names a user only where the sidecar needs a certain one.
    #[default]
    Auto,
    /// The cluster gives all containers of a pod the same user, as OpenShift does.
    Assigned,
    Id(u32),
}

impl FromStr for RunAs {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "auto" => Ok(Self::Auto),
            "assigned" => Ok(Self::Assigned),
            // Kubernetes takes user IDs up to the largest `i32`.
            _ => match text.parse::<i32>() {
                Ok(id) if id > 0 => Ok(Self::Id(id.unsigned_abs())),
                _ => Err("expected auto, assigned, or a user ID from 1 to 2147483647"),
            },
        }
    }
}

impl fmt::Display for RunAs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Assigned => f.write_str("assigned"),
            Self::Id(id) => write!(f, "{id}"),
        }
    }
}

pub const RECORD_VARIABLE: &str = "REROLL_INJECTED";

const FROM_PROFILE: &str = "profile";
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

/// What an injection did beyond the sidecar, so that the next run can keep it or undo it.
///
/// It is kept in an environment variable of the sidecar, which survives `kubectl get` and is removed with the sidecar.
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
        let text = sidecar.and_then(|sidecar| json::named(&sidecar["env"], RECORD_VARIABLE)?["value"].as_str());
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
            profile: has(FROM_PROFILE),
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
            (self.profile, FROM_PROFILE),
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
