//! Kubernetes' own groups, kinds and types, and the ways in which a name can miss them.
//!
//! Any group with a dot may hold custom resources, which reroll cannot know. So a name counts as a mistake only if
//! no cluster can have it, or if it is a clear slip for a built-in one.

use std::{collections::BTreeSet, sync::LazyLock};

use super::{
    report::{KeyReport, quote},
    shape,
};
use crate::{model::finding::Severity, policy::annotations::likely, yaml::Node};

/// The kinds of each group, as of Kubernetes 1.36. The core group has no name.
#[rustfmt::skip]
const BUILT_IN: &[(&str, &str)] = &[
    ("", "Binding ComponentStatus ConfigMap Endpoints Event LimitRange Namespace Node PersistentVolume \
          PersistentVolumeClaim Pod PodTemplate ReplicationController ResourceQuota Secret Service ServiceAccount"),
    ("apps", "ControllerRevision DaemonSet Deployment ReplicaSet StatefulSet"),
    ("autoscaling", "HorizontalPodAutoscaler"),
    ("batch", "CronJob Job"),
    ("policy", "Eviction PodDisruptionBudget PodSecurityPolicy"),
    ("admissionregistration.k8s.io",
     "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
      ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration"),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "APIService"),
    ("authentication.k8s.io", "SelfSubjectReview TokenReview"),
    ("authorization.k8s.io",
     "LocalSubjectAccessReview SelfSubjectAccessReview SelfSubjectRulesReview SubjectAccessReview"),
    ("certificates.k8s.io", "CertificateSigningRequest ClusterTrustBundle PodCertificateRequest"),
    ("coordination.k8s.io", "Lease LeaseCandidate"),
    ("discovery.k8s.io", "EndpointSlice"),
    ("events.k8s.io", "Event"),
    ("flowcontrol.apiserver.k8s.io", "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io", "IPAddress Ingress IngressClass NetworkPolicy ServiceCIDR"),
    ("node.k8s.io", "RuntimeClass"),
    ("rbac.authorization.k8s.io", "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("resource.k8s.io", "DeviceClass DeviceTaintRule ResourceClaim ResourceClaimTemplate ResourceSlice"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment VolumeAttributesClass"),
];

/// The Argo project's kinds, which customizations name more often than any others.
const ARGO: (&str, &str) = ("argoproj.io", "AnalysisRun AppProject Application ApplicationSet Rollout Workflow");

/// A group that Kubernetes served until 1.21. Configs still list it beside its successors.
pub const RETIRED_GROUP: &str = "extensions";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupKind<'a> {
    /// Empty for the core group.
    pub group: &'a str,
    pub kind: &'a str,
}

fn built_in() -> impl Iterator<Item = GroupKind<'static>> {
    static KINDS: LazyLock<Vec<GroupKind>> = LazyLock::new(|| BUILT_IN.iter().copied().flat_map(members).collect());
    KINDS.iter().copied()
}

fn known() -> impl Iterator<Item = GroupKind<'static>> {
    built_in().chain(members(ARGO))
}

fn members((group, kinds): (&'static str, &'static str)) -> impl Iterator<Item = GroupKind<'static>> {
    kinds.split(' ').map(move |kind| GroupKind { group, kind })
}

impl GroupKind<'_> {
    pub fn is_built_in(self) -> bool {
        built_in().any(|other| other == self)
    }

    /// Why no resource has this group and kind, if none can.
    pub fn mistake(self) -> Option<String> {
        if known().any(|other| other == self) {
            return None;
        }
        group_mistake(self.group).or_else(|| kind_mistake(self.kind)).or_else(|| self.mismatch())
    }

    /// For a group and a kind that each are well formed.
    fn mismatch(self) -> Option<String> {
        let (group, kind) = (quote(self.group), quote(self.kind));
        if self.group.is_empty() {
            return Some(format!("the core group has no kind {kind}"));
        }
        // A custom resource's group needs a dot, so the groups without one have only the kinds that are listed.
        let is_closed = !self.group.contains('.');
        let is_misspelt = known().any(|other| other.group == self.group && spells(self.kind, other.kind));
        let is_misplaced = self.group.ends_with(".k8s.io") && built_in().any(|other| spells(self.kind, other.kind));
        (is_closed || is_misspelt || is_misplaced).then(|| format!("the group {group} has no kind {kind}"))
    }

    /// The known kind that was most likely meant.
    pub fn likely_meant(self) -> Option<GroupKind<'static>> {
        let in_group = || known().filter(|other| other.group == self.group);
        let may_be_custom = self.group.contains('.') && !self.group.ends_with(".k8s.io");
        let group = self.group.to_lowercase();
        let fits = |other: &GroupKind<'_>| !may_be_custom || (!other.group.is_empty() && group.contains(other.group));
        in_group().chain(known().filter(fits)).find(|other| spells(self.kind, other.kind)).or_else(|| {
            let kind = likely(self.kind, &in_group().map(|other| other.kind).collect::<Vec<_>>())?;
            in_group().find(|other| other.kind == kind)
        })
    }
}

