//! What the controller keeps in its own namespace: a Secret with a random key, and one ConfigMap for each record.
//!
//! The digests in the records are keyed, so whoever can read the ConfigMaps cannot test guesses against them.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD};
use http::StatusCode;
use kube::core::params::{DeleteParams, GetParams, ListParams, Patch, PostParams};
use serde::Deserialize;
use serde_json::json;
use tokio::{sync::Mutex, time::sleep};

use super::state::Shared;
use crate::{
    decide::fleet::{kept::Record, terms::RecordName},
    k8s::{
        client::{Api, Error},
        patch,
        stream::List,
    },
    model::{
        backoff::Backoff,
        clock::Time,
        digest::Digest,
        objects::{Meta, Owner},
    },
    sidecar::new_salt,
};

/// The version of the records' format.
const FORMAT: &str = "1";
/// Its value is the controller's name.
const LABEL: &str = "reroll/state";
/// A ConfigMap holds 1 MiB.
const MAX_RECORD_BYTES: usize = 1_000_000;
const ASKING_AGAIN: Duration = Duration::from_secs(10);
const PAGE: u32 = 100;
/// This many of the largest records fit in a reply.
const SMALL_PAGE: u32 = 4;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Stored {
    metadata: Meta,
    data: BTreeMap<String, String>,
}

pub struct Store {
    api: Api,
    name: String,
    key: Stored,
    /// Two writes of one record must not overtake each other.
    writing: Mutex<()>,
}

/// Repeats `attempt` until it succeeds. The controller can do nothing without it.
async fn insist<T, F: Future<Output = Result<T, Error>>>(task: &str, attempt: impl Fn() -> F) -> T {
    let mut backoff = Backoff::default();
    loop {
        match attempt().await {
            Ok(result) => return result,
            Err(error) => tracing::error!("cannot {task}: {error}. Check the controller's Role in its own namespace."),
        }
        sleep(backoff.next_wait()).await;
    }
}

async fn get_or_create_the_key(api: &Api, name: &str) -> Result<Stored, Error> {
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

impl Store {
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
        Self { api, name: name.to_owned(), key, writing: Mutex::default() }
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

    /// Hands each stored record to the fleet.
    pub async fn load(&self, shared: &Shared) {
        insist("list its ConfigMaps", async || match self.load_in_pages(shared, PAGE).await {
            Err(Error::TooLong) => self.load_in_pages(shared, SMALL_PAGE).await,
            other => other,
        })
        .await;
    }

    async fn load_in_pages(&self, shared: &Shared, size: u32) -> Result<(), Error> {
        let mut params = ListParams::default().labels(&format!("{LABEL}={}", self.name)).limit(size);
        loop {
            let page: List<Stored> = self.api.call(self.api.resource("", "configmaps").list(&params)).await?;
            for stored in page.items {
                match self.read(&stored) {
                    Ok(record) => shared.with(|state| state.fleet.restore(record)),
                    Err(cause) => tracing::warn!("going on without configmap/{}: {cause}", stored.metadata.name),
                }
            }
            params.continue_token = page.metadata.next_page.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    fn read(&self, Stored { data, .. }: &Stored) -> Result<Record, String> {
        let field = |name: &str| data.get(name).map_or("", String::as_str);
        if field("format") != FORMAT {
            return Err(format!("it has format {:?}, and this reroll reads format {FORMAT}", field("format")));
        }
        if field("key") != self.fingerprint() {
            return Err("it was written under another key".to_owned());
        }
        serde_json::from_str(field("record")).map_err(|error| format!("it is damaged at byte {}", error.column()))
    }

    /// Tells one key from another, and does not give it away.
    fn fingerprint(&self) -> String {
        format!("{:.16}", Digest::of(LABEL).keyed(self.salt()))
    }

    /// Stores the record as it is now, or deletes it if there is none. After a failure it stays among the unsaved.
    pub async fn save(&self, name: &RecordName, shared: &Shared) -> bool {
        let _turn = self.writing.lock().await;
        let Some(record) = shared.peek(|state| state.fleet.unsaved.remove(name).then(|| state.fleet.record(name)))
        else {
            return true;
        };
        let written = self.write(name, record).await;
        if let Err(error) = &written {
            tracing::warn!("cannot store the record of {name}: {error}");
        }
        shared.peek(|state| match written {
            Ok(()) => state.fleet.note_stored(name),
            Err(_) => drop(state.fleet.unsaved.insert(name.clone())),
        });
        written.is_ok()
    }

    async fn write(&self, about: &RecordName, record: Option<Record>) -> Result<(), Error> {
        let (requests, name) =
            (self.api.resource("", "configmaps"), format!("{}-state-{:.20}", self.name, Digest::of(about.to_string())));
        let mut text = record.and_then(|record| serde_json::to_string(&record).ok());
        if text.take_if(|text| text.len() > MAX_RECORD_BYTES).is_some() {
            tracing::warn!(
                "{about} has too many keys to store, so an edit to any of them counts while no controller leads"
            );
        }
        let Some(text) = text else {
            let deleted = self.api.bytes(requests.delete(&name, &DeleteParams::default())).await;
            return deleted
                .map(drop)
                .or_else(|error| if error.is(StatusCode::NOT_FOUND) { Ok(()) } else { Err(error) });
        };
        let Owner { api_version, kind, name: key, uid, .. } = self.owner();
        let object = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {
                "name": name,
                "labels": {LABEL: self.name},
                "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": key, "uid": uid}],
            },
            "data": {"format": FORMAT, "key": self.fingerprint(), "record": text},
        });
        self.api.bytes(requests.patch_metadata(&name, &patch::params().force(), &Patch::Apply(object))).await.map(drop)
    }

    /// Returns whether every unsaved record was stored.
    pub async fn save_all(&self, shared: &Shared) -> bool {
        let mut are_saved = true;
        for name in shared.peek(|state| state.fleet.unsaved.clone()) {
            are_saved &= self.save(&name, shared).await;
        }
        are_saved
    }
}
