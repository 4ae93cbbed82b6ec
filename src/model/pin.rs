//! The copies that pin config to a revision: their names, what they say of themselves, and a pod's references to them.
//!
//! All of this is a stored format. A field that is added to [`CopyNote`] must be left out while it has its default, or
//! the seals of earlier copies break.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde::{Deserialize, Serialize};

use super::{
    clock::Time,
    digest::{Digest, Hasher},
    meta::Annotations,
    pod::{PodSpec, Reference, TOKEN_VOLUME, Volume},
    snapshot::Snapshot,
    source::{Source, SourceKind},
    stamp::{CHECKSUM, FORCED, LAST_CHANGE, RESTARTED_AT},
};

/// On a pod that has passed the webhook: the [`CopyNote::id`] of each of its copies by name, as JSON.
pub const PINS: &str = "reroll/pins";
/// On a copy: its [`CopyNote`], as JSON.
pub const NOTE: &str = "reroll/copy";
/// On a copy. Its value is the workload's UID.
pub const COPY_LABEL: &str = "reroll/copy-for";

const PREFIX: &str = "reroll-pin-";
const HASH_LENGTH: usize = 12;
/// The name of a copy ends with that of its source, and Kubernetes allows 253 bytes.
pub const LONGEST_SOURCE_NAME: usize = 253 - PREFIX.len() - HASH_LENGTH - 1;

/// The copy that one revision of a workload has of `source`. `revision` is the revision label of its pods.
pub fn copy_of(source: &Source, workload_uid: &str, revision: &str) -> Source {
    let hash = Hasher::default().add(workload_uid).add(revision).finish();
    Source { name: format!("{PREFIX}{hash:.HASH_LENGTH$}-{}", source.name), ..source.clone() }
}

/// `None` unless it has the name of a copy.
pub fn original_of(copy: &Source) -> Option<Source> {
    Some(Source { name: original_name(&copy.name)?.to_owned(), ..copy.clone() })
}

pub fn original_name(copy: &str) -> Option<&str> {
    let (hash, name) = copy.strip_prefix(PREFIX)?.split_once('-')?;
    (hash.len() == HASH_LENGTH && hash.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(name)
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CopyNote {
    /// The [`Sealer::id`] of the content that it was made with. It tells the copy from a later one of the same name.
    pub id: String,
    /// The [`restart_marks`] of its revision's template.
    #[serde(skip_serializing_if = "Annotations::is_empty")]
    pub marks: Annotations,
    /// The keys that have followed the source since then, because their edits restart nothing.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub followed: BTreeSet<String>,
    /// The id of the source's content, while that has been taken back. A new template then gets this copy's content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refuses: Option<String>,
    /// The workload was scaled to zero, so its next pod has no sibling to agree with.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_idle: bool,
    /// When it was last put back, after someone had deleted or altered it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restored: Option<Time>,
    /// Tells the controller's key from an earlier one.
    pub key: String,
    pub seal: String,
}

impl CopyNote {
    pub fn of(annotations: &Annotations) -> Option<Self> {
        serde_json::from_str(annotations.get(NOTE)?).ok()
    }
}

/// The annotations of a template with which reroll or a person asks for the live config.
pub fn restart_marks(template: &Annotations) -> Annotations {
    let marks =
        [CHECKSUM, LAST_CHANGE, RESTARTED_AT, FORCED].into_iter().filter_map(|name| template.get_key_value(name));
    marks.map(|(name, value)| (name.clone(), value.clone())).collect()
}

/// Shows which copies are as the controller wrote them. Whoever may create a ConfigMap can give it a copy's name.
#[derive(Clone, Copy)]
pub struct Sealer<'a> {
    pub key: &'a str,
    pub namespace: &'a str,
}

impl Sealer<'_> {
    /// Stands for one content of `source`. Nobody can test a guess against it.
    pub fn id(self, source: &Source, content: &Snapshot) -> String {
        format!("{:.16}", self.digest(source, content, ""))
    }

    pub fn seal(self, copy: &Source, note: CopyNote, content: &Snapshot) -> CopyNote {
        let note = CopyNote { key: self.fingerprint(), seal: String::new(), ..note };
        CopyNote { seal: format!("{:.32}", self.digest(copy, content, &serde_json::json!(note).to_string())), ..note }
    }

    pub fn has_sealed(self, copy: &Source, note: &CopyNote, content: &Snapshot) -> bool {
        self.seal(copy, note.clone(), content) == *note
    }

    /// False for a copy from before the key was deleted.
    pub fn can_check(self, note: &CopyNote) -> bool {
        note.key == self.fingerprint()
    }

    fn fingerprint(self) -> String {
        format!("{:.8}", Digest::of(NOTE).keyed(self.key))
    }

    fn digest(self, source: &Source, content: &Snapshot, note: &str) -> Digest {
        let mut hasher = Hasher::default();
        hasher.add(source.clone().in_namespace(self.namespace).to_string()).add(note);
        for (key, entry) in content.iter() {
            hasher.add(key).add(entry.bytes);
        }
        hasher.finish().keyed(self.key)
    }
}

