//! The objects that `inject` writes beside the workloads: their names and metadata, which earlier ones they replace,
//! and the names in them that kustomize would get wrong.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::{Value, json};

use super::{
    InjectTarget,
    output::ObjectEdit,
    permissions::{self, POLICY_KINDS, admission_policy_and_binding},
    selection,
};
use crate::{
    commands::{
        json::{self, JsonMap},
        sources::source_of,
    },
    manifest::{Error, ManifestObject},
    model::{digest::Digest, source::Source},
    policy::{
        annotations::{IGNORE, VALIDATE, WATCH, YAML},
        keys::{self, Entries},
        peers,
        rights::Right,
    },
};

/// Those that are named after their workload alone.
const OWN_KINDS: [&str; 3] = ["Role", "RoleBinding", "ServiceAccount"];
/// Kubernetes allows 253 characters. The rest is room for a `namePrefix` or a namespace.
const MAX_NAME: usize = 220;

/// Kind, namespace and name.
type ObjectKey = (String, String, String);

#[derive(Default)]
pub struct Generated<'a> {
    objects: &'a [ManifestObject<'a>],
    /// The indexes of what an earlier run wrote.
    earlier: BTreeMap<ObjectKey, VecDeque<usize>>,
    /// Of those, the ones with a [cluster-wide name](rbac::cluster_wide_name), by what follows its first dot.
    earlier_by_stem: BTreeMap<String, Vec<ObjectKey>>,
    /// Roles, bindings and accounts that are the user's.
    foreign: BTreeSet<ObjectKey>,
    /// For each namespace and name, the kinds of workload that have that name and may get a sidecar.
    kinds: BTreeMap<(&'a str, &'a str), BTreeSet<&'a str>>,
    /// Earlier objects whose workload is in the input. They are dropped, unless this run writes them again.
    outdated: BTreeSet<ObjectKey>,
    /// Each Role, with the kind and name of the workload that it is for.
    owners: BTreeMap<ObjectKey, String>,
    /// Each new object, with the index of the workload that it precedes.
    new: Vec<(usize, Value)>,
    /// The index of the first workload that needs the admission policy.
    policy_for: Option<usize>,
    /// That of the workloads that name none.
    namespace: Option<&'a str>,
}

