//! What the controller keeps in its own namespace: a Secret with a random key, and a ConfigMap for each shard of records.
//!
//! The digests in the records are keyed, so whoever can read the ConfigMaps cannot test guesses against them.
//!
//! A shard that does not fit in its ConfigMap goes on in further ones. Those are named after the content and written
//! first, so the write of the shard's own ConfigMap replaces all of it at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use kube::core::params::{DeleteParams, GetParams, ListParams, Patch, PostParams};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{sync::Mutex, time::sleep};

use super::state::SharedState;
use crate::{
    decide::fleet::records::{Record, Shard, ShardContent},
    k8s::{client::Api, collection::Pager, error::ApiError, patch},
    model::{
        backoff::Backoff,
        clock::Time,
        digest::Digest,
        meta::{Meta, Owner},
    },
    runtime::new_salt,
};

/// The version of the records' format. Format 1 has a ConfigMap for each record.
const FORMAT: &str = "2";
/// Its value is the controller's name.
const LABEL: &str = "reroll/state";
/// A ConfigMap holds 1 MiB.
const PART_BYTES: usize = 1_000_000;
const MAX_PARTS: usize = 16;
const ASKING_AGAIN: Duration = Duration::from_secs(10);
const PAGE: u32 = 32;
const PAGE_OF_NAMES: u32 = 500;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    data: BTreeMap<String, String>,
}

impl Stored {
    fn field(&self, name: &str) -> &str {
        self.data.get(name).map_or("", String::as_str)
    }
}

pub struct RecordStore {
    api: Api,
    name: String,
    key: Stored,
    /// Locked during each write, since two writes of one shard must not overtake each other.
    objects: Mutex<Objects>,
}

/// The names of the ConfigMaps that it has read or written.
#[derive(Default)]
struct Objects {
    in_use: BTreeMap<Shard, Vec<String>>,
    /// These are obsolete once their shard has been written.
    superseded: BTreeMap<Shard, BTreeSet<String>>,
    /// These are to be deleted.
    obsolete: BTreeSet<String>,
}

/// Repeats `attempt` until it succeeds. The controller can do nothing without it.
async fn insist<T, F: Future<Output = Result<T, ApiError>>>(task: &str, attempt: impl Fn() -> F) -> T {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Ok(result) => return result,
            Err(error) => tracing::error!("cannot {task}: {error}. Check the controller's Role in its own namespace."),
        }
        sleep(backoff.next_wait()).await;
    }
}

async fn get_or_create_the_key(api: &Api, name: &str) -> Result<Stored, ApiError> {
    let (secrets, secret) = (api.resource("", "secrets"), format!("{name}-key"));
    let get = || api.call(secrets.get(&secret, &GetParams::default()));
    match get().await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => {}
        other => return other,
    }
    tracing::info!("creating secret/{secret}. There are no records of what the running pods started with");
    let new = json!({
        "metadata": {"name": secret, "labels": {LABEL: name}},
        "immutable": true,
        "data": {"key": STANDARD.encode(new_salt())},
    });
    match api.call(secrets.create(&PostParams::default(), new.to_string().into_bytes())).await {
        Err(error) if error.is(StatusCode::CONFLICT) => get().await,
        other => other,
    }
}

impl RecordStore {
    pub async fn open(api: Api, name: &str) -> Self {
        let task = format!("get or create secret/{name}-key in the namespace {}", api.namespace);
        let key = loop {
            let key = insist(&task, || get_or_create_the_key(&api, name)).await;
            if key.data.get("key").is_some_and(|key| !key.is_empty()) {
                break key;
            }
            tracing::error!(
                "secret/{name}-key has no entry named key. Delete it, or give the controller another --name."
            );
            sleep(ASKING_AGAIN).await;
        };
        Self { api, name: name.to_owned(), key, objects: Mutex::default() }
    }

    pub fn namespace(&self) -> &str {
        &self.api.namespace
    }

    pub fn salt(&self) -> &str {
        self.key.data.get("key").map_or("", String::as_str)
    }

    /// When a controller first ran under this name.
    pub fn installed(&self) -> Time {
        self.key.metadata.creation_timestamp.unwrap_or_default()
    }

    /// The key's Secret. The records are of no use without it, so they are deleted with it.
    pub fn owner(&self) -> Owner {
        Owner { kind: "Secret".into(), ..Owner::pod(&self.key.metadata.name, &self.key.metadata.uid) }
    }

