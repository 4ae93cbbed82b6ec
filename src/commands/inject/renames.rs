//! Finds the names that kustomize will get wrong after `inject` has run as its function.
//!
//! kustomize adds the hash to generated names, and updates references, only after its last function. It then updates
//! the names in a Role too, which is what the sidecar needs. But it goes by the name alone, and not by the resource that
//! the rule is for. It also updates no name inside an annotation.

use super::target::InjectTarget;
use crate::{
    commands::sources::source_of,
    manifest::{Error, ManifestObject},
    model::source::Source,
    policy::{
        annotations::{IGNORE, VALIDATE, WATCH, YAML},
        keys::{self, Entries},
        peers,
        rights::Right,
    },
};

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