impl<'a> Generated<'a> {
    /// Looks through the input for what an earlier run wrote, and for names that are taken.
    pub fn find(objects: &'a [ManifestObject<'a>], namespace: Option<&'a str>) -> Self {
        let mut found = Self { objects, namespace, ..Self::default() };
        for (index, object) in objects.iter().enumerate() {
            if is_generated(object.value) {
                let id = id(object.kind, object.value);
                if let Some((_, stem)) = id.2.split_once('.') {
                    found.earlier_by_stem.entry(stem.to_owned()).or_default().push(id.clone());
                }
                found.earlier.entry(id).or_default().push_back(index);
            } else if OWN_KINDS.contains(&object.kind) {
                found.foreign.insert(id(object.kind, object.value));
            } else if selection::has_settings(object) || selection::has_sidecar(object) {
                let namespace_and_name = (object.namespace().unwrap_or_default(), stem(object));
                found.kinds.entry(namespace_and_name).or_default().insert(object.kind);
            }
        }
        found
    }

    /// Marks what an earlier run wrote for the workload at `index`.
    pub fn mark_outdated(&mut self, index: usize) {
        let object = &self.objects[index];
        for name in [role_name(object, false), role_name(object, true)] {
            self.outdated.extend(OWN_KINDS.map(|kind| id_beside(object, kind, &name)));
            let may_be_its = |id: &&ObjectKey| {
                let start = id.2.split('.').next().unwrap_or_default();
                let is_a_digest = start.len() == 8 && start.chars().all(|it| it.is_ascii_hexdigit());
                let is_its_binding_or_policy = id.0 != "Role" && is_a_digest;
                object.namespace().is_none_or(|home| home == start || is_its_binding_or_policy)
            };
            let is_another_workloads =
                |id: &&ObjectKey| self.kinds.contains_key(&(&*id.1, id.2.trim_end_matches(NAME_SUFFIX)));
            let cluster_wide = self.earlier_by_stem.get(&name).into_iter().flatten();
            self.outdated.extend(cluster_wide.filter(may_be_its).filter(|id| !is_another_workloads(id)).cloned());
            // Version 0.2.0 gave this name to the policy of a workload with no namespace.
            self.outdated.extend(POLICY_KINDS.map(|kind| (kind.to_owned(), String::new(), name.clone())));
        }
    }

    /// The namespace that the workload will be in, if that is known.
    pub fn home_of(&self, object: &ManifestObject<'a>) -> Option<&'a str> {
        object.namespace().or(self.namespace)
    }

    /// The name for a workload's Role, RoleBinding and account. It includes the kind if two kinds of workload share a name.
    pub fn claim_role_name(&mut self, object: &ManifestObject<'_>) -> Result<String, Error> {
        if stem(object).is_empty() {
            return Err(
                object.about(&["metadata"], "it has no name, and its Role is named after it; set metadata.name")
            );
        }
        let kinds = self.kinds.get(&(object.namespace().unwrap_or_default(), stem(object)));
        let name = role_name(object, kinds.is_some_and(|kinds| kinds.len() > 1));
        let owner = self.owners.entry(id_beside(object, "Role", &name)).or_insert_with(|| object.title());
        let is_foreign = OWN_KINDS[..2].iter().any(|kind| self.foreign.contains(&id_beside(object, kind, &name)));
        if is_foreign || *owner != object.title() {
            let cause =
                format!("its Role and RoleBinding need the name {name}, which is taken; rename the object that has it");
            return Err(object.about(&["metadata", "name"], cause));
        }
        Ok(name)
    }

    pub fn add(&mut self, index: usize, values: [Value; 2]) {
        self.new.extend(values.map(|value| (index, value)));
    }

    pub fn add_account(&mut self, index: usize, account: Value) -> Result<(), Error> {
        let id = id("ServiceAccount", &account);
        if self.foreign.contains(&id) {
            let cause = format!("its service account needs the name {}, which is taken; set serviceAccountName", id.2);
            return Err(self.objects[index].about(&["metadata", "name"], cause));
        }
        self.new.push((index, account));
        Ok(())
    }

    /// One policy serves all workloads. It is named after the first.
    pub fn add_admission_policy(&mut self, index: usize) {
        self.policy_for.get_or_insert(index);
    }

    /// With no namespace to go by, two installs share a policy only if they also share every ClusterRole that it limits.
    /// So removing one install never leaves the other with `patch` and no policy.
    fn admission_policy(&self, index: usize) -> [Value; 2] {
        let new = self.new.iter().map(|(_, value)| id(value["kind"].as_str().unwrap_or_default(), value));
        let staying = self.earlier.keys().filter(|id| !self.outdated.contains(id)).cloned();
        let limited: BTreeSet<String> = new.chain(staying).filter(|id| id.0 == "ClusterRole").map(|id| id.2).collect();
        let (object, limited) = (&self.objects[index], Vec::from_iter(limited).join(" "));
        admission_policy_and_binding(&permissions::cluster_wide_name(
            self.home_of(object),
            &limited,
            &role_name(object, false),
        ))
    }

    /// For a workload that keeps its sidecar while others lose theirs. The policy's name may depend on those others.
    pub fn keep_admission_policy(&mut self, index: usize) {
        for policy in self.earlier.keys().filter(|id| POLICY_KINDS.contains(&id.0.as_str())) {
            self.outdated.insert(policy.clone());
            self.policy_for = Some(index);
        }
    }

    /// Each new object replaces its earlier version. If there is none, it goes before the workload, whose pods need it.
    /// A new policy also goes before the Roles of an earlier run, so that they are never applied without it.
    pub fn place(mut self, edits: &mut [ObjectEdit]) {
        let first_role = self.first_role_that_stays();
        let policy = self.policy_for.map(|index| self.admission_policy(index).map(|value| (index, value)));
        for (workload, value) in policy.into_iter().flatten().chain(self.new) {
            let id = id(value["kind"].as_str().unwrap_or_default(), &value);
            let is_policy = POLICY_KINDS.contains(&id.0.as_str());
            match (self.earlier.get_mut(&id).and_then(VecDeque::pop_front), first_role) {
                (Some(index), _) => edits[index].replacement = Some(update(self.objects[index].value, &value)),
                (None, Some(role)) if is_policy => edits[role.min(workload)].before.push(value),
                (None, _) => edits[workload].before.push(value),
            }
        }
        for index in self.outdated.iter().filter_map(|id| self.earlier.get(id)).flatten() {
            edits[*index].dropped = true;
        }
    }

    /// The index of the first Role of an earlier run that this run does not drop.
    fn first_role_that_stays(&self) -> Option<usize> {
        let stays = |id: &ObjectKey| !self.outdated.contains(id) || self.owners.contains_key(id);
        let roles = self.earlier.iter().filter(|(id, _)| id.0 == "Role" && stays(id));
        roles.filter_map(|(_, indexes)| indexes.front().copied()).min()
    }
}

/// Keeps the earlier metadata, to which kustomize or the API server may have added.
fn update(earlier: &Value, new: &Value) -> Value {
    let mut fields = earlier.as_object().cloned().unwrap_or_default();
    for (name, value) in new.as_object().into_iter().flatten() {
        if name != "metadata" {
            fields.insert(name.clone(), value.clone());
        }
    }
    let mut updated = fields.into();
    if let Some(annotations) = new["metadata"]["annotations"].as_object() {
        json::map_at(&mut updated, &["metadata", "annotations"], |earlier| earlier.extend(annotations.clone()));
    }
    updated
}