    fn list(&self) -> Pager {
        let params = ListParams::default().labels(&format!("{LABEL}={}", self.name)).limit(PAGE);
        Pager::new(&self.api, self.api.resource("", "configmaps"), params)
    }

    /// Hands each stored record to the fleet.
    pub async fn load(&self, shared: &SharedState) {
        *self.objects.lock().await = insist("list its ConfigMaps", || self.try_to_load(shared)).await;
        for shard in shared.peek(|state| state.fleet.shards.lost().clone()) {
            tracing::warn!(
                "the records in configmap/{} were lost, so any edit since a pod's start counts as a change for them",
                self.name_of(shard)
            );
        }
    }

    async fn try_to_load(&self, shared: &SharedState) -> Result<Objects, ApiError> {
        let (mut objects, mut list) = (Objects::default(), self.list());
        let (mut parts, mut in_parts, mut of_format_1) = (BTreeMap::new(), Vec::new(), Vec::new());
        while let Some(page) = list.next().await? {
            for mut stored in page.items::<Stored>()? {
                let name = stored.metadata.name.clone();
                match stored.field("format") {
                    _ if stored.field("key") != self.fingerprint() => skip(&name, "it was written under another key"),
                    "1" => of_format_1.push((parse::<Record>(&name, stored.field("record")), name)),
                    FORMAT if stored.data.contains_key("part") => drop(parts.insert(name, stored.data.remove("part"))),
                    FORMAT if stored.field("parts").is_empty() => restore(&stored, &mut parts, &mut objects, shared),
                    FORMAT => in_parts.push(stored),
                    other => skip(&name, &format!("it has format {other:?}, and this reroll reads up to {FORMAT}")),
                }
            }
        }
        for stored in in_parts {
            restore(&stored, &mut parts, &mut objects, shared);
        }
        objects.obsolete.extend(parts.into_keys());
        // A shard that is stored has taken in its records of format 1 already.
        for (record, name) in of_format_1 {
            if let Some(record) = record.filter(|record| !objects.in_use.contains_key(&record.shard())) {
                objects.superseded.entry(record.shard()).or_default().insert(name);
                shared.with(|state| state.fleet.migrate(record, Time::now()));
            } else {
                objects.obsolete.insert(name);
            }
        }
        Ok(objects)
    }

    /// Tells one key from another, and does not give it away.
    fn fingerprint(&self) -> String {
        format!("{:.16}", Digest::of(LABEL).keyed(self.salt()))
    }

    fn name_of(&self, shard: Shard) -> String {
        format!("{}-records-{shard}", self.name)
    }

    /// Stores the shard as it is now, if it has changed. It stays among the unsaved unless this returns `true`.
    pub async fn save(&self, id: Shard, shared: &SharedState) -> bool {
        let mut objects = self.objects.lock().await;
        let unsaved = shared.peek(|state| Some((state.fleet.shards.unsaved_change(id)?, state.fleet.content(id))));
        let Some((change, content)) = unsaved else { return true };
        let written = self.write(&content, &mut objects).await;
        match &written {
            Ok(()) => shared.peek(|state| state.fleet.shards.note_stored(id, change)),
            Err(cause) => {
                tracing::warn!("cannot store the records in configmap/{}: {cause}", self.name_of(id));
                shared.with(|state| state.fleet.note_failure_to_store(id));
            }
        }
        written.is_ok()
    }

    async fn write(&self, content: &ShardContent, objects: &mut Objects) -> Result<(), String> {
        let text = serde_json::to_string(content).map_err(|error| error.to_string())?;
        let pieces = split(&text);
        if pieces.len() > MAX_PARTS {
            return Err(format!("they take more than {MAX_PARTS} MB. Watch fewer or smaller sources"));
        }
        let (own, digest) = (self.name_of(content.shard), Digest::of(&text));
        let mut names: Vec<_> = (1..pieces.len()).map(|number| format!("{own}-{digest:.12}-{number}")).collect();
        let Objects { in_use, superseded, obsolete } = objects;
        let (in_use, superseded) =
            (in_use.entry(content.shard).or_default(), superseded.entry(content.shard).or_default());
        for (name, piece) in names.iter().zip(pieces.iter().skip(1)) {
            if !in_use.contains(name) && !superseded.contains(name) {
                obsolete.insert(name.clone());
            }
            self.apply(name, json!({"part": piece})).await?;
        }
        // If this write seems to fail, the stored shard may name the new parts all the same.
        obsolete.retain(|name| !names.contains(name));
        superseded.extend(names.clone());
        self.apply(&own, json!({"records": pieces.first(), "parts": names.join(" ")})).await?;

        names.push(own);
        let earlier = std::mem::take(in_use).into_iter().chain(std::mem::take(superseded));
        obsolete.extend(earlier.filter(|name| !names.contains(name)));
        *in_use = names;
        Ok(())
    }

