//! The rules for `knownTypeFields`, and the names of the types that Argo CD knows.

use std::{collections::BTreeSet, sync::LazyLock};

use super::{
    report::{KeyReport, likely, quote},
    shape,
};
use crate::{model::finding::Severity, yaml::Node};

/// The types of `core/v1`, as stems with the endings that each takes. `-` is no ending.
#[rustfmt::skip]
const FAMILIES: &[(&str, &str)] = &[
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

static NAMES: LazyLock<BTreeSet<String>> = LazyLock::new(|| {
    let core = FAMILIES.iter().flat_map(|(stems, endings)| {
        let with_endings =
            |stem| endings.split(' ').map(move |ending| format!("core/v1/{stem}{}", ending.trim_matches('-')));
        stems.split(' ').flat_map(with_endings)
    });
    core.chain(["core/Quantity".to_owned(), "meta/v1/Duration".to_owned()]).collect()
});

/// Checks one item of the list. `group` is the API group of the kind that the field belongs to.
pub fn check(item: &Node, group: &str, report: &mut KeyReport) {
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
        name if NAMES.contains(name) => {}
        name => report.warn(Some(node.line), format!("unknown type {}", quote(name)), IGNORED, suggest(name)),
    }
}

fn suggest(name: &str) -> String {
    let last = |name: &'_ str| name.rsplit('/').next().unwrap_or_default().to_owned();
    let wanted = last(name);
    let similar: Vec<String> =
        NAMES.iter().map(|known| last(known)).filter(|known| known.len().abs_diff(wanted.len()) <= 2).collect();
    let found = likely(&wanted, similar.iter().map(String::as_str));
    match found.and_then(|found| NAMES.iter().find(|known| last(known) == found)) {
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
        assert_eq!(*NAMES, listed);
    }
}