/// Why no API group has this name, if none can.
pub fn group_mistake(group: &str) -> Option<String> {
    let is_known = |name: &str| known().any(|other| other.group == name);
    if is_known(group) {
        return None;
    }
    // Real groups start with a version too, as v1.edp.epam.com does.
    let starts_with_version = group.split_once('.').is_some_and(|(first, rest)| is_version(first) && is_known(rest));
    let problem = if starts_with_version || group.rsplit(['.', '/']).next().is_some_and(is_version) {
        "holds an API version"
    } else if group == "core" {
        "does not exist, as the core group has no name"
    } else if group == RETIRED_GROUP {
        "was removed in Kubernetes 1.22"
    } else if !group.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c)) {
        "has characters other than lower-case letters, digits, '-' and '.'"
    } else if !group.contains('.') {
        "is not built in, and lacks the dot that a custom group has"
    } else {
        return None;
    };
    Some(format!("the group {} {problem}", quote(group)))
}

/// Why no kind has this name, if none can.
pub fn kind_mistake(kind: &str) -> Option<String> {
    let is_valid = !kind.is_empty() && kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    (!is_valid).then(|| format!("{} cannot be the name of a kind", quote(kind)))
}

/// The built-in kind that `name` stands for, if it is written as kubectl takes it: in lower case or in the plural.
pub fn written_as_resource(name: &str) -> Option<&'static str> {
    let is_lower_case = !name.contains(|c: char| c.is_ascii_uppercase());
    let mut kinds = built_in().map(|other| other.kind);
    kinds.find(|kind| is_plural(name, kind) || (is_lower_case && name.eq_ignore_ascii_case(kind)))
}

/// Whether `name` holds a wildcard of the glob library that Argo CD uses.
pub fn is_glob(name: &str) -> bool {
    name.contains(['*', '?', '[', '{'])
}

/// Whether `name` is `kind` in any letter case, in the singular or the plural.
fn spells(name: &str, kind: &str) -> bool {
    name.eq_ignore_ascii_case(kind) || is_plural(name, kind) || is_plural(kind, name)
}

fn is_plural(name: &str, singular: &str) -> bool {
    let is_joined = |stem: &str, ending: &str| {
        let Some((start, end)) = name.split_at_checked(stem.len()) else { return false };
        end.eq_ignore_ascii_case(ending) && start.eq_ignore_ascii_case(stem)
    };
    name.len() > singular.len()
        && (is_joined(singular, "s")
            || is_joined(singular, "es")
            || singular.strip_suffix('y').is_some_and(|stem| is_joined(stem, "ies")))
}

/// Such as `v1` or `v2beta3`.
fn is_version(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('v') else { return false };
    rest.starts_with(|c: char| c.is_ascii_digit())
        && matches!(rest.trim_matches(|c: char| c.is_ascii_digit()), "" | "alpha" | "beta")
}