    async fn apply(&self, name: &str, mut data: Value) -> Result<(), String> {
        (data["format"], data["key"]) = (FORMAT.into(), self.fingerprint().into());
        let Owner { api_version, kind, name: key, uid, .. } = self.owner();
        let object = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": name,
                "labels": {LABEL: self.name},
                "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": key, "uid": uid}],
            },
            "data": data,
        });
        let requests = self.api.resource("", "configmaps");
        let request = requests.patch_metadata(name, &patch::params().force(), &Patch::Apply(object));
        self.api.bytes(request).await.map(drop).map_err(|error| error.explained(true))
    }

    /// Returns whether every unsaved shard was stored.
    pub async fn save_all(&self, shared: &SharedState) -> bool {
        let mut are_saved = true;
        for shard in shared.peek(|state| state.fleet.shards.unsaved().collect::<Vec<_>>()) {
            are_saved &= self.save(shard, shared).await;
        }
        if let Err(error) = self.delete_the_obsolete().await {
            tracing::warn!("cannot delete records that it no longer needs: {error}");
        }
        are_saved
    }

    async fn delete_the_obsolete(&self) -> Result<(), ApiError> {
        loop {
            // The lock is taken anew for each, so that a write that holds up a rollout can come between.
            let mut objects = self.objects.lock().await;
            let Some(name) = objects.obsolete.first() else { return Ok(()) };
            match self.api.bytes(self.api.resource("", "configmaps").delete(name, &DeleteParams::default())).await {
                Err(error) if !error.is(StatusCode::NOT_FOUND) => return Err(error),
                _ => objects.obsolete.pop_first(),
            };
        }
    }

    /// Has each shard written again that someone has deleted.
    pub async fn verify(&self, shared: &SharedState) {
        let expected = self.objects.lock().await.in_use.clone();
        let mut list = self.list().only_metadata();
        list.set_page_size(PAGE_OF_NAMES);
        let Ok(names) = list.collect(|it: Stored| Some(it.metadata.name)).await else { return };
        let objects = self.objects.lock().await;
        for (shard, its_names) in expected.iter().filter(|(shard, its)| objects.in_use.get(shard) == Some(its)) {
            if let Some(name) = its_names.iter().find(|name| !names.contains(name)) {
                tracing::warn!("configmap/{name} was deleted, so its records are written again");
                shared.with(|state| state.fleet.shards.note_change(*shard, false));
            }
        }
    }
}

/// Takes the shard's further `parts` out of those that were listed.
fn restore(stored: &Stored, parts: &mut BTreeMap<String, Option<String>>, objects: &mut Objects, shared: &SharedState) {
    let mut names: Vec<String> = stored.field("parts").split_whitespace().map(str::to_owned).collect();
    let mut text = stored.field("records").to_owned();
    for name in &names {
        let Some(part) = parts.remove(name).flatten() else {
            return skip(&stored.metadata.name, &format!("configmap/{name}, which has a part of it, is gone"));
        };
        text.push_str(&part);
    }
    if let Some(content) = parse::<ShardContent>(&stored.metadata.name, &text) {
        names.push(stored.metadata.name.clone());
        objects.in_use.insert(content.shard, names);
        shared.with(|state| state.fleet.restore(content, Time::now()));
    }
}

fn parse<T: for<'a> Deserialize<'a>>(name: &str, text: &str) -> Option<T> {
    serde_json::from_str(text)
        .inspect_err(|error| skip(name, &format!("it is damaged at byte {}", error.column())))
        .ok()
}

fn skip(name: &str, cause: &str) {
    tracing::warn!("going on without configmap/{name}: {cause}");
}

fn split(mut text: &str) -> Vec<&str> {
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let (piece, rest) = text.split_at(text.floor_char_boundary(PART_BYTES));
        pieces.push(piece);
        text = rest;
    }
    pieces
}
