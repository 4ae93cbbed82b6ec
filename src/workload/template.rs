//! A pod template with its digests, and the object that keeps the one that a pod was made from.

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::Value;

use crate::model::{
    digest::{Digest, Hasher},
    meta::Meta,
    pod::Template,
    stamp::{CHECKSUM, LAST_CHANGE},
};

/// A pod template, with a digest of all of it, also of the fields that reroll does not read.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Revision {
    pub template: Template,
    pub digest: Digest,
    /// The digest without the two annotations that reroll writes.
    pub unstamped: Digest,
    /// Whether it has an annotations map, counting those that [`Meta`] drops.
    pub annotated: bool,
}

/// JSON is a pod template as Kubernetes has it. A binary form is reroll's own, and has the digests.
impl<'de> Deserialize<'de> for Revision {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        if input.is_human_readable() {
            return Value::deserialize(input)?.try_into().map_err(Error::custom);
        }
        let (template, digest, unstamped, annotated) = Deserialize::deserialize(input)?;
        Ok(Self { template, digest, unstamped, annotated })
    }
}

impl TryFrom<Value> for Revision {
    type Error = serde_json::Error;

    fn try_from(mut value: Value) -> Result<Self, Self::Error> {
        let (template, digest) = (Template::deserialize(&value)?, digest_of(&value));
        let annotations = value.pointer_mut("/metadata/annotations").filter(|annotations| annotations.is_object());
        let annotated = annotations.is_some();
        if let Some(annotations) = annotations {
            remove_the_stamp(annotations);
        }
        Ok(Self { template, digest, unstamped: if annotated { digest_of(&value) } else { digest }, annotated })
    }
}

/// The API server keeps no empty map, so one that has become empty counts as absent.
fn remove_the_stamp(annotations: &mut Value) {
    let Some(map) = annotations.as_object_mut() else { return };
    map.retain(|name, _| name != CHECKSUM && name != LAST_CHANGE);
    if map.is_empty() {
        *annotations = Value::Null;
    }
}

fn digest_of(template: &Value) -> Digest {
    let mut hasher = Hasher::default();
    hash_template(template, &mut hasher);
    hasher.finish()
}

/// Leaves out what a ReplicaSet or a ControllerRevision adds to its copy of the template.
fn hash_template(value: &Value, hasher: &mut Hasher) {
    match value {
        Value::Object(map) => {
            let counts =
                |name: &str, value: &Value| !value.is_null() && name != "pod-template-hash" && name != "$patch";
            let mut fields: Vec<_> = map.iter().filter(|(name, value)| counts(name, value)).collect();
            fields.sort_by_key(|(name, _)| *name);
            hasher.add("{");
            for (name, value) in fields {
                hasher.add(name);
                hash_template(value, hasher);
            }
            hasher.add("}");
        }
        Value::Array(items) => {
            hasher.add("[");
            for item in items {
                hash_template(item, hasher);
            }
            hasher.add("]");
        }
        scalar => {
            hasher.add(scalar.to_string());
        }
    }
}

/// A ReplicaSet has its template under `spec`, and a ControllerRevision under `data.spec`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub metadata: Meta,
    pub spec: OriginSpec,
    pub status: OriginSpec,
    pub data: OriginData,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OriginData {
    pub spec: OriginSpec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OriginSpec {
    pub replicas: u32,
    pub template: Option<Revision>,
}

impl Origin {
    pub fn template(&self) -> Option<&Revision> {
        self.spec.template.as_ref().or(self.data.spec.template.as_ref())
    }
}