fn id(kind: &str, value: &Value) -> ObjectKey {
    let field = |name: &str| value["metadata"][name].as_str().unwrap_or_default().to_owned();
    // kustomize gives a namespace to cluster-wide kinds that it does not know.
    let is_cluster_wide = POLICY_KINDS.contains(&kind) || kind == "ClusterRole";
    let namespace = if is_cluster_wide { String::new() } else { field("namespace") };
    (kind.to_owned(), namespace, field("name"))
}

fn id_beside(object: &ManifestObject<'_>, kind: &str, name: &str) -> ObjectKey {
    (kind.to_owned(), object.namespace().unwrap_or_default().to_owned(), name.to_owned())
}

/// The workload's part of a generated name. A Job or Pod may have only a `generateName`.
fn stem<'a>(object: &ManifestObject<'a>) -> &'a str {
    let generated = object.value["metadata"]["generateName"].as_str().filter(|_| object.api_version() != "apps/v1");
    object.name().or(generated.map(|name| name.trim_end_matches('-'))).unwrap_or_default()
}

fn role_name(object: &ManifestObject<'_>, with_kind: bool) -> String {
    let kind = if with_kind { format!("-{}", object.kind.to_lowercase()) } else { String::new() };
    with_suffix(&format!("{}{kind}", stem(object)))
}

/// A name that is too long is cut, and a digest keeps it apart from others that start the same.
fn with_suffix(stem: &str) -> String {
    if stem.len() <= MAX_NAME {
        return format!("{stem}{NAME_SUFFIX}");
    }
    let start: String = stem.chars().take(MAX_NAME - 9).collect();
    format!("{}-{:.8}{NAME_SUFFIX}", start.trim_end_matches(['.', '-']), Digest::of(stem))
}

/// Ends each generated name.
pub const NAME_SUFFIX: &str = "-reroll";

/// Lets the next run recognise what this one wrote.
const GENERATED_LABEL: &str = "reroll/injected";
const HELM_HOOK: &str = "helm.sh/hook";
const HELM_WEIGHT: &str = "helm.sh/hook-weight";

/// Argo CD applies the Roles of a wave before its workloads, so the same wave is early enough.
const COPIED: [&str; 6] = [
    HELM_HOOK,
    "helm.sh/hook-delete-policy",
    "helm.sh/resource-policy",
    "argocd.argoproj.io/hook",
    "argocd.argoproj.io/hook-delete-policy",
    "argocd.argoproj.io/sync-wave",
];

pub fn generated_metadata(name: &str, namespace: Option<&str>) -> Value {
    let mut metadata = json!({"name": name});
    if let Some(namespace) = namespace {
        metadata["namespace"] = namespace.into();
    }
    metadata["labels"] = json!({GENERATED_LABEL: "true"});
    metadata
}

pub fn is_generated(object: &Value) -> bool {
    object["metadata"]["labels"][GENERATED_LABEL] == "true"
}

/// For an object in the workload's namespace that its pods need from their start.
pub fn metadata_beside(workload: &ManifestObject<'_>, name: &str) -> Value {
    metadata_needed_by(workload, name, workload.namespace())
}

pub fn metadata_needed_by(workload: &ManifestObject<'_>, name: &str, namespace: Option<&str>) -> Value {
    let (mut metadata, annotations) = (generated_metadata(name, namespace), lifecycle_annotations(workload));
    if !annotations.is_empty() {
        metadata["annotations"] = annotations.into();
    }
    metadata
}

/// Helm and Argo CD can apply a workload apart from the rest, as a hook or in an early wave. These make them create an
/// object before the workload, and keep it for as long.
fn lifecycle_annotations(workload: &ManifestObject<'_>) -> JsonMap {
    let own = workload.strings(&["metadata", "annotations"]);
    let copied = own.iter().filter(|(name, _)| COPIED.contains(&name.as_str()));
    let mut annotations: JsonMap = copied.map(|(name, text)| (name.clone(), text.as_str().into())).collect();
    if own.contains_key(HELM_HOOK) {
        // Helm runs hooks by weight and then by name. It takes a weight that is missing or malformed for 0.
        let weight: i64 = own.get(HELM_WEIGHT).and_then(|text| text.parse().ok()).unwrap_or(0);
        annotations.insert(HELM_WEIGHT.to_owned(), weight.saturating_sub(1).to_string().into());
    }
    annotations
}

const PREVIOUS_NAMES: &str = "internal.config.kubernetes.io/previousNames";
const NEEDS_HASH: &str = "internal.config.kubernetes.io/needsHashSuffix";