/// A pod's copies, each with the id that it had at the pod's creation, if the pod still says.
pub type PodPins = BTreeMap<Source, Option<String>>;

type Visitor<'a> = dyn FnMut(SourceKind, &mut String, fmt::Arguments<'_>) + 'a;

impl PodSpec {
    /// Puts the name of its source in place of each copy's, and returns the copies. `annotations` are the pod's.
    pub fn unpin(&mut self, annotations: &Annotations) -> PodPins {
        let ids: Annotations = annotations.get(PINS).and_then(|it| serde_json::from_str(it).ok()).unwrap_or_default();
        let mut pins = PodPins::new();
        self.visit_sources(&mut |kind, name, _| {
            if let Some(original) = original_name(name).map(str::to_owned) {
                let copy = Source::new(kind, std::mem::replace(name, original));
                pins.insert(copy.clone(), ids.get(&copy.to_string()).cloned());
            }
        });
        pins
    }

    /// Visits each name of a ConfigMap or Secret that a container gets, with its JSON pointer below the spec.
    pub fn visit_sources(&mut self, visit: &mut Visitor<'_>) {
        for (list, containers) in [("initContainers", &mut self.init_containers), ("containers", &mut self.containers)]
        {
            for (index, container) in containers.iter_mut().enumerate() {
                for (place, variable) in container.env.iter_mut().enumerate() {
                    let Some(from) = &mut variable.value_from else { continue };
                    let both = [&mut from.config_map_key_ref, &mut from.secret_key_ref];
                    let at = format_args!("{list}/{index}/env/{place}/valueFrom");
                    visit_both(both, at, ["configMapKeyRef/name", "secretKeyRef/name"], visit);
                }
                for (place, from) in container.env_from.iter_mut().enumerate() {
                    let both = [&mut from.config_map_ref, &mut from.secret_ref];
                    let at = format_args!("{list}/{index}/envFrom/{place}");
                    visit_both(both, at, ["configMapRef/name", "secretRef/name"], visit);
                }
            }
        }
        for (index, volume) in self.volumes.iter_mut().enumerate().filter(|(_, it)| !it.name.starts_with(TOKEN_VOLUME))
        {
            let Volume { config_map, secret, projected, .. } = volume;
            let at = format_args!("volumes/{index}");
            visit_both([config_map, secret], at, ["configMap/name", "secret/secretName"], visit);
            for (place, part) in projected.iter_mut().flat_map(|projected| &mut projected.sources).enumerate() {
                let at = format_args!("volumes/{index}/projected/sources/{place}");
                visit_both([&mut part.config_map, &mut part.secret], at, ["configMap/name", "secret/name"], visit);
            }
        }
    }
}

/// `both` and `fields` are for a ConfigMap, and then for a Secret.
fn visit_both(both: [&mut Option<Reference>; 2], at: fmt::Arguments<'_>, fields: [&str; 2], visit: &mut Visitor<'_>) {
    for ((reference, field), kind) in both.into_iter().zip(fields).zip([SourceKind::ConfigMap, SourceKind::Secret]) {
        if let Some(reference) = reference {
            visit(kind, &mut reference.name, format_args!("{at}/{field}"));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SEALER: Sealer<'_> = Sealer { key: "key", namespace: "shop" };

    #[test]
    fn the_longest_source_has_a_copy_with_a_valid_name_that_leads_back_to_it() {
        let source = Source::secret("a.b-".repeat(LONGEST_SOURCE_NAME / 4) + "c");
        let copy = copy_of(&source, "uid", "5d8f");
        assert_eq!((copy.name.len(), crate::model::source::is_object_name(&copy.name)), (253, true));
        assert_eq!(original_of(&copy), Some(source));
        assert_eq!(original_name("reroll-pin-records-001"), None);
    }

    #[test]
    fn a_seal_fits_one_note_and_one_content_in_one_place() {
        let (copy, content) = (copy_of(&Source::config_map("app"), "uid", "1"), Snapshot::of(&[("a", "1")]));
        let note = SEALER.seal(&copy, CopyNote::default(), &content);
        assert!(SEALER.has_sealed(&copy, &note, &content));
        assert!(!SEALER.has_sealed(&copy, &note, &Snapshot::of(&[("a", "2")])));
        assert!(!SEALER.has_sealed(&copy, &CopyNote { is_idle: true, ..note.clone() }, &content));
        assert!(!SEALER.has_sealed(&copy_of(&Source::config_map("app"), "uid", "2"), &note, &content));
        assert!(!Sealer { namespace: "other", ..SEALER }.has_sealed(&copy, &note, &content));
        assert!(!Sealer { key: "other", ..SEALER }.can_check(&note));
    }
}