/// The types of `core/v1`, as stems with the endings that each takes. `-` is no ending.
#[rustfmt::skip]
const TYPE_FAMILIES: &[(&str, &str)] = &[
    ("Namespace Node PersistentVolumeClaim Pod ReplicationController", "- Condition List Spec Status"),
    ("PersistentVolume ResourceQuota Service", "- List Spec Status"),
    ("LimitRange PodTemplate", "- List Spec"),
    ("ComponentStatus ConfigMap Endpoints Event Secret ServiceAccount", "- List"),
    ("AzureFile CSI CephFS Cinder Flex Glusterfs ISCSI RBD ScaleIO StorageOS", "VolumeSource PersistentVolumeSource"),
    ("AWSElasticBlockStore AzureDisk ConfigMap DownwardAPI EmptyDir Ephemeral FC Flocker \
      GCEPersistentDisk GitRepo HostPath Image Local NFS Persistent PersistentVolumeClaim \
      PhotonPersistentDisk Portworx Projected Quobyte Secret VsphereVirtualDisk", "VolumeSource"),
    ("Pod",
     "Affinity AffinityTerm AntiAffinity AttachOptions CertificateProjection DNSConfig \
      DNSConfigOption ExecOptions ExtendedResourceClaimStatus IP LogOptions OS PortForwardOptions \
      ProxyOptions ReadinessGate ResourceClaim ResourceClaimStatus SchedulingGate SchedulingGroup \
      SecurityContext Signature StatusResult"),
    ("Node",
     "Address Affinity AllocatableResourceClaimStatus ConfigSource ConfigStatus DaemonEndpoints \
      Features ProxyOptions RuntimeHandler RuntimeHandlerFeatures Selector SelectorRequirement \
      SelectorTerm SwapStatus SystemInfo"),
    ("Container",
     "- ExtendedResourceRequest Image Port ResizePolicy RestartRule RestartRuleOnExitCodes State \
      StateRunning StateTerminated StateWaiting Status User"),
    ("Volume", "- Device Mount MountStatus NodeAffinity Projection ResourceRequirements Source Status"),
    ("Resource", "Claim FieldSelector Health List Requirements Status"),
    ("ConfigMap", "EnvSource KeySelector NodeConfigSource Projection"),
    ("Secret", "EnvSource KeySelector Projection Reference"),
    ("Service", "AccountTokenProjection Port ProxyOptions"),
    ("Endpoint", "Address Port Subset"),
    ("Topology", "SelectorLabelRequirement SelectorTerm SpreadConstraint"),
    ("Affinity AppArmorProfile AttachedVolume AvoidPods Binding Capabilities ClientIPConfig \
      ClusterTrustBundleProjection ComponentCondition DaemonEndpoint DownwardAPIProjection \
      DownwardAPIVolumeFile EnvFromSource EnvVar EnvVarSource EphemeralContainer \
      EphemeralContainerCommon EventSeries EventSource ExecAction FileKeySelector GRPCAction \
      HTTPGetAction HTTPHeader HostAlias HostIP ImageVolumeStatus KeyToPath Lifecycle \
      LifecycleHandler LimitRangeItem LinuxContainerUser List LoadBalancerIngress \
      LoadBalancerStatus LocalObjectReference ModifyVolumeStatus ObjectFieldSelector \
      ObjectReference PersistentVolumeClaimTemplate PortStatus Preconditions PreferAvoidPodsEntry \
      PreferredSchedulingTerm Probe ProbeHandler RangeAllocation SELinuxOptions ScopeSelector \
      ScopedResourceSelectorRequirement SeccompProfile SecurityContext SerializedReference \
      SessionAffinityConfig SleepAction Sysctl TCPSocketAction Taint Toleration \
      TypedLocalObjectReference TypedObjectReference WeightedPodAffinityTerm \
      WindowsSecurityContextOptions", "-"),
];

static KNOWN_TYPES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let core = TYPE_FAMILIES.iter().flat_map(|(stems, endings)| {
        let with_endings =
            |stem| endings.split(' ').map(move |ending| format!("core/v1/{stem}{}", ending.trim_matches('-')));
        stems.split(' ').flat_map(with_endings)
    });
    core.chain(["core/Quantity".to_owned(), "meta/v1/Duration".to_owned()]).collect()
});

/// Checks one item of `knownTypeFields`. `group` is the API group of the kind that the field belongs to.
pub fn check_known_type(item: &Node, group: &str, report: &mut KeyReport) {
    const IGNORED: &str = "Argo CD ignores the item";
    let is_custom = group.contains('.') && !group.ends_with(".k8s.io");
    // A misspelt name has had its own warning.
    let is_sparse = item.entries().len() < 2;
    for name in ["field", "type"].into_iter().filter(|name| is_sparse && shape::field(item, name).is_none()) {
        report.warn(Some(item.line), format!("an item has no {name}"), IGNORED, "give each item a field and a type");
    }
    let Some(node) = shape::field(item, "type") else { return };
    match node.as_str().unwrap_or_default() {
        "core/v1/PodSpec" if is_custom => report.add(
            Severity::Note,
            Some(node.line),
            "a whole core/v1/PodSpec is applied to a custom resource",
            "Argo CD drops the fields that PodSpec lacks before comparing, so changes to the resource's own \
                 fields there, such as an image, never show",
            "if it has fields of its own there, name only the parts that need it, such as a core/v1/ResourceList",
        ),
        name if KNOWN_TYPES.contains(name) => {}
        name => report.warn(Some(node.line), format!("unknown type {}", quote(name)), IGNORED, suggest_type(name)),
    }
}

fn suggest_type(name: &str) -> String {
    fn last(name: &str) -> &str {
        name.rsplit('/').next().unwrap_or_default()
    }
    let wanted = last(name);
    let similar: Vec<&str> =
        KNOWN_TYPES.iter().map(|known| last(known)).filter(|known| known.len().abs_diff(wanted.len()) <= 2).collect();
    let found = likely(wanted, &similar);
    match found.and_then(|found| KNOWN_TYPES.iter().find(|known| last(known) == found)) {
        Some(known) => format!("write {known:?}"),
        None => "use a type of core/v1, core/Quantity or meta/v1/Duration".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[ignore = "reads ../shared"]
    fn shared_list_of_known_types_matches_the_table() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../shared/argocd/known-types.txt");
        let listed: BTreeSet<String> = std::fs::read_to_string(path).unwrap().lines().map(str::to_owned).collect();
        assert_eq!(*KNOWN_TYPES, listed);
    }
}