/// A ConfigMap or Secret that kustomize has renamed, or will rename.
struct RenamedSource<'a> {
    /// With any prefix and suffix, but without the hash.
    source: Source,
    namespace: Option<&'a str>,
    /// kustomize replaces each of these with the final name.
    old_names: Vec<&'a str>,
    gets_hash: bool,
}

/// Finds the names that kustomize will get wrong after `inject` has run as its function.
///
/// kustomize adds the hash to generated names, and updates references, only after its last function. It then updates
/// the names in a Role too, which is what the sidecar needs. But it goes by the name alone, and not by the resource that
/// the rule is for. It also updates no name inside an annotation.
///
/// Empty unless kustomize is running `inject`, because only then do objects have its internal annotations.
pub struct Renames<'a>(Vec<RenamedSource<'a>>);

impl<'a> Renames<'a> {
    pub fn find(objects: &[ManifestObject<'a>]) -> Self {
        Self(objects.iter().filter_map(RenamedSource::read).collect())
    }

    pub fn check(&self, target: &InjectTarget<'_>, rights: &[Right]) -> Result<(), Error> {
        let namespace = target.workload.object.namespace();
        let nearby: Vec<&RenamedSource<'_>> = self.0.iter().filter(|renamed| renamed.namespace == namespace).collect();
        check_annotations(target, &nearby)?;
        for right in rights {
            right.names.iter().try_for_each(|name| check_name_in_role(target, &right.resource, name, &nearby))?;
        }
        Ok(())
    }
}

impl<'a> RenamedSource<'a> {
    fn read(object: &ManifestObject<'a>) -> Option<Self> {
        let (source, name) = (source_of(object)?, object.name()?);
        let annotations = &object.value["metadata"]["annotations"];
        let gets_hash = annotations[NEEDS_HASH] == "enabled";
        let previous = annotations[PREVIOUS_NAMES].as_str().unwrap_or_default().split_terminator(',');
        let mut old_names: Vec<&str> = previous.filter(|old| *old != name).collect();
        old_names.extend(gets_hash.then_some(name));
        (!old_names.is_empty()).then_some(Self { source, namespace: object.namespace(), old_names, gets_hash })
    }

    fn was_named(&self, name: &str) -> bool {
        self.old_names.contains(&name)
    }
}

fn check_annotations(target: &InjectTarget<'_>, nearby: &[&RenamedSource<'_>]) -> Result<(), Error> {
    for named in named_in_annotations(target) {
        let is_it = |renamed: &&&RenamedSource<'_>| renamed.source.kind == named.kind && renamed.was_named(&named.name);
        let Some(renamed) = nearby.iter().find(is_it) else { continue };
        let mut fixes = Vec::new();
        fixes.extend(renamed.gets_hash.then(|| "set disableNameSuffixHash on its generator".to_owned()));
        fixes.extend((renamed.source != named).then(|| format!("write {}", renamed.source)));
        let fix = fixes.join(" and ");
        return Err(target.about_object(format!(
            "kustomize renames {named}, but not in the annotation that names it; {fix}, or use only reroll/auto"
        )));
    }
    Ok(())
}

/// By reroll's own annotations, and by those of Reloader and Wave.
fn named_in_annotations(target: &InjectTarget<'_>) -> Vec<Source> {
    let own =
        [WATCH, IGNORE, YAML, VALIDATE].into_iter().filter_map(|name| keys::parse(target.workload.setting(name)?).ok());
    let peers = peers::read(&target.workload.subject());
    own.flat_map(Entries::into_keys).chain(peers.named).chain(peers.excluded).chain(peers.wave_extra).collect()
}

/// Fails if kustomize would take `name`, in a rule for `resource`, for the old name of an object of another kind.
fn check_name_in_role(
    target: &InjectTarget<'_>,
    resource: &str,
    name: &str,
    renames: &[&RenamedSource<'_>],
) -> Result<(), Error> {
    let namesakes = renames.iter().copied().filter(|renamed| renamed.was_named(name));
    let (meant, others): (Vec<_>, Vec<_>) =
        namesakes.partition(|renamed| renamed.source.kind.resource() == Some(resource));
    // A ConfigMap and a Secret that only get the same prefix still end up with the same name.
    let ends_alike = |other: &RenamedSource<'_>| {
        !other.gets_hash && meant.iter().any(|meant| !meant.gets_hash && meant.source.name == other.source.name)
    };
    let Some(other) = others.into_iter().find(|other| !ends_alike(other)) else { return Ok(()) };
    Err(target.about_object(format!(
        "its Role names {resource}/{name}, and kustomize would change that to the final name of {}; \
         give the two different names, or pipe the output of kustomize build into reroll inject",
        other.source
    )))
}
