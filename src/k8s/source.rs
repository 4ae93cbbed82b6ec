//! A ConfigMap or Secret, digested as it arrives.

use std::collections::BTreeMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, de::IgnoredAny};

use super::{observer::Observer, watch::Watch};
use crate::{
    argocd::{lint, worker},
    decide::{
        baseline::timeline::Sighting,
        input::{Live, Observation, Subject, WantedObject},
    },
    k8s::client::Error,
    model::{
        clock::Time,
        objects::Annotations,
        snapshot::{Entry, Snapshot},
        source::{Source, SourceKind},
    },
    policy::{keys::Keys, peers::Marks},
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Object {
    metadata: Meta,
    immutable: bool,
    data: BTreeMap<String, Option<String>>,
    binary_data: BTreeMap<String, Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meta {
    uid: String,
    resource_version: String,
    creation_timestamp: Option<Time>,
    labels: BTreeMap<String, String>,
    annotations: Annotations,
    managed_fields: Vec<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Manager {
    time: Option<Time>,
    #[serde(rename = "fieldsV1")]
    fields: Fields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Fields {
    #[serde(rename = "f:data")]
    data: Option<IgnoredAny>,
    #[serde(rename = "f:binaryData")]
    binary: Option<IgnoredAny>,
    #[serde(rename = "f:stringData")]
    text: Option<IgnoredAny>,
}

impl Object {
    fn digest(&self, kind: SourceKind, yaml: &Keys) -> Result<Live, Error> {
        let data = self.data.iter().map(|entry| (entry, kind == SourceKind::Secret));
        let mut keys = Vec::new();
        for ((key, value), encoded) in data.chain(self.binary_data.iter().map(|entry| (entry, true))) {
            let value = value.as_deref().unwrap_or_default();
            let decoded = encoded.then(|| STANDARD.decode(value).map_err(|_| Error::Decode(0))).transpose()?;
            keys.push((key, Entry::of(decoded.as_deref().unwrap_or(value.as_bytes()), yaml.matches(key))));
        }
        let meta = &self.metadata;
        let writes_keys = |Manager { fields, .. }: &&Manager| fields.data.or(fields.binary).or(fields.text).is_some();
        // With no managers at all, nothing is known of edits. The creation would pass for the latest.
        let created = meta.creation_timestamp.filter(|_| !meta.managed_fields.is_empty());
        let edited =
            meta.managed_fields.iter().filter(writes_keys).filter_map(|manager| manager.time).chain(created).max();
        Ok(Live {
            sighting: Sighting {
                keys: Some(Snapshot::from_iter(keys)),
                version: meta.resource_version.clone(),
                edited,
                created,
                blind_since: None,
            },
            uid: meta.uid.clone(),
            marks: Marks::of(&meta.annotations),
            immutable: self.immutable,
            findings: None,
        })
    }

    fn into_lint_input(self) -> lint::Input {
        let data = self.data.into_iter().map(|(key, value)| (key, value.unwrap_or_default())).collect();
        lint::Input { data, labels: self.metadata.labels }
    }
}

pub async fn follow(observer: Observer, source: Source, wanted: WantedObject) {
    let Some(resource) = source.kind.resource() else { return };
    let mut watch = Watch::new(&observer, Subject::Source(source.clone()), "", resource, &source.name);
    let mut absent = Live { findings: wanted.lint.then(Vec::new), ..Live::default() };
    loop {
        let update = watch.next::<Object>().await;
        #[cfg(debug_assertions)]
        panic_once_for_tests(update.blind_since.is_none());
        let mut live = match update.object.as_ref().map(|object| object.digest(source.kind, &wanted.yaml)) {
            Some(Ok(live)) => live,
            Some(Err(error)) => {
                watch.fail(&error, None).await;
                continue;
            }
            None => Live { sighting: Sighting { version: update.version, ..Sighting::default() }, ..absent.clone() },
        };
        // A deleted source keeps its marks, so that they still decide whether its deletion counts.
        (absent.uid, absent.marks) = (live.uid.clone(), live.marks);
        live.sighting.blind_since = update.blind_since;
        let Some(object) = update.object.filter(|_| wanted.lint) else {
            observer.reporter.report(Observation::Source(source.clone(), live)).await;
            continue;
        };
        let version = live.sighting.version.clone();
        let checked = |findings| Observation::Checked { source: source.clone(), version, findings };
        // Without findings the gate is shut, so nothing restarts on the previous verdict while this one is made.
        observer.reporter.report(Observation::Source(source.clone(), live)).await;
        match worker::check(object.into_lint_input()).await {
            Ok(findings) => observer.reporter.report(checked(Ok(findings))).await,
            Err(error) => {
                observer.reporter.report(checked(Err(error.to_string()))).await;
                watch.fail(&Error::Unchecked, None).await;
            }
        }
    }
}

/// Lets a test of a debug build see the sidecar outlive a panic.
#[cfg(debug_assertions)]
fn panic_once_for_tests(is_change: bool) {
    use std::sync::atomic::{AtomicBool, Ordering};
    static DONE: AtomicBool = AtomicBool::new(false);
    let asked = is_change && std::env::var_os("REROLL_PANIC_ONCE").is_some();
    assert!(!asked || DONE.swap(true, Ordering::Relaxed), "REROLL_PANIC_ONCE is set");
}
